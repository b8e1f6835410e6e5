"""Tabular Q-learning (Watkins and Dayan, 1992), with ε-greedy exploration.

    Q(x, a) ← Q(x, a) + learning_rate · (r + γ max Q(x', ·) − Q(x, a))

Here x is the observation, so the table has a row for each stage and state in seqtask's MDPs, and for each state
elsewhere.
"""

import math

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from agents.shared.experience import Episodes
from seqtask_envs.jit import Linked, kernel
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, greedy, uniform_over


@kernel
def update(q: Floats, allowed: Bools, steps: Episodes, learning_rate: float, gamma: float, count: int) -> int:
    """Update `q[stage][state][action]` by each of `count` steps in turn. A table of one stage serves all stages.

    Each update reads those before it, which NumPy cannot do for all at once, so this loop is compiled.
    """
    last = q.shape[0] - 1
    for step in range(count):
        stage, state, action = steps.stages[step], steps.states[step], steps.actions[step]
        following = steps.next_states[step]
        later = 0.0
        if not steps.terminated[step]:
            later = -math.inf
            for choice in range(q.shape[2]):
                if allowed[following, choice]:
                    later = max(later, q[min(stage + 1, last), following, choice])
        values = q[min(stage, last), state]
        values[action] += learning_rate * (steps.rewards[step] + gamma * later - values[action])
    return 0


class QLearning(EpisodicAgent):
    """Tabular Q-learning from zeros. It learns from every step, and its ε-greedy policy changes with each new plan.

    Args:
        env: A finite MDP, of which only the tasks are read, or a `Task`.
        epsilon: The probability of a uniform action.
        learning_rate: The step size of each update.
        gamma: The discount. By default it is 1 where the observation shows the stage, and otherwise 0.99.
        seed: Seeds the actions. With None, every agent gets an independent stream.

    Attributes:
        q: The Q-values `[stage][state][action]`, with one stage if the observation does not show it.
    """

    def __init__(
        self,
        env: Source,
        epsilon: float = 0.1,
        learning_rate: float = 0.1,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        self._shows_stage = self.task.n_contexts == self.stages * self.n_states
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        self.learning_rate = checks.number(
            "learning_rate", checks.positive("learning_rate", learning_rate), 0, 1
        )
        self.gamma = checks.number(
            "gamma", (1.0 if self._shows_stage else 0.99) if gamma is None else gamma, 0, 1
        )
        self.start()

    def start(self) -> None:
        """Set every Q-value to 0."""
        self.q = np.zeros((self.stages if self._shows_stage else 1, self.n_states, self.n_actions))

    def plan(self) -> Floats:
        """Return the ε-greedy policy of the Q-values."""
        uniform = uniform_over(self.allowed)
        return np.asarray((1 - self.epsilon) * self.greedy_plan() + self.epsilon * uniform)

    def greedy_plan(self) -> Floats:
        """Return the policy that is uniform over the allowed actions with the greatest Q-value."""
        return greedy(self.q if self._shows_stage else self.q[0], self.allowed)

    def learn(self, episodes: Episodes) -> None:
        """Make one update for each step of `episodes`."""
        count = len(episodes.states)
        arguments = self.q, self.allowed, episodes, self.learning_rate, self.gamma
        Linked(update, *arguments, work=count * self.n_actions).run(count)
