"""Read a YAML file as people save it, and refuse one that is ambiguous or would explode."""

import copy
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dalisuite.common.text import encoding_of
from dalisuite.errors import InputError

_MAX_BYTES = 1 << 20
_MAX_VALUES = 1_000_000
_MAX_DEPTH = 32

Keys = dict[str, Any]
"""A config, or a part of one, before it is checked."""


def read_config(path: Path) -> Keys:
    if not path.is_file():
        raise InputError(f"the config file {path} does not exist")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than a config may be (1 MB)")
    data = path.read_bytes()
    text = data.decode(encoding_of(data), "replace")
    try:
        _require_bounded(text)
        loaded = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        hint = "; indent with spaces, not tabs" if "\t" in text else ""
        raise InputError(f"{path} is not valid YAML: {cause}{hint}") from None
    if not isinstance(loaded, dict):
        raise InputError(f"{path} holds no `key: value` lines; `dalisuite init` writes an example")
    return _as_typed(loaded)


def merged(layers: Iterable[Mapping[str, Any]]) -> Keys:
    """Maps merge key by key and everything else is replaced, as in Snakemake."""
    config: Keys = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if isinstance(value, Mapping):
            value = merged([config[key] if isinstance(config.get(key), dict) else {}, value])
        config[str(key)] = copy.deepcopy(value)
    return config


class _Word(NamedTuple):
    """What YAML takes for a number or a boolean, and would write otherwise: 1.10, 010, 3:1, no."""

    text: str
    value: Any


def _as_typed(value: Any, is_argument: bool = False) -> Any:
    """Such a word stays text until its key says what it is. Only `model_args` have no key to."""
    if isinstance(value, _Word):
        return value.value if is_argument else value.text
    if isinstance(value, dict):
        return {
            k: _as_typed(v, is_argument or k.startswith("model_args")) for k, v in value.items()
        }
    return [_as_typed(item, is_argument) for item in value] if isinstance(value, list) else value


class _Loader(yaml.CSafeLoader):
    """Keys and dates are text. A key given twice is refused, where YAML would keep the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value != "<<":
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line} gives {key.value!r} a second time")
                seen.add(key.value)
        pairs = super().construct_mapping(node, deep).items()
        return {key.text if isinstance(key, _Word) else str(key): value for key, value in pairs}

    def construct_word(self, node: Any) -> Any:
        value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        return value if json.dumps(value) == node.value else _Word(node.value, value)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
for _kind in ("int", "float", "bool"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_word)


def _require_bounded(text: str) -> None:
    """Count what the aliases stand for, without building it."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the number of values, and their depth
    open_nodes: list[list[Any]] = [[None, 0, 0]]
    events: Iterable[Any] = yaml.parse(text, _Loader)
    for event in events:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            open_nodes.append([event.anchor, 1, 1])
            values, depth = 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values, depth = open_nodes.pop()
            anchors[anchor] = values, depth
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in open_nodes):
                raise yaml.YAMLError(f"the alias *{event.anchor} in line {line} refers to itself")
            values, depth = anchors.get(event.anchor, (1, 0))
        else:
            values, depth = 1, 0
        open_nodes[-1][1] += values
        open_nodes[-1][2] = max(open_nodes[-1][2], depth + 1)
        if open_nodes[-1][1] > _MAX_VALUES:
            raise yaml.YAMLError(f"by line {line} its aliases stand for over a million values")
        if len(open_nodes) + depth > _MAX_DEPTH:
            raise yaml.YAMLError(f"line {line} is nested more than {_MAX_DEPTH} deep")
