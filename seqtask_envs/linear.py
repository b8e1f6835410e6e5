"""Linear contextual bandits and linear MDPs under delay (Kang and Kumar, 2024, section 5)."""

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.delayed import DelayedEnv, resolve_truth
from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.model import presets
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.model.model_class import ModelClass
from seqtask_envs.model.problem import Problem, check_noise, context_distribution
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config

MAX_STAGES = 1000


def _linear_problem(
    given: Config, features: Floats, noise: str, sigma: float, transitions: Floats | None = None
) -> tuple[Problem, Config]:
    """Return the problem whose mean rewards are φ(x, a)·θ, and the keywords of `Task` that agents are told."""
    known: Config = {"features": features}
    truth = given.get("truth", 0)
    if "thetas" in given and checks.rank(truth) < 2:
        thetas = _checked("thetas", checks.table("thetas", given["thetas"], "model", "d"), features)
        checks.size("models × contexts × actions", len(thetas) * features[..., 0].size)
        models = np.einsum("xad,md->mxa", features, thetas)
        known["models"] = ModelClass(
            models, given.get("context_weights"), noise, sigma, given.get("bins"), transitions
        )
        truth = resolve_truth(truth, thetas)
    elif checks.rank(truth) == 0:
        raise InputError("features needs thetas, with a row for each model, or the true θ as truth")
    true = _checked("truth", checks.rows("truth", truth, "outcome", "d"), features)
    if transitions is not None and len(true) > 1:
        raise InputError("truth: an MDP has one outcome, so give one θ")
    means = np.einsum("xad,od->xao", features, true)
    states = len(features) if transitions is None else transitions.shape[-1]
    weights = context_distribution(given.get("context_weights"), states)
    return Problem(
        means, weights, noise, check_noise("features · truth", means, noise, sigma), transitions
    ), known


def _checked(field: str, thetas: Floats, features: Floats) -> Floats:
    if thetas.shape[1] != features.shape[-1]:
        raise InputError(f"{field} has {thetas.shape[1]} coordinates, but features has {features.shape[-1]}")
    return thetas


class LinearContextualBandit(DelayedEnv):
    """A contextual bandit with late, anonymous rewards, whose means are linear in known features.

    .. rubric:: Description

    The mean reward of action a in context x is φ(x, a)·θ. Agents are told the features φ, and may be told a finite
    list of candidates for θ. A reward arrives a random number of rounds after its action, or never, and does not say
    which context or action earned it (Kang and Kumar, 2024, section 5.1).

    .. rubric:: Action Space

    `Discrete`: the index of an action.

    .. rubric:: Observation Space

    `Discrete`: the index of the context.

    .. rubric:: Rewards

    The sum of the rewards that arrive in the step, or 0 if none does. `info["arrivals"]` lists them, unless `mode` is
    `"aggregated"`.

    .. rubric:: Starting State

    Every round's context, including the first, is drawn independently from `context_weights`.

    .. rubric:: Episode End

    The episode is truncated after `horizon` steps, and never terminates.

    Args:
        features: The features φ, as `[context][action][d]`; by default the preset's.
        context_weights: The probability of each context; by default the preset's, or uniform with your own features.
        thetas: The candidates for θ that agents are told, as `[model][d]`. With your own features it may be left out.
        truth: The index of the true θ, or any θ. With `[outcome][d]` there are several outcomes, and no candidates.
        sigma: The standard deviation of Gaussian noise.
        delay: The distribution of the true delay, or a list with one for each action. Each is a `Delay`, a dict or a
            number of rounds. By default it is geometric with mean 5; 0 means no delay.
        horizon: The number of rounds in an episode.
        preset: A named instance: `"context"` (the default), `"twin"`, `"counter_example"` or `"repaired"`. Other
            arguments override its values.
        noise: `"gaussian"` or `"bernoulli"`.
        bins: The edges at which the model class bins Gaussian rewards; see `ModelClass`.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        on_end: What becomes of rewards in flight at the horizon: `"drop"` loses them, `"flush"` delivers them in the
            last step, and `"carry"` lets them arrive in the next episode.
        mode: `"anonymous"` shows each arrival, and `"aggregated"` shows only their sum.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(
        self,
        features: ArrayLike | None = None,
        context_weights: ArrayLike | None = None,
        thetas: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        sigma: float = 0.5,
        delay: DelaySpecs | None = None,
        horizon: int = 200,
        preset: str | None = None,
        noise: str = "gaussian",
        bins: ArrayLike | None = None,
        stated_delay: DelaySpecs | None = None,
        on_end: str = "drop",
        mode: str = "anonymous",
        render_mode: str | None = None,
    ) -> None:
        own = {"features": features, "context_weights": context_weights, "thetas": thetas, "truth": truth}
        given = presets.resolve(presets.CONTEXTUAL, preset, "features", **own, bins=bins, noise=noise)
        table = checks.table("features", given["features"], "context", "action", "d")
        problem, known = _linear_problem(given, table, noise, sigma)
        super().__init__(problem, known, horizon, delay, stated_delay, on_end, mode, render_mode)


class LinearMDP(DelayedEnv):
    """An episodic MDP with linear rewards and transitions, in which each episode's return arrives late and anonymous.

    .. rubric:: Description

    A round is one MDP episode of `stages` steps, and a Gymnasium episode holds many rounds. A step's mean reward is
    φ(state, action)·θ. Agents are told the features φ and the transitions, so only θ is unknown. A round's return
    arrives as one reward, a random number of rounds later or never (Kang and Kumar, 2024, section 5.2).

    .. rubric:: Action Space

    `Discrete`: the index of an action.

    .. rubric:: Observation Space

    `Discrete(stages * states)`: the number `stage * states + state`.

    .. rubric:: Rewards

    On the last step of each MDP episode, the sum of the returns that arrive, which `info["arrivals"]` lists. On the
    other steps the reward is 0.

    .. rubric:: Starting State

    Each MDP episode starts at stage 0, in a state drawn from `context_weights`.

    .. rubric:: Episode End

    The Gymnasium episode is truncated after `horizon` MDP episodes, which is `horizon * stages` steps, and never
    terminates.

    Args:
        delay: The distribution of the true delay, counted in MDP episodes. By default it is geometric with mean 5; 0
            means no delay.
        horizon: The number of MDP episodes in a Gymnasium episode.
        preset: A named instance: `"mdp"` (the default), `"twin"` or `"counter_example"`. Other arguments override its
            values.
        features: The features φ, as `[state][action][d]`; by default the preset's.
        next_state_laws: A matrix `[d][state]`, whose product with φ is the distribution of the next state.
        context_weights: The probability of each first state; by default the preset's, or uniform with your own
            features.
        thetas: The candidates for θ that agents are told, as `[model][d]`. With your own features it may be left out.
        truth: The index of the true θ, or any θ.
        stages: The number of steps in an MDP episode, H; by default 2.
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
        delay: DelaySpecs | None = None,
        horizon: int = 100,
        preset: str | None = None,
        features: ArrayLike | None = None,
        next_state_laws: ArrayLike | None = None,
        context_weights: ArrayLike | None = None,
        thetas: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        stages: int | None = None,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        bins: ArrayLike | None = None,
        stated_delay: DelaySpecs | None = None,
        on_end: str = "drop",
        mode: str = "anonymous",
        render_mode: str | None = None,
    ) -> None:
        own = {"features": features, "context_weights": context_weights, "thetas": thetas, "truth": truth}
        own |= {"next_state_laws": next_state_laws, "stages": stages, "bins": bins}
        given = presets.resolve(presets.MDPS, preset, "features", **own)
        table = checks.table("features", given["features"], "state", "action", "d")
        stages = checks.integer("stages", given.get("stages", 2), 1, MAX_STAGES)
        transitions = None
        checks.size("stages × states × actions × states", stages * table[..., 0].size * len(table))
        if stages > 1:
            distributions = checks.table("next_state_laws", given.get("next_state_laws"), "d", "state")
            if distributions.shape != (table.shape[-1], len(table)):
                raise InputError(f"next_state_laws must have the shape {(table.shape[-1], len(table))}")
            moves = checks.distribution(
                "features · next_state_laws", table @ distributions, "state", "action", "state"
            )
            transitions = np.tile(moves, (stages, 1, 1))
        problem, known = _linear_problem(given, np.tile(table, (stages, 1, 1)), noise, sigma, transitions)
        if stages > 1:
            known["mdp"] = MDPShape(
                stages, len(table), shows_stage=True, whole_returns=True, shows_last_state=False
            )
        super().__init__(problem, known, horizon, delay, stated_delay, on_end, mode, render_mode)
