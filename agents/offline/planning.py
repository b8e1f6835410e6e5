"""Planning in the MDP that a log estimates, with optional pessimism (Jin, Yang and Wang, 2021).

With n visits to (s, a), pooled over the stages, and rewards whose standard deviation is at most σ,

    Q(s, a) = r̂ + P̂ V − pessimism · √((σ² + Var_P̂ V) / n)
"""

import numpy as np

from agents.core.plan_follower import mdp_of
from agents.offline.learner import OfflineLearner
from agents.shared.backward_induction import Planner
from agents.shared.experience import Counts
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError


class PlanningLearner(OfflineLearner):
    """Estimates a finite MDP from a log under the later task's reward, and follows its optimal policy.

    An action that was never tried in a state is not chosen there, and ties are uniform. A state in which nothing was
    tried is taken to pay 0 at every step left, or the lowest estimated reward if that is less.

    Args:
        env: A finite MDP, whose last task is the one to learn, or a `Task`. Another library's env needs a time limit.
        pessimism: By how many standard errors each Q-value is lowered, which favours what the log has seen often.
        seed: The seed of the random numbers that `act` uses.
    """

    looks_ahead = True

    def __init__(self, env: Source, pessimism: float = 0.0, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self.pessimism = checks.number("pessimism", pessimism, 0, checks.LARGEST)
        self.check_task(self.task)

    def check_task(self, task: Task) -> None:
        """Raise `InputError` unless `task` is that of a finite MDP which is small enough to plan in."""
        mdp_of(task, type(self).__name__)

    def learn(self, data: Dataset, task: Task) -> Floats:
        """Return the probabilities `[stage][state][action]` of the best policy for `task` by the steps in `data`."""
        counts = Counts(mdp_of(task, type(self).__name__), task.n_actions)
        add_dataset(counts, data)
        return self.plan(counts, task)

    def plan(self, counts: Counts, task: Task) -> Floats:
        """Return the probabilities `[stage][state][action]` of the best policy for `task` by these `counts`."""
        assert task.mdp is not None
        noise = max(
            task.noise_scale, 0.0 if task.mdp.shows_stage else float(np.ptp(counts.mean_rewards())) / 2
        )
        planner = Planner(task.mdp.stages, task.allowed[: task.mdp.states])
        return planner.cautious_policy(counts, self.pessimism, noise)


def add_dataset(counts: Counts, data: Dataset) -> None:
    """Add to `counts` the steps of `data`, which must have its transitions."""
    contexts, following, terminated = data.checked_moves()
    states = len(counts.visits)
    last = data.n_contexts // states - 1
    if (following // states != np.minimum(contexts // states + 1, last)).any():
        raise InputError(
            f"the log is not of this MDP: its observations are not stage * {states} + state, with {last + 1} stages"
        )
    counts.add(contexts % states, data.actions, data.rewards, following % states, terminated)
