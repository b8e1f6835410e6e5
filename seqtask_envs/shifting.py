"""A shift in the outcome law between the tasks (Xu, Zhang and Murphy, 2024, section 5)."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import greedy
from seqtask_envs.base import BanditEnv
from seqtask_envs.checks import InputError
from seqtask_envs.problem import Problem, check_noise, context_law
from seqtask_envs.regret import policy_table
from seqtask_envs.schedule import Schedule, Shift
from seqtask_envs.theory.robust import robust_simple_regret, worst_case_regret, worst_case_shift
from seqtask_envs.two_task import two_task_schedule


def shifted(
    schedule: Schedule, radius: float, shift: Any, policy: Any, at: int, instance_seed: int
) -> Schedule:
    """The schedule with its means moved from round `at`, by at most `radius` in each context (equation 7)."""
    problem = schedule.problem
    if problem.means.shape[-1] != 1 or problem.stages > 1 or problem.rows is not None:
        raise InputError("a shift needs a bandit with one Bernoulli or Gaussian outcome")
    radius, means = checks.number("radius", radius, 0), problem.means[..., 0]
    instance_seed, bounded = checks.integer("instance_seed", instance_seed), problem.noise == "bernoulli"
    if policy is not None and not (isinstance(shift, str) and shift == "worst_case"):
        raise InputError('policy is used only by shift="worst_case"')
    if not isinstance(shift, str):
        change = checks.table("shift", [shift] if checks.rank(shift) == 1 else shift, "context", "action")
        if change.shape != means.shape:
            raise InputError(f"shift must have the shape of the means, {means.shape}, not {change.shape}")
        lengths = np.abs(change).sum(axis=1)
        checks.refuse_cells(
            "the L1 length of shift", lengths, lengths > radius + 1e-9, f"radius is {radius:g}"
        )
        check_noise("after the shift, means", means + change, problem.noise, 1.0)
    elif checks.choice("shift", shift, ("worst_case", "random")) == "random":
        random = np.random.default_rng(instance_seed)
        shares = random.dirichlet(np.ones(means.shape[1] + 1), len(means))[:, 1:]
        change = radius * shares * random.choice([-1, 1], means.shape)
    else:
        task = schedule.tasks[-1]
        table = greedy(means) if policy is None else policy_table(policy, task)[task.groups]
        change = worst_case_shift(table, means, radius, clip=bounded)
    moved = np.clip(means + change, 0, 1) if bounded else means + change
    return replace(schedule, shift=Shift(at, replace(problem, means=moved[..., None]), radius))


class ShiftingBandit(BanditEnv):
    """A bandit whose means move within an L1 ball when the deployment starts.

    Observation, action, reward and episode end are those of `BanditEnv`.

    Args:
        means: `[context][action]` before the shift. The default is the instance of Theorem 3.
        radius: The most that the absolute changes of one context's means add up to, Δ.
        shift: `"worst_case"` against `policy`, `"random"` (uniform in the ball), or `[context][action]`.
            Bernoulli means stay in [0, 1].
        policy: The policy that the worst case is aimed at; by default the greedy one.
        instance_seed: Fixes a random shift.

    The other arguments are those of `TwoTaskBandit`.
    """

    def __init__(
        self,
        means: Any = ((1.0, 0.5),),
        radius: float = 0.75,
        shift: Any = "worst_case",
        policy: Any = None,
        instance_seed: int = 0,
        horizon: int = 200,
        deploy_horizon: int = 100,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        context_weights: Any = None,
        render_mode: str | None = None,
    ) -> None:
        table = checks.table("means", [means] if checks.rank(means) == 1 else means, "context", "action")
        sigma = check_noise("means", table, noise, sigma)
        problem = Problem(table[..., None], context_law(context_weights, len(table)), noise, sigma)
        schedule = two_task_schedule(problem, None, horizon, deploy_horizon)
        schedule = shifted(schedule, radius, shift, policy, schedule.online_rounds, instance_seed)
        super().__init__(schedule, None, render_mode)
        self._means, self.radius = table, float(radius)

    def worst_case_regret(self, policy: Any) -> float:
        """Equation 8, over the unclipped ball."""
        return worst_case_regret(policy_table(policy, self.tasks[1], 1), self._means, self.radius)

    def robust_simple_regret(self, policy: Any) -> float:
        """Equation 9: the worst-case regret above that of the optimal robust policy."""
        return robust_simple_regret(policy_table(policy, self.tasks[1], 1), self._means, self.radius)
