"""Learners that are a formula over tallies, and so can be fitted for many replicates at once."""

import numpy as np

from agents.offline.learner import Fit, OfflineLearner
from agents.offline.tallies import PLAIN, Tallies, by_lane, start_tallies, tally_dataset
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats, greedy, ratio, sum_groups
from seqtask_envs.support.spaces import Discrete


class TallyLearner(OfflineLearner):
    """Estimates each cell's reward under a later task, and takes the best policy in that task's class.

    A group's value is the average of its contexts' estimates, weighted by how often each was seen. A cell
    without data borrows the action's mean in its group. An action never seen in a group is not chosen, and
    ties are uniform, so a group that was never seen gets the uniform policy.
    """

    takes_counts = True

    def start_tallies(self, task: Task, lanes: int) -> Tallies:
        return start_tallies(PLAIN, 0, lanes, task.n_contexts, task.n_actions)

    def cell_estimates(self, tallies: Tallies) -> Floats:
        """`[lane][context][action]`."""
        return by_lane(ratio(tallies.totals, tallies.counts))

    def group_values(self, tallies: Tallies, task: Task) -> Floats:
        """`[lane][group][action]`."""
        estimates = self.cell_estimates(tallies)
        if task.n_groups == task.n_contexts:
            return estimates
        visits = context_visits(tallies)
        totals = sum_groups(visits * np.where(visits > 0, estimates, 0), task.groups)
        return ratio(totals, sum_groups(visits, task.groups))

    def policies(self, tallies: Tallies, task: Task) -> Floats:
        """`[lane][group][action]`."""
        return greedy(self.group_values(tallies, task), task.allowed)

    def warnings(self, tallies: Tallies) -> tuple[str, ...]:
        if not (tallies.discarded & (tallies.counts.sum(axis=-1) == 0)).any():
            return ()
        return (
            f"{type(self).__name__} discarded all the data of an action that was played, and so will never choose it: "
            f"the action never stood for settle = {tallies.settle:,} rounds. Use longer blocks, or a smaller settle",
        )

    def learn(self, data: Dataset, task: Task) -> Fit:
        if self.needs_propensities and data.propensities is None:
            self.check_data(data.delayed, has_propensities=False)
        tallies = self.start_tallies(task, 1)
        tally_dataset(tallies, data)
        estimates = self.group_values(tallies, task)[0][task.groups]
        warnings = self.warnings(tallies)
        if task.info_keys is not None and not isinstance(task.observation_space, Discrete):
            warnings += (
                f"{type(self).__name__} reads only Discrete observations, so it learns the one action that is best "
                "over all observations of this env; to choose by them, have a wrapper turn them into an index",
            )
        return Fit(self.policies(tallies, task)[0], estimates, warnings)


def context_visits(tallies: Tallies) -> Floats:
    """`[lane][context][action]`: how often the context was seen, where the cell has data, and otherwise 0."""
    counts = by_lane(tallies.counts)
    return np.asarray(counts.sum(axis=-1, keepdims=True) * (counts > 0))


def is_only_tallies(learner: object) -> bool:
    """Whether `policies` is all there is to it. A subclass's own `learn` or `fit` would be left out."""
    methods = ("learn", "solve", "fit", "policy")
    return isinstance(learner, TallyLearner) and all(
        getattr(type(learner), name) is getattr(TallyLearner, name) for name in methods
    )
