"""Uniform exploration mixed into any agent (Xu, Zhang and Murphy, 2024, Theorem 2).

    π(a) = (1 − α_t) · base(a) + α_t / K,    α_t = min(1, alpha · t^(−decay)) up to round `until`

The base agent learns from the exploring rounds too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.around import Around
from agents.interface import Agent
from agents.kernels import Turn, count_allowed, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.task import Source, Task
from seqtask_envs.theory.exploration import paper_alpha


class MixedState(NamedTuple):
    base: Any
    rounds: Floats  # [1]
    alpha: Floats  # [1]
    decay: float
    until: float


@policy.register
def _policy(state: MixedState, turn: Turn, group: int, out: Floats) -> None:
    policy(state.base, turn, group, out)
    now = state.rounds[0] + 1.0
    alpha = min(1.0, state.alpha[0] * now**-state.decay) if now <= state.until else 0.0
    share = alpha / count_allowed(turn, group)
    for action in range(out.shape[0]):
        extra = share if turn.allowed[group, action] else 0.0
        for lane in range(out.shape[1]):
            out[action, lane] = (1.0 - alpha) * out[action, lane] + extra


@update.register
def _update(state: MixedState, turn: Turn) -> None:
    state.rounds[0] += 1
    update(state.base, turn)


class MixedExploration(Around):
    """Plays uniformly with probability α, and otherwise follows `base`.

    Args:
        base: Any agent.
        alpha: A number; `"paper"` for the three-regime rule; or a function of the round, from 1.
        decay: The power at which α falls. With it, `alpha` may exceed 1.
        until: The last round that explores.
        env: Needed only if `base` is a plain Python agent without a `task` or `env` attribute.
    """

    def __init__(
        self,
        base: Agent,
        alpha: float | str | Callable[[int], float] = 0.1,
        seed: int | None = None,
        *,
        decay: float = 0.0,
        until: int | None = None,
        env: Source | None = None,
    ) -> None:
        self._decay = checks.number("decay", decay, 0)
        self._until = np.inf if until is None else float(checks.integer("until", until))
        if isinstance(alpha, str):
            checks.choice("alpha", alpha, ("paper",))
        elif not callable(alpha):
            alpha = checks.number("alpha", alpha, 0, np.inf if decay else 1)
        self._alpha, self._compiled = alpha, not callable(alpha)
        super().__init__(base, seed, env)

    def _serves(self, earlier: Task, task: Task) -> bool:
        return True

    def _start(self, task: Task, lanes: int) -> MixedState:
        alpha = 0.0 if callable(self._alpha) else self._alpha
        if isinstance(alpha, str):
            if task.horizon is None or task.deploy_horizon is None:
                raise InputError('alpha="paper" needs a task with a horizon and a deploy_horizon')
            alpha = paper_alpha(task.horizon, task.deploy_horizon)
        return MixedState(None, np.zeros(1), np.array([alpha]), self._decay, self._until)

    def _prepare(self, observation: Any, group: int, acting: bool) -> bool:
        if callable(self._alpha):
            now = int(self._state.rounds[0]) + 1
            self._state.alpha[0] = checks.number(f"alpha({now})", self._alpha(now), 0, 1)
        return super()._prepare(observation, group, acting)
