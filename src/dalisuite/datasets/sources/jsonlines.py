"""JSON lines, such as the `metadata.jsonl` of a Hugging Face image folder."""

import json
import re

from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.named_features import open_features
from dalisuite.datasets.sources.splits import noted
from dalisuite.datasets.sources.tabular import Rows
from dalisuite.datasets.sources.text_files import Text
from dalisuite.datasets.spec import DatasetSpec


def is_json_lines(file: Place, start: str) -> bool:
    """By a second object, or by name where the first line is the only one or a long one."""
    named = ".jsonl" in file.name.lower()
    pattern = r'(?m:^)\s*\{\s*"(?!error)' if named else r'\A\s*\{\s*".*\}[ \t]*[\r\n]\s*\{'
    return bool(re.search(pattern, start.lstrip("\ufeff")))


def open_json_lines(file: Place, spec: DatasetSpec) -> list[Source]:
    text = Text(file, spec.text_encoding)
    links = Links(file, spec, text.encoding)
    return noted(open_features(file, lambda: _records(text), spec, links), *text.findings)


def _records(text: Text) -> Rows:
    for number, line in enumerate(text.lines(), 1):
        if line.strip():
            try:
                yield f"line {number}", {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                yield f"line {number}", BadSample("is not a JSON object")
