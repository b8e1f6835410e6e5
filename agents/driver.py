"""The `act`/`observe` driver: an algorithm's kernels on one lane."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from agents.interface import OBSERVED_FIRST
from agents.kernels import Turn, policy, sample, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Words
from seqtask_envs.checks import InputError
from seqtask_envs.compiled import bind, entry
from seqtask_envs.schedule import phase_index
from seqtask_envs.streams import Purpose, advance, open_streams, seed_words
from seqtask_envs.task import Source, Task, is_index, tasks_of

_LOOK, _ACT, _LEARN = range(3)
_NO_ORIGINS = np.zeros((0, 2), np.int64)


@entry
def _drive(state: Any, turn: Turn, chances: Floats, what: int, group: int, action: int, reward: float) -> int:
    turn.groups[0] = group
    if what == _LEARN:
        turn.actions[0], turn.rewards[0] = action, reward
        update(state, turn)
        return action
    policy(state, turn, group, chances)
    if what == _ACT:
        sample(turn, group, chances)
        advance(turn.streams)
    return int(turn.actions[0])


class KernelAgent(ABC):
    """An agent whose algorithm is a state with `policy` and `update` kernels.

    When the reward or the policy class changes, the algorithm starts afresh; it resumes if they return.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    _exact = True  # whether `policy` gives the whole law of the action, and not one given a private draw
    _compiled = True  # whether the kernels are all there is, so that the simulator can run them alone

    def __init__(self, env: Source, seed: int | None = None) -> None:
        self._tasks, self._index = tasks_of(env)
        self._seed = seed
        self._begin(seed_words(seed))

    @abstractmethod
    def _start(self, task: Task, lanes: int) -> Any:
        """The state before any data."""

    def _begin(self, seeds: Words) -> None:
        """Forget everything, and take one lane for each seed."""
        self._streams = open_streams(seeds, Purpose.ACTIONS)
        self._states: list[tuple[Task, Any]] = []
        self._acted: tuple[int, int] | None = None
        self._entered: set[int] = set()
        self.set_task(self._index)

    def _state_for(self, task: Task) -> Any:
        for earlier, state in self._states:
            if self._serves(earlier, task):
                return state
        self._states.append((task, self._start(task, self._streams.size)))
        return self._states[-1][1]

    def _serves(self, earlier: Task, task: Task) -> bool:
        """Whether what was learnt under one task holds under another."""
        return earlier.same_reward_and_groups(task)

    @property
    def task(self) -> Task:
        return self._tasks[self._index]

    def set_task(self, phase: int | str) -> None:
        """Act under another of the env's tasks. `observe` does this itself when `info` announces one."""
        index = phase_index(phase, len(self._tasks))
        task = self._tasks[index]
        self._state, self._index = self._state_for(task), index
        self._entered.add(index)
        self._n_actions, self._n_groups = task.n_actions, task.n_groups
        self._ignores_observation = not is_index(task.observation_space)
        self._chances = np.zeros((task.n_actions, 1))
        self._make_turn(8)
        self._call: Callable[..., int] | None = None

    def _under(self, index: int) -> Self:
        """The agent to score under a task: as it left that task, or as it is now if it was never there."""
        if index == self._index or index not in self._entered:
            return self
        twin = copy.deepcopy(self)
        twin.set_task(index)
        return twin

    def _make_turn(self, room: int) -> None:
        one, lanes = np.zeros(1, np.int64), np.zeros(room, np.int64)
        self._turn = Turn(
            self.task.allowed, self._streams, one, one.copy(), np.zeros(1), one.copy(),
            lanes, np.zeros(room), _NO_ORIGINS, np.zeros((2, 1)),
        )  # fmt: skip

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_call": None}

    def _run(self, turn: Turn, what: int, group: int, action: int = 0, reward: float = 0.0) -> int:
        if self._call is None:
            self._call = bind(_drive, self._state, turn, self._chances, 0, 0, 0, 0.0)
        return self._call(self._state, turn, self._chances, what, group, action, reward)

    def _group(self, observation: Any) -> int:
        if self._ignores_observation:
            return 0
        if self._n_groups > 1:
            return checks.index("observation", observation, self._n_groups)
        if observation is not None:
            checks.index("observation", observation, self._tasks[0].n_contexts)
        return 0

    def _prepare(self, observation: Any, group: int, acting: bool) -> bool:
        """Do the Python part of a step, if any. Returns whether exact probabilities can follow."""
        return self._exact

    def _follow(self, action: int, step: tuple[Any, ...]) -> None:  # noqa: B027
        """Do the Python part of learning, if any."""

    def _check(self, arrivals: Any) -> None:  # noqa: B027
        """Refuse rewards that the algorithm cannot use."""

    def act(self, observation: Any) -> int:
        group = self._group(observation)
        if not self._compiled:
            self._prepare(observation, group, True)
        action = self._run(self._turn, _ACT, group)
        self._acted = group, action
        return action

    def probabilities(self, observation: Any) -> Floats | None:
        """The exact law of the next action, or None if the algorithm has none."""
        group = self._group(observation)
        if not self._prepare(observation, group, False):
            return None
        self._run(self._turn, _LOOK, group)
        return self._chances[:, 0].copy()

    def policy(self) -> Floats | None:
        """`probabilities` for every context, as `[context][action]`."""
        rows = [self.probabilities(group) for group in range(self._n_groups)]
        return None if rows[0] is None else np.array(rows)[self.task.groups]

    def observe(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: dict[str, Any] | None = None,
    ) -> None:
        """Learn from a step. Bad input leaves the agent as it was."""
        if self._acted is None:
            raise InputError(OBSERVED_FIRST)
        group, action = self._acted
        info = {} if info is None else info
        if type(reward) is not float or not math.isfinite(reward):
            reward = checks.number("reward", np.asarray(reward).item() + 0 if _is_scalar(reward) else reward)
        action = checks.index('info["action"]', info.get("action", action), self._n_actions)
        turn = self._load_arrivals(reward, info)
        scored_under = info.get("task", self._index)
        if scored_under == self._index or len(self._tasks) == 1:
            self._run(turn, _LEARN, group, action, reward)
        if not self._compiled:
            self._follow(action, (observation, reward, terminated, truncated, info))
        self._acted = None
        if len(self._tasks) > 1 and (coming := info.get("next_task", scored_under)) != self._index:
            self.set_task(coming)

    def _load_arrivals(self, reward: float, info: dict[str, Any]) -> Turn:
        arrivals = info.get("arrivals")
        if arrivals is None:
            self._check((reward,))
            self._turn.arrived[0], self._turn.arrival_rewards[0] = 1, reward
            return self._turn
        for arrival in arrivals:
            if type(arrival) is not float or not math.isfinite(arrival):
                checks.number("an arrival", arrival)
        self._check(arrivals)
        if len(arrivals) > self._turn.arrival_lanes.size:
            self._make_turn(2 * len(arrivals))
        turn = self._turn
        turn.arrived[0], turn.arrival_rewards[: len(arrivals)] = len(arrivals), arrivals
        if "origins" not in info:
            return turn
        origins = [
            (0 if self._n_groups == 1 else self._group(seen), checks.index("origins", done, self._n_actions))
            for (_, seen, done), _ in zip(info["origins"], arrivals, strict=True)
        ]
        return turn._replace(origins=np.array([*origins, (0, 0)], np.int64))  # never empty: attributed


def _is_scalar(value: Any) -> bool:
    return isinstance(value, bool | np.generic | np.ndarray) and np.size(value) == 1


class BlindAgent(KernelAgent):
    """An agent that ignores the observation, since an anonymous reward does not say where it came from."""

    def _serves(self, earlier: Task, task: Task) -> bool:
        return earlier.same_reward_and_groups(task) and np.array_equal(earlier.allowed, task.allowed)

    def _state_for(self, task: Task) -> Any:
        if (task.allowed != task.allowed[0]).any():
            raise InputError(f"{type(self).__name__} ignores the context, so all must allow the same actions")
        return super()._state_for(task)


def need_arrivals(name: str, task: Task) -> None:
    if task.feedback == "aggregated":
        raise InputError(f'{name} needs each arrival apart, and mode="aggregated" gives only their sum')
