# A measurement takes all threads, so that no other job runs beside it.


rule bench:
    input:
        "results/tables/loaders.tsv",
        "results/tables/training.tsv",
        "results/tables/pretrained.tsv",


rule bench_photos:
    output:
        directory("resources/bench/photos"),
    log:
        "logs/bench/photos.log",
    conda:
        HOST
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.bench photos {output:q} &> {log:q}'


rule bench_loaders:
    input:
        data=ask(inputs.benchmark_data),
        flax=image_file("flax"),
        peers=image_file("peers"),
        code=inputs.code("flax"),
        photos="resources/bench/photos",
    output:
        table=report(
            "results/tables/loaders.tsv", caption="../report/loaders.rst", category="Speed"
        ),
        plot=report("results/loaders.png", caption="../report/loaders.rst", category="Speed"),
    log:
        "logs/bench/loaders.log",
    conda:
        HOST
    threads: 1024
    params:
        settings=ask(params.benchmark_settings),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.bench loaders {params.settings:q} {input.photos:q}'
        " {output.table:q} {output.plot:q} 2> {log:q}"


rule bench_training:
    input:
        flax=image_file("flax"),
        code=inputs.code("flax"),
    output:
        "results/tables/training.tsv",
    log:
        "logs/bench/training.log",
    conda:
        HOST
    threads: 1024
    params:
        settings=ask(params.benchmark_settings),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.bench training {params.settings:q} {output:q} 2> {log:q}'


rule bench_pretrained:
    output:
        "results/tables/pretrained.tsv",
    log:
        "logs/bench/pretrained.log",
    conda:
        HOST
    threads: 1024
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.bench pretrained {output:q} 2> {log:q}'
