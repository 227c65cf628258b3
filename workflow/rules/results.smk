rule plan:
    """List the runs that the config expects. The verdict counts from this list."""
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
        '"$HOST_PYTHON" -P -m dalisuite.workflow plan {input.config:q} 2> {log:q}'


rule table:
    """Write all tables in one job, since starting Python takes longer than any of them."""
    input:
        ask(inputs.tabled),
    output:
        report(TABLE_FILES, caption="../report/table.rst", category="Tables"),
    log:
        "logs/results/table.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.workflow table 2> {log:q}'


rule report:
    input:
        ask(inputs.evidence),
    output:
        report("results/report.html", caption="../report/report.rst", category="Verdict"),
    log:
        "logs/results/report.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.workflow report 2> {log:q}'


rule verdict:
    """Fail unless every run passes."""
    input:
        ask(inputs.evidence),
    output:
        "results/passed.txt",
    log:
        "logs/results/verdict.log",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.workflow verdict 2> {log:q}'
