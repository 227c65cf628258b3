import sys

from dalisuite.errors import reported
from dalisuite.results.tables import TABLES
from dalisuite.wiring import Wiring

with reported():
    suite = Wiring(workflow, config)

# Host rules use the Python that runs Snakemake. Their `conda:` counts only with --use-conda.
HOST = "../../envs/host.yaml"
PYTHON = sys.executable


wildcard_constraints:
    dataset="[^/]+",
    image="[^/]+",
    seed=r"0|[1-9]\d*",
    share=r"[\d.e-]+",
    table="|".join(TABLES),
