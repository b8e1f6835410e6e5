"""Thompson sampling through an unknown anonymous delay, with no model class. Neither paper has it.

It fits θ by the lag regression of `agents.shared.lag_fit`, on the schedule of `agents.shared.lag_history`, and draws

    θ̃ ~ N(θ, scale² s² (V + I / 4)⁻¹)

A draw made in round t is held for ⌈√t⌉ rounds, playing the greatest φ · θ̃, since a delay blurs quicker changes.
No bound on its regret is proved.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from agents.core import Query, Step, Traits, favour_best, random_normal
from agents.core.compiled_agent import CompiledAgent
from agents.core.kernels import fill
from agents.shared.lag_fit import MAX_DIMENSION, RIDGE, estimate
from agents.shared.lag_history import (
    ROUNDS,
    STRIDE,
    LagHistory,
    add_total,
    close_round,
    open_round,
    start_lag_history,
)
from agents.shared.solving import solve_upper
from seqtask_envs.jit import kernel
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, require_unwrapped, tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError

_PRIOR_NOISE = 0.5  # what `estimate` makes of no data


class Features(NamedTuple):
    """The feature map φ: the task's own, or else zeros but for (1, columns) in a block for the group and action."""

    known: Floats  # [context][action][d]
    columns: Ints
    n_actions: int
    size: float  # of the block's entries, so that φ has a length of about 1


class LagThompsonState(NamedTuple):
    """What `LagThompson` remembers between rounds.

    It holds the lag regression, the schedule of draws, and each lane's present draw of θ.
    """

    history: LagHistory
    features: Features
    scale: float
    unit: float  # of the reward
    held_until: Ints  # [1]: the last round of the present draw
    drawn: Floats  # [lane][d]

    def choose(self, query: Query, out: Floats) -> None:
        """Write to `out` probabilities that are uniform over the allowed actions that are best under the draw."""
        vector = self.history.fit.mixed
        for lane in range(out.shape[1]):
            for action in range(out.shape[0]):
                fill(vector, 0.0)
                _add_feature(
                    self.features, query.observations[lane], query.features[:, lane], action, 1.0, vector
                )
                out[action, lane] = 0.0
                for entry in range(vector.size):
                    out[action, lane] += vector[entry] * self.drawn[lane, entry]
        favour_best(query, out)

    def learn(self, step: Step) -> None:
        """Add `step` to the history, and fit again or draw again where that is due."""
        history = self.history
        row = open_round(history)
        share = 1.0 / history.clock[STRIDE]
        for lane in range(step.actions.size):
            prefix = history.fit.prefixes[lane, row]
            _add_feature(
                self.features,
                step.observations[lane],
                step.features[:, lane],
                step.actions[lane],
                share,
                prefix,
            )
            add_total(history, lane, row, step.rewards[lane], self.unit)
        if history.fit.counted:
            for lane in step.arrivals.lanes:
                history.fit.arrived[lane, row, 1] += 1
        close_round(history, row)
        now = history.clock[ROUNDS]
        if now == self.held_until[0]:
            for lane in range(step.actions.size):
                _draw(self, lane, step)
            self.held_until[0] += math.ceil(math.sqrt(now + 1))


@kernel
def _add_feature(
    features: Features, group: int, seen: Floats, action: int, share: float, out: Floats
) -> None:
    if features.known.size:
        for entry in range(out.size):
            out[entry] += share * features.known[group, action, entry]
        return
    first = (group * features.n_actions + action) * (1 + features.columns.size)
    out[first] += share * features.size
    for place in range(features.columns.size):
        out[first + 1 + place] += share * features.size * seen[features.columns[place]]


@kernel
def _draw(state: LagThompsonState, lane: int, step: Step) -> None:
    fit = state.history.fit
    spread = state.scale * math.sqrt(estimate(fit, lane))
    drawn = state.drawn[lane]
    for entry in range(drawn.size):
        drawn[entry] = spread * random_normal(step.streams[lane], entry)
    solve_upper(fit.factor, drawn, drawn.size)
    for entry in range(drawn.size):
        drawn[entry] += fit.theta[entry]


class LagThompson(CompiledAgent):
    """Thompson sampling that learns an unknown anonymous delay by regressing arrivals on earlier actions.

    It assumes a mean reward that is linear in the features, and one delay distribution for all actions, contexts and
    rewards. Rewards may be lost.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        scale: Multiplies the spread of the draws. Less lowers the median regret, but sticks to a wrong action more.
        counts: Whether to use how many rewards arrive, and not only their sum. By default it does where that is seen.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    def __init__(
        self, env: Source, scale: float = 1.5, counts: bool | None = None, seed: int | None = None
    ) -> None:
        self._scale = checks.number("scale", scale, 0, checks.LARGEST)
        task = tasks_of(env)[0][0]
        self._counted = task.feedback != "aggregated" if counts is None else checks.flag("counts", counts)
        self.traits = Traits(
            exact=False,
            restarts_on=("reward", "policy_class"),
            needs_arrivals=self._counted,
            warm_starts=False,
        )
        super().__init__(env, seed)

    def start(self, task: Task, replicates: int) -> LagThompsonState:
        """Return an empty history and a draw from the prior for `task`, with one lane for each of the `replicates`."""
        if task.context_weights is not None and task.context_weights.size < task.n_contexts:
            raise InputError("LagThompson is for bandits, and this is an MDP; use LagPSRL")
        features = _features_of(task)
        dimension = features.known.shape[-1] or task.allowed.size * (1 + features.columns.size)
        checks.integer(
            "LagThompson: the features' dimension, or groups × actions × (1 + columns),",
            dimension,
            1,
            MAX_DIMENSION,
        )
        noise = special.ndtri(self.uniforms(dimension) + 2.0**-53)
        return LagThompsonState(
            history=start_lag_history(replicates, dimension, self._counted),
            features=features,
            scale=self._scale,
            unit=2 * task.noise_scale or 1.0,
            held_until=np.ones(1, np.int64),
            drawn=self._scale * _PRIOR_NOISE / math.sqrt(RIDGE) * noise,
        )


def _features_of(task: Task) -> Features:
    known = np.zeros((0, 0, 0))
    if task.features is not None and task.n_groups == task.n_contexts:
        require_unwrapped(task, "LagThompson knows the features", "actions", "observations")
        known = np.array(task.features)
    columns = np.array(task.columns, np.int64)
    return Features(known, columns, task.n_actions, 1 / math.sqrt(1 + columns.size))
