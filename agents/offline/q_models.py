"""The regressions inside fitted Q-iteration, which fit the same transitions to new targets again and again."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seqtask_envs.model.feature_policies import FittedRegressors, Predict, Regressor, fit_regressors
from seqtask_envs.support.arrays import Floats, Ints

TREES = 30  # for each action
LEAST_ROWS = 10  # in a leaf
_REGROWTH = 1.5  # the factor by which the number of iterations grows before the trees are regrown


class QModel(Protocol):
    """A Q-function that is fitted to a target for each of a fixed set of transitions."""

    def fit(self, targets: Floats) -> None:
        """Fit each action's Q to the `targets` of the transitions that have that action."""

    def at_next_observations(self) -> Floats:
        """Return Q `[transition][action]` at each transition's next observation."""

    def function(self) -> Predict:
        """Return the fitted Q as a function from `[row][column]` to `[row][action]`."""


@dataclass(eq=False)
class RefittedQ:
    """A Q-function that fits a new copy of `model` for each action, on the given `columns`, at every `fit`."""

    features: Floats
    actions: Ints
    following: Floats
    columns: list[int]
    n_actions: int
    model: Regressor

    def fit(self, targets: Floats) -> None:
        """Fit each action's Q to the `targets` of the transitions that have that action."""
        self._fitted = fit_regressors(
            self.model, self.features, self.columns, self.actions, targets, self.n_actions
        )

    def at_next_observations(self) -> Floats:
        """Return Q `[transition][action]` at each transition's next observation."""
        return self._fitted(self.following)

    def function(self) -> FittedRegressors:
        """Return the fitted Q as a function from `[row][column]` to `[row][action]`."""
        return self._fitted


class _Tree(Protocol):
    """The `tree_` of a scikit-learn tree, which finds leaves with none of the estimator's slow checks."""

    node_count: int

    def apply(self, features: NDArray[np.float32], /) -> Ints:
        """Return the leaf that each row of `features` falls in."""


class Forest:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), whose leaves can be refilled with new targets.

    The trees are grown on `features` and `targets`, with random numbers from `random`.
    """

    def __init__(self, features: NDArray[np.float32], targets: Floats, random: np.random.RandomState) -> None:
        from sklearn.tree import ExtraTreeRegressor

        grower = ExtraTreeRegressor(min_samples_leaf=LEAST_ROWS, random_state=random)
        standard = (targets - targets.mean()) / (targets.std() or 1)  # a tree does not split tiny differences
        self._trees: list[_Tree] = [
            grower.fit(features, standard, check_input=False).tree_ for _ in range(TREES)
        ]
        self._starts = np.cumsum([0, *(tree.node_count for tree in self._trees)])
        self._leaves = self.leaves(features).ravel()
        self._sizes = np.maximum(np.bincount(self._leaves), 1)
        self.refill(targets)

    def leaves(self, features: NDArray[np.float32]) -> Ints:
        """Return the leaves `[tree][row]` that the rows of `features` fall in, numbered across all the trees."""
        return np.asarray([tree.apply(features) for tree in self._trees] + self._starts[:-1, None])

    def refill(self, targets: Floats) -> None:
        """Set each leaf to the mean of the `targets` of the rows that it was grown on."""
        self._means = np.bincount(self._leaves, np.tile(targets, TREES)) / self._sizes

    def predict(self, leaves: Ints) -> Floats:
        """Return each row's prediction, given its `leaves`."""
        return np.asarray(self._means.take(leaves).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Forests:
    """A `Forest` for each logged action. Calling it with `[row][column]` gives `[row][action]`, with 0 for the others.

    The forests read the `columns` less `lows` and divided by `widths`, since trees have only single precision.
    """

    forests: dict[int, Forest]
    columns: list[int]
    lows: Floats
    widths: Floats
    n_actions: int

    def inputs(self, features: Floats) -> NDArray[np.float32]:
        """Return `features` as the forests read them."""
        scaled = (features[:, self.columns] - self.lows) / self.widths
        return np.ascontiguousarray(scaled.clip(0, 1), np.float32)

    def __call__(self, features: Floats) -> Floats:
        inputs = self.inputs(features)
        table = np.zeros((len(features), self.n_actions))
        for action, forest in self.forests.items():
            table[:, action] = forest.predict(forest.leaves(inputs))
        return table


class TreeQ:
    """A Q-function of a `Forest` for each action. It is regrown whenever the number of fits has grown by half.

    The fits in between only refill the leaves, which is cheap, and is a contraction, so that the iteration settles.
    The arguments are those of `RefittedQ`, with the `seed` of the trees in place of a model.
    """

    def __init__(
        self,
        features: Floats,
        actions: Ints,
        following: Floats,
        columns: list[int],
        n_actions: int,
        seed: int | None,
    ) -> None:
        seen = features[:, columns]
        widths = np.ptp(seen, axis=0)
        self._function = Forests({}, columns, seen.min(axis=0), np.where(widths > 0, widths, 1), n_actions)
        self._inputs = self._function.inputs(features)
        self._following = self._function.inputs(following)
        self._rows = {action: np.flatnonzero(actions == action) for action in np.unique(actions).tolist()}
        self._next_leaves: dict[int, Ints] = {}
        self._random = np.random.RandomState(np.random.MT19937(seed))
        self._fits = 0
        self._grown_at = 0

    def fit(self, targets: Floats) -> None:
        """Fit each action's Q to the `targets` of the transitions that have that action."""
        self._fits += 1
        forests = self._function.forests
        if self._fits >= _REGROWTH * self._grown_at:
            self._grown_at = self._fits
            for action, rows in self._rows.items():
                forests[action] = Forest(self._inputs[rows], targets[rows], self._random)
                self._next_leaves[action] = forests[action].leaves(self._following)
        else:
            for action, rows in self._rows.items():
                forests[action].refill(targets[rows])

    def at_next_observations(self) -> Floats:
        """Return Q `[transition][action]` at each transition's next observation."""
        table = np.zeros((len(self._following), self._function.n_actions))
        for action, forest in self._function.forests.items():
            table[:, action] = forest.predict(self._next_leaves[action])
        return table

    def function(self) -> Forests:
        """Return the fitted Q as a function from `[row][column]` to `[row][action]`."""
        return self._function
