"""The latest steps of one or several envs, kept in a window of fixed size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqtask_envs.delays.delay_model import Lateness
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from wrappers.reward_fit.rounds import UNBOUNDED, Rounds

_STEP = np.dtype(
    [
        ("arrived", float),
        ("count", float),
        ("bounds", float, 2),  # the least and the greatest of the rewards that arrived
        ("run", int),  # the number of the run's first step
        ("round", int),  # the number of the round's first step
        ("episode", int),  # the number of the episode's first step
        ("closes", bool),  # its round
        ("flushes", bool),
        ("headless", bool),  # whether its run was under way when it began to be recorded
    ]
)
_NONE = -1


class Step(NamedTuple):
    """One step of one env, as an agent may see it. `arrivals` has the rewards in the sum that `arrived`, if shown."""

    inputs: Floats
    arrived: float
    arrivals: Sequence[float]
    ended: bool


@dataclass
class _Place:
    """Where one env stands: the numbers of the first steps of its open run and round."""

    run: int = _NONE
    round: int = _NONE
    headless: bool = False


class History:
    """The last `window` steps, each with `width` inputs, of envs whose rewards are late in the way that `kind` says.

    Attributes:
        total: The number of steps that were ever added. Steps are numbered from 0 in that order.
        closed: The number of rounds that they have completed.
    """

    def __init__(self, kind: Lateness, window: int, width: int) -> None:
        self._kind = kind
        self._inputs = np.zeros((window, width))
        self._steps = np.zeros(window, _STEP)
        self._places: dict[int, _Place] = {}
        self._episodes: dict[int, int] = {}
        self.total = 0
        self.closed = 0

    def __len__(self) -> int:
        return min(self.total, len(self._steps))

    def add(self, env: int, step: Step, in_episode: int, continues: bool) -> tuple[bool, bool]:
        """Add a `step` of the env with the index `env`, which has taken `in_episode` steps before it in its episode.

        `continues` says whether rewards of earlier steps may be in flight. Return whether the step closes its round,
        and whether it delivers all that was in flight.
        """
        kind = self._kind
        place = self._places.get(env)
        if place is None or not continues:
            place = self._places[env] = _Place(headless=continues)
        if place.run == _NONE:
            place.run = self.total
        if in_episode == 0 or env not in self._episodes:
            self._episodes[env] = self.total
        position = in_episode % kind.every if kind.every else in_episode
        if kind.unit == "step" or position == 0:
            place.round = self.total
        closes = kind.unit == "step" or step.ended or position + 1 == kind.every
        if step.arrived and not closes:
            raise InputError(
                "a reward came in the middle of a bag or an episode, where InferredReward expects none. A wrapper "
                "that adds to the rewards goes inside the bag or the delay, and an env that plays several episodes "
                "within one of Gymnasium's, as LinearMDP-v0 does, is not supported"
            )
        flushes = closes and kind.on_end == "flush" and (step.ended or kind.unit == "bag")
        row = self.total % len(self._steps)
        self._inputs[row] = step.inputs
        seen = step.arrived, len(step.arrivals), _bounds(step)
        self._steps[row] = *seen, place.run, place.round, self._episodes[env], closes, flushes, place.headless
        self.total += 1
        self.closed += closes
        if flushes:
            self._places[env] = _Place()
        return closes, flushes

    def interrupt(self, env: int) -> None:
        """Note that the env with the index `env` has taken a step that was not added."""
        self._places.pop(env, None)

    def rounds(self, since: int) -> tuple[Floats, Rounds, Bools] | None:
        """Return the whole rounds in the window, or None if there are none.

        The results are their steps' inputs, the rounds, and flags for those that closed from the step `since` on.
        """
        oldest = self.total - len(self)
        numbers = np.arange(oldest, self.total)
        steps = self._steps[numbers % len(self._steps)]
        whole = (steps["round"] >= oldest) & np.isin(steps["round"], steps["round"][steps["closes"]])
        order = np.flatnonzero(whole)[np.argsort(steps["run"][whole], kind="stable")]
        if not order.size:
            return None
        numbers, steps = numbers[order], steps[order]
        ends = np.flatnonzero(steps["closes"])
        last = steps[ends]
        starts, run = np.unique(last["run"], return_inverse=True)
        singly = self._kind.unit == "step" and self._kind.mode != "aggregated"  # so an arrival is one step's
        low, high = last["bounds"][:, 0].min(), last["bounds"][:, 1].max()
        rounds = Rounds(
            sizes=np.diff(ends, prepend=-1),
            arrived=last["arrived"].copy(),
            counts=None if self._kind.mode == "aggregated" else last["count"].copy(),
            run=run,
            episode=last["episode"].copy(),
            flushed=np.bincount(run, last["flushes"]) > 0,
            headless=(starts < oldest) | (np.bincount(run, last["headless"]) > 0),
            bounds=(float(low), float(high)) if singly and low <= high else UNBOUNDED,
        )
        return self._inputs[numbers % len(self._steps)], rounds, numbers[ends] >= since


def _bounds(step: Step) -> tuple[float, float]:
    """Return the least and the greatest reward that arrived. They are unknown if a wrapper has changed the sum."""
    if not checks.add_up(step.arrivals, step.arrived):
        return UNBOUNDED
    return min(step.arrivals, default=np.inf), max(step.arrivals, default=-np.inf)
