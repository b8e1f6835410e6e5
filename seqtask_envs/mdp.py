"""Finite episodic MDPs with a second task (Xu, Zhang and Murphy, 2024) or late returns (Kang and Kumar, 2024)."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.delayed import delay_model_of
from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model import mdp_presets
from seqtask_envs.model.mdp import MDPShape, check_size
from seqtask_envs.model.problem import Problem, check_noise
from seqtask_envs.model.schedule import Schedule, Tasks, make_task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.two_task import two_task_schedule

Presets = Mapping[str, Callable[..., Config]]

TWO_TASK_PRESETS: Presets = {"corridor": mdp_presets.corridor, "grid": mdp_presets.grid}
DELAYED_PRESETS: Presets = {"span": mdp_presets.span, "decoy": mdp_presets.decoy, "river": mdp_presets.river}


def _given(**keywords: object) -> Config:
    return {name: value for name, value in keywords.items() if value is not None}


def _is_users_own(preset: str | None, tables: Config) -> bool:
    """Return whether the keywords in `tables` describe a whole MDP, and do not amend the `preset`."""
    if preset is not None or not tables.keys() & {"transitions", "means"}:
        return False
    if missing := {"transitions", "means"} - tables.keys():
        raise InputError(
            f"an MDP of your own needs {missing.pop()} too; or name a preset, to change only part of it"
        )
    return True


def _problem(tables: Config, noise: str, sigma: float) -> Problem:
    """Check the `tables` of an MDP (`transitions`, `means`, `stages` and perhaps `start`), and return it."""
    transitions = checks.table("transitions", tables["transitions"], "state", "action", "next state")
    states, actions, following = transitions.shape
    if following != states:
        raise InputError(
            f"transitions[state][action][next state] has {states} states and {following} next states; they must agree"
        )
    if not transitions.any(axis=-1).all():
        state, action = np.argwhere(~transitions.any(axis=-1))[0]
        raise InputError(
            f"transitions[{state}][{action}] must sum to 1, and is all zeros. For a terminal state, have every action "
            "stay there with the probability 1 and pay 0"
        )
    transitions = checks.distribution("transitions", transitions, "state", "action", "next state")
    axes = ("state", "action") if checks.rank(tables["means"]) == 2 else ("state", "action", "outcome")
    means = checks.table("means", tables["means"], *axes)
    _must_cover("means", means, transitions)
    sigma = 0.0 if (noise, sigma) == ("gaussian", 0) else check_noise("means", means, noise, sigma)
    start = tables.get("start", 0)
    if checks.rank(start) == 0:
        start = np.eye(1, states, checks.index("start", start, states))[0]
    start = checks.distribution("start", start, "state", length=states)
    if "stages" not in tables:
        raise InputError("an MDP of your own needs stages, the number of steps in an episode")
    stages = checks.integer("stages", tables["stages"], 1)
    check_size(stages, states, actions)
    checks.size("a table of stages × states × actions × outcomes", stages * means.size)
    return Problem(
        np.tile(means.reshape(states, actions, -1), (stages, 1, 1)), start, noise, sigma, transitions
    )


def _must_cover(field: str, table: Floats, transitions: Floats) -> None:
    if table.shape[:2] != transitions.shape[:2]:
        raise InputError(
            f"{field} has the shape {table.shape}, which disagrees with the {len(transitions)} states and "
            f"{transitions.shape[1]} actions of transitions"
        )


def _spanning_features(features: ArrayLike, problem: Problem) -> Floats:
    """Check that the mean rewards of `problem` are linear in `features`, and return those for every context."""
    assert problem.transitions is not None
    table = checks.table("features", features, "state", "action", "d")
    _must_cover("features", table, problem.transitions)
    checks.size("a table of stages × states × actions × features", problem.stages * table.size)
    means = problem.means[: len(table), :, 0]
    theta = np.linalg.lstsq(table.reshape(means.size, -1), means.ravel())[0]
    errors = np.abs(table @ theta - means)
    if errors.max() > 1e-6 * np.abs(means).max():
        state, action = np.unravel_index(errors.argmax(), errors.shape)
        raise InputError(
            f"features do not span the means: no θ gives features · θ = means, and the best misses means[{state}]"
            f"[{action}] by {errors.max():.3g}. Leave features out for one parameter for each state and action"
        )
    return np.tile(table, (problem.stages, 1, 1))


class TwoTaskMDP(MDPEnv):
    """A finite episodic MDP in which an agent learns under one task and is then deployed under another.

    .. rubric:: Description

    Each step yields a vector of outcomes, and a task says how those make a reward. The first task holds for `horizon`
    episodes, and the second from then on. The second task's best states may lie far from anywhere that the first one
    leads, so an agent that only minimises its online regret learns too little about them (Xu, Zhang and Murphy, 2024).
    Agents are told the numbers of stages, states and actions, but not the transitions.

    .. rubric:: Action Space

    `Discrete`: the index of an action. One that the task forbids is replaced by the first allowed one, and
    `action_masks()` says which are allowed.

    .. rubric:: Observation Space

    `Discrete(stages * states)`: the number `stage * states + state`. After an episode's last step, the stage stays at
    its last value, and the state is the one that the step led to.

    .. rubric:: Rewards

    The weighted sum, or other function, of the outcome vector that the task in force specifies. `info["outcome"]` has
    the whole vector.

    .. rubric:: Starting State

    An episode starts at stage 0, in a state drawn from `start`. A reset with a seed also returns to the first task.

    .. rubric:: Episode End

    The episode terminates after `stages` steps, and is never truncated.

    Args:
        preset: A named instance: `"corridor"` (the default) or `"grid"`. Other arguments override its values.
        variant: `"P"` (the default), in which the preset's far end pays the second task ε more than its rival, or
            `"P_bar"`, in which it pays ε less.
        transitions: The probabilities `[state][action][next state]` of your own MDP, which are the same at all stages.
        means: Its mean outcomes, as `[state][action][outcome]`.
        start: The probability of each first state, or that state itself; by default state 0.
        stages: The number of steps in an episode, H. Your own MDP needs it.
        tasks: The two tasks, as dicts with any of `reward` and `actions`, which is one list or a list for each state.
            By default the reward is the first outcome and then the last.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise. With 0, each outcome equals its mean.
        horizon: The number of episodes in the online phase, T.
        deploy_horizon: The number of episodes in the deployment phase, T'. Play may go on after them.
        epsilon: In a preset, the gap ε that matters to the second task; 0.05 by default.
        depth: The number of steps to the far end of the corridor; 8 by default.
        leave: What the first task earns on leaving the corridor part of the way along; 0.4 by default.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        preset: str | None = None,
        variant: str | None = None,
        transitions: ArrayLike | None = None,
        means: ArrayLike | None = None,
        start: ArrayLike | None = None,
        stages: int | None = None,
        tasks: Tasks | None = None,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        horizon: int = 1000,
        deploy_horizon: int = 500,
        epsilon: float | None = None,
        depth: int | None = None,
        leave: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        tables = _given(transitions=transitions, means=means, start=start, stages=stages)
        shape = _given(variant=variant, epsilon=epsilon, depth=depth, leave=leave)
        if not _is_users_own(preset, tables):
            name = checks.choice("preset", "corridor" if preset is None else preset, TWO_TASK_PRESETS)
            gap = checks.number("epsilon", shape.pop("epsilon", 0.05), 0)
            if checks.choice("variant", shape.pop("variant", "P"), ("P", "P_bar")) == "P_bar":
                gap = -gap
            tables = checks.call(f"the preset {name!r}", TWO_TASK_PRESETS[name], gap, **shape) | tables
        elif shape:
            raise InputError(
                f"{next(iter(shape))} describes a preset, so it cannot go with tables of your own"
            )
        problem = _problem(tables, noise, sigma)
        if tasks is None and 2 < problem.n_outcomes == len(problem.weights):
            raise InputError(
                "means is [state][action][outcome], and its last axis has an entry for each state. If those are the "
                "rewards of each next state, pass (transitions * rewards).sum(axis=-1); if outcomes, give tasks"
            )
        mdp = MDPShape(problem.stages, len(problem.weights), shows_stage=True)
        schedule = two_task_schedule(problem, tasks, horizon, deploy_horizon, mdp=mdp)
        super().__init__(replace(schedule, carries_clock=True), None, render_mode, tables.get("columns"))


class DelayedMDP(MDPEnv):
    """A finite episodic MDP in which each episode's return arrives late, and does not say which episode earned it.

    .. rubric:: Description

    The states are seen at once. The rewards of an episode are added up, and their sum arrives at the end of an episode
    that is a random number of episodes later, or never (Kang and Kumar, 2024, section 5.2). Agents are told a
    distribution of that delay, which may differ from the true one, and any features in which the mean rewards are
    linear. They are told no list of models, and not the transitions.

    .. rubric:: Action Space

    `Discrete`: the index of an action.

    .. rubric:: Observation Space

    `Discrete(stages * states)`: the number `stage * states + state`. After an episode's last step, the stage stays at
    its last value, and the state is the one that the step led to.

    .. rubric:: Rewards

    On an episode's last step, the sum of the returns that arrive, which `info["arrivals"]` lists unless `mode` is
    `"aggregated"`. On the other steps the reward is 0.

    .. rubric:: Starting State

    An episode starts at stage 0, in a state drawn from `start`. A reset with a seed also discards the returns in
    flight.

    .. rubric:: Episode End

    The episode terminates after `stages` steps, and is never truncated.

    Args:
        preset: A named instance: `"span"` (the default), `"decoy"` or `"river"`. Other arguments override its values.
        transitions: The probabilities `[state][action][next state]` of your own MDP, which are the same at all stages.
        means: Its mean rewards, as `[state][action]`.
        start: The probability of each first state, or that state itself; by default state 0.
        features: Features φ that agents are told, as `[state][action][d]`. The means must be φ·θ for some θ.
        stages: The number of steps in an episode, H. Your own MDP needs it.
        horizon: The number of episodes that an experiment runs. Play may go on after them.
        delay: The distribution of the true delay, counted in episodes, as a `Delay`, a dict or a number. By default it
            is geometric with mean 5. With 0, a return arrives at the end of its own episode.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        mode: `"anonymous"` shows each arrival, and `"aggregated"` shows only their sum.
        noise: `"bernoulli"` or `"gaussian"`, for each step's reward.
        sigma: The standard deviation of Gaussian noise. With 0, each outcome equals its mean.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        preset: str | None = None,
        transitions: ArrayLike | None = None,
        means: ArrayLike | None = None,
        start: ArrayLike | None = None,
        features: ArrayLike | None = None,
        stages: int | None = None,
        horizon: int = 1000,
        delay: DelaySpecs | None = None,
        stated_delay: DelaySpecs | None = None,
        mode: str = "anonymous",
        noise: str = "bernoulli",
        sigma: float = 0.5,
        render_mode: str | None = None,
    ) -> None:
        tables = _given(transitions=transitions, means=means, start=start, features=features, stages=stages)
        if not _is_users_own(preset, tables):
            name = checks.choice("preset", "span" if preset is None else preset, DELAYED_PRESETS)
            tables = DELAYED_PRESETS[name]() | tables
        problem = _problem(tables, noise, sigma)
        if problem.n_outcomes > 1:
            raise InputError("means must be [state][action] here; for several outcomes, use TwoTaskMDP-v0")
        horizon = checks.integer("horizon", horizon, 1)
        known = _spanning_features(tables["features"], problem) if "features" in tables else None
        mdp = MDPShape(problem.stages, len(problem.weights), shows_stage=True, whole_returns=True)
        task = make_task(problem, {}, horizon=horizon, features=known, mdp=mdp)
        if mode == "attributed":
            raise InputError(
                'mode: a whole episode\'s return has no single origin; use "anonymous" or "aggregated"'
            )
        model = delay_model_of(problem, delay, stated_delay, "carry", mode)
        schedule = Schedule(problem, (task,), (0,), horizon, horizon, carries_clock=True)
        super().__init__(schedule, model, render_mode, tables.get("columns"))
