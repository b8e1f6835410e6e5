"""Delay laws from the tables that files and `gym.make` hold."""

from numbers import Real
from typing import Any

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.delays.composite import ByReward, Mixture, Trimmed
from seqtask_envs.delays.empirical import Empirical
from seqtask_envs.delays.families import Fixed, Geometric, LogNormal, Never, Pareto, Poisson, Uniform
from seqtask_envs.delays.law import Delay

LAWS = (Fixed, Uniform, Geometric, Poisson, LogNormal, Pareto, Never, Empirical, Mixture, Trimmed, ByReward)
KINDS: dict[str, type[Delay]] = {law.kind: law for law in LAWS}


def make_delay(spec: Any, field: str = "delay") -> Delay:
    """A law from itself, a table such as `{"kind": "geometric", "mean": 50}`, or a number of steps."""
    if isinstance(spec, Delay):
        return spec
    if isinstance(spec, Real):
        return Fixed(checks.integer(field, spec))
    law, keywords = checks.by_kind(field, spec, KINDS)
    return checks.call(field, law, **keywords)


def per_action(field: str, spec: Any, n_actions: int | None) -> tuple[Delay, ...]:
    """One law for each action; a single law if the actions cannot be counted."""
    if checks.rank(spec) == 0:
        return (make_delay(spec, field),) * (n_actions or 1)
    if n_actions is None:
        raise InputError(f"{field}: a law for each action needs a Discrete action space")
    if len(spec) != n_actions:
        raise InputError(
            f"{field} needs one law, or one for each of the {n_actions} actions, not {len(spec)}"
        )
    return tuple(make_delay(item, f"{field}[{action}]") for action, item in enumerate(spec))
