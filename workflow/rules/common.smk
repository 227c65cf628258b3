from dalisuite.errors import reported
from dalisuite.formats.tables import TABLES
from dalisuite.workflow import handlers, inputs, params, placement
from dalisuite.workflow.context import prepare, read_context

with reported():
    context = read_context(workflow, config)
    prepare(context)

# Host rules use $HOST_PYTHON, which runs Snakemake. Their `conda:` counts only with --use-conda.
HOST = "../../envs/host.yaml"
TABLE_FILES = expand("results/tables/{table}.tsv", table=TABLES)


def ask(function):
    """A function of the context and the wildcards, as Snakemake calls it."""
    return reported()(lambda wildcards: function(context, wildcards))


def image_file(name):
    return ask(lambda context, wildcards: inputs.image(context, name))


wildcard_constraints:
    dataset="[^/]+",
    image="[^/]+",
    seed=r"0|[1-9]\d*",
    share=r"[\d.e-]+|[1-9]\d*of[1-9]\d*",
