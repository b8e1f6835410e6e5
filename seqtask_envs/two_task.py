"""The two-task contextual bandit of Xu, Zhang and Murphy (2024): learn under one task, then deploy under another."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.engine.base_env import BanditEnv
from seqtask_envs.model.problem import Problem, check_noise, context_distribution
from seqtask_envs.model.schedule import Schedule, Tasks, make_task, task_list
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config


def paper_instance(
    change: str = "policy_class", epsilon: float = 0.02, xi: float = 0.25, variant: str = "P"
) -> tuple[Floats, list[Config]]:
    """Return the means `[context][action][outcome]` and the two tasks of the paper's Table 1 or Table 2.

    The arguments are those of `TwoTaskBandit`.
    """
    epsilon = checks.number("epsilon", epsilon, 0)
    xi = checks.number("xi", xi, 0)
    twin = checks.choice("variant", variant, ("P", "P_bar")) == "P_bar"
    if checks.choice("change", change, ("policy_class", "reward")) == "policy_class":
        means = [[[0.5 + epsilon], [0.5 - 2 * xi]], [[0.5 - epsilon], [0.5 - 2 * epsilon if twin else 0.5]]]
        return np.array(means), [{"policy_class": "context_free"}, {"policy_class": "full"}]
    means = [[[0.5, 0.5], [0.5 - xi, 0.5 + epsilon if twin else 0.5 - epsilon]]]
    return np.array(means), [{"reward": [1, 0]}, {"reward": [0, 1]}]


def two_task_schedule(
    problem: Problem, tasks: Tasks | None, horizon: int, deploy_horizon: int, **known: object
) -> Schedule:
    """Return the schedule of an online phase of `horizon` rounds and a deployment of `deploy_horizon` rounds.

    `tasks` holds the task of each phase on `problem`, or one task for both. If it is None, the reward is the first
    outcome online and the last outcome in deployment. `known` has any further keywords of `Task` that agents are told.
    """
    horizon = checks.integer("horizon", horizon, 1)
    deploy_horizon = checks.integer("deploy_horizon", deploy_horizon)
    if tasks is None:
        tasks = [{"reward": row} for row in np.eye(problem.n_outcomes)[[0, -1]]]
    if len(task_list(tasks)) > 2:
        raise InputError(f"tasks must hold one or two tasks, not {len(tasks)}; TaskSwitch takes any number")
    both = tuple(
        make_task(problem, spec, f"tasks[{i}]", horizon=horizon, deploy_horizon=deploy_horizon, **known)
        for i, spec in enumerate((tasks[0], tasks[-1]))
    )
    return Schedule(problem, both, (0, horizon), horizon + deploy_horizon, horizon, deploys=True)


class TwoTaskBandit(BanditEnv):
    """A contextual bandit in which an agent learns under one task and is then deployed under another.

    .. rubric:: Description

    Each round draws a context, and the chosen action yields a vector of outcomes. A task says how those outcomes make
    a reward, and which contexts a policy may tell apart. The first task holds in the online phase and the second in
    the deployment phase. An action that is poor under the first task may be the best under the second, so an agent
    that only minimises its online regret learns too little about it. The default problem is that of Table 1 in Xu,
    Zhang and Murphy (2024).

    .. rubric:: Action Space

    `Discrete`: the index of an action. One that the task forbids is replaced by the first allowed one, and
    `action_masks()` says which are allowed.

    .. rubric:: Observation Space

    `Discrete`: the context's group under the task's policy class. That is the context itself under the full class,
    and always 0 under the context-free class.

    .. rubric:: Rewards

    The weighted sum, or other function, of the outcome vector that the task in force specifies. `info["outcome"]` has
    the whole vector.

    .. rubric:: Starting State

    The episode starts in the online phase. Every round's context, including the first, is drawn independently from
    `context_weights`.

    .. rubric:: Episode End

    The episode is truncated after `horizon + deploy_horizon` steps, and never terminates.

    Args:
        horizon: The number of rounds in the online phase, T.
        deploy_horizon: The number of rounds in the deployment phase, T'.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        change: What differs between the tasks of the paper's problem: `"policy_class"` (Table 1, the default) or
            `"reward"` (Table 2).
        epsilon: In the paper's problem, the gap ε that matters to the second task; 0.02 by default.
        xi: In the paper's problem, the gap ξ in the first task; 0.25 by default.
        variant: `"P"` (the default) or `"P_bar"`, two problems of the paper's that differ in one mean.
        means: The mean outcomes `[context][action][outcome]` of your own problem, in place of the four arguments above.
        context_weights: The probability of each context; uniform by default.
        tasks: The two tasks, as dicts with any of `reward`, `policy_class` and `actions`. With your own `means`, the
            reward is by default the first outcome and then the last.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        horizon: int = 200,
        deploy_horizon: int = 100,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        change: str | None = None,
        epsilon: float | None = None,
        xi: float | None = None,
        variant: str | None = None,
        means: ArrayLike | None = None,
        context_weights: ArrayLike | None = None,
        tasks: Tasks | None = None,
        render_mode: str | None = None,
    ) -> None:
        paper: Config = {"change": change, "epsilon": epsilon, "xi": xi, "variant": variant}
        paper = {key: value for key, value in paper.items() if value is not None}
        if means is None:
            table, paper_tasks = paper_instance(**paper)
            field = "epsilon or xi is too large: means"
            tasks = paper_tasks if tasks is None else tasks
        elif paper:
            raise InputError(
                f"{next(iter(paper))} describes the paper's instance, so it cannot go with means of your own"
            )
        elif checks.rank(means) == 2:
            field = "means"
            table = checks.table("means", means, "context", "action")[..., None]
        else:
            field = "means"
            table = checks.table("means", means, "context", "action", "outcome")
        sigma = check_noise(field, table, noise, sigma)
        problem = Problem(table, context_distribution(context_weights, len(table)), noise, sigma)
        schedule = two_task_schedule(problem, tasks, horizon, deploy_horizon)
        super().__init__(self._phases(schedule), None, render_mode)

    @staticmethod
    def _phases(schedule: Schedule) -> Schedule:
        return schedule


class TwoTaskOnline(TwoTaskBandit):
    """The online phase of `TwoTaskBandit` alone: a contextual bandit that is played under the first of two tasks.

    .. rubric:: Description

    Each round draws a context, and the chosen action yields a vector of outcomes, from which the first task makes the
    reward. The second task is never played, but `simple_regret` scores a policy under it.

    .. rubric:: Action Space

    `Discrete`: the index of an action. One that the task forbids is replaced by the first allowed one, and
    `action_masks()` says which are allowed.

    .. rubric:: Observation Space

    `Discrete`: the context's group under the task's policy class. That is the context itself under the full class,
    and always 0 under the context-free class.

    .. rubric:: Rewards

    The weighted sum, or other function, of the outcome vector that the task in force specifies. `info["outcome"]` has
    the whole vector.

    .. rubric:: Starting State

    Every round's context, including the first, is drawn independently from `context_weights`.

    .. rubric:: Episode End

    The episode is truncated after `horizon` steps, and never terminates.

    Args:
        horizon: The number of rounds in the online phase, T.
        deploy_horizon: The number of rounds in the deployment phase, T'.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        change: What differs between the tasks of the paper's problem: `"policy_class"` (Table 1, the default) or
            `"reward"` (Table 2).
        epsilon: In the paper's problem, the gap ε that matters to the second task; 0.02 by default.
        xi: In the paper's problem, the gap ξ in the first task; 0.25 by default.
        variant: `"P"` (the default) or `"P_bar"`, two problems of the paper's that differ in one mean.
        means: The mean outcomes `[context][action][outcome]` of your own problem, in place of the four arguments above.
        context_weights: The probability of each context; uniform by default.
        tasks: The two tasks, as dicts with any of `reward`, `policy_class` and `actions`. With your own `means`, the
            reward is by default the first outcome and then the last.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    @staticmethod
    def _phases(schedule: Schedule) -> Schedule:
        return replace(schedule, rounds=schedule.online_rounds)


class TwoTaskDeploy(TwoTaskBandit):
    """The deployment phase of `TwoTaskBandit` alone: a contextual bandit that is played under the second of two tasks.

    .. rubric:: Description

    Each round draws a context, and the chosen action yields a vector of outcomes, from which the second task makes
    the reward. Use it to evaluate a policy that was learnt on `TwoTaskOnline` with the same arguments.

    .. rubric:: Action Space

    `Discrete`: the index of an action. One that the task forbids is replaced by the first allowed one, and
    `action_masks()` says which are allowed.

    .. rubric:: Observation Space

    `Discrete`: the context's group under the task's policy class. That is the context itself under the full class,
    and always 0 under the context-free class.

    .. rubric:: Rewards

    The weighted sum, or other function, of the outcome vector that the task in force specifies. `info["outcome"]` has
    the whole vector.

    .. rubric:: Starting State

    Every round's context, including the first, is drawn independently from `context_weights`.

    .. rubric:: Episode End

    The episode is truncated after `deploy_horizon` steps, and never terminates.

    Args:
        horizon: The number of rounds in the online phase, T.
        deploy_horizon: The number of rounds in the deployment phase, T'.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        change: What differs between the tasks of the paper's problem: `"policy_class"` (Table 1, the default) or
            `"reward"` (Table 2).
        epsilon: In the paper's problem, the gap ε that matters to the second task; 0.02 by default.
        xi: In the paper's problem, the gap ξ in the first task; 0.25 by default.
        variant: `"P"` (the default) or `"P_bar"`, two problems of the paper's that differ in one mean.
        means: The mean outcomes `[context][action][outcome]` of your own problem, in place of the four arguments above.
        context_weights: The probability of each context; uniform by default.
        tasks: The two tasks, as dicts with any of `reward`, `policy_class` and `actions`. With your own `means`, the
            reward is by default the first outcome and then the last.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    @staticmethod
    def _phases(schedule: Schedule) -> Schedule:
        rounds = checks.integer("deploy_horizon", schedule.rounds - schedule.online_rounds, 1)
        return replace(schedule, starts=(0, 0), rounds=rounds, online_rounds=rounds, deploys=False)
