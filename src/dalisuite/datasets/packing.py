"""Pack a data set: read and clean its sources, settle classes and splits, and write them."""

import dataclasses
import os
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.common.text import printable, some
from dalisuite.datasets import doubts
from dalisuite.datasets.console import note, plain_errors, progress, warn
from dalisuite.datasets.faults import Faults
from dalisuite.datasets.groups import Groups
from dalisuite.datasets.images.cleaning import choose_form, cleaned
from dalisuite.datasets.images.decoding import ColourFound
from dalisuite.datasets.masks import of_masks
from dalisuite.datasets.names import natural_order
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.opening import named_places, open_sources
from dalisuite.datasets.sources.selection import check_classes, comparable, selected, wanted_classes
from dalisuite.datasets.sources.splits import role_of
from dalisuite.datasets.spec import PATH_KEYS, DatasetSpec
from dalisuite.datasets.store.order import cut
from dalisuite.datasets.store.spool import Spool, spooling
from dalisuite.datasets.store.staging import remove_pack, staged
from dalisuite.datasets.store.writer import write_split
from dalisuite.errors import InputError
from dalisuite.formats.records import DEFAULT_TEST_SHARE, Form, Manifest, read_manifest

_MOST_FOLDERS = 100_000


@dataclass
class _Reading:
    """What became of one source."""

    source: Source
    positions: range = range(0)
    sizes: set[tuple[int, ...]] = field(default_factory=set)
    """Two at most, which is enough to tell whether all images have one size."""
    bad: list[tuple[str, BadSample]] = field(default_factory=list)


@plain_errors()
def pack(
    spec: DatasetSpec,
    out: Path,
    *,
    split: bool,
    name: str | None = None,
    threads: int | None = None,
    downloads: Path | None = None,
    fingerprint: str | None = None,
) -> dict[Path, Manifest]:
    """Write a folder in `out` for each split, or `out` alone for a source that is one split.

    `split` cuts a test split off such a source, and `name` heads the progress.
    """
    sources = open_sources(spec, downloads)
    name = name or spec.builtin or Path(spec.train or "").name
    splits = list(sources) if len(sources) > 1 or not split else ["train", "test"]
    outs = [out / one for one in splits] if len(splits) > 1 else [out]
    origin = _origin(spec) | ({"fingerprint": fingerprint} if fingerprint else {})
    if len(sources) > 1 and not (spec.test or spec.builtin):
        origin["declared"] = {one: _relative(source.name, spec) for one, source in sources.items()}
        used = "; ".join(f"{one} is {source.name}" for one, source in sources.items())
        note(f"Using the source's own split: {used}")
        if (out / "data.mdb").exists():
            raise InputError(
                f"{out} holds a pack of one split; remove it, or choose another folder"
            )
    elif len(splits) > len(sources):
        share = spec.test_share or DEFAULT_TEST_SHARE
        whole = ", in whole groups" if spec.group_key or spec.group_pattern else ""
        note(f"Using a random {share:.0%} of each class for testing{whole}")
    remarks = list(dict.fromkeys(one for source in sources.values() for one in source.remarks))
    for remark in remarks:
        warn(remark)

    with staged(outs, _protected(spec)) as stages:
        train = sources["train"]
        wanted = wanted_classes(spec, train.classes)
        if wanted:
            check_classes(train, wanted)
        with selected(train, spec, wanted) as samples:
            form = choose_form(spec, samples)
        while True:
            with spooling(stages[0], spec.seed) as spool:
                readings, notes = [_Reading(source) for source in sources.values()], doubts.Notes()
                groups = Groups(spec)
                steps = _read(readings, spec, wanted, form, spool, notes, groups, threads)
                try:
                    with closing(steps):
                        for _ in progress(steps, name, "packed", lambda: _total(sources, spec)):
                            pass
                except ColourFound:
                    form = dataclasses.replace(form, channels=3)
                    continue
                _report_bad(readings, spec)
                classes = _classes(readings, spool, wanted)
                warnings = remarks + _doubts(readings, spool, classes, notes, spec)
                parts = _splits(readings, spool, classes, groups.declared, spec, split)
                for doubt in groups.doubts(parts, spool.labels(classes)):
                    warn(doubt)
                    warnings.append(doubt)
                if len(notes.forms) == 1 and (earlier := notes.forms.pop()):
                    origin["earlier"] = list(map(dataclasses.asdict, earlier))
                sizes = set().union(*(reading.sizes for reading in readings))
                height, width = sizes.pop() if len(sizes) == 1 else (None, None)
                skipped = [_skipped(reading) for reading in readings] + [[]]
                manifests = {
                    outs[index]: write_split(
                        stages[index],
                        name,
                        spool,
                        positions,
                        spec.seed,
                        classes,
                        groups.declared,
                        shape=[height, width, form.channels or 1],
                        encoding=form.encoding,
                        origin=origin | ({"split": splits[index]} if len(splits) > 1 else {}),
                        skipped=skipped[index],
                        warnings=[] if index else [_relative(one, spec) for one in warnings],
                    )
                    for index, positions in enumerate(parts)
                }
                break
    if len(splits) == 2:
        with suppress(InputError):  # an earlier source may have declared a third split
            if "validation" in read_manifest(out / "validation").origin.get("declared", {}):
                remove_pack(out / "validation")
    return manifests


def summary(manifests: dict[Path, Manifest]) -> str:
    lines = []
    for folder, manifest in manifests.items():
        shape = "x".join(str(side or "?") for side in manifest.shape)
        lines.append(
            f"{printable(str(folder))}: {manifest.samples:,} samples, {len(manifest.classes):,} "
            f"classes, {shape}, {manifest.encoding}"
            + (f", {len(manifest.skipped):,} skipped" if manifest.skipped else "")
        )
    return "\n".join(lines)


def _origin(spec: DatasetSpec) -> dict[str, Any]:
    """The settings, with no more of an absolute path than its last name."""
    return {
        key: os.path.basename(value.rstrip("/"))
        if key in PATH_KEYS and value.startswith(("/", "~"))
        else value
        for key, value in spec.settings().items()
    }


def _relative(text: str, spec: DatasetSpec) -> str:
    """For a manifest, which names no folder of the machine that packed it."""
    typed = (os.path.expanduser(getattr(spec, key) or "") for key in PATH_KEYS)
    for parent in sorted((str(Path(path).parent) for path in typed), key=len, reverse=True):
        text = text.replace(f"{parent}/", "") if parent.startswith("/") and parent != "/" else text
    return printable(text)


def _protected(spec: DatasetSpec) -> list[str]:
    """The local sources, which no output may replace."""
    named = (
        place for text in (spec.train, spec.test) if text for place in named_places(text, spec)
    )
    return [os.path.realpath(place) for place in named if isinstance(place, Path)]


def _total(sources: dict[str, Source], spec: DatasetSpec) -> int:
    counts = (max(source.count() - spec.skip_first, 0) for source in sources.values())
    return sum(min(count, spec.truncate_at or count) for count in counts)


def _read(
    readings: list[_Reading],
    spec: DatasetSpec,
    wanted: set[str] | None,
    form: Form,
    spool: Spool,
    notes: doubts.Notes,
    groups: Groups,
    threads: int | None,
) -> Generator[None, None, None]:
    """Fill the spool, the readings and the notes, with a pause after each sample."""
    for reading in readings:
        first = len(spool)
        with selected(reading.source, spec, wanted) as samples:
            for sample, result in cleaned(samples, form, threads):
                yield
                if not isinstance(result, BadSample):
                    result = groups.add(sample) or result
                if isinstance(result, BadSample):
                    reading.bad.append((sample.origin, result))
                    continue
                spool.add(sample.origin, str(sample.label), result.image)
                if len(reading.sizes) < 2:
                    reading.sizes.add(result.size)
                if result.levels:
                    notes.add_levels(result.levels)
                if sample.doubt:
                    notes.doubts[sample.doubt] = None
                if reading is readings[0]:
                    notes.forms.add(sample.forms)
                path = sample.origin.rpartition(": ")[2]
                if isinstance(sample.image, Place):
                    notes.paths.add(len(spool) - 1, path)
                if "/" in sample.origin and len(notes.folders) < _MOST_FOLDERS:
                    notes.folders.add(path.rpartition("/")[0])
        reading.positions = range(first, len(spool))


def _doubts(
    readings: list[_Reading],
    spool: Spool,
    classes: list[str],
    notes: doubts.Notes,
    spec: DatasetSpec,
) -> list[str]:
    train, labels = readings[0], spool.labels(classes)
    found = [*notes.doubts, *doubts.of_depth(notes, spec.bit_depth)]
    found += [*doubts.of_forms(train.source.name, notes), *of_masks(notes.paths, spool, labels)]
    if not train.source.classes:
        counts = np.bincount(labels[_positions(train)])
        found += doubts.of_classes(train.source.name, classes, counts, spec)
    # Whoever names both sources has made a split of their own, from whichever folders.
    if len(readings) == 1 and not role_of(Path(train.source.name).name):
        found += doubts.of_folders(train.source.name, notes)
    found += doubts.of_copies(spool, labels)
    for doubt in found:
        warn(doubt)
    return found


def _skipped(reading: _Reading) -> list[dict[str, str]]:
    return [{"source": origin, "cause": str(problem)} for origin, problem in reading.bad]


def _report_bad(readings: list[_Reading], spec: DatasetSpec) -> None:
    lines = []
    for reading in readings:
        if reading.bad:
            total = len(reading.bad) + len(reading.positions)
            lines.append(
                f"{reading.source.name}: {len(reading.bad):,} of {total:,} samples are bad:"
            )
            lines += [f"  {line}" for line in Faults(reading.bad).lines()]
    empty = [reading for reading in readings if not reading.positions]
    if lines and (empty or not spec.skip_bad):
        advice = "" if empty else ", or go on without them with `skip_bad: true` (--skip-bad)"
        raise InputError("\n".join([*lines, f"Nothing was packed. Mend or remove them{advice}"]))
    if empty:
        filters = [key for key in ("where", "classes", "skip_first") if getattr(spec, key)]
        cause = f" left after {' and '.join(filters)}; loosen that" if filters else ""
        raise InputError(f"{empty[0].source.name} has no samples{cause}")
    if lines:
        warn("\n".join([*lines, "They are left out, and listed in the manifest"]))


def _positions(reading: _Reading) -> np.ndarray:
    return np.arange(reading.positions.start, reading.positions.stop, dtype=np.uint32)


def _classes(readings: list[_Reading], spool: Spool, wanted: set[str] | None) -> list[str]:
    """One class map for all splits: the declared one, or else the names in natural order."""
    train, *others = readings
    present = spool.names(_positions(train))
    for test in others:
        if strangers := natural_order(set(spool.names(_positions(test))) - set(present)):
            raise InputError(
                f"only the test source {test.source.name} has the class {some(strangers)}; "
                f"{train.source.name} has {some(natural_order(present), 10)}. Check the spelling, "
                "add training images, or choose among the classes with `classes`"
            )
    if train.source.classes:
        return [name for name in train.source.classes if not wanted or comparable(name) in wanted]
    return natural_order(present)


def _splits(
    readings: list[_Reading],
    spool: Spool,
    classes: list[str],
    groups: np.ndarray | None,
    spec: DatasetSpec,
    split: bool,
) -> list[np.ndarray]:
    parts = [_positions(reading) for reading in readings]
    if len(parts) == 1:
        if not split:
            return parts
        share = spec.test_share or DEFAULT_TEST_SHARE
        parts = list(cut(spool.digests, spool.labels(classes), groups, share))
        if not all(map(len, parts)):
            unit = "image" if groups is None else "group"
            raise InputError(
                f"{readings[0].source.name} has one {unit} per class, which leaves none for a "
                f"test split; add {unit}s, or name a `test` source"
            )
    # The verdict finds these by itself, so they stay out of the manifest.
    for leak in doubts.of_leaks(spool, parts):
        warn(leak)
    return parts
