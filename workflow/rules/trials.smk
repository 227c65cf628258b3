# `try` and `bisect` ask for these files. A stack has its own images and variables.
from dalisuite.trials.rules import on_stack

TRIAL_RUN = "results/trials/{stack,[^/]+}/runs/{experiment}/seed-{seed}/run.json"
TRIAL_LOG = "logs/trials/{stack}/{experiment}/seed-{seed}.log"


use rule train_flax as try_flax with:
    input:
        ask(on_stack(inputs.training)),
    output:
        TRIAL_RUN,
    log:
        TRIAL_LOG,
    container:
        ask(on_stack(placement.image))
    params:
        command=ask(on_stack(params.training_command)),


use rule try_flax as try_paxml with:
    wildcard_constraints:
        experiment=params.experiments_like(context, "paxml"),


use rule train_flax_processes as try_flax_processes with:
    input:
        ask(on_stack(inputs.training)),
    output:
        TRIAL_RUN,
    log:
        TRIAL_LOG,
    params:
        image=ask(on_stack(placement.image)),
        command=ask(on_stack(params.training_command)),


use rule try_flax_processes as try_paxml_processes with:
    wildcard_constraints:
        experiment=params.experiments_like(context, "paxml", several_processes=True),
