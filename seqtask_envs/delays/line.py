"""A delay line: the true and stated laws, and the rewards in flight for a block of lanes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats, Ints, Words
from seqtask_envs.compiled import bind
from seqtask_envs.delays import wheel as wheels
from seqtask_envs.delays.catalogue import per_action
from seqtask_envs.delays.composite import ByReward
from seqtask_envs.delays.families import Fixed
from seqtask_envs.delays.law import Delay
from seqtask_envs.delays.wheel import ARRIVED, CURSOR, LOST, Draws, Entries
from seqtask_envs.streams import STRIDE, Purpose, look_ahead, open_streams
from seqtask_envs.task import FEEDBACK

ON_END = ("drop", "flush", "carry")
_DRAWS_AHEAD = 1 << 15


@dataclass(frozen=True)
class DelayModel:
    """The true laws and the laws that agents are told, one of each for each action."""

    true: tuple[Delay, ...]
    stated: tuple[Delay, ...]
    on_end: str
    mode: str

    @classmethod
    def make(cls, delay: Any, stated: Any, n_actions: int | None, on_end: str, mode: str) -> "DelayModel":
        true = per_action("delay", delay, n_actions)
        return cls(
            true,
            true if stated is None else per_action("stated_delay", stated, n_actions),
            checks.choice("on_end", on_end, ON_END),
            checks.choice("mode", mode, FEEDBACK[1:]),
        )

    @property
    def instant(self) -> bool:
        return all(law == Fixed(0) for law in self.true)

    def in_flight(self, rounds: int) -> float:
        """The most rewards that one lane can expect in flight: Σ P(k < delay < ∞) over the rounds k, from above."""
        steps = np.unique(np.append(np.geomspace(1, rounds, 200).round(), 0))
        return max(float((law.survival(steps[:-1]) - law.never) @ np.diff(steps)) for law in set(self.true))

    @property
    def distance(self) -> float:
        """The largest total variation between an action's true and stated laws."""
        return max(
            true.total_variation(stated) for true, stated in set(zip(self.true, self.stated, strict=True))
        )


class DelayLine:
    """Carries records, `[field][lane]` with the reward first, to the rounds in which they arrive.

    `depth` counts the delay lines inside this one, so that each has its own stream.
    """

    def __init__(self, model: DelayModel, seeds: Words, fields: int, depth: int = 0) -> None:
        self.model, self.lanes = model, seeds.size
        self.dropped = self.delivered = self._reserved = 0
        self._streams = open_streams(seeds, Purpose.DELAYS + depth)
        sides = [(law.low, law.high) if isinstance(law, ByReward) else (law, law) for law in model.true]
        self._laws = list(dict.fromkeys(law for pair in sides for law in pair))
        self.draws = Draws(
            np.zeros((len(self._laws), 0, self.lanes)),
            np.array([[self._laws.index(law) for law in pair] for pair in sides]),
            np.array([law.threshold if isinstance(law, ByReward) else 0.0 for law in model.true]),
            np.zeros(self.lanes),
        )
        nothing = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((fields, 0)))
        self.wheel = wheels.make_wheel(nothing, self.lanes, np.zeros(5, np.int64))
        self._ready = False
        self._exchange: Callable[..., bool] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_exchange": None}

    @property
    def pending(self) -> int:
        return int(self.wheel.fill.sum())

    @property
    def lost(self) -> int:
        """Rewards that will never arrive: those with an infinite delay, and those dropped at an end."""
        return int(self.wheel.counters[LOST]) + self.dropped

    def reserve(self, rounds: int) -> None:
        """Make room now for a run of this length, which saves growing step by step."""
        self._reserved = int(self.model.in_flight(rounds))
        self._keep(wheels.entries_of(self.wheel))

    def prepare(self) -> int:
        """Make room and draw delays as needed. Returns how many rounds of delays are drawn."""
        counters = self.wheel.counters
        if not wheels.has_room(self.wheel):
            self._keep(wheels.entries_of(self.wheel))
        if counters[CURSOR] == self.draws.delays.shape[1]:
            self._streams = self._streams + counters[CURSOR : CURSOR + 1].astype(np.uint64) * STRIDE
            uniforms = np.empty((min(1024, max(1, _DRAWS_AHEAD // self.lanes)), self.lanes))
            look_ahead(self._streams, uniforms)
            drawn = [law.draw(uniforms) for law in self._laws]
            self.draws = self.draws._replace(delays=np.stack(drawn) if drawn[1:] else drawn[0][None])
            counters[CURSOR] = 0
        return int(self.draws.delays.shape[1] - counters[CURSOR])

    def exchange(self, actions: Ints, record: Floats, copies: int = 1) -> None:
        """Send a record from each lane and end the round.

        `copies` is how many records this round still has to send, this one included.
        """
        if not self._ready:
            self.prepare()
        if self._exchange is None:
            self._exchange = bind(wheels.exchange, self.wheel, self.draws, actions, record, copies)
        self._ready = self._exchange(self.wheel, self.draws, actions, record, copies)

    def arrivals(self, ending: Any = False) -> tuple[Ints, Floats]:
        """The lanes and records `[field][arrival]` of this round; at an episode's end, after `on_end`.

        `ending` is a flag for all the lanes, or an array with one for each.
        """
        count = self.wheel.counters[ARRIVED]
        lanes, records = self.wheel.arrival_lanes[:count], self.wheel.arrivals[:, :count]
        if ending is not False and np.any(ending):
            late = self.end(np.broadcast_to(ending, self.lanes))
            lanes, records = np.concatenate([lanes, late.lanes]), np.hstack([records, late.records])
        self.delivered += lanes.size
        return lanes, records

    def end(self, ended: Bools | None = None, on_end: str | None = None) -> Entries:
        """End the episode of some lanes, or all. Returns the rewards that a flush delivers."""
        on_end = on_end or self.model.on_end
        entries = wheels.entries_of(self.wheel)
        taken = np.full(entries.lanes.size, on_end != "carry")
        if ended is not None:
            taken &= ended[entries.lanes]
        if taken.any():
            self._keep(entries.where(~taken))
        if on_end == "drop":
            self.dropped += int(taken.sum())
        return entries.where(taken & (on_end == "flush"))

    def abandon(self, lanes: Bools | None = None) -> None:
        """An unseeded reset: what is in flight is dropped, unless it is carried."""
        if self.model.on_end != "carry":
            self.end(lanes, "drop")

    def subset(self, keep: Bools) -> "DelayLine":
        """A line that goes on with some of the lanes."""
        other = copy.copy(self)
        other.lanes, other._streams = int(keep.sum()), self._streams[keep]
        delays = np.ascontiguousarray(self.draws.delays[:, :, keep])
        other.draws = self.draws._replace(delays=delays, chosen=np.zeros(other.lanes))
        entries = wheels.entries_of(self.wheel)
        entries = entries.where(keep[entries.lanes])
        renumbered = entries._replace(lanes=(np.cumsum(keep) - 1)[entries.lanes])
        other.wheel = wheels.make_wheel(renumbered, other.lanes, self.wheel.counters.copy())
        return other

    def pause(self, lanes: Bools) -> None:
        """Let the next round pass some lanes by. Only carried rewards can be in flight between episodes."""
        if self.model.on_end == "carry":
            entries = wheels.entries_of(self.wheel)
            self._keep(entries._replace(due=entries.due + lanes[entries.lanes]))

    def skip(self, lanes: Bools) -> None:
        """Leave some lanes out of the next sending."""
        self.prepare()
        self.draws.delays[:, self.wheel.counters[CURSOR], lanes] = np.inf
        self.wheel.counters[LOST] -= lanes.sum()

    def _keep(self, entries: Entries) -> None:
        self.wheel = wheels.make_wheel(entries, self.lanes, self.wheel.counters, self._reserved)
