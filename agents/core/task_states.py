"""An algorithm's states, one for each task that needs its own, and its random streams."""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np

from agents.core.contract import READS, State, Traits
from seqtask_envs.engine.streams import STRIDE, Purpose, mix, open_streams, seed_words, uniforms
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.task import Task, equivalence_ids
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Words
from seqtask_envs.support.checks import InputError

_BLOCK: ContextVar[Words | None] = ContextVar("block", default=None)


@contextlib.contextmanager
def replicated(seeds: Words | None) -> Iterator[None]:
    """Give each agent that is built inside the block one replicate for each of `seeds`, or one in all for None.

    Starting an agent again after it is built would lose whatever its constructor, or the function that built it, did
    to its state after `start`, such as adding a prior.
    """
    token = _BLOCK.set(seeds)
    try:
        yield
    finally:
        _BLOCK.reset(token)


def block_in_progress() -> Words | None:
    """Return the seeds that `replicated` has set, if any."""
    return _BLOCK.get()


class TaskStates:
    """The states of one algorithm for a block of replicates. Behind `act` and `observe`, a block is one replicate.

    Args:
        name: The agent's name, for messages.
        tasks: The env's tasks, as the agent knows them.
        index: The index of the task in force.
        start: Returns a new state for a task and a number of replicates.
        enter: Is told the state and the task whenever a task comes into force.
        check_reward: Raises an error for a reward that the algorithm cannot use.
        own_traits: Returns the algorithm's traits, which its constructor may still change.
        seed: Seeds the actions. With None they get an independent stream.
        base: The states of an agent inside this one. Each goes in the field `base` of this one's state.
        purpose: Which of the seed's streams the actions are drawn from.

    Attributes:
        task: The task in force, or the one for which `start` is being called.
        state: The state in force.
        streams: Each replicate's random stream.
        meanings: A number for each task. Tasks share one if an observation and a reward mean the same in both.
        reward_checks: The `check_reward` of this algorithm, and of each one inside it.
        block: The replicates' seeds, if the states were started for the simulator.
        carries_rows: Whether each task is to start from the rows of the earlier ones.
        numbers_drawn: How many numbers `uniforms` has given each replicate since `draw_from`.
    """

    def __init__(
        self,
        name: str,
        tasks: tuple[Task, ...],
        index: int,
        start: Callable[[Task, int], State],
        enter: Callable[[State, Task], None],
        check_reward: Callable[[float], None] | None,
        own_traits: Callable[[], Traits],
        seed: int | None = None,
        base: "TaskStates | None" = None,
        purpose: Purpose = Purpose.ACTIONS,
    ) -> None:
        self.name = name
        self.tasks = tasks
        self.index = index
        self.task = tasks[index]
        self.seed = seed
        self.base = base
        self.innermost: TaskStates = self if base is None else base.innermost
        self.block: Words | None = None
        self.carries_rows: bool = base is not None and base.carries_rows
        self.meanings = equivalence_ids(tasks, "reward", "policy_class")
        self.reward_checks: list[Callable[[float], None]] = [check_reward] if check_reward else []
        self.reward_checks += [] if base is None else base.reward_checks
        self.state: State
        self.streams: Words
        self._start = start
        self._enter = enter
        self._own_traits = own_traits
        self._base_traits = None if base is None else base.traits
        self._purpose = purpose
        self._is_base = False
        self._has_learnt = False
        self._has_drawn = False
        traits = own_traits()
        self._slots = equivalence_ids(tasks, *traits.restarts_on)
        self._last_use = {slot: place for place, slot in enumerate(self._slots)}
        self._own: dict[int, State] = {}  # by slot
        self._whole: dict[int, State] = {}  # by task: the slot's state, around the base's for that task
        checks.choice(f"{name}.traits.reads", traits.reads, READS)
        if traits.needs_arrivals and any(task.feedback == "aggregated" for task in tasks):
            raise InputError(
                f'{name} needs each arrival apart, and mode="aggregated" gives only their sum, as do bags '
                "and a delay in episodes"
            )
        if traits.needs_outcomes and any(task.feedback != "immediate" for task in tasks):
            raise InputError(f"{name} needs each round's outcomes at once, so it cannot run under a delay")

    @property
    def traits(self) -> Traits:
        """The traits of this algorithm together with those inside it."""
        own = self._own_traits()
        return own if self._base_traits is None else own.around(self._base_traits)

    @property
    def reads_features(self) -> bool:
        """Whether the observations are features, and this algorithm or one inside it reads them."""
        return self.task.n_features > 0 and self.traits.reads == "features"

    @property
    def n_outcomes(self) -> int:
        """How many outcomes of each round the agent is shown, which is 0 unless it `needs_outcomes`."""
        if not self.traits.needs_outcomes:
            return 0
        return max((task.weights.size for task in self.tasks if task.weights is not None), default=0)

    @property
    def slot(self) -> int:
        """A number for the state in force, which tasks that share a state have in common."""
        return self._slots[self.index]

    @property
    def has_learnt(self) -> bool:
        """Whether this algorithm, or one inside it, has learnt anything since it started."""
        return self._has_learnt or (self.base is not None and self.base.has_learnt)

    @property
    def has_drawn(self) -> bool:
        """Whether this algorithm, or one inside it, has called `uniforms`."""
        return self._has_drawn or (self.base is not None and self.base.has_drawn)

    def mark_learnt(self) -> None:
        """Note that the state in force is about to learn."""
        self._has_learnt = True

    def chain(self) -> Iterator["TaskStates"]:
        """Yield these states, and then those of each agent inside, from the outermost in."""
        yield self
        if self.base is not None:
            yield from self.base.chain()

    def draw_from(self, streams: Words) -> None:
        """Make `uniforms` start again from these positions of the replicates' streams."""
        self._drawing_from = streams
        self.numbers_drawn = 0

    def uniforms(self, *shape: int) -> Floats:
        """Return the next numbers in [0, 1) of each replicate, as `[replicate][*shape]`."""
        streams, used = self._drawing_from, self.numbers_drawn
        self.numbers_drawn += math.prod(shape)
        self._has_drawn = True
        labels = np.arange(used + 1, self.numbers_drawn + 1, dtype=np.uint64)
        return uniforms(mix(mix(streams)[:, None] + labels * STRIDE)).reshape(streams.size, *shape)

    def begin(self, seeds: Words | None = None) -> None:
        """Start afresh, with a replicate for each of `seeds`, or by default with one that has the agent's own seed.

        A base starts afresh too if it has other replicates, or if it is unused and drew numbers that no seed fixed.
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
            in_use = base._is_base or base.has_learnt
            unseeded = block is None and base.seed is None and base.has_drawn
            if base.block is not block or (unseeded and not in_use):
                base._begin(words, block)
            base._is_base = True
        self.block = block
        self._has_learnt = False
        self.streams = open_streams(words, self._purpose)
        for inner in self.chain():  # the outermost agent's streams are the ones that move on
            inner.streams = self.streams
        self._own = {}
        self._whole = {}
        self.enter(self.index)

    def enter(self, phase: int | str) -> None:
        """Put the task `phase` in force, with the state that it was left in or else a new one."""
        index = phase_index(phase, len(self.tasks))
        if self.base is not None and self.base.index != index:
            self.base.enter(index)
        self.task = self.tasks[index]
        try:
            slot = self._slots[index]
            if slot not in self._own:
                self.draw_from(self.streams)
                with replicated(None):
                    self._own[slot] = self._start(self.task, self.streams.size)
            if index not in self._whole:
                own = self._own[slot]
                self._whole[index] = own if self.base is None else own._replace(base=self.base.state)  # type: ignore[attr-defined]
            self._enter(self._own[slot], self.task)
            self.index = index
            self.state = self._whole[index]
        finally:
            self.task = self.tasks[self.index]

    def has_entered(self, index: int) -> bool:
        """Return whether the task `index` has been in force, and its state is still kept."""
        return index in self._whole

    def forget_earlier(self) -> None:
        """Free the states that no later task needs, for a run that never goes back."""
        self._whole = {self.index: self.state}
        self._own = {slot: state for slot, state in self._own.items() if self._last_use[slot] >= self.index}
        if self.base is not None:
            self.base.forget_earlier()
