"""An algorithm's states, one for each task that calls for its own, and its random streams."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Protocol

from agents.core.contract import READS, State, Traits
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.task import Task, number_alike
from seqtask_envs.runtime.streams import Purpose, open_streams, seed_words
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Words
from seqtask_envs.support.checks import InputError

_BLOCK: ContextVar[Words | None] = ContextVar("block", default=None)


@contextlib.contextmanager
def replicated(seeds: Words | None) -> Iterator[None]:
    """Agents that are built meanwhile start with a replicate for each seed, so that none need start twice."""
    token = _BLOCK.set(seeds)
    try:
        yield
    finally:
        _BLOCK.reset(token)


def block_in_progress() -> Words | None:
    return _BLOCK.get()


class Algorithm(Protocol):
    """The part of an agent that its states come from."""

    traits: Traits

    def _new_state(self, task: Task, replicates: int) -> State: ...

    def _enter_state(self, state: State, task: Task) -> None: ...

    def check_reward(self, reward: float) -> None: ...


class TaskStates:
    """For a block of replicates, which behind `act` and `observe` is one.

    Args:
        base: The states of an agent inside this one. Each goes in the field `base` of this one's state.

    Attributes:
        meanings: A number for each task. Tasks share one if an observation and a reward mean the same in both.
        block: The replicates' seeds, if it was started for a simulator.
        has_learnt: Whether `observe` or `teach` has changed a state.
        carries_rows: Whether each task is to start from the rows of the earlier ones.
        has_drawn: Whether a state was started with random numbers.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        tasks: tuple[Task, ...],
        index: int,
        seed: int | None,
        base: "TaskStates | None" = None,
        purpose: Purpose = Purpose.ACTIONS,
    ) -> None:
        self.algorithm = algorithm
        self.name = type(algorithm).__name__
        self.tasks = tasks
        self.index = index
        self.seed = seed
        self.base = base
        self.block: Words | None = None
        self.has_learnt = False
        self.has_drawn = False
        self.carries_rows: bool = base is not None and base.carries_rows
        self._is_base = False
        self.meanings = number_alike(tasks, "reward", "policy_class")
        self._slots = number_alike(tasks, *algorithm.traits.restarts_on)
        self._last_use = {slot: place for place, slot in enumerate(self._slots)}
        self._purpose = purpose
        self.state: State
        self.streams: Words
        self._own: dict[int, State] = {}
        self._whole: dict[int, State] = {}
        checks.choice(f"{self.name}.traits.reads", algorithm.traits.reads, READS)
        if algorithm.traits.needs_arrivals and any(task.feedback == "aggregated" for task in tasks):
            raise InputError(
                f'{self.name} needs each arrival apart, and mode="aggregated" gives only their sum'
            )
        if algorithm.traits.needs_outcomes and any(task.feedback != "immediate" for task in tasks):
            raise InputError(
                f"{self.name} needs each round's outcomes at once, so it cannot run under a delay"
            )

    def chain(self) -> Iterator["TaskStates"]:
        """These states, and those of each agent inside."""
        yield self
        if self.base is not None:
            yield from self.base.chain()

    @property
    def exact(self) -> bool:
        return all(each.algorithm.traits.exact for each in self.chain())

    @property
    def innermost(self) -> "TaskStates":
        return self if self.base is None else self.base.innermost

    @property
    def n_outcomes(self) -> int:
        """How many the agent is shown of each round."""
        if not any(each.algorithm.traits.needs_outcomes for each in self.chain()):
            return 0
        return max((task.weights.size for task in self.tasks if task.weights is not None), default=0)

    @property
    def slot(self) -> int:
        """A number for the state in force, which tasks that share a state have in common."""
        return self._slots[self.index]

    def begin(self, seeds: Words | None = None) -> None:
        """Start afresh, with a replicate for each seed; by default one, with the agent's own seed.

        A base starts afresh too if its replicates are others, or if it has only drawn numbers that no seed fixed.
        """
        self._begin(seed_words(self.seed) if seeds is None else seeds, seeds)

    def reseed(self, seeds: list[int]) -> None:
        """Start afresh as if this agent, and each one inside it, had been built with its entry of `seeds`."""
        self.seed = seeds[0]
        if self.base is not None:
            self.base.reseed(seeds[1:])
        self.begin()

    def _begin(self, words: Words, block: Words | None) -> None:
        base = self.base
        if base is not None:
            in_use = base._is_base or any(each.has_learnt for each in base.chain())
            unseeded = block is None and base.seed is None and any(each.has_drawn for each in base.chain())
            if base.block is not block or (unseeded and not in_use):
                base._begin(words, block)
            base._is_base = True
        self.block = block
        self.has_learnt = False
        self.streams = open_streams(words, self._purpose)
        for inner in self.chain():  # the outermost agent's streams are the ones that move on
            inner.streams = self.streams
        self._own = {}
        self._whole = {}
        self.enter(self.index)

    def enter(self, phase: int | str) -> None:
        """Put a task in force, with the state that it was left in or else a new one."""
        index = phase_index(phase, len(self.tasks))
        task = self.tasks[index]
        if self.base is not None and self.base.index != index:
            self.base.enter(index)
        slot = self._slots[index]
        if slot not in self._own:
            with replicated(None):
                self._own[slot] = self.algorithm._new_state(task, self.streams.size)
        if index not in self._whole:
            own = self._own[slot]
            self._whole[index] = own if self.base is None else own._replace(base=self.base.state)  # type: ignore[attr-defined]
        self.algorithm._enter_state(self._own[slot], task)
        self.index = index
        self.state = self._whole[index]

    def has_entered(self, index: int) -> bool:
        return index in self._whole

    def forget_earlier(self) -> None:
        """Free the states that no later task needs, for a run that never goes back."""
        self._whole = {self.index: self.state}
        self._own = {slot: state for slot, state in self._own.items() if self._last_use[slot] >= self.index}
        if self.base is not None:
            self.base.forget_earlier()
