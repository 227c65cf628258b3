"""Pack a data set: read and clean its sources, settle classes and splits, and write them."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dalisuite.common.text import printable, some
from dalisuite.datasets import sanity
from dalisuite.datasets.bad_samples import BadSamples
from dalisuite.datasets.console import note, plain_errors, report, warn
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.datasets.images.cleaning import choose_form
from dalisuite.datasets.images.decoding import ColourFound
from dalisuite.datasets.names import natural_order
from dalisuite.datasets.reading import Reading
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources.locating import named_places
from dalisuite.datasets.sources.opening import open_sources
from dalisuite.datasets.sources.selection import Selection
from dalisuite.datasets.sources.splits import findings_of
from dalisuite.datasets.spec import PATH_KEYS, DatasetSpec
from dalisuite.datasets.store.splitting import cut
from dalisuite.datasets.store.spool import spooling
from dalisuite.datasets.store.staging import remove_pack, staged
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding
from dalisuite.formats.kinds import ACCEPTABLE
from dalisuite.formats.records import DEFAULT_TEST_SHARE, Form, Manifest, Origin, read_manifest


@plain_errors()
def pack(
    spec: DatasetSpec,
    out: Path,
    *,
    split: bool,
    dataset: str | None = None,
    threads: int | None = None,
) -> dict[Path, Manifest]:
    """Write a folder in `out` for each split, or `out` alone for a source that is one split.

    `split` cuts a test split off such a source, and `dataset` is its name in a workflow.
    There the verdict applies `accept`, so a fault that can be accepted is only stored.
    """
    sources = open_sources(spec)
    name = dataset or Path(spec.train).name
    is_cut = split and len(sources) == 1
    splits = ["train", "test"] if is_cut else list(sources)
    outs = [out / one for one in splits] if len(splits) > 1 else [out]
    origin = _origin(spec)
    if dataset:
        origin["fingerprint"] = fingerprint(spec)
    if len(sources) > 1 and not (spec.test or spec.builtin):
        origin["declared"] = {one: _relative(source.name, spec) for one, source in sources.items()}
        used = "; ".join(f"{one} is {source.name}" for one, source in sources.items())
        note(f"Using the source's own split: {used}")
        if (out / "data.mdb").exists():
            raise InputError(
                f"{out} holds a pack of one split; remove it, or choose another folder"
            )

    accept = ACCEPTABLE if dataset else spec.accept
    noted = findings_of(sources.values())
    report(noted, accept)  # nothing is read before these are settled
    local = [place for place in named_places(spec) if isinstance(place, Path)]
    with (
        staged(outs, local) as stages,
        _read(sources, spec, stages[0], name, threads) as (reading, form),
    ):
        _report_bad(reading)
        spool, parts = reading.spool, reading.positions
        spool.classes = _classes(reading)
        groups = _groups(reading)
        findings = sanity.findings(reading, groups, is_cut)
        report(findings, accept)
        findings = [_portable(finding, spec) for finding in (*noted, *findings)]
        if is_cut:
            share = spec.test_share or DEFAULT_TEST_SHARE
            whole = "" if groups is None else ", in whole groups"
            note(f"Using a random {share:.0%} of each class for testing{whole}")
            parts = dict(zip(splits, cut(spool, groups, share, sources["train"].name), strict=True))
        for leak in () if dataset else sanity.duplicates_across(spool, parts):
            warn(leak)
        if len(reading.forms) == 1 and (earlier := reading.forms.pop()):
            origin["earlier"] = list(map(asdict, earlier))
        size = reading.sizes.pop() if len(reading.sizes) == 1 else (None, None)
        manifests = {}
        for one, folder, stage in zip(splits, outs, stages, strict=True):
            bad = reading.bad.get(one, [])
            manifests[folder] = spool.write(
                stage,
                name,
                parts[one],
                groups,
                origin,
                shape=[*size, form.channels or 1],
                encoding=form.encoding,
                skipped=[{"source": where, "cause": str(problem)} for where, problem in bad],
                findings=findings if one == "train" else [],
            )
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


@contextmanager
def _read(
    sources: dict[str, Source], spec: DatasetSpec, scratch: Path, name: str, threads: int | None
) -> Iterator[tuple[Reading, Form]]:
    """Images are stored grey until one has colour, and reading then starts again."""
    selection = Selection(spec, sources["train"])
    with closing(selection.of(sources["train"])) as samples:
        form = choose_form(spec, samples)
    while True:
        with spooling(scratch, spec.seed) as spool:
            reading = Reading(sources, selection, spool)
            try:
                reading.read(form, name, threads)
            except ColourFound:
                form = replace(form, channels=3)
                continue
            yield reading, form
            return


def _origin(spec: DatasetSpec) -> Origin:
    """The settings, with no more of an absolute path than its last name."""
    origin = spec.settings()
    absolute = [key for key in PATH_KEYS if origin.get(key, "").startswith(("/", "~"))]
    return origin | {key: Path(origin[key]).name for key in absolute}  # type: ignore[return-value]


def _relative(text: str, spec: DatasetSpec) -> str:
    """For a manifest, which names no folder of the machine that packed it."""
    typed = (os.path.expanduser(getattr(spec, key) or "") for key in PATH_KEYS)
    for parent in sorted((str(Path(path).parent) for path in typed), key=len, reverse=True):
        text = text.replace(f"{parent}/", "") if parent.startswith("/") and parent != "/" else text
    return printable(text)


def _portable(finding: Finding, spec: DatasetSpec) -> Finding:
    facts = {
        key: _relative(fact, spec) if isinstance(fact, str) else fact
        for key, fact in finding.facts.items()
    }
    return replace(finding, facts=facts)


def _report_bad(reading: Reading) -> None:
    lines, empty = [], []
    for split, source in reading.sources.items():
        bad, good = reading.bad[split], len(reading.positions[split])
        if bad:
            lines.append(f"{source.name}: {len(bad):,} of {len(bad) + good:,} samples are bad:")
            lines += [f"  {line}" for line in BadSamples(bad).lines()]
        if not good:
            empty.append(source.name)
    if lines and (empty or not reading.spec.skip_bad):
        advice = "" if empty else ", or go on without them with `skip_bad: true` (--skip-bad)"
        raise InputError("\n".join([*lines, f"Nothing was packed. Mend or remove them{advice}"]))
    if empty:
        filters = [key for key in ("where", "classes", "skip_first") if getattr(reading.spec, key)]
        cause = f" left after {' and '.join(filters)}; loosen that" if filters else ""
        raise InputError(f"{empty[0]} has no samples{cause}")
    if lines:
        warn("\n".join([*lines, "They are left out, and listed in the manifest"]))


def _groups(reading: Reading) -> np.ndarray | None:
    """A number for each sample. One that has no group is a group by itself."""
    spool, train = reading.spool, reading.positions["train"]
    groups = spool.groups.astype(np.int64)
    alone = np.flatnonzero(groups == spool.group_numbers.get(""))
    if len(alone) == len(spool):
        return None
    groups[alone] = len(spool.group_numbers) + alone
    if reading.group_column:
        labels, own = spool.labels[train], groups[train]
        names_classes = np.unique([labels, own], axis=1).shape[1] == len(np.unique(labels))
        if names_classes or len(np.unique(own)) == len(own):
            return None
        note(
            f"Keeping the images of each {reading.group_column!r} together; `group_key` names "
            "another column, or none with `false`"
        )
    return groups


def _classes(reading: Reading) -> list[str]:
    """One class map for all splits: the declared one, or else the names in natural order."""
    train = reading.sources["train"]
    present = natural_order(reading.spool.names(reading.positions["train"]))
    for split, positions in reading.positions.items():
        if strangers := natural_order(reading.spool.names(positions).difference(present)):
            raise InputError(
                f"only the test source {reading.sources[split].name} has the class "
                f"{some(strangers)}; {train.name} has {some(present, 10)}. Check the spelling, "
                "add training images, or choose among the classes with `classes`"
            )
    return list(filter(reading.selection.keeps, train.classes)) if train.classes else present
