"""Gather what the watcher noted in a program's processes, for `run.json`."""

import os
from collections import defaultdict
from typing import Any

from dalisuite.common.files import write_text
from dalisuite.formats import runs
from dalisuite.jobs import notes
from dalisuite.jobs.job import Job


def collect(job: Job) -> dict[str, Any]:
    _write_batches(job)
    passes = notes.of_kind(job.folder, "pass")
    for each in passes:
        reader = each.pop("reader")
        each |= {"split": _split(job, reader["source"])}
        each |= {key: reader[key] for key in ("pads", "shuffles")}
    watched = sum(note["readers"] for note in notes.of_kind(job.folder, "iterator"))
    is_apart = len(notes.of_kind(job.folder, "reader")) > watched  # outside any JAX iterator
    return {"passes": passes, "is_partial": is_apart or bool(notes.of_kind(job.folder, "unseen"))}


def _split(job: Job, source: str) -> str:
    """The split that is stored at `source` or was packed from there, or else the place itself."""
    packed_from = {key: job.manifest.origin.get(key) for key in ("train", "test")}
    places = [*job.splits.items(), *(packed_from.items() if packed_from["test"] else ())]
    for split, place in places:
        if place and os.path.realpath(place) == source:
            return split
    near = os.path.relpath(source)
    return os.path.basename(source) if near.startswith(("..", *runs.OUR_FOLDERS)) else near


def _write_batches(job: Job) -> None:
    """A line for each iterator, with the digests of its batches."""
    digests = defaultdict(list)
    for note in notes.of_kind(job.folder, "batch"):
        digests[str(note["of"])].append(note["digest"])
    if digests:
        lines = (" ".join(digests[key]) + "\n" for key in sorted(digests))
        write_text(job.folder / runs.BATCHES, "".join(lines))
