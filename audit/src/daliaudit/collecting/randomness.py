"""Find the random operators that reach a pipeline's samples, and their seeds."""

from typing import Any

from daliaudit import operators
from daliaudit.collecting.readers import digest, seed_of
from daliaudit.operators import Node, Operator


def reaching_samples(outputs: list[Node]) -> list[Operator]:
    """An output that is random alone, such as a generator's noise, changes no sample."""
    samples = [n for n in outputs if any(map(operators.is_source, operators.upstream([n])))]
    found = filter(_is_random, operators.upstream(samples))
    return sorted(found, key=lambda operator: operators.site(operator).line)


def _is_random(operator: Operator) -> bool:
    return operator._op.schema.HasRandomSeedArg() and not operators.is_source(operator)


def is_fixed(operator: Operator) -> bool:
    """Whether its arguments leave it no choice, as programs do to switch one off."""
    given = operators.arguments(operator)
    if _is_among(given.get("probability"), (0, 1)) or _is_among(given.get("stddev"), (0,)):
        return True
    if "random_area" in given:
        return _is_single(given["random_area"]) and given["random_area"][0] == 1
    return _is_single(given.get("range")) or _is_single(given.get("values"))


def _is_among(value: Any, numbers: tuple[int, ...]) -> bool:
    return isinstance(value, int | float) and value in numbers


def _is_single(values: Any) -> bool:
    return isinstance(values, list | tuple) and len(set(values)) == 1


def is_gated(graph: list[Operator]) -> bool:
    """Whether a coin that always falls one way decides a branch, or is calculated with."""
    choosing = ("_conditional__Split", "ArithmeticGenericOp")
    choices = [each for each in graph if operators.schema_name(each).endswith(choosing)]
    before = operators.upstream(node for each in choices for node in each.inputs)
    return any(_is_random(operator) and is_fixed(operator) for operator in before)


def seeds(random: list[Operator], pipeline_seed: int | None) -> str | None:
    own = [seed_of(operator) for operator in random]
    if None not in own:
        return digest(own)
    return None if pipeline_seed is None else digest([pipeline_seed, *own])
