"""JSON lines, such as the `metadata.jsonl` of a Hugging Face image folder."""

import json
import re

from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.features import Records, open_records
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.splits import remarked
from dalisuite.datasets.sources.text import Text, decoded, open_text
from dalisuite.datasets.spec import DatasetSpec


def is_json_lines(file: Place, start: bytes) -> bool:
    """By a second object, or by name where the first line is the only one or a long one."""
    named = ".jsonl" in file.name.lower()
    pattern = r'(?m:^)\s*\{\s*"(?!error)' if named else r'\A\s*\{\s*".*\}[ \t]*[\r\n]\s*\{'
    return bool(re.search(pattern, (decoded(start) or "").lstrip("\ufeff")))


def open_json_lines(file: Place, spec: DatasetSpec) -> list[Source]:
    text = open_text(file, spec.text_encoding)
    links = Links(file, spec, text.encoding)
    return remarked(open_records(file, lambda: _records(text), spec, links), *text.remarks)


def _records(text: Text) -> Records:
    for number, line in enumerate(text.lines(), 1):
        if line.strip():
            try:
                yield f"line {number}", {name: [value] for name, value in json.loads(line).items()}
            except (ValueError, AttributeError, RecursionError):
                yield f"line {number}", BadSample("is not a JSON object")
