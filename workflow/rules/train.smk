# A job declares run.json alone: Snakemake deletes a failed job's outputs, and checkpoints must stay.


rule train_flax:
    input:
        ask(inputs.training),
    output:
        "results/runs/{experiment}/seed-{seed}/run.json",
    log:
        "logs/train/{experiment}/seed-{seed}.log",
    wildcard_constraints:
        experiment=params.experiments_like(context, "flax"),
    container:
        context.images["flax"].link
    threads: ask(placement.threads)
    resources:
        mem_mb=ask(placement.memory_mb),
        runtime=ask(placement.minutes),
        gpu=ask(placement.gpus),
        nodes=1,  # or Slurm may gather the GPUs from several
        tasks=0,  # or the Slurm plugin starts a task for each GPU
    params:
        command=ask(params.training_command),
        refusal=ask(placement.refusal),
    shell:
        # A shell left above the job would die of the SIGTERM on which the job saves.
        """
        exec {params.command:q} {params.refusal:q} '{{"threads": {threads}}}' 2>{log:q}
        """


use rule train_flax as train_paxml with:
    wildcard_constraints:
        experiment=params.experiments_like(context, "paxml"),
    container:
        context.images["paxml"].link


rule train_flax_processes:
    """One model across several processes. The launcher starts a container for each."""
    input:
        ask(inputs.training),
    output:
        "results/runs/{experiment}/seed-{seed}/run.json",
    log:
        "logs/train/{experiment}/seed-{seed}.log",
    wildcard_constraints:
        experiment=params.experiments_like(context, "flax", several_processes=True),
    conda:
        HOST
    threads: ask(placement.threads)
    resources:
        mem_mb=ask(placement.memory_mb),
        runtime=ask(placement.minutes),
        gpu=ask(placement.gpus),
        mpi="srun",  # tells the Slurm plugin that the job calls srun itself
        tasks=ask(placement.processes),
        tasks_per_gpu=0,
        slurm_extra=ask(placement.sbatch_options),
    params:
        processes=ask(placement.processes),
        gpus=ask(placement.gpus_per_process),
        image=ask(placement.image),
        command=ask(params.training_command),
        refusal=ask(placement.refusal),
    shell:
        '"$HOST_PYTHON" -P -m dalisuite.environments processes {params.processes} {threads}'
        " {params.gpus} {params.image:q} -- {params.command:q} {params.refusal:q} 2> {log:q}"


use rule train_flax_processes as train_paxml_processes with:
    wildcard_constraints:
        experiment=params.experiments_like(context, "paxml", several_processes=True),
