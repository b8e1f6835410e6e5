"""Fitted Q-iteration (Ernst, Geurts and Wehenkel, 2005).

From Q = 0, each iteration fits one regressor for each action to the targets of that action's rows,

    y = r + γ · (1 − terminated) · max_a′ Q(s′, a′)
"""

import math
from collections.abc import Mapping

import numpy as np

from agents.offline.learner import FeatureLearner, Fit, logged_actions
from agents.offline.q_models import QModel, RefittedQ, TreeQ
from agents.offline.regression import regressor_of, seeded_copy
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.feature_policies import GreedyPolicy, Regressor
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError, needing
from seqtask_envs.support.spaces import MAX_FEATURES

MAX_ITERATIONS = 10_000
MAX_PAIRS = 2_000_000  # the log's steps times the task's actions
_NEGLECTED = 0.01  # by default, the iterations go on until γⁿ is this small
_DIVERGED = 10  # how many times the greatest possible return a Q-value must be to count as diverged


class FittedQLearner(FeatureLearner):
    """Learns a multi-step task with `Box` observations and discrete actions from a log, by fitted Q-iteration.

    The value after a terminated step is 0, and after a truncated one it is that of the next observation. An action
    that the task forbids, or that the log never has, is neither played nor counted on in later steps.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
        model: A scikit-learn regressor, which is copied and fitted anew in every iteration, or a dict with its class as
            `kind` and its keywords. The default is extremely randomised trees that are regrown only now and then,
            which is many times faster.
        gamma: The discount factor, from 0 to 1.
        iterations: The number of iterations, which is how many steps the policy looks ahead. By default it is the
            least n with γⁿ ≤ 0.01. It must be given if `gamma` is 1.
        seed: The seed of the default trees, of each `random_state` in `model` that is None, and of breaking ties.
    """

    looks_ahead = True

    def __init__(
        self,
        env: Source,
        model: Regressor | Mapping[str, object] | None = None,
        gamma: float = 0.99,
        iterations: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        if model is None:
            with needing("sklearn"):
                import sklearn  # noqa: F401
        self.model = None if model is None else regressor_of(model)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.iterations = _iterations(iterations, self.gamma)
        self.check_task(self.task)

    def check_task(self, task: Task) -> None:
        """Raise `InputError` unless `task` has discrete actions, and lets any policy see a `Box` observation."""
        name = type(self).__name__
        if not 0 < task.n_features <= MAX_FEATURES:
            raise InputError(
                f"{name} needs a Box observation of at most {MAX_FEATURES:,} numbers, not {task.observation_space}; "
                "for finite states use PlanningLearner"
            )
        if not task.columns:
            raise InputError(f"{name} needs to see the observation, and the task hides all of it")
        super().check_task(task)

    def check_size(self, task: Task, rows: int) -> None:
        """Raise `InputError` if a log of so many `rows` is past the size that can be learnt from for `task`."""
        checks.size("the log's steps × actions", rows * task.n_actions, MAX_PAIRS)
        checks.size("the log's steps × features", rows * task.n_features)

    def learn(self, data: Dataset, task: Task) -> Fit:
        """Iterate on the transitions in `data`, and return the policy for `task` that is greedy in the last Q."""
        self.check_size(task, len(data))
        features, following, terminated = data.checked_transitions(task)
        usable, warnings = logged_actions(data, task)
        rows = usable[data.actions]
        steps = features[rows], data.actions[rows], following[rows], list(task.columns), task.n_actions
        q: QModel = (
            TreeQ(*steps, self.seed)
            if self.model is None
            else RefittedQ(*steps, seeded_copy(self.model, self.seed))
        )
        rewards = data.rewards[rows].astype(np.float64)
        discounts = self.gamma * ~terminated[rows]
        most = np.abs(rewards).max() * (self.gamma ** np.arange(self.iterations)).sum()
        q.fit(rewards)
        for done in range(1, self.iterations):
            later = discounts * q.at_next_observations()[:, usable].max(axis=1)
            if np.abs(later).max() > _DIVERGED * most:
                raise InputError(
                    f"fitted Q-iteration diverged: after {done} iterations a Q-value is over {_DIVERGED} times the "
                    "greatest possible return. Use a model that averages its targets, such as the default or "
                    "KNeighborsRegressor, or a smaller gamma"
                )
            q.fit(rewards + later)
        return Fit(GreedyPolicy(q.function(), usable), warnings=warnings)

    def q_values(self, observations: Floats) -> Floats:
        """Return the fitted Q-values `[row][action]`, with −∞ for an action that is forbidden or not in the log.

        Args:
            observations: One observation, or an array of them.
        """
        policy = self._policy()
        assert isinstance(policy, GreedyPolicy)
        rows = np.asarray(observations, np.float64)
        shape = self.task.observation_space.shape
        if shape not in (rows.shape, rows.shape[1:]):
            raise InputError(f"observations has the shape {rows.shape}, and one observation's is {shape}")
        rows = checks.table("observations", rows.reshape(-1, self.task.n_features), "row", "column")
        return np.where(policy.allowed, policy.predict(rows), -np.inf)


def _iterations(given: int | None, gamma: float) -> int:
    """Return the number of iterations: the `given` one, or else enough for `gamma`."""
    if given is not None:
        return checks.integer("iterations", given, 1, MAX_ITERATIONS)
    if gamma**MAX_ITERATIONS > _NEGLECTED:
        raise InputError(
            f"gamma = {gamma} needs iterations, the number of steps to look ahead, of at most {MAX_ITERATIONS:,}"
        )
    return math.ceil(math.log(_NEGLECTED, gamma)) if gamma else 1
