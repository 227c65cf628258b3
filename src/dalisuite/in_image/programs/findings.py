"""Have daliaudit judge a program's evidence, knowing which split each reader reads."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import daliaudit
from daliaudit.evidence import Batch, Evidence, Pipeline
from daliaudit.judging import Report, judge
from daliaudit.profiling import records
from dalisuite.common.files import write_text
from dalisuite.formats import runs
from dalisuite.formats.findings import Finding, Level
from dalisuite.formats.records import read_manifest
from dalisuite.formats.watched import Pass, Watched
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.jobs.reads import opened_packs, read_files


def collect(job: Job, evidence: Evidence) -> tuple[dict[str, Any], dict[str, float]]:
    """The program's keys of `run.json`, and its speed."""
    _write_batches(job, evidence)
    places = _places(job)
    report = judge(evidence, splits=lambda source: _split(source.place, places))
    passes = [
        Pass(_near(c.data), c.expected, c.seen, c.repeated, c.is_whole, c.training, c.devices)
        for c in report.passes
    ]
    found = [*map(_finding, report.findings + report.unchecked), *_parts_of_splits(job, report)]
    is_all_seen = not any(each.kind == "audit" for each in report.unchecked)
    only_training = is_all_seen and {each.split for each in passes} == {"train"}
    only_training = only_training and not _reads_test_without_dali(job, evidence, places)
    watched = dataclasses.asdict(Watched(passes, found, only_training))
    return {"watched": watched, "stand_in": report.used_stand_in}, _speed(evidence, report)


def _reads_test_without_dali(job: Job, evidence: Evidence, places: list[tuple[str, str]]) -> bool:
    """DALI opens a reader's data even if nothing draws from it, so then an open tells nothing."""
    if any(_split(each.source.place, places) == "test" for each in evidence.of_kind(Pipeline)):
        return False
    opened = {*opened_packs(job.folder), *map(os.path.realpath, read_files(job.folder))}
    return any(_split(place, places) == "test" for place in opened)


def _places(job: Job) -> list[tuple[str, str]]:
    """Where each split is stored, and where it was packed from if it had a place of its own."""
    places = list(job.splits.items())
    if places and job.manifest.origin.get("test"):
        places += [(split, Path(job.manifest.origin[split])) for split in ("train", "test")]
    real = [(split, os.path.realpath(place)) for split, place in places]
    return sorted(real, key=lambda pair: -len(pair[1]))  # one may lie within another


def _split(path: str, places: list[tuple[str, str]]) -> str | None:
    inside = (split for split, place in places if Path(path).is_relative_to(place))
    return next(inside, None)


def _near(place: str) -> str:
    """No table holds a path of this machine."""
    return os.path.basename(place) if place.startswith(("/", *runs.OUR_FOLDERS)) else place


def _finding(found: daliaudit.Finding) -> Finding:
    text = found.message.replace(found.data, _near(found.data))
    if found.remedy:
        text += f"; {found.remedy[0].lower()}{found.remedy[1:-1]}"
    kind = "audit" if found.level is daliaudit.Level.UNCHECKED else found.kind
    finding = Finding(kind, Level(found.level), facts={"text": text, "split": _near(found.data)})
    if not os.path.isfile(found.file) or "ipykernel_" in found.file:  # a notebook's cell
        return finding
    return dataclasses.replace(finding, file=_near(os.path.relpath(found.file)), line=found.line)


def _parts_of_splits(job: Job, report: Report) -> Iterator[Finding]:
    """A job has all of its processes, so what none of them lists or takes is never read."""
    for split, folder in job.splits.items():
        listed: dict[str, int] = defaultdict(int)
        for count in report.passes:
            if count.data == split and count.is_whole:
                listed[count.listing] = max(listed[count.listing], count.expected)
        covered, held = sum(listed.values()), read_manifest(folder).samples
        if 0 < covered < held:
            kind, level = ("padding", Level.FAULT) if split == "test" else ("epoch", Level.WARNING)
            yield Finding(kind, level, "part", {"split": split, "covered": covered, "held": held})


def _speed(evidence: Evidence, report: Report) -> dict[str, float]:
    """Of its training, once that is warm."""
    timings = records.read(evidence.folder, records.Timing)
    speed = records.speed([timing for timing in timings if timing.pipeline in report.training])
    if not speed:
        return {}
    return {
        "train_s": speed.seconds,
        "images_per_s": speed.samples_per_s,
        "input_wait_share": speed.wait_share,
    }


def _write_batches(job: Job, evidence: Evidence) -> None:
    """A line for each pipeline, with the digests of its batches."""
    places = {p.name: (p.number, p.source.shard, p.rank or 0) for p in evidence.of_kind(Pipeline)}
    digests = defaultdict(list)
    for batch in evidence.of_kind(Batch):
        digests[batch.pipeline].append(f"{batch.number}:{batch.digest:08x}")
    if lines := sorted((places[name], " ".join(words) + "\n") for name, words in digests.items()):
        write_text(job.folder / runs.BATCHES, "".join(line for _, line in lines))
