"""Policy classes, which say what an agent observes, and find the best policy that it could have."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from seqtask_envs.model import trees
from seqtask_envs.model.problem import Problem
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, greedy
from seqtask_envs.support.checks import Immutable, InputError

FORMS = ("any", "linear", "tree")
COLUMN_KEYS = ("columns", "form", "depth")

_EXACT = 1e-9


class GroupedProblem(NamedTuple):
    """A problem averaged over each set of contexts that a policy class cannot tell apart, with a row for each set."""

    values: Floats  # [label][action]: the mean reward
    weights: Floats  # [label]
    features: Floats  # [label][column]: what is observed; there are no columns if that is an index


class Optimum(NamedTuple):
    """The best policy in a class, or a bound on it.

    Attributes:
        policy: The probabilities `[label][action]`. If the best policy cannot be found, it is one that is at least as
            good, and may lie outside the class.
        attained: In that case, the value of the best policy found within the class; otherwise None.
    """

    policy: Floats  # [label][action]
    attained: float | None = None


class PolicyClass(Immutable, ABC):
    """The set of policies that a task permits. Two classes are equal if they hold the same policies.

    Attributes:
        groups: The index that an agent observes in each of the task's contexts.
        n_groups: The number of different such indices.
    """

    groups: Ints
    n_groups: int

    @abstractmethod
    def partition(self, problem: Problem) -> Ints:
        """Return a label for each context of `problem`, such that a policy acts alike wherever it is the same."""

    @abstractmethod
    def best_policy(self, grouped: GroupedProblem, allowed: Bools) -> Optimum:
        """Return the best policy in the class on `grouped`, using only the `allowed[group][action]`."""

    def hide(self, features: Floats) -> Floats:
        """Return `features[...][column]` with 0 in the columns that a policy may not use."""
        return features

    @abstractmethod
    def _identity(self) -> Hashable: ...

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


class GroupPolicyClass(PolicyClass):
    """The class of all policies that act alike within each group of finite contexts.

    Args:
        labels: `"full"`, `"context_free"`, or a label for each context. A context's observation is the rank of its
            label; or the context itself, if no two share a label.
        n_contexts: The number of contexts.
    """

    def __init__(self, labels: object, n_contexts: int) -> None:
        groups = _ranks(labels, n_contexts)
        self._store(groups=groups, n_groups=int(groups.max()) + 1)

    def partition(self, problem: Problem) -> Ints:
        """Return each context's group, which does not depend on `problem`."""
        return self.groups

    def best_policy(self, grouped: GroupedProblem, allowed: Bools) -> Optimum:
        """Return the policy that is greedy among the `allowed` actions in each row of `grouped`."""
        return Optimum(greedy(grouped.values, allowed))

    def as_plain(self) -> object:
        """Return each context's group as a list, for an env's spec."""
        return self.groups.tolist()

    def _identity(self) -> Hashable:
        return self.groups.tobytes()

    def __repr__(self) -> str:
        return checks.brief(self.groups)


class BlindPolicyClass(GroupPolicyClass):
    """The context-free class on another library's `Box` observations, in whose `space` a policy sees only a constant.

    Attributes:
        blank: That constant: zeros, or the nearest point of the space.
    """

    blank: Floats

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__("context_free", 1)
        self._store(blank=np.clip(0.0, space.low, space.high).astype(np.float64).ravel())

    def hide(self, features: Floats) -> Floats:
        """Return `blank` in place of each row of `features[...][column]`."""
        return np.broadcast_to(self.blank, features.shape).copy()


def make_policy_class(spec: object, n_contexts: int) -> PolicyClass:
    """Return the policy class on `n_contexts` contexts that `spec`, a task's `policy_class` argument, describes."""
    if not isinstance(spec, PolicyClass):
        return GroupPolicyClass(spec, n_contexts)
    if spec.groups.size != n_contexts:
        raise InputError(f"policy_class is for {spec.groups.size} contexts, and the task has {n_contexts}")
    return spec


def _ranks(labels: object, n_contexts: int) -> Ints:
    if isinstance(labels, str):
        full = checks.choice("policy_class", labels, ("full", "context_free")) == "full"
        return np.arange(n_contexts) if full else np.zeros(n_contexts, np.int64)
    listed = checks.entries("policy_class", labels) if checks.rank(labels) == 1 else ()
    if len(listed) != n_contexts:
        raise InputError(
            f"policy_class must be 'full', 'context_free' or a group for each of the {n_contexts} contexts, "
            f"not {checks.brief(labels)}"
        )
    if not all(isinstance(label, str) for label in listed):
        listed = [checks.integer("a group of policy_class", label) for label in listed]
    distinct, ranks = np.unique(np.array(listed), return_inverse=True)
    return np.arange(n_contexts) if distinct.size == n_contexts else ranks.astype(np.int64)


class ColumnPolicyClass(PolicyClass):
    """The class of policies of one form that see some of the columns of a feature bandit.

    For agents that read only an index, every row is the one context 0.

    Args:
        names: The names of all the columns.
        cuts: For each column, the values at which a tree may split it.
        columns: The visible columns, by index or name; by default all.
        form: `"any"` function of them, the `"linear"` argmax of θ_a · (1, x), or a `"tree"`.
        depth: The depth of a tree: 1 or 2.
    """

    names: tuple[str, ...]
    cuts: tuple[Floats, ...]
    columns: tuple[int, ...]
    form: str
    depth: int | None
    visible: Bools

    def __init__(
        self,
        names: tuple[str, ...],
        cuts: tuple[Floats, ...],
        columns: object = None,
        form: object = None,
        depth: object = None,
    ) -> None:
        places = _column_indices(columns, names)
        form = checks.choice("form", form or ("any" if depth is None else "tree"), FORMS)
        if form == "tree":
            depth = checks.integer("depth", trees.MAX_DEPTH if depth is None else depth, 1, trees.MAX_DEPTH)
        elif depth is not None:
            raise InputError(f'depth is for form="tree", not for {form!r}')
        self._store(names=names, cuts=cuts, columns=places, form=form, depth=depth)
        self._store(visible=np.isin(np.arange(len(names)), places), groups=np.zeros(1, np.int64), n_groups=1)

    def amended(self, fields: Mapping[str, object]) -> "ColumnPolicyClass":
        """Return a copy with whichever of `policy_class`, `columns`, `form` and `depth` are in `fields` changed."""
        base = fields.get("policy_class", self)
        if not isinstance(base, ColumnPolicyClass):
            if not isinstance(base, str) or base not in ("full", "context_free"):
                raise InputError(
                    f"policy_class: on a task with features, give columns and a form instead, not "
                    f" {checks.brief(base)}"
                )
            if base == "context_free" and fields.get("columns") is not None:
                raise InputError('columns cannot go with policy_class="context_free"')
            base = ColumnPolicyClass(self.names, self.cuts, None if base == "full" else ())
        depth = base.depth if fields.get("form", "tree") == "tree" else None
        form = base.form if fields.get("depth") is None else "tree"
        columns = fields.get("columns", base.columns)
        return ColumnPolicyClass(
            base.names, base.cuts, columns, fields.get("form", form), fields.get("depth", depth)
        )

    def hide(self, features: Floats) -> Floats:
        """Return `features[...][column]` with 0 in the hidden columns."""
        return np.where(self.visible, features, 0.0)

    def partition(self, problem: Problem) -> Ints:
        """Return a label for each row of `problem`, shared by the rows that agree in every visible column."""
        assert problem.population is not None
        labels = np.zeros(len(problem.weights), np.int64)
        for column in self.columns:
            values, ranks = np.unique(problem.population.features[:, column], return_inverse=True)
            labels = np.unique(labels * values.size + ranks, return_inverse=True)[1]
            if labels.max() + 1 == labels.size:
                break
        return labels

    def best_policy(self, grouped: GroupedProblem, allowed: Bools) -> Optimum:
        """Return the best policy of this form on `grouped`, among the `allowed` actions; or, if linear, a bound."""
        values, weights, features = grouped
        scores = weights[:, None] * values
        if self.depth is not None:
            tree = trees.best_tree(features, scores, self.visible_cuts(), self.depth, allowed[0], self.names)
            return Optimum(tree.probabilities_at(features))
        best = greedy(values, allowed)
        if self.form == "any":
            return Optimum(best)
        # The best linear policy is NP-hard to find. It lies between that of least squares and the best of any form.
        attained = float((greedy(_least_squares(grouped, self.columns), allowed) * scores).sum())
        exact = (best * scores).sum() - attained <= _EXACT * np.abs(values).max()
        return Optimum(best, None if exact else attained)

    def visible_cuts(self) -> trees.Cuts:
        """Return the values at which a tree may split each visible column."""
        return {column: self.cuts[column] for column in self.columns}

    def _identity(self) -> Hashable:
        return len(self.names), self.columns, self.form, self.depth

    def __repr__(self) -> str:
        form = self.form if self.depth is None else f"tree of depth {self.depth}"
        return f"<{form}, columns {checks.brief(list(self.columns))}>"


def _column_indices(columns: object, names: tuple[str, ...]) -> tuple[int, ...]:
    if columns is None:
        return tuple(range(len(names)))
    listed = [columns] if isinstance(columns, str) else checks.entries("columns", columns)
    places = set()
    for column in listed:
        if isinstance(column, str):
            places.add(names.index(checks.choice("columns", column, names)))
        else:
            places.add(checks.integer("a column of columns", column, 0, len(names) - 1))
    return tuple(sorted(places))


def _least_squares(grouped: GroupedProblem, columns: tuple[int, ...]) -> Floats:
    """Return the values `[label][action]` that a weighted linear regression on `columns` predicts."""
    seen = grouped.features[:, columns]
    standard = (seen - seen.mean(axis=0)) / np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1.0)
    design = np.column_stack([np.ones(len(seen)), standard])
    roots = np.sqrt(grouped.weights)[:, None]
    return np.asarray(design @ np.linalg.lstsq(roots * design, roots * grouped.values)[0])
