"""The schedule of an exploration rate: α_t = min(1, alpha · t^(−decay)) in round t, up to the round `until`."""

import math
from collections.abc import Callable

from seqtask_envs.jit import kernel
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.theory.exploration import paper_alpha

Alpha = float | str | Callable[[int], float]


@kernel
def decayed(first: float, now: float, power: float, until: float) -> float:
    """Return α in round `now`, if it is `first` before any decay, falls with this `power`, and is 0 after `until`."""
    return float(min(1.0, first * now**-power)) if now <= until else 0.0


class ExplorationRate:
    """A checked schedule of α. The arguments `alpha`, `decay` and `until` are those of `MixedExploration`."""

    def __init__(self, alpha: Alpha, decay: float = 0.0, until: int | None = None) -> None:
        self.power = checks.number("decay", decay, 0)
        self.until = math.inf if until is None else float(checks.integer("until", until))
        if isinstance(alpha, str):
            checks.choice("alpha", alpha, ("paper",))
        elif not callable(alpha):
            alpha = checks.number("alpha", alpha, 0, math.inf if decay else 1)
        self.alpha = alpha

    def undecayed(self, task: Task, now: int) -> float:
        """Return α under `task` in round `now`, before any decay."""
        if callable(self.alpha):
            return checks.number(f"alpha({now})", self.alpha(now), 0, 1)
        if not isinstance(self.alpha, str):
            return self.alpha
        if task.horizon is None or task.deploy_horizon is None:
            raise InputError('alpha="paper" needs a task with a horizon and a deploy_horizon')
        return paper_alpha(task.horizon, task.deploy_horizon)

    def at(self, task: Task, now: int) -> float:
        """Return α under `task` in round `now`, which counts from 1."""
        return decayed(self.undecayed(task, now), float(now), self.power, self.until)

    def steady_rounds(self, now: int) -> float:
        """Return for how many rounds from `now` on α is sure to stay the same."""
        if now > self.until:
            return math.inf
        return 1 if callable(self.alpha) or self.power else self.until - now + 1
