"""Exploration by whole episodes, or by single steps, around any agent and on any action space."""

import copy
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
from agents.episodic.mixing import with_plan
from agents.shared.exploration_rate import ExplorationRate
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.stacks import own_entries
from seqtask_envs.model.wrapped_tasks import ResetSteps, Source, tasks_of
from seqtask_envs.scoring.policies import Plans, plans_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation

_COIN = 0xC01A  # salts the seed, so that the tosses share no stream with the base


def _learns_from_others(agent: Agent) -> bool:
    """Return whether `agent` credits the action that `info` reports, and so can learn from another's turn."""
    return isinstance(agent, DrivenAgent) or getattr(agent, "reads_action", False)


class TurnTaking:
    """Gives each episode, or each step, to an exploring agent with the probability α, and otherwise to `base`.

    It is what `MixedExploration(per="episode")` and `CoverageExploration` are around an agent that does not plan whole
    episodes, and what `MixedExploration` is where the actions are not indices. Its probabilities are those of the
    agent whose turn it is.

    Args:
        base: The agent to go around.
        explorer: Builds the exploring agent from `env` and a `seed`.
        rate: The schedule of α, in which a round is a turn.
        seed: Seeds the turns and the explorer. By default it is the base's seed.
        env: An env or a `Task`.
        per: Whether a turn is an `"episode"` or a `"step"`.
    """

    reads_action = True

    def __init__(
        self,
        base: Agent,
        explorer: Callable[..., Agent],
        rate: ExplorationRate,
        seed: int | None,
        env: Source,
        per: str = "episode",
    ) -> None:
        self.known_tasks, index = tasks_of(env, any_actions=True)
        self.task = task = self.known_tasks[index]
        self._by_step = per == "step"
        if not self._by_step and task.horizon is not None and task.mdp is None:
            raise InputError('a bandit\'s episode is its whole run, so explore by step, with per="step"')
        self.base = base
        self.seed = seed_of(base) if seed is None else seed
        self._rng = np.random.default_rng([_COIN, int(seed_words(self.seed)[0])])
        self._explorer = explorer(env, seed=int(self._rng.integers(2**63)))
        self._announcers = [TaskAnnouncer(agent, self.known_tasks, index) for agent in (base, self._explorer)]
        self._reset_steps = ResetSteps(task.altered.resets)
        self._rate = rate
        self.counts_stages = any(getattr(each, "counts_stages", False) for each in (base, self._explorer))
        self._turns = 0
        self._pending: Action = None
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._turns += 1
        self._steps = 0
        self._alpha = self._rate.at(self.task, self._turns)
        explores = self._rng.random() < self._alpha
        self._player, other = (self._explorer, self.base) if explores else (self.base, self._explorer)
        self._watchers = [other] if _learns_from_others(other) else []

    def probabilities(self, observation: Observation) -> Floats | None:
        """Return the distribution of the next action at `observation`, or None if its agent states none."""
        return probabilities_of(self._player, observation)

    def plans_for(self, index: int | None) -> Plans:
        """Return, for scoring in a finite MDP, the mixture of the two agents' policies under the task `index`.

        :meta private:
        """
        task = self.task if index is None else self.known_tasks[index]
        own, exploring = (plans_of(agent, task, index) for agent in (self.base, self._explorer))
        return with_plan(own, exploring.policies[0], self._alpha)

    def act(self, observation: Observation) -> Action:
        """Return the action at `observation` of the agent whose turn it is."""
        for agent in self._watchers:
            agent.act(observation)
        self._pending = self._player.act(observation)
        return copy.copy(self._pending)  # an env may write in the array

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
        is_last_stage = self.task.mdp is not None and self._steps == self.task.mdp.stages
        if self._by_step or terminated or truncated or is_last_stage:
            self._begin_turn()

    def set_task(self, phase: int | str) -> None:
        """Have both agents act under the task `phase`: an index, `"online"` or `"deploy"`."""
        index = phase_index(phase, len(self.known_tasks))
        self.task = self.known_tasks[index]
        for announcer in self._announcers:
            announcer.announce(index)
