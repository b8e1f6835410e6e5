"""Exploration by whole episodes around any agent, on any env whose episodes end."""

from collections.abc import Callable

import numpy as np

from agents.core.driven_agent import DrivenAgent
from agents.core.inputs import ACTIONS_MAY_GO_UNPLAYED
from agents.core.interface import (
    OBSERVED_FIRST,
    Agent,
    TaskAnnouncer,
    checked_info,
    probabilities_of,
    seed_of,
)
from agents.shared.exploration_rate import ExplorationRate
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.stacks import own_entries
from seqtask_envs.model.wrapped_tasks import ResetSteps, Source, tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation

_COIN = 0xC01A  # salts the seed, so that the tosses share no stream with the base


def _learns_from_others(agent: Agent) -> bool:
    """Return whether `agent` credits the action that `info` reports, and so can learn from another's turn."""
    return isinstance(agent, DrivenAgent) or getattr(agent, "reads_action", False)


class TurnTaking:
    """Gives each episode to an exploring agent with the probability α, and otherwise to `base`.

    It is what `MixedExploration(per="episode")` and `CoverageExploration` are around an agent that does not plan whole
    episodes. Its probabilities are those of the agent whose turn it is.

    Args:
        base: The agent to go around.
        explorer: Builds the exploring agent from `env` and a `seed`.
        rate: The schedule of α, in which a round is an episode.
        seed: Seeds the turns and the explorer. By default it is the base's seed.
        env: An env or a `Task`.
    """

    reads_action = True

    def __init__(
        self,
        base: Agent,
        explorer: Callable[..., Agent],
        rate: ExplorationRate,
        seed: int | None,
        env: Source,
    ) -> None:
        self.known_tasks, index = tasks_of(env)
        self.task = task = self.known_tasks[index]
        if task.horizon is not None and task.mdp is None:
            raise InputError('a bandit\'s episode is its whole run, so explore by step, with per="step"')
        self.base = base
        self.seed = seed_of(base) if seed is None else seed
        self._rng = np.random.default_rng([_COIN, int(seed_words(self.seed)[0])])
        self._explorer = explorer(env, seed=int(self._rng.integers(2**63)))
        self._announcers = [TaskAnnouncer(agent, self.known_tasks, index) for agent in (base, self._explorer)]
        self._reset_steps = ResetSteps(task.altered.resets)
        self._rate = rate
        self._episodes = 0
        self._pending: int | None = None
        self._begin_episode()

    def _begin_episode(self) -> None:
        self._episodes += 1
        self._steps = 0
        explores = self._rng.random() < self._rate.at(self.task, self._episodes)
        self._player, other = (self._explorer, self.base) if explores else (self.base, self._explorer)
        self._watchers = [other] if _learns_from_others(other) else []

    def probabilities(self, observation: Observation) -> Floats | None:
        """Return the distribution of the next action at `observation`, or None if its agent states none."""
        return probabilities_of(self._player, observation)

    def act(self, observation: Observation) -> int:
        """Return the action at `observation` of the agent whose turn it is."""
        for agent in self._watchers:
            agent.act(observation)
        self._pending = self._player.act(observation)
        return self._pending

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Pass the five values that `env.step` returned to the agent that acted, and to the other if it can learn."""
        if self._pending is None:
            raise InputError(OBSERVED_FIRST)
        reward = checks.reward("reward", reward)
        info = checked_info(info)
        own = own_entries(info, self.task.info_keys)
        played = self._pending if self.task.altered.actions else own.get("action", self._pending)
        self._player.observe(observation, reward, terminated, truncated, info)
        self._pending = None
        token = ACTIONS_MAY_GO_UNPLAYED.set(True)
        try:
            for agent in self._watchers:
                agent.observe(
                    observation,
                    reward,
                    terminated,
                    truncated,
                    info | {"action": played, "own_action": played},
                )
        finally:
            ACTIONS_MAY_GO_UNPLAYED.reset(token)
        if "next_task" in own and len(self.known_tasks) > 1:
            self.set_task(own["next_task"])
        self._steps += not self._reset_steps.is_one(reward, terminated or truncated, own)
        if terminated or truncated or (self.task.mdp is not None and self._steps == self.task.mdp.stages):
            self._begin_episode()

    def set_task(self, phase: int | str) -> None:
        """Have both agents act under the task `phase`: an index, `"online"` or `"deploy"`."""
        index = phase_index(phase, len(self.known_tasks))
        self.task = self.known_tasks[index]
        for announcer in self._announcers:
            announcer.announce(index)
