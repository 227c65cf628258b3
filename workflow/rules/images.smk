rule image:
    """Build an image into the shared cache, unless it is there, and link it."""
    output:
        "resources/images/{image}.json",
    log:
        "logs/image/{image}.log",
    localrule: True
    conda:
        HOST
    threads: 2
    params:
        image=ask(params.image_request),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.environments image {params.image:q} {output:q} 2> {log:q}'


rule code:
    """Copy the code that one kind of job runs, named for its content."""
    output:
        "resources/code/{kind}-{digest}/__main__.py",
    log:
        "logs/code/{kind}-{digest}.log",
    wildcard_constraints:
        kind="(flax|paxml)(-pretrained)?|program",
    localrule: True
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.environments code {wildcards.kind} {output:q} 2> {log:q}'
