"""`STEP SCRATCH`: answer each line of the input with one from the `main` of the module STEP.

A line holds arguments as JSON, where text stands for a path. The output holds nothing but answers.
"""

import importlib
import json
import os
import sys
from pathlib import Path

from dalisuite.errors import reported

step, scratch = sys.argv[1:]
os.environ.update(HOME=scratch, XDG_CACHE_HOME=scratch, ORT_DISABLE_TELEMETRY="1")
if step != "predict":
    os.environ["JAX_PLATFORMS"] = "cpu"  # a GPU rounds more than the comparison allows
with open(os.dup(1), "w") as answers, reported():
    os.dup2(2, 1)  # a user's model may print
    main = importlib.import_module(f"dalisuite.in_image.inference.{step}").main
    for line in sys.stdin:
        arguments = [Path(each) if isinstance(each, str) else each for each in json.loads(line)]
        print(json.dumps(main(*arguments)), file=answers, flush=True)
