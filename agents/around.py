"""What the agents that add exploration around another agent share."""

from typing import Any

import numpy as np

from agents.driver import KernelAgent
from agents.fixed import TableState, Uniform
from agents.interface import Agent, probabilities_of
from seqtask_envs import checks
from seqtask_envs.arrays import Words
from seqtask_envs.checks import InputError
from seqtask_envs.streams import seed_words
from seqtask_envs.task import Source, Task


class Foreign(Uniform):
    """A plain Python agent as a kernel state: a table that is filled before each step.

    The agent observes a step only if its own action was played, since it would credit the wrong action
    otherwise. An agent that reads `info["action"]` can set `reads_action = True` to observe them all.
    """

    _compiled = False

    def __init__(self, agent: Agent, env: Source) -> None:
        self.agent, self._own = agent, -1
        super().__init__(env)

    def _prepare(self, observation: Any, group: int, acting: bool) -> bool:
        state: TableState = self._state
        if acting:
            self._own = checks.index("the base agent's action", self.agent.act(observation), self._n_actions)
            state.table[group] = np.arange(self._n_actions) == self._own
        elif (chances := probabilities_of(self.agent, observation)) is None:
            return False
        else:
            state.table[group] = checks.distribution(
                "probabilities", chances, "action", length=self._n_actions
            )
        return True

    def _follow(self, action: int, step: tuple[Any, ...]) -> None:
        if action == self._own or getattr(self.agent, "reads_action", False):
            observation, reward, terminated, truncated, info = step
            self.agent.observe(observation, reward, terminated, truncated, {**info, "action": action})


class Around(KernelAgent):
    """An agent whose state has another agent's state as its field `base`."""

    def __init__(self, base: Agent, seed: int | None, env: Source | None) -> None:
        if not isinstance(base, Agent):
            raise InputError(f"base must be an agent with act and observe, not {checks.brief(base)}")
        self.base = base
        if not (isinstance(base, KernelAgent) and _plain(base)):
            env = env or getattr(base, "task", None) or getattr(base, "env", None)
            if env is None:
                raise InputError(f"pass env=..., since {type(base).__name__} does not say what its task is")
            base = Foreign(base, env)
        self._base = base
        self._exact, self._compiled = base._exact, self._compiled and base._compiled
        self._tasks, self._index = base._tasks, base._index
        self._seed = base._seed if seed is None else seed
        if base._seed is None and base._call is None:  # unused, so that its first draws can follow this seed
            base._begin(seed_words(self._seed))
        super()._begin(seed_words(self._seed))

    def _begin(self, seeds: Words) -> None:
        self._base._begin(seeds)
        super()._begin(seeds)

    def _state_for(self, task: Task) -> Any:
        index = next(i for i, known in enumerate(self._tasks) if known is task)
        if index != self._base._index:
            self._base.set_task(index)
        return super()._state_for(task)._replace(base=self._base._state)

    def _prepare(self, observation: Any, group: int, acting: bool) -> bool:
        ready = self._base._prepare(observation, group, acting)
        if self._state.base is not self._base._state:  # a learner has been fitted since
            base, own = self._base.task, self.task
            if not (np.array_equal(base.groups, own.groups) and np.array_equal(base.allowed, own.allowed)):
                raise InputError(f"base now has another policy class, so build a new {type(self).__name__}")
            self._state = self._state._replace(base=self._base._state)
        return ready

    def _follow(self, action: int, step: tuple[Any, ...]) -> None:
        self._base._follow(action, step)

    def _check(self, arrivals: Any) -> None:
        self._base._check(arrivals)


def _plain(agent: KernelAgent) -> bool:
    """Whether the agent's behaviour is its kernels', which a subclass's `act` or `observe` would change."""
    return type(agent).act is KernelAgent.act and type(agent).observe is KernelAgent.observe


def runs_compiled(agent: object) -> bool:
    return isinstance(agent, KernelAgent) and agent._compiled and _plain(agent)
