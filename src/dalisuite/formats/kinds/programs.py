"""The kinds that daliaudit finds in a program. Its findings bring their own words."""

from daliaudit.findings import KINDS
from dalisuite.formats.kinds.row import Kind

_ALSO_OF_TRAINERS = ("overlap", "shuffle")
_NEVER_ACCEPTED = ("mask-blended", "device")  # one is no fault, and the other ends the program
_SENTENCES = {
    "epoch": {"part": "its readers cover {covered:,} of the {held:,} samples of {split}"},
    "padding": {
        "part": "its readers cover {covered:,} of the {held:,} samples of {split}, so its score "
        "is not that of the split; list every file, and read every shard",
        "scored": "a pass over {split} adds {copies:,} copies to its {held:,} samples, and "
        "nothing shows that the score leaves them out; mask them, and log `test/samples` or "
        "give `accuracy_pattern` the group `samples`",
    },
}
_IN_A_ROW = {
    "padding": " In a row, that is a fault unless the score or its count shows that it did."
}

ROWS = [
    Kind(
        name,
        kind.cause + _IN_A_ROW.get(name, ""),
        kind.remedy,
        _SENTENCES.get(name, {}),
        can_accept=name not in _NEVER_ACCEPTED,
    )
    for name, kind in KINDS.items()
    if name not in _ALSO_OF_TRAINERS
]
