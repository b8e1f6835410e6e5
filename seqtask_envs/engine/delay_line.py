"""A delay line: the rewards in flight for a block of lanes, and the delays that the next ones will get."""

import copy

import numpy as np

from seqtask_envs.delays.composite import ByReward
from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.delays.distribution import Delay
from seqtask_envs.engine import delay_queue
from seqtask_envs.engine.delay_queue import ARRIVED, CLOCK, CURSOR, LOST, Draws, InFlight
from seqtask_envs.engine.streams import STRIDE, Purpose, open_streams, take_uniforms
from seqtask_envs.jit import Linked
from seqtask_envs.support.arrays import Bools, Floats, Ints, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import is_ours

_DRAWS_AHEAD = 1 << 15  # of all the distributions together, so that they stay in the cache
_FEWEST_DRAWS_AHEAD = 1 << 12  # of each, so that they outweigh the call
_MOST_ROUNDS_AHEAD = 1024
_MOST_ABANDONED = 5  # episodes in each lane, beyond which resets in mid-episode are no longer the exception


class AbandonedEpisodes:
    """Counts the episodes of so many `lanes` that are reset while rewards wait for their last step.

    Attributes:
        ended: The episodes that did have a last step, over all the lanes.
    """

    def __init__(self, lanes: int) -> None:
        self.ended = 0
        self._lanes = lanes
        self._abandoned = 0
        self._abandoned_after = 0  # the rounds of the last episode that was abandoned
        self._reset_at = 0

    def note_reset(self, count: int, clock: int, may_be_cut: bool, payer: str, remedy: str = "") -> None:
        """Note a reset at the round `clock`, which abandons `count` episodes that are owed rewards.

        Raises `InputError` if something outside cuts most episodes short: a loop that always resets after as many steps
        or, if episodes `may_be_cut`, a wrapper. The message names the `payer`, and ends with any further `remedy`.
        """
        length = clock - self._reset_at
        abandoned = count + self._abandoned * (may_be_cut or length == self._abandoned_after)
        if count and abandoned >= _MOST_ABANDONED * self._lanes and abandoned > self.ended:
            raise InputError(
                f"{abandoned} episodes were reset before the delay saw them end, so {payer} had no last step in which "
                "to pay their rewards. If a wrapper or your loop cuts episodes short, use "
                f"gymnasium.wrappers.TimeLimit, or put that wrapper inside the delay{remedy}"
            )
        self._reset_at = clock
        if count:
            self._abandoned, self._abandoned_after = abandoned, length


class DelayLine:
    """Carries each lane's rewards to the rounds in which they arrive. Fill `actions` and `records` before sending.

    Args:
        model: The delay distribution of each action, and what an episode's end does.
        seeds: One for each lane.
        actions: `[lane]`: the actions just played, on which the delay's distribution depends.
        records: `[field][lane]`: the reward, and whatever travels with it.
        fields: How many of the fields of `records` travel.
        depth: How many delay lines lie inside this one, so that each has its own random stream.
    """

    def __init__(
        self, model: DelayModel, seeds: Words, actions: Ints, records: Floats, fields: int, depth: int
    ) -> None:
        self.model = model
        self.actions = actions
        self.records = records
        self.dropped = 0
        self.delivered = 0
        self._episodes = AbandonedEpisodes(seeds.size)
        self._reserved = 0
        self._depth = depth
        self._streams = open_streams(seeds, Purpose.DELAYS + depth)
        sides = [(each.low, each.high) if isinstance(each, ByReward) else (each, each) for each in model.true]
        distinct = dict.fromkeys(each for pair in sides for each in pair)
        places = {each: place for place, each in enumerate(distinct)}
        self._distributions = list(places)
        draws = max(_DRAWS_AHEAD // len(self._distributions), _FEWEST_DRAWS_AHEAD)
        ahead = min(_MOST_ROUNDS_AHEAD, max(1, draws // seeds.size))
        self._draws = Draws(
            delays=np.zeros((len(self._distributions), ahead, seeds.size)),
            distributions=np.array([[places[each] for each in pair] for pair in sides]),
            thresholds=np.array(
                [each.threshold if isinstance(each, ByReward) else 0.0 for each in model.true]
            ),
            chosen=np.zeros(seeds.size),
        )
        counters = np.zeros(5, np.int64)
        counters[CURSOR] = ahead
        self._keep(InFlight(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((fields, 0))), counters)

    def _keep(self, waiting: InFlight, counters: Ints) -> None:
        """Make a new queue. Whatever was linked to the old one must be linked again."""
        self.queue = delay_queue.make_queue(waiting, self.actions.size, counters, self._reserved)
        work = 10 * self.records.size
        self.linked = Linked(
            delay_queue.exchange,
            self.queue,
            self._draws,
            self.actions,
            self.records,
            work=work,
        )
        self._ready = False

    @property
    def pending(self) -> int:
        """The number of rewards in flight, over all the lanes."""
        return int(self.queue.fill.sum())

    @property
    def lost(self) -> int:
        """The number of rewards that will never arrive: those with an infinite delay, and those dropped at an end."""
        return int(self.queue.counters[LOST]) + self.dropped

    def reserve(self, rounds: int) -> None:
        """Make room now for a run of so many `rounds`, which saves growing the queue step by step."""
        self._reserved = int(self.model.in_flight(rounds))
        self._keep(delay_queue.in_flight(self.queue), self.queue.counters)

    def prepare(self) -> None:
        """Make room and draw delays, so that one more sending fits."""
        counters = self.queue.counters
        if not delay_queue.has_room(self.queue):
            self._keep(delay_queue.in_flight(self.queue), counters)
        delays = self._draws.delays
        if counters[CURSOR] == delays.shape[1]:
            uniforms = np.empty(delays.shape[1:])
            self._take_uniforms(self._streams, uniforms)
            for place, distribution in enumerate(self._distributions):
                delays[place] = _draw(distribution, uniforms)
            counters[CURSOR] = 0

    def _take_uniforms(self, streams: Words, out: Floats) -> None:
        """Fill `out[round][lane]` from `streams`, in machine code as soon as the queue itself is."""
        taking = Linked(take_uniforms, streams, out, work=4 * out.size)
        (taking.compile() if self.linked.is_compiled else taking).run(len(out))

    def exchange(self, request: int) -> None:
        """Send this round's records, deliver what is due, or both, as `request` says to `delay_queue.exchange`."""
        if not self._ready:
            self.prepare()
        self._ready = bool(self.linked.run(request))

    def arrivals(self, ending: Bools | bool = False) -> tuple[Ints, Floats]:
        """Return the lanes and records of this round's arrivals, with any that `on_end` adds in the lanes `ending`."""
        count = self.queue.counters[ARRIVED]
        lanes = self.queue.arrival_lanes[:count]
        records = self.queue.arrivals[:, :count]
        if ending is not False and np.any(ending):
            ended = np.broadcast_to(ending, self.actions.size)
            self._episodes.ended += int(ended.sum())
            late = self.end(ended)
            lanes = np.concatenate([lanes, late.lanes])
            records = np.hstack([records, late.records])
        self.delivered += lanes.size
        return lanes, records

    def end(self, ended: Bools | None = None, on_end: str | None = None) -> InFlight:
        """End the episode in the lanes `ended`, or in all, as `on_end` or the model says. Return what is flushed."""
        on_end = on_end or self.model.on_end
        waiting = delay_queue.in_flight(self.queue)
        taken = np.full(waiting.lanes.size, on_end != "carry")
        if ended is not None:
            taken &= ended[waiting.lanes]
        if taken.any():
            self._keep(waiting.where(~taken), self.queue.counters)
        if on_end == "drop":
            self.dropped += int(taken.sum())
        return waiting.where(taken & (on_end == "flush"))

    def abandon(self, lanes: Bools | None = None, may_be_cut: bool = False) -> None:
        """Drop what is in flight in these `lanes`, or in all, at an unseeded reset, unless it is carried.

        Raises `InputError` if rewards were to be flushed, and `AbandonedEpisodes` finds most episodes cut short.
        """
        if self.model.on_end == "flush":
            owed = np.unique(delay_queue.in_flight(self.queue).lanes)
            count = owed.size if lanes is None else int(lanes[owed].sum())
            clock = int(self.queue.counters[CLOCK])
            remedy = '; or choose on_end="carry" or "drop"'
            self._episodes.note_reset(count, clock, may_be_cut, 'on_end="flush"', remedy)
        if self.model.on_end != "carry":
            self.end(lanes, "drop")

    def reseed(self, lanes: Bools, seeds: Words) -> None:
        """Reset some `lanes` with `seeds`: they lose what is in flight, and draw delays as a new line would."""
        self.end(lanes, "drop")
        streams = open_streams(seeds, Purpose.DELAYS + self._depth)
        unused = self._draws.delays[:, self.queue.counters[CURSOR] :]
        uniforms = np.empty((unused.shape[1], seeds.size))
        if uniforms.size:
            self._take_uniforms(streams, uniforms)
            for place, distribution in enumerate(self._distributions):
                unused[place][:, lanes] = _draw(distribution, uniforms)
        self._streams[lanes] = streams

    def subset(self, keep: Bools, actions: Ints, records: Floats) -> "DelayLine":
        """Return a line that goes on with the lanes in `keep`, and reads the new arrays `actions` and `records`."""
        other = copy.copy(self)
        other._episodes = copy.copy(self._episodes)
        other.actions = actions
        other.records = records
        other._streams = self._streams[keep]
        delays = np.ascontiguousarray(self._draws.delays[:, :, keep])
        other._draws = self._draws._replace(delays=delays, chosen=np.zeros(actions.size))
        waiting = delay_queue.in_flight(self.queue)
        waiting = waiting.where(keep[waiting.lanes])
        other._keep(waiting._replace(lanes=(np.cumsum(keep) - 1)[waiting.lanes]), self.queue.counters.copy())
        return other

    def pause(self, lanes: Bools) -> None:
        """Let the next round pass some lanes by. Only carried rewards can be in flight between episodes."""
        if self.model.on_end == "carry":
            waiting = delay_queue.in_flight(self.queue)
            self._keep(waiting._replace(due=waiting.due + lanes[waiting.lanes]), self.queue.counters)

    def skip(self, lanes: Bools, keep_draws: bool = False) -> None:
        """Leave some `lanes` out of the next sending. With `keep_draws`, its delays go to their next rewards."""
        self.prepare()
        if keep_draws:
            unused = self._draws.delays[:, self.queue.counters[CURSOR] :]
            unused[:, 1:, lanes] = unused[:, :-1, lanes]
            self._streams[lanes] -= STRIDE
        self._draws.delays[:, self.queue.counters[CURSOR], lanes] = np.inf
        self.queue.counters[LOST] -= lanes.sum()


def _draw(distribution: Delay, uniforms: Floats) -> Floats:
    """Return the delays for these `uniforms`. They are checked, unless `distribution` can hold no code of a user's."""
    delays = np.asarray(distribution.draw(uniforms), np.float64)
    if is_ours(type(distribution).__module__) and not distribution.is_composite:
        return delays
    if delays.shape != uniforms.shape or not ((delays >= 0) & (delays == np.floor(delays))).all():
        raise InputError(
            f"{distribution!r} must draw a whole number of rounds from 0, or infinity, for each uniform number"
        )
    return delays
