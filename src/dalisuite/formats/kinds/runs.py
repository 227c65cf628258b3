"""The kinds that judging finds in a run."""

from dalisuite.formats.kinds.row import Kind

_RUN_AGAIN = "Run again."

ROWS = [
    Kind(
        "missing",
        "The run, or something that it needs, was never made.",
        "Run the workflow, and read the log that the message names.",
        {
            "record": "there is no run.json",
            "data": "its data is not packed",
            "weights": "its pretrained weights were not fetched",
            "image": "its image was not built",
            "survey": "data/{dataset}/survey.json, which the checks of its splits need",
        },
    ),
    Kind(
        "crashed",
        "The job ended with an error, or was killed.",
        "Read the job's log, mend the cause and run again. Training continues from its checkpoint.",
        {"killed": "the job ended before it finished"},
    ),
    Kind(
        "timeout",
        "The job passed its `time_limit`. Without one, it neither printed nor computed for half "
        "an hour.",
        "Its Python stacks are in its log. Mend the hang, or raise `time_limit`.",
        {},
    ),
    Kind(
        "damaged",
        "A stored file cannot be read.",
        _RUN_AGAIN,
        {"record": "run.json cannot be read"},
    ),
    Kind(
        "stale",
        "The run was made with other settings, data, code, image, variables or seed, or a file "
        "that it read has changed.",
        _RUN_AGAIN,
        {
            "made": "made with other {changes}",
            "read": "made with other content of {files}",
            "unchecked": "whether the files that it read have changed, since {why}; "
            "name them under `inputs`",
        },
    ),
    Kind("data", "A `data.mdb` differs from its manifest.", _RUN_AGAIN, {}),
    Kind(
        "weights",
        "The last checkpoint or `model/` is missing or has changed.",
        _RUN_AGAIN,
        {"lost": "{name} is missing, cut off or changed"},
    ),
    Kind(
        "logs",
        "An event file is damaged, or was lost, added or changed after the run.",
        _RUN_AGAIN,
        {
            "changed": "the event file {name} changed after the run",
            "missing": "the event file {name} is missing",
            "foreign": "the event file {name} is not from this run",
            "damaged": "the event file {name} is damaged at offset {offset}",
        },
    ),
    Kind(
        "incomplete",
        "The logs lack the last planned step.",
        _RUN_AGAIN,
        {
            "absent": "{split} {metric} is not in the logs, of {planned} planned",
            "short": "{split} {metric} ends at step {step}, of {planned} planned",
            "unchecked": "whether it took all of its steps, since only the program knows how many; "
            "log them as `train/planned_steps`",
        },
    ),
    Kind(
        "non-finite",
        "A loss or an accuracy is NaN or infinite.",
        "Lower the learning rate, or look for a division by zero.",
        {"value": "{curve} is {value} at step {step}"},
    ),
    Kind(
        "samples",
        "The score is over more or fewer samples than the test split has.",
        "Score each test sample once, and leave padding out.",
        {
            "count": "scored {scored:.0f} of {held} test samples",
            "unchecked": "how many samples its score is over, since it reports no count; log "
            "`test/samples`, or give `accuracy_pattern` the group `samples`",
        },
    ),
    Kind(
        "audit",
        "A built-in trainer missed or repeated a sample in some epoch, or got pixels or labels "
        "that differ from the stored ones.",
        "Suspect the last upgrade of DALI. `dalisuite bisect` finds the release.",
        {
            "epoch": "{split} epoch {epoch} saw {seen} of {expected} samples, "
            "with {repeated} repeated",
            "content": "{split} {problem}",
            "nothing": "no {split} sample was compared with its record",
            "unchecked": "whether each pass delivered each sample once, since not all were seen; "
            "read each split to its end, through a DALI pipeline",
        },
    ),
    Kind(
        "backend",
        "The run used another backend, or another number of devices, than was asked for.",
        "`dalisuite doctor --gpu` says why JAX does not see the devices.",
        {
            "other": "ran on {devices} {backend} device(s), not on {asked} {asked_backend}",
            "unchecked": "which devices it used, since a program chooses its own; set `devices` "
            "to the number that its iterators feed",
        },
    ),
    Kind(
        "gpu",
        "The program is written for a GPU, and ran on the CPU through the stand-in.",
        "Run it on a machine with a GPU.",
        {
            "unchecked": "how it behaves on a GPU, since it ran on the CPU through the stand-in; "
            "run it on a machine with a GPU"
        },
    ),
    Kind(
        "tag",
        "A program gave no single accuracy from 0 to 1, or lacks one of its `tags`.",
        "Set `accuracy_tag` or `accuracy_pattern`, or `accuracy_tag: null` if it has no score.",
        {
            "pattern": "no output matches `accuracy_pattern`",
            "range": "{tag} ends at {value:g}; log a share from 0 to 1",
            "none": "no curve is named {tag}; set `{key}` to one ({known})",
            "no logs": "no curve is named {tag}; set `{key}` to one "
            "(it logged none; see `accuracy_pattern`)",
            "several": "{count} curves are named {tag}; set `{key}` to one ({known})",
        },
    ),
    Kind(
        "floor",
        "The test score is under `min_accuracy` or `min_balanced_accuracy`.",
        "Find what changed, with `dalisuite compare` or `try`.",
        {
            "accuracy": "test accuracy {score:g} is under {floor:g}",
            "balanced_accuracy": "balanced test accuracy {score:g} is under {floor:g}",
        },
    ),
    Kind(
        "chance",
        "The score is not clearly above what guessing gives. It is a fault if there is no floor, "
        "and enough test images to show that the model has learnt next to nothing.",
        "Check the labels and the learning rate, or test on more images.",
        {
            "accuracy": "{score:.3g} on {count:,} test {unit} is not clearly above {chance:.3g}, "
            "from always naming the commonest class",
            "balanced_accuracy": "a balanced accuracy of {score:.3g} on {count:,} test {unit} is "
            "not clearly above {chance:.3g}, from guessing",
        },
        can_accept=True,
    ),
    Kind(
        "overlap",
        "Held-out images have exact duplicates in training. This is data leakage, and a fault if "
        "they are over a hundredth of their split.",
        "Remove the duplicates from one of the splits.",
        {
            "copies": "{count:,} of {held:,} {split} images are also in {other}",
            "unchecked": "whether the model trained on these images, since it has no record of "
            "them; train it again to have that checked",
        },
        can_accept=True,
    ),
    Kind(
        "twins",
        "Many held-out images have near duplicates in training, such as a second shot of one "
        "subject. This is data leakage, and a fault if they are clearly over a third.",
        "Keep the shots of one subject together with `group_key` or `group_pattern`.",
        {
            "near": "{count:,} of {held:,} {images} have a near duplicate in training, which "
            "flatters the score, so keep the shots of one subject together with `group_key` or "
            "`group_pattern`"
        },
        can_accept=True,
    ),
    Kind(
        "untested",
        "Some classes have no test image.",
        "Add images of those classes.",
        {"classes": "{count:,} class(es) have no test image: {names}"},
    ),
    Kind(
        "hold-out",
        "`validation` or `test_share` took over 1.5 times, or under two thirds, of the share.",
        "Add data, or choose another share.",
        {
            "groups": "`{key}: {share:g}` took {held:,} of {total:,} images, "
            "since a group stays whole",
            "classes": "`{key}: {share:g}` took {held:,} of {total:,} images, "
            "since each class is cut by itself",
        },
    ),
    Kind(
        "shuffle",
        "The shuffle mixes too little of the data, so batches come in nearly the stored order.",
        "Use `reader: indexed`. In a program, raise `initial_fill` or shuffle the stored order.",
        {
            "window": "the window holds {share:.1%} of the data, so each epoch comes in nearly "
            "the same order; set `reader: indexed`"
        },
    ),
    Kind(
        "machine",
        "The run was made with another driver, GPU or processor.",
        "`dalisuite run` trains on this machine.",
        {
            "run": "this run is not of this machine ({changes})",
            "cluster": "whether the cluster's nodes are still as they were when it ran on {host}; "
            "after an upgrade, use `run --forceall`",
        },
        can_accept=True,
    ),
    Kind(
        "config",
        "The config of the last run is gone, so `check` goes by its copy.",
        _RUN_AGAIN,
        {"gone": "{file} is gone, so later edits to it go unseen"},
    ),
    Kind(
        "tables",
        "A table lacks a row, or disagrees with the logs.",
        _RUN_AGAIN,
        {
            "lacking": "{table}.tsv has no row for {experiment}",
            "foreign": "{table}.tsv has a row for {experiment} that no expected run accounts for",
            "other": "{table}.tsv disagrees with the logs of {experiment}",
        },
    ),
]
