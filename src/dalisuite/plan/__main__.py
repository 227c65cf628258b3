"""What the rule `plan` calls."""

import json
import sys
from pathlib import Path

from dalisuite.errors import reported
from dalisuite.formats.plans import write_plan
from dalisuite.plan.origin import Origin, write_origin

with reported():
    resolved = json.loads(Path(sys.argv[1]).read_bytes())
    origin = Origin(**resolved["origin"])
    runs = origin.planner(resolved["config"]).runs
    write_origin(origin)
    write_plan(Path("results"), runs)
