from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/config.smk"
include: "workflow/rules/images.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/weights.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/trials.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/bench.smk"


onstart:
    handlers.on_start(context)


onerror:
    handlers.on_error(context)


rule all:
    default_target: True
    input:
        runs=inputs.run_files(context),
        tables=TABLE_FILES,
        report="results/report.html",
        verdict="results/passed.txt",
