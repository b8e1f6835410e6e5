"""A bandit whose mean rewards shift before deployment (Xu, Zhang and Murphy, 2024, section 5)."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.engine.base_env import BanditEnv
from seqtask_envs.model.problem import Problem, check_noise, context_distribution
from seqtask_envs.model.schedule import Schedule, Shift
from seqtask_envs.scoring.policies import Policy, policy_table
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, greedy
from seqtask_envs.support.checks import InputError
from seqtask_envs.theory.robust import robust_simple_regret, worst_case_regret, worst_case_shift
from seqtask_envs.two_task import two_task_schedule


def shifted(
    schedule: Schedule,
    radius: float,
    shift: ArrayLike | str,
    policy: Policy | None,
    at: int,
    instance_seed: int,
) -> Schedule:
    """Return `schedule` with its means moved from round `at` on, by at most `radius` in each context (equation 7).

    The change adds to any shifts that the schedule already has. The other arguments are those of `ShiftingBandit`.
    """
    problem = schedule.problem_at(at)
    if problem.n_outcomes != 1 or problem.transitions is not None or problem.rows is not None:
        raise InputError("a shift needs a bandit with one Bernoulli or Gaussian outcome")
    if problem.population is not None:
        raise InputError("a shift needs finite contexts, not features")
    radius = checks.number("radius", radius, 0, checks.LARGEST)
    instance_seed = checks.integer("instance_seed", instance_seed)
    kind = checks.choice("shift", shift, ("worst_case", "random")) if isinstance(shift, str) else "given"
    if policy is not None and kind != "worst_case":
        raise InputError('policy is used only by shift="worst_case"')
    means = problem.means[..., 0]
    if kind == "given":
        change = _given_change(shift, means.shape, radius)
    elif kind == "random":
        change = _random_change(means.shape, radius, instance_seed)
    else:
        task = schedule.tasks[-1]
        table = greedy(means) if policy is None else policy_table(policy, task)[task.groups]
        change = worst_case_shift(table, means, radius, clip=problem.noise == "bernoulli")
    shifts = [each for each in schedule.shifts if each.at < at]
    for start in sorted({at, *(each.at for each in schedule.shifts if each.at > at)}):
        shifts.append(Shift(start, _moved(schedule.problem_at(start), change, strict=kind == "given")))
    return replace(schedule, shifts=tuple(shifts), radius=schedule.radius + radius)


def _given_change(shift: ArrayLike, shape: tuple[int, ...], radius: float) -> Floats:
    change = checks.rows("shift", shift, "context", "action")
    if change.shape != shape:
        raise InputError(f"shift must have the shape of the means, {shape}, not {change.shape}")
    lengths = np.abs(change).sum(axis=1)
    checks.refuse_cells("the L1 length of shift", lengths, lengths > radius + 1e-9, f"radius is {radius:g}")
    return change


def _random_change(shape: tuple[int, ...], radius: float, seed: int) -> Floats:
    """Draw a change of the means that is uniform in each context's L1 ball."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.ones(shape[1] + 1), shape[0])[:, 1:]
    return np.asarray(radius * shares * random.choice([-1, 1], shape))


def _moved(problem: Problem, change: Floats, strict: bool) -> Problem:
    """Add `change` to the means. A Bernoulli mean outside [0, 1] raises `InputError` if `strict`, or is clipped."""
    means = problem.means[..., 0] + change
    if strict:
        check_noise("after the shift, means", means, problem.noise, 1.0)
    if problem.noise == "bernoulli":
        means = np.clip(means, 0, 1)
    return replace(problem, means=means[..., None])


class ShiftingBandit(BanditEnv):
    """A contextual bandit whose mean rewards shift, by a bounded amount, between learning and deployment.

    .. rubric:: Description

    An agent learns in an online phase and is then deployed. When the deployment starts, the means move, so that in
    each context their absolute changes add up to at most `radius`. By default the shift is the one that hurts the
    greedy policy most, and a policy that hedges between the actions does better (Xu, Zhang and Murphy, 2024, section
    5).

    .. rubric:: Action Space

    `Discrete`: the index of an action. One that the task forbids is replaced by the first allowed one, and
    `action_masks()` says which are allowed.

    .. rubric:: Observation Space

    `Discrete`: the index of the context.

    .. rubric:: Rewards

    A Bernoulli or Gaussian draw, with the present mean of the context and action.

    .. rubric:: Starting State

    The episode starts in the online phase, with the unshifted means. Every round's context, including the first, is
    drawn independently from `context_weights`.

    .. rubric:: Episode End

    The episode is truncated after `horizon + deploy_horizon` steps, and never terminates.

    Args:
        means: The mean rewards `[context][action]` before the shift. The default is the instance of Theorem 3.
        radius: The most that the absolute changes of one context's means add up to, Δ.
        shift: `"worst_case"` against `policy`, `"random"` (uniform in the L1 ball), or the changes
            `[context][action]`. Bernoulli means stay in [0, 1].
        policy: The policy that the worst case is aimed at; by default the greedy one.
        instance_seed: The seed of a random shift, which is the same in every episode.
        horizon: The number of rounds in the online phase, T.
        deploy_horizon: The number of rounds in the deployment phase, T'.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        context_weights: The probability of each context; uniform by default.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        means: ArrayLike = ((1.0, 0.5),),
        radius: float = 0.75,
        shift: ArrayLike | str = "worst_case",
        policy: Policy | None = None,
        instance_seed: int = 0,
        horizon: int = 200,
        deploy_horizon: int = 100,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        context_weights: ArrayLike | None = None,
        render_mode: str | None = None,
    ) -> None:
        table = checks.rows("means", means, "context", "action")
        sigma = check_noise("means", table, noise, sigma)
        problem = Problem(table[..., None], context_distribution(context_weights, len(table)), noise, sigma)
        schedule = two_task_schedule(problem, None, horizon, deploy_horizon)
        schedule = shifted(schedule, radius, shift, policy, schedule.online_rounds, instance_seed)
        super().__init__(schedule, None, render_mode)
        self._means = table
        self.radius = float(radius)

    def worst_case_regret(self, policy: Policy) -> float:
        """Return one round's regret of a policy under the worst shift and in the worst context (equation 8).

        The shifted means may leave [0, 1].

        Args:
            policy: A policy in any form that `regret` takes.
        """
        return worst_case_regret(policy_table(policy, self.tasks[1], 1), self._means, self.radius)

    def robust_simple_regret(self, policy: Policy) -> float:
        """Return how far a policy's worst-case regret lies above the least possible (equation 9).

        Args:
            policy: A policy in any form that `regret` takes.
        """
        return robust_simple_regret(policy_table(policy, self.tasks[1], 1), self._means, self.radius)
