"""The reward family that an algorithm assumes: Gaussian if the task gives sigma, or else bounded."""

from typing import NamedTuple

from agents.core import State
from agents.core.compiled_agent import CompiledAgent
from agents.core.driven_agent import tasks_known_to
from agents.core.elementary import log
from seqtask_envs.model.task import Task
from seqtask_envs.runtime.compiling import kernel
from seqtask_envs.support.checks import InputError

_EDGE = 1e-12


class Family(NamedTuple):
    sigma: float  # 0 for bounded rewards, which are treated as Bernoulli once rescaled to [0, 1]
    low: float
    span: float


def family_of(task: Task) -> Family:
    if "rewards" in task.altered and task.sigma is not None:
        raise InputError(
            f"a wrapper changes the rewards, so their noise is no longer the env's sigma = {task.sigma:g}, which this "
            "agent's formula needs; take that wrapper off, or build the agent from a Task with the right sigma"
        )
    low, high = task.reward_range
    return Family(task.sigma or 0.0, low, high - low or 1.0)


class RangeChecked(CompiledAgent):
    """An agent whose formula holds only for rewards in the task's range, unless they are Gaussian."""

    def enter(self, state: State, task: Task) -> None:
        # A late reward may be of any.
        tasks = (task,) if task.feedback == "immediate" else tasks_known_to(self)
        self._low = min(each.reward_range[0] for each in tasks)
        self._high = max(each.reward_range[1] for each in tasks)
        self._bounded = task.sigma is None and task.feedback != "aggregated"

    def check_reward(self, reward: float) -> None:
        if self._bounded and not self._low - 1e-9 <= reward <= self._high + 1e-9:
            raise InputError(
                f"reward {reward:g} is outside [{self._low:g}, {self._high:g}], the range that {type(self).__name__} "
                "assumes; build it from a Task with the right reward_range or sigma"
            )


@kernel
def rescale(family: Family, mean: float) -> float:
    return min(max((mean - family.low) * (1.0 / family.span), _EDGE), 1.0 - _EDGE)


@kernel
def bernoulli_divergence(p: float, q: float) -> float:
    return p * log(p / q) + (1.0 - p) * log((1.0 - p) / (1.0 - q))


@kernel
def imed_index(family: Family, count: float, mean: float, best: float) -> float:
    """N · KL(mean, best mean) + ln N (Honda and Takemura, 2015). The least index is played."""
    if family.sigma > 0:
        divergence = (best - mean) ** 2 / (2.0 * family.sigma**2)
    else:
        divergence = bernoulli_divergence(rescale(family, mean), rescale(family, best))
    return count * divergence + log(count)
