"""What the rules call."""

import json
import sys
from pathlib import Path

from dalisuite.bench.loaders import measure_loaders
from dalisuite.bench.photos import pack_photos
from dalisuite.bench.pretrained import measure_pretrained
from dalisuite.bench.training import measure_training
from dalisuite.errors import reported

with reported():
    match sys.argv[1:]:
        case ["photos", out]:
            pack_photos(Path(out))
        case ["loaders", settings, photos, table, plot]:
            measure_loaders(json.loads(settings), Path(photos), Path(table), Path(plot))
        case ["training", settings, table]:
            measure_training(json.loads(settings), Path(table))
        case ["pretrained", table]:
            measure_pretrained(Path(table))
        case other:
            raise SystemExit(f"not a step of the workflow: {other}")
