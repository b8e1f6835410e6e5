"""Bandits whose rewards arrive late and do not say which action earned them (Kang and Kumar, 2024)."""

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.engine.base_env import BanditEnv
from seqtask_envs.model import presets
from seqtask_envs.model.model_class import ModelClass
from seqtask_envs.model.problem import Problem, check_noise
from seqtask_envs.model.schedule import Schedule, make_task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config

DEFAULT_DELAY = {"kind": "geometric", "mean": 5}


def delay_model_of(
    problem: Problem, delay: DelaySpecs | None, stated_delay: DelaySpecs | None, on_end: str, mode: str
) -> DelayModel:
    """Check the keywords of `DelayedBandit` that describe a delay, and return their model for an env on `problem`."""
    delay = DEFAULT_DELAY if delay is None else delay
    model = DelayModel.make(delay, stated_delay, problem.means.shape[1], on_end, mode)
    if problem.transitions is not None and max(len(set(model.true)), len(set(model.stated))) > 1:
        raise InputError(
            "delay: an MDP delays an episode's whole return, so give one distribution for all actions"
        )
    return model


class DelayedEnv(BanditEnv):
    """The base of the envs that have one task and delayed rewards. Their `info` holds only what has arrived.

    `problem` is the truth, and `known` has the keywords of `Task` that agents are told, such as `models`. The other
    arguments are those of `DelayedBandit`.
    """

    def __init__(
        self,
        problem: Problem,
        known: Config,
        horizon: int,
        delay: DelaySpecs | None,
        stated_delay: DelaySpecs | None,
        on_end: str,
        mode: str,
        render_mode: str | None,
    ) -> None:
        horizon = checks.integer("horizon", horizon, 1)
        if mode == "attributed":
            raise InputError(
                "mode: for attributed rewards, make this env with delay=0, and wrap it in "
                'DelayedReward(env, delay, mode="attributed")'
            )
        model = delay_model_of(problem, delay, stated_delay, on_end, mode)
        task = make_task(problem, {}, horizon=horizon, **known)
        super().__init__(Schedule(problem, (task,), (0,), horizon, horizon), model, render_mode)


class DelayedBandit(DelayedEnv):
    """A multi-armed bandit whose rewards arrive late and do not say which action earned them.

    .. rubric:: Description

    Each action has its own unknown mean, which says nothing about the others. A reward arrives a random number of
    rounds after its action, or never. Agents are told a distribution of the delay, which may differ from the true one
    (Kang and Kumar, 2024).

    .. rubric:: Action Space

    `Discrete`: the index of an action.

    .. rubric:: Observation Space

    `Discrete(1)`: there is no context, so the observation is always 0.

    .. rubric:: Rewards

    The sum of the rewards that arrive in the step, or 0 if none does. `info["arrivals"]` lists them, unless `mode` is
    `"aggregated"`.

    .. rubric:: Starting State

    No reward is in flight, unless `on_end="carry"` has kept some from the last episode.

    .. rubric:: Episode End

    The episode is truncated after `horizon` steps, and never terminates.

    Args:
        means: The mean reward of each action; by default the preset's.
        delay: The distribution of the true delay, or a list with one for each action. Each is a `Delay`, a dict or a
            number of rounds. By default it is geometric with mean 5; 0 means no delay.
        horizon: The number of rounds in an episode.
        preset: A named instance: `"easy"` (the default), `"close"`, `"world_a"` or `"world_b"`. Other arguments
            override its values.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        on_end: What becomes of rewards in flight at the horizon: `"drop"` loses them, `"flush"` delivers them in the
            last step, and `"carry"` lets them arrive in the next episode.
        mode: `"anonymous"` shows each arrival, and `"aggregated"` shows only their sum.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        means: ArrayLike | None = None,
        delay: DelaySpecs | None = None,
        horizon: int = 200,
        preset: str | None = None,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        stated_delay: DelaySpecs | None = None,
        on_end: str = "drop",
        mode: str = "anonymous",
        render_mode: str | None = None,
    ) -> None:
        given = presets.resolve(
            presets.BANDITS, preset, "means", means=means, delay=delay, stated_delay=stated_delay
        )
        table = checks.table("means", given["means"], "action")
        problem = Problem(table[None, :, None], np.ones(1), noise, check_noise("means", table, noise, sigma))
        super().__init__(
            problem, {}, horizon, given.get("delay"), given.get("stated_delay"), on_end, mode, render_mode
        )


def resolve_truth(truth: ArrayLike, candidates: Floats) -> Floats:
    """Return the true row, given as an index into `candidates`, or as a row that need not be among them."""
    if checks.rank(truth) == 0:
        last = len(candidates) - 1
        return np.asarray(
            candidates[checks.integer(f"truth (an index into the {last + 1} models)", truth, 0, last)]
        )
    row = checks.table("truth", truth, "entry")
    if row.shape != candidates.shape[1:]:
        raise InputError(f"truth has {row.size} entries, and each model has {candidates.shape[1]}")
    same = np.isclose(candidates, row).all(axis=1)
    return np.asarray(candidates[same.argmax()]) if same.any() else row


class StructuredBandit(DelayedEnv):
    """A bandit with late, anonymous rewards, whose means are one of finitely many known models.

    .. rubric:: Description

    Agents are told the candidate models, but not which is true, so the rewards of one action can reveal the means of
    the others. A reward arrives a random number of rounds after its action, or never, and does not say which action
    earned it (Kang and Kumar, 2024).

    .. rubric:: Action Space

    `Discrete`: the index of an action.

    .. rubric:: Observation Space

    `Discrete(1)`: there is no context, so the observation is always 0.

    .. rubric:: Rewards

    The sum of the rewards that arrive in the step, or 0 if none does. `info["arrivals"]` lists them, unless `mode` is
    `"aggregated"`.

    .. rubric:: Starting State

    No reward is in flight, unless `on_end="carry"` has kept some from the last episode.

    .. rubric:: Episode End

    The episode is truncated after `horizon` steps, and never terminates.

    Args:
        models: The candidates' means `[model][action]`; by default the preset's.
        truth: The index of the true model, or its means, which may lie outside the class. By default it is the
            preset's, or 0.
        delay: The distribution of the true delay, or a list with one for each action. Each is a `Delay`, a dict or a
            number of rounds. By default it is geometric with mean 5; 0 means no delay.
        horizon: The number of rounds in an episode.
        preset: A named instance: `"latin5"` (the default), `"latin5_gaussian"`, `"tie_trap"` or `"twin"`. Other
            arguments override its values.
        noise: `"bernoulli"` or `"gaussian"`.
        sigma: The standard deviation of Gaussian noise.
        bins: The edges at which the model class bins Gaussian rewards; see `ModelClass`.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        on_end: What becomes of rewards in flight at the horizon: `"drop"` loses them, `"flush"` delivers them in the
            last step, and `"carry"` lets them arrive in the next episode.
        mode: `"anonymous"` shows each arrival, and `"aggregated"` shows only their sum.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        models: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        delay: DelaySpecs | None = None,
        horizon: int = 200,
        preset: str | None = None,
        noise: str | None = None,
        sigma: float = 0.5,
        bins: ArrayLike | None = None,
        stated_delay: DelaySpecs | None = None,
        on_end: str = "drop",
        mode: str = "anonymous",
        render_mode: str | None = None,
    ) -> None:
        given = presets.resolve(presets.STRUCTURED, preset, "models", models=models, truth=truth, noise=noise)
        if checks.rank(given["models"]) != 2:
            raise InputError("models must be an array of mean rewards, as models[model][action]")
        family = ModelClass(given["models"], None, given.get("noise", "bernoulli"), sigma, bins)
        means = resolve_truth(given.get("truth", 0), family.means[:, 0])
        check_noise("truth", means, family.noise, sigma)
        problem = Problem(means[None, :, None], family.weights, family.noise, family.sigma)
        super().__init__(problem, {"models": family}, horizon, delay, stated_delay, on_end, mode, render_mode)
