"""Posterior sampling in an MDP whose returns arrive late and anonymous, with no list of models. Neither paper has it.

It is `LagThompson` with an episode as a round. An episode of at most H steps has the feature Σ φ(s, a) / √H, and what
arrives is divided by √H. The lag regression of `agents.shared.lag_fit` gives θ, V and s², and each plan is the optimal
policy of the rewards φ · θ̃ and the transitions P̃, where

    θ̃ ~ N(θ, scale² s² (V + I / 4)⁻¹),    P̃ ~ Dirichlet(moves + 1 / S)

The states are seen at once, so the transitions need no allowance for the delay. A plan made in episode k stands for
⌈√k⌉ episodes, since a delay blurs quicker changes. No bound on its regret is proved.
"""

import math
from collections.abc import Sequence

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from agents.episodic.psrl import draw_transitions
from agents.shared.experience import Episodes
from agents.shared.lag_fit import MAX_DIMENSION, add_row, estimate
from agents.shared.lag_history import (
    STRIDE,
    LagHistory,
    add_total,
    close_round,
    open_round,
    start_lag_history,
)
from agents.shared.solving import solve_upper
from seqtask_envs.jit import Linked, kernel
from seqtask_envs.model.wrapped_tasks import Source, require_unwrapped
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError

_ROOM = 512  # episodes that one call of the kernel adds to the regression


class LagPSRL(EpisodicAgent):
    """Posterior sampling that learns an unknown anonymous delay by regressing what arrives on earlier episodes.

    It assumes that a step's mean reward is linear in the env's features, or has one parameter for each state and action
    if there are none, and that one delay distribution serves all episodes. Returns may be lost.

    Args:
        env: A finite MDP, of which only the tasks are read, or a `Task`.
        scale: Multiplies the spread of the draws. Less lowers the median regret, but sticks to a wrong policy more.
        counts: Whether to use how many returns arrive, and not only their sum. By default it does where that is seen.
        lags: With False, it credits whatever arrives to the latest episode, which is the naive baseline.
        seed: Seeds the draws and the actions. With None, every agent gets independent streams.
        reward_range: The least and greatest reward of a step, if the env does not state them; see `EpisodicAgent`.
    """

    def __init__(
        self,
        env: Source,
        scale: float = 1.5,
        counts: bool | None = None,
        lags: bool = True,
        seed: int | None = None,
        *,
        reward_range: Sequence[float] | None = None,
    ) -> None:
        super().__init__(env, seed, reward_range=reward_range)
        self.scale = checks.number("scale", scale, 0, checks.LARGEST)
        self._counted = None if counts is None else checks.flag("counts", counts)
        self._fits_lags = checks.flag("lags", lags)
        cells = self.n_states * self.n_actions
        known = self.task.features
        name = "LagPSRL: the features' dimension, or states × actions,"
        checks.integer(name, cells if known is None else known.shape[-1], 1, MAX_DIMENSION)
        if known is not None:
            require_unwrapped(self.task, "LagPSRL knows the features", "actions")
        self._features = np.eye(cells) if known is None else known[: self.n_states].reshape(cells, -1)
        if self._counted and self.task.feedback == "aggregated" and self.task.episode_delay is None:
            raise InputError(_UNCOUNTED)

    def start(self) -> None:
        """Begin with an empty history."""
        self._regression = _Regression(self._features.shape[1], self._counted is not False, self._fits_lags)
        self._is_empty = True
        self._unit = 2 * self.noise_scale or 1.0
        # The prior on θ suits means that vary about as much as the noise does. Longer features widen it.
        low, high = self.reward_range
        self._stretch = max((high - low) / self._unit, 1.0)

    def learn(self, episodes: Episodes) -> None:
        """Add each of `episodes` to the lag regression, with its feature and what arrived during it."""
        is_seen = not np.isnan(episodes.arrivals).any()
        if self._is_empty and self._counted is None and not is_seen:
            self._regression = _Regression(self._features.shape[1], False, self._fits_lags)
        self._is_empty = False
        if self._regression.counted and not is_seen:
            raise InputError(_UNCOUNTED)
        count, cells = len(episodes.lengths), len(self._features)
        places = np.repeat(np.arange(count), episodes.lengths) * cells
        visits = np.bincount(
            places + episodes.states * self.n_actions + episodes.actions, minlength=count * cells
        )
        root = math.sqrt(self.stages)
        features = visits.reshape(count, cells).astype(np.float64) * (self._stretch / root)
        if self.task.features is not None:  # otherwise they are the identity
            features = features @ self._features
        self._regression.add(features, episodes.totals / (root * self._unit), episodes.arrivals)

    def plan(self) -> Floats:
        """Draw the rewards and the transitions from their posteriors, and return the optimal policy."""
        drawn = self._regression.draw(self.scale * self.rng.standard_normal(self._features.shape[1]))
        return self._policy(drawn, draw_transitions(self.counts.moves, self.rng))

    def plan_length(self) -> int:
        """Return ⌈√k⌉, for a plan made in episode k."""
        return math.isqrt(self.n_episodes) + 1

    def greedy_plan(self) -> Floats:
        """Return the optimal policy of the estimated rewards and transitions."""
        return self._policy(self._regression.draw(0.0), self.counts.transitions())

    def _policy(self, theta: Floats, transitions: Floats) -> Floats:
        rewards = (self._features @ theta).reshape(self.n_states, self.n_actions)
        return self.backward_induction(rewards, transitions).policy


_UNCOUNTED = "LagPSRL cannot count the returns that arrive, since the env shows only sums; leave counts out"


class _Regression:
    """One lag regression with features of this `dimension`. Its kernels are linked once, since linking is slow."""

    def __init__(self, dimension: int, counted: bool, fits_lags: bool) -> None:
        self.counted = counted
        history = start_lag_history(1, dimension, counted)
        self._rounds = np.zeros((_ROOM, dimension)), np.zeros(_ROOM), np.zeros(_ROOM)
        self._drawn = np.zeros(dimension)
        self._add = Linked(
            _add_episodes, history, *self._rounds, fits_lags, work=20 * dimension * (dimension + 20)
        )
        self._draw = Linked(_draw, history, self._drawn, work=dimension**3)

    def add(self, features: Floats, totals: Floats, arrivals: Floats) -> None:
        """Add a round for each row of `features`, with the sum and the number of the returns that arrived in it."""
        for first in range(0, totals.size, _ROOM):
            count = min(totals.size - first, _ROOM)
            for room, given in zip(self._rounds, (features, totals, arrivals), strict=True):
                room[:count] = given[first : first + count]
            self._add.run(count)

    def draw(self, noise: Floats | float) -> Floats:
        """Return θ + s L⁻ᵀ `noise`, where L Lᵀ = V + I / 4. With standard normal noise, that is a posterior draw."""
        self._drawn[:] = noise
        self._draw.run(0)
        return self._drawn.copy()


@kernel
def _add_episodes(
    history: LagHistory, features: Floats, totals: Floats, arrivals: Floats, fits_lags: bool, count: int
) -> int:
    """Add a round to the one lane of `history` for each of the first `count` of `features`, `totals` and `arrivals`."""
    fit = history.fit
    for episode in range(count):
        if not fits_lags:
            add_row(fit, 0, features[episode], totals[episode], arrivals[episode] if fit.counted else 1.0)
            continue
        row = open_round(history)
        for entry in range(features.shape[1]):
            fit.prefixes[0, row, entry] += features[episode, entry] / history.clock[STRIDE]
        add_total(history, 0, row, totals[episode], 1.0)
        if fit.counted:
            fit.arrived[0, row, 1] += arrivals[episode]
        close_round(history, row)
    return 0


@kernel
def _draw(history: LagHistory, noise: Floats, lane: int) -> int:
    """Replace `noise` by what `_Regression.draw` returns."""
    fit = history.fit
    deviation = math.sqrt(estimate(fit, lane))
    solve_upper(fit.factor, noise, noise.size)
    for entry in range(noise.size):
        noise[entry] = fit.theta[entry] + deviation * noise[entry]
    return 0
