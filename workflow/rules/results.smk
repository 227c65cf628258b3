rule plan:
    """List the runs that the config expects. Every gate counts from this list."""
    input:
        config=ask(inputs.config),
        weights=ask(inputs.all_weights),
    output:
        "results/plan.json",
    log:
        "logs/results/plan.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.plan {input.config:q} 2> {log:q}'


rule table:
    """Write all tables in one job, since starting Python takes longer than any of them."""
    input:
        plan="results/plan.json",
        surveys=ask(inputs.surveys),
        runs=ask(inputs.tabled_runs),
    output:
        report(TABLE_FILES, caption="../report/table.rst", category="Tables"),
    log:
        "logs/results/table.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.results table 2> {log:q}'


rule report:
    input:
        plan="results/plan.json",
        surveys=ask(inputs.surveys),
        runs=ask(inputs.run_files),
    output:
        report("results/report.html", caption="../report/report.rst", category="Verdict"),
    log:
        "logs/results/report.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.results report 2> {log:q}'


rule verdict:
    """Fail unless every run passes its gates."""
    input:
        plan="results/plan.json",
        surveys=ask(inputs.surveys),
        runs=ask(inputs.judged_runs),
    output:
        "results/passed.txt",
    log:
        "logs/results/verdict.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.results verdict 2> {log:q}'
