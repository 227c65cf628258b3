# A job declares run.json alone: Snakemake deletes a failed job's outputs, and checkpoints must stay.


rule train_flax:
    input:
        unpack(suite.training_inputs),
    output:
        "results/runs/{experiment}/seed-{seed}/run.json",
    log:
        "logs/train/{experiment}/seed-{seed}.log",
    wildcard_constraints:
        experiment=suite.experiments_like("flax"),
    container:
        suite.images["flax"].link
    threads: suite.training_threads
    resources:
        mem_mb=4000,
        runtime=240,
        gpu=suite.gpus_claimed,
        tasks=0,  # or the Slurm plugin starts a task for each GPU
    params:
        python=suite.python_in_image,
        job=suite.job,
    shell:
        "{params.python:q} -m dalisuite.training --job {params.job:q} --threads {threads} 2> {log:q}"


use rule train_flax as train_paxml with:
    wildcard_constraints:
        experiment=suite.experiments_like("paxml"),
    container:
        suite.images["paxml"].link


rule train_flax_processes:
    """One model across several processes. The launcher starts a container for each."""
    input:
        unpack(suite.training_inputs),
    output:
        "results/runs/{experiment}/seed-{seed}/run.json",
    log:
        "logs/train/{experiment}/seed-{seed}.log",
    wildcard_constraints:
        experiment=suite.experiments_like("flax", several_processes=True),
    conda:
        HOST
    threads: suite.training_threads
    resources:
        mem_mb=lambda wildcards: 4000 * suite.processes(wildcards),
        runtime=240,
        gpu=suite.gpus_claimed,
        mpi="srun",  # tells the Slurm plugin that the job calls srun itself
        tasks=suite.processes,
        tasks_per_gpu=0,
    params:
        processes=suite.processes,
        image=suite.images["flax"].link,
        python=suite.python_in_image,
        job=suite.job,
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.runtime processes {params.processes} {params.image:q} --'
        " {params.python:q} -m dalisuite.training --job {params.job:q} 2> {log:q}"
