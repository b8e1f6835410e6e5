"""The reward family that an algorithm assumes: Gaussian if the task gives sigma, or else bounded."""

import math
from typing import Any, NamedTuple

from seqtask_envs.checks import InputError
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task

_EDGE = 1e-12


class Family(NamedTuple):
    sigma: float  # 0 for bounded rewards, which are treated as Bernoulli once rescaled to [0, 1]
    low: float
    span: float


def family_of(task: Task) -> Family:
    low, high = task.reward_range
    return Family(task.sigma or 0.0, low, high - low or 1.0)


def check_range(name: str, task: Task, tasks: tuple[Task, ...], arrivals: Any) -> None:
    """A late reward may have been earned under any of the `tasks`."""
    ranges = [each.reward_range for each in ((task,) if task.feedback == "immediate" else tasks)]
    low, high = min(ranges)[0], max(high for _, high in ranges)
    if task.sigma is None and task.feedback != "aggregated":
        for reward in arrivals:
            if not low - 1e-9 <= reward <= high + 1e-9:
                raise InputError(
                    f"reward {reward:g} is outside [{low:g}, {high:g}], the range that {name} assumes; "
                    "build it from a Task with the right reward_range or sigma"
                )


@kernel
def rescale(family: Family, mean: float) -> float:
    return min(max((mean - family.low) / family.span, _EDGE), 1.0 - _EDGE)


@kernel
def bernoulli_divergence(p: float, q: float) -> float:
    return p * math.log(p / q) + (1.0 - p) * math.log((1.0 - p) / (1.0 - q))


@kernel
def imed_index(family: Family, count: float, mean: float, best: float) -> float:
    """N · KL(mean, best mean) + ln N (Honda and Takemura, 2015). The least index is played."""
    divergence = 0.0
    if family.sigma > 0:
        divergence = (best - mean) ** 2 / (2.0 * family.sigma**2)
    elif mean < best:
        divergence = bernoulli_divergence(rescale(family, mean), rescale(family, best))
    return count * divergence + math.log(count)
