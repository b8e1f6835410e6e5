"""Linear contextual bandits and linear MDPs under delay (Kang and Kumar, 2024, section 5)."""

from typing import Any

import numpy as np

from seqtask_envs import checks, presets
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.delayed import DelayedEnv, truth_index
from seqtask_envs.models import ModelClass
from seqtask_envs.problem import Problem

MAX_STAGES = 1000


def _linear_problem(
    given: dict[str, Any], features: Floats, noise: str, sigma: float, transitions: Floats | None = None
) -> tuple[Problem, dict[str, Any]]:
    """The truth and what agents are told, for mean rewards φ(x, a)·θ."""
    if "thetas" not in given:
        raise InputError("thetas is needed with features: a row for each model")
    thetas = checks.table("thetas", given["thetas"], "model", "d")
    if thetas.shape[1] != features.shape[-1]:
        raise InputError(f"thetas has {thetas.shape[1]} coordinates, but features has {features.shape[-1]}")
    checks.size("models × contexts × actions", len(thetas) * features[..., 0].size)
    means = np.einsum("xad,md->mxa", features, thetas)
    family = ModelClass(means, given.get("context_weights"), noise, sigma, given.get("bins"), transitions)
    return family.problem(truth_index(given.get("truth", 0), thetas)), {
        "models": family,
        "features": features,
    }


class LinearContextualBandit(DelayedEnv):
    """A contextual bandit under delay with mean reward φ(x, a)·θ, for θ in a finite class (section 5.1).

    Observation (the context), action, reward and episode end are those of `BanditEnv`.

    Args:
        features: `[context][action][d]`.
        thetas: `[model][d]`.
        truth: The index of the true θ, or θ itself.
        preset: `"context"` (the default), `"twin"`, `"counter_example"` or `"repaired"`.

    The other arguments are those of `DelayedEnv`, `ModelClass` and `TwoTaskBandit`.
    """

    def __init__(
        self,
        features: Any = None,
        context_weights: Any = None,
        thetas: Any = None,
        truth: Any = None,
        sigma: float = 0.5,
        delay: Any = None,
        horizon: int = 200,
        preset: str | None = None,
        noise: str = "gaussian",
        bins: Any = None,
        stated_delay: Any = None,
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
    """An episodic linear MDP whose returns arrive late (section 5.2).

    Observation:
        `stage * states + state`.
    Action:
        An index.
    Reward:
        The sum of the returns that arrive, on the last step of each MDP episode; 0 on the other steps.
        The delay is counted in MDP episodes.
    Episode end:
        Truncated after `horizon` MDP episodes, which is `horizon * stages` steps.

    Args:
        features: `[state][action][d]`. A step's mean reward is φ·θ.
        next_state_laws: `[d][state]`. The next state's law is φ·next_state_laws.
        context_weights: The law of the first state.
        stages: The steps in an MDP episode, H; by default 2.
        preset: `"mdp"` (the default), `"twin"` or `"counter_example"`.

    The other arguments are those of `LinearContextualBandit`.
    """

    def __init__(
        self,
        delay: Any = None,
        horizon: int = 100,
        preset: str | None = None,
        features: Any = None,
        next_state_laws: Any = None,
        context_weights: Any = None,
        thetas: Any = None,
        truth: Any = None,
        stages: int | None = None,
        noise: str = "bernoulli",
        sigma: float = 0.5,
        bins: Any = None,
        stated_delay: Any = None,
        on_end: str = "drop",
        mode: str = "anonymous",
        render_mode: str | None = None,
    ) -> None:
        own = {"features": features, "context_weights": context_weights, "thetas": thetas, "truth": truth}
        own |= {"next_state_laws": next_state_laws, "stages": stages, "bins": bins}
        given = presets.resolve(presets.MDPS, preset, "features", **own)
        table = checks.table("features", given["features"], "state", "action", "d")
        stages, transitions = checks.integer("stages", given.get("stages", 2), 1, MAX_STAGES), None
        checks.size("stages × states × actions × states", stages * table[..., 0].size * len(table))
        if stages > 1:
            laws = checks.table("next_state_laws", given.get("next_state_laws"), "d", "state")
            if laws.shape != (table.shape[-1], len(table)):
                raise InputError(f"next_state_laws must have the shape {(table.shape[-1], len(table))}")
            moves = checks.distribution(
                "features · next_state_laws", table @ laws, "state", "action", "state"
            )
            transitions = np.tile(moves, (stages, 1, 1))
        problem, known = _linear_problem(given, np.tile(table, (stages, 1, 1)), noise, sigma, transitions)
        super().__init__(problem, known, horizon, delay, stated_delay, on_end, mode, render_mode)
