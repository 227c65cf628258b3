"""The kinds that come from holding results against a baseline."""

from dalisuite.formats.kinds.row import Kind

ROWS = [
    Kind(
        "regressed",
        "Accuracy or speed is worse than its baseline, by more than chance explains.",
        "Find what changed, and mend it.",
        {
            "figure": "{measure} {old} -> {new}, past the limit of {limit}",
            "stands": "{measure} {old} -> {new} on {machine}, which still stands",
        },
    ),
    Kind(
        "changed",
        "This is what differs from the night before a failure, a regression or a sudden rise.",
        "Undo one change at a time, to find the one that matters.",
        {
            "step": "from {before} to {after}, when it fell in a step: {changes}",
            "drift": "from {before} to {after}, while it drifted down: {changes}",
            "rise": "from {before} to {after}, when it rose: {changes}",
            "failure": "from {before} to {after}: {changes}",
            "bisect": "to find the release",
            "try": "to test the earlier versions",
            "commit": "to see your own changes",
        },
    ),
    Kind(
        "unaccepted",
        "A night stays red until its cause is mended or accepted.",
        "What you accept becomes the baseline.",
        {"command": "if you meant this, accept it"},
    ),
    Kind(
        "rise",
        "Accuracy rose by over 10 points, or lost over three quarters of its errors, in one night.",
        "Look for test images or labels that leak into training. It is no baseline until accepted.",
        {"accuracy": "{measure} {old} -> {new} may be a leak; if it is true, accept it"},
    ),
    Kind(
        "new",
        "Tonight has a warning, an unchecked part or a name that the night before had not.",
        "Read that finding, and see what changed.",
        {
            "kinds": "{kinds} did not come up on {when}",
            "name": "it has the settings and data of {name}, and continues its nights",
        },
    ),
    Kind(
        "baseline",
        "One side of a comparison is not there.",
        "Bring back what is missing. A first night needs nothing: it is the next one's baseline.",
        {
            "none": "there is no baseline: {folder} has no passing set of its runs",
            "lacking": "{folder} lacks this experiment; run it, or use --only",
            "crashed": "there is no baseline: it passes its checks, and {stack} does not ({why})",
            "unread": "{measure} was {old}, and is no longer read",
            "dropped": "tonight lacks this experiment, whose status on {when} was {status}",
            "own": "its runs are the baseline's own, and were not made again; to train them "
            "again, use `run --forceall` or `nightly`",
            "first": "accuracy is not compared, since this is its first night",
        },
    ),
    Kind(
        "speed",
        "The two sides have no speeds that can be compared.",
        "Run both on one kind of machine. A program needs a DALI pipeline or TensorBoard logs.",
        {
            "machine": "it is not compared, since the baseline ran on {machine}",
            "untimed": "it is not compared, since a run was too short or logged nothing to time",
            "first": "it is not compared, since this is the first night on {machine}",
        },
    ),
    Kind(
        "failed",
        "A run on one side of a comparison failed, or the workflow around it did.",
        "Read the reason, mend its cause and run again.",
        {
            "run": "seed {seed}: {reason}",
            "tonight": "no job trained it tonight",
            "workflow": "a job after training failed",
            "unfinished": "the night was stopped, or is still running",
        },
    ),
    Kind(
        "stack",
        "The packages that were asked for cannot be installed, imported or tested here.",
        "Ask for versions that fit together.",
        {
            "stand-in": "dalisuite's CPU stand-in for GPU pipelines does not fit that DALI; use "
            "a GPU"
        },
    ),
]
