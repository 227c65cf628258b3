from dalisuite.errors import reported
from dalisuite.results.tables import TABLES
from dalisuite.wiring import Wiring

with reported():
    suite = Wiring(workflow, config)

# Host rules use $HOST_PYTHON, which runs Snakemake. Their `conda:` counts only with --use-conda.
HOST = "../../envs/host.yaml"


wildcard_constraints:
    dataset="[^/]+",
    image="[^/]+",
    seed=r"0|[1-9]\d*",
    share=r"[\d.e-]+",
    table="|".join(TABLES),
