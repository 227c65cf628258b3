rule download:
    output:
        directory("resources/downloads/{builtin}"),
    log:
        "logs/download/{builtin}.log",
    localrule: True
    conda:
        HOST
    params:
        source=ask(params.download_arguments),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.datasets download {output:q} {params.source:q}'
        " 2>&1 | tee {log:q}"


rule pack:
    input:
        config=ask(inputs.dataset_keys),
        download=ask(inputs.download),
    output:
        # With update(), Snakemake leaves the earlier pack in place until the new one is whole.
        update("results/data/{dataset}/train/manifest.json"),
        update("results/data/{dataset}/train/data.mdb"),
        update("results/data/{dataset}/test/manifest.json"),
        update("results/data/{dataset}/test/data.mdb"),
    log:
        "logs/pack/{dataset}.log",
    conda:
        HOST
    threads: ask(params.pack_threads)
    resources:
        mem_mb=4000,
        runtime=240,
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.datasets pack {input.config:q} {wildcards.dataset:q} {threads}'
        " results/data/{wildcards.dataset:q} {input.download:q} 2>&1 | tee {log:q}"


rule hold_out:
    """Cut a validation split from the training data: a share, or a fold such as 2of5."""
    input:
        train=ask(inputs.hold_out),
    output:
        "results/data/{dataset}/hold-out-{share}/train/manifest.json",
        "results/data/{dataset}/hold-out-{share}/validation/manifest.json",
    log:
        "logs/hold_out/{dataset}-{share}.log",
    conda:
        HOST
    resources:
        mem_mb=2000,
        runtime=60,
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.datasets hold-out results/data/{wildcards.dataset:q}/train'
        " {wildcards.share} results/data/{wildcards.dataset:q}/hold-out-{wildcards.share} 2> {log:q}"


rule survey:
    """Count the test split's classes, and its images that have a copy or a twin in training."""
    input:
        splits=ask(inputs.surveyed),
    output:
        "results/data/{dataset}/survey.json",
    log:
        "logs/survey/{dataset}.log",
    conda:
        HOST
    resources:
        mem_mb=2000,
        runtime=60,
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.workflow survey {wildcards.dataset:q} 2> {log:q}'
