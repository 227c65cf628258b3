"""The kinds that packing finds in a data set."""

from dalisuite.formats.kinds.row import Kind

_LOW_RANGE = (
    "{count:,} of {deep:,} images of over 8 bits use less than an eighth of their range, which "
    "leaves few of the 256 levels; "
)

ROWS = [
    Kind(
        "left-out",
        "A file, a folder or a split of the source is not packed. It is a fault for a broken link "
        "among the class folders, which may have been a class.",
        "If it should be packed, move it into a class folder, name it as a source, or mend the "
        "link.",
        {
            "loose": "{source}: leaving out {count:,} image(s) that no class folder holds: {names}",
            "link": "{source}: {names} is a link to nothing; mend or remove it (for a tar, use "
            "`tar --dereference`)",
            "empty": "{source}: leaving out the folder {names}, which holds no image",
            "folder": "{source}: leaving out the folder {names}, which is no split",
            "split": "{source}: leaving out {part}, which is no split of training, validation or "
            "test data",
            "side": "{source}: leaving out {part}, since `test` is set",
            "unclear": "leaving out a split, as {cause}",
        },
        can_accept=True,
    ),
    Kind(
        "lost-classes",
        "`skip_first` or `truncate_at` drops a whole class, as it does in a source that is sorted "
        "by class.",
        "Keep more samples, shuffle the source, or choose the classes with `classes`.",
        {
            "window": "{source}: `skip_first` and `truncate_at` leave no image of the class "
            "{name!r}; keep more samples, shuffle the source, or choose with `classes`"
        },
        can_accept=True,
    ),
    Kind(
        "merged-splits",
        "Splits that the source declares are packed as one. It is a fault where no key asked for "
        "that, and a column such as `split` has values that name no known split.",
        "Rename the values to `train` and `test`, choose rows with `where`, or ask for a new split "
        "with `test_share`.",
        {
            "parts": "{source} holds the splits {splits}, which are merged {why}",
            "column": "{source}: the splits {splits} of its column {column!r} are merged; name "
            "them `train` and `test`, choose with `where`, or ask for a new split with "
            "`test_share`",
        },
        can_accept=True,
    ),
    Kind(
        "text-encoding",
        "Text is not UTF-8, so its encoding is a guess. It is a fault where the name of a class "
        "depends on the guess, since a few letters are too little to guess from.",
        "Name the encoding with `text_encoding`.",
        {
            "table": "{source} is not UTF-8 and is read as {encoding}; confirm or change that "
            "with `text_encoding`",
            "classes": "{source} is not UTF-8. As {encoding}, its classes would include {names}; "
            "save it as UTF-8, or name its encoding with `text_encoding` (--text-encoding), such "
            "as cp1252 for a table from a Western Excel",
            "zip": "the names in {source} are not UTF-8. As {encoding}, its classes would include "
            "{names}; name their encoding with `text_encoding` (--text-encoding), such as cp437 "
            "or cp850 for a zip from a Western Windows",
        },
    ),
    Kind(
        "label-column",
        "No column has a heading such as `label`. It is a fault if the only candidate is named "
        "like an id or a quantity, or if the folders beside the table are merely numbered.",
        "Name the column with `label_key`, or take the folders as classes with `format: folders`.",
        {
            "only": "{source}: taking the labels from {column!r}, its only other column; confirm "
            "that with `label_key`",
            "unlikely": "{source} has no column of labels but {column!r}, which is named like an "
            "id or a quantity; add one, or confirm this one with `label_key` (--label-key)",
            "folders": "{cause}, or confirm the folders as classes with `format: folders`",
        },
    ),
    Kind(
        "single-class",
        "All images have one class, so any model scores 100%. It is a warning for a pack without "
        "a test split.",
        "Name the folder that holds the class folders, or the right column with `label_key`.",
        {"one": "{source} has a single class, {name}; check the source, and `label_key`"},
        can_accept=True,
    ),
    Kind(
        "similar-classes",
        "Class names differ only in case, punctuation or leading zeros, as `Cat` and `cat` do.",
        "Spell them alike if they are one class. Otherwise list the classes under `classes`.",
        {
            "alike": "{names} would be different classes ({count:,} such case(s)); spell them "
            "alike, or confirm them with `classes`"
        },
        can_accept=True,
    ),
    Kind(
        "multi-label",
        "Labels such as `cat|dog` name several classes, and dalisuite gives each image one.",
        "Give each image one label, or list the classes to keep under `classes`.",
        {
            "joined": "{source} has labels that look like several, such as {names}; give each "
            "image one label, or list the classes to keep with `classes`"
        },
        can_accept=True,
    ),
    Kind(
        "not-classes",
        "The labels look like ids, or like a quantity such as an age, a year or a price. It is a "
        "warning where they are the names of folders.",
        "Name the right column with `label_key`, group the numbers into ranges, or list them under "
        "`classes`.",
        {
            "ids": "{source} has {classes:,} classes for {samples:,} samples, so its labels "
            "({names}) look like row numbers or ids; check the column, or `label_key`",
            "quantity": "{source} has {classes:,} labels from {low} to {high} that look like a "
            "quantity; group them into ranges, or confirm them with `classes`",
        },
        can_accept=True,
    ),
    Kind(
        "masks",
        "Segmentation masks lie among the images. A mask has few colours, and has the name of "
        "another image with a word such as `mask`, `seg` or `gt`, or with the extension `.png`.",
        "Move the masks away, or give `train` a list or a glob of the images alone.",
        {
            "named": "{count:,} of {samples:,} samples look like the masks of others, such as "
            "{names}; move them away, or give `train` a list or a glob of the images"
        },
        can_accept=True,
    ),
    Kind(
        "conflicting-labels",
        "Duplicates of one image have different labels. It is a fault if over a tenth of the "
        "samples are such duplicates.",
        "Look for a copied folder, or for rows that repeat.",
        {
            "duplicates": "equal images have different labels in {count:,} cases, such as {first} "
            "and {second}; look for a copied folder, or for rows that repeat"
        },
        can_accept=True,
    ),
    Kind(
        "bit-depth",
        "Images of over 8 bits use under an eighth of their range, as 10 or 12 bits in a 16-bit "
        "file do. It is a fault if most do, and a warning from a tenth of them.",
        "Say with `bit_depth` how many bits they use, or stretch their contrast.",
        {
            "fewer": _LOW_RANGE + "if they have {bits} bits, set `bit_depth: {bits}` (--bit-depth)",
            "narrow": _LOW_RANGE + "stretch their contrast, and save them again",
        },
        can_accept=True,
    ),
    Kind(
        "channel-order",
        "Another program's LMDB holds raw colour pixels, which may be RGB or BGR.",
        "Say which with `channel_order`. Caffe2's `make_image_db --raw` stores BGR.",
        {
            "unknown": "{source} holds raw colour pixels, which may be RGB or BGR. Caffe2's "
            "`make_image_db --raw` stores BGR; say which it is with `channel_order` "
            "(--channel-order)"
        },
    ),
    Kind(
        "mixed-packs",
        "The source joins earlier packs of different `size` or `bit_depth`, so `predict` cannot "
        "prepare an image as training saw it.",
        "Pack their sources with the same keys.",
        {
            "forms": "{source} joins packs of different `size` or `bit_depth`, so `predict` cannot "
            "prepare an image as they did; pack their sources with the same keys"
        },
        can_accept=True,
    ),
    Kind(
        "group-leak",
        "The source's own split puts images of one group, such as a patient, on both sides. This "
        "is data leakage.",
        "Mend the split, or have a new one cut with `test_share`. If the column names no groups, "
        "set `group_key: false`.",
        {
            "spanning": "{count:,} groups of {key!r} are in both the {first} and the {second} "
            "split, such as {names}, which inflates the score; mend the source's split, have a "
            "new one cut with `test_share`, or check `group_key`"
        },
        can_accept=True,
    ),
    Kind(
        "packing",
        "An earlier release gave this warning when it packed the data.",
        "Pack the data again, to have it checked as it is today.",
        {},
    ),
]
