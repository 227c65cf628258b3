"""`nightly`: add a night or an acceptance to a history."""

import contextlib
from pathlib import Path

from dalisuite.common.text import printable, suggestion
from dalisuite.environments.ownership import own_working_folder
from dalisuite.errors import InputError
from dalisuite.history import nights, outputs, tonight
from dalisuite.history.nights import Acceptance, History
from dalisuite.history.series import judge_history
from dalisuite.workflow.launch import Request


def claim(working: Path) -> None:
    working.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(working):
        if not own_working_folder():
            raise InputError(f"another run is at work in {Path.cwd()}; wait for it to end")


def add_night(request: Request, folder: Path, is_start: bool) -> History:
    history = nights.read_history(folder)  # so that a damaged file costs no night of training
    table = request.folder / outputs.TABLE
    if table.exists() and not (history.nights or is_start):
        raise InputError(
            f"the history in {folder} is lost or empty, and {table} tells of earlier nights; "
            "restore it or name it with --history, or begin a new baseline with --start"
        )
    nights.require_writable(folder)
    number = history.nights[-1].number + 1 if history.nights else 1
    night = tonight.train(request, number, is_start)
    print(f"Night: {nights.write_night(folder, night)}")
    return History([*history.nights, night], history.accepted)


def accept(folder: Path, names: list[str], only_looks: bool) -> History:
    history = nights.read_history(folder)
    standing = _standing(history, with_rises=bool(names))
    if not standing:
        raise InputError(
            f"{folder} holds no regression to accept; a run that fails a check has to be mended"
        )
    if unknown := [name for name in names if name not in standing]:
        raise InputError(f"{unknown[0]!r} has no regression; {suggestion(unknown[0], standing)}")
    accepted = [standing[name] for name in names or standing]
    if not only_looks:
        nights.write_acceptance(folder, accepted)
    for each in accepted:
        what = f"{each.experiment}, as it was in the night {each.night}"
        print("Would accept" if only_looks else "Accepted", printable(what))
    return History(history.nights, history.accepted.union(accepted))


def _standing(history: History, with_rises: bool) -> dict[str, Acceptance]:
    """What can be accepted, by experiment."""
    found = {}
    for series in judge_history(history):
        name, entry = series.experiment, series.last_trained()
        has_risen = any(track.last.is_implausible for track in series.tracks.values())
        if series.is_missed_by(history.nights[-1]):
            found[name] = Acceptance(history.nights[-1].name, name)
        elif entry and not series.is_ended and (not entry.passed or (with_rises and has_risen)):
            found[name] = Acceptance(entry.night.name, entry.result.experiment)
    return found
