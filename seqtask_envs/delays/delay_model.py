"""An env's whole delay setting: the true distributions, those that agents are told, and what an arrival shows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from seqtask_envs.delays.distribution import Delay, DelaySpecs, per_action
from seqtask_envs.delays.families import Fixed
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError

ON_END = ("drop", "flush", "carry")
MODES = ("anonymous", "aggregated", "attributed")


class Lateness(NamedTuple):
    """The kind of lateness that one env or wrapper gives its rewards. It says nothing of the delay's distribution.

    Attributes:
        unit: `"step"` if each reward is delayed by some steps; `"episode"` if each episode's return is delayed by some
            episodes; `"bag"` if the rewards of several steps are paid together, in the last of those steps.
        on_end: Whether an episode's end will `"flush"`, `"drop"` or `"carry"` what is in flight.
        mode: What `info` shows of the arrivals; one of `MODES`. Unless `unit` is `"step"`, an arrival is a whole
            return or bag.
        every: The steps in a full bag, counted from an episode's start. None if the bag is the episode, or for a delay.
        instant: Whether every reward arrives in the step that earned it.
    """

    unit: str
    on_end: str
    mode: str
    every: int | None
    instant: bool

    @property
    def only_at_ends(self) -> bool:
        """Whether rewards arrive only in the last step of an episode."""
        return self.unit != "step" and self.every is None


@dataclass(frozen=True)
class DelayModel:
    """How an env or a wrapper delays its rewards.

    Attributes:
        true: For each action, the distribution that its delays are drawn from.
        stated: For each action, the distribution that agents are told.
        on_end: What becomes of rewards in flight when an episode ends; one of `ON_END`.
        mode: What an arrival shows of its origin; one of `MODES`.
        unit: `"step"`, `"episode"` or `"bag"`, as in `Lateness`. With the last two, rewards are added up into returns
            or bags, and those are delayed by one distribution, whatever the actions.
        every: The steps in a full bag, or None if only an episode's end closes one.
    """

    true: tuple[Delay, ...]
    stated: tuple[Delay, ...]
    on_end: str
    mode: str
    unit: str = "step"
    every: int | None = None

    @classmethod
    def make(
        cls, delay: DelaySpecs, stated: DelaySpecs | None, n_actions: int | None, on_end: str, mode: str
    ) -> "DelayModel":
        """Check the arguments of a delayed env or of `DelayedReward`, and build their model.

        `stated` is by default `delay`, and `n_actions` is None if the actions cannot be counted.
        """
        true = per_action("delay", delay, n_actions)
        return cls(
            true=true,
            stated=true if stated is None else per_action("stated_delay", stated, n_actions),
            on_end=checks.choice("on_end", on_end, ON_END),
            mode=checks.choice("mode", mode, MODES),
        )

    @classmethod
    def in_episodes(
        cls, delay: DelaySpecs, stated: DelaySpecs | None, on_end: str | None, mode: str
    ) -> "DelayModel":
        """Check the arguments of `DelayedReward(unit="episode")`, and build their model."""
        if on_end is not None:
            raise InputError(
                'on_end: with unit="episode" a return always carries over to later episodes, so leave on_end out'
            )
        for field, spec in (("delay", delay), ("stated_delay", stated)):
            if spec is not None and checks.rank(spec):
                raise InputError(
                    f'{field}: with unit="episode" give one distribution, since a return belongs to no single action'
                )
        return replace(cls.make(delay, stated, None, "carry", _mode_of_sums(mode)), unit="episode")

    @classmethod
    def in_bags(cls, every: int | None, mode: str) -> "DelayModel":
        """Check the arguments of `BaggedReward`, and build their model, in which a closed bag is paid at once."""
        steps = None if every is None else checks.integer("every", every, 1)
        return replace(cls.make(0, None, None, "flush", _mode_of_sums(mode)), unit="bag", every=steps)

    @property
    def bagged(self) -> bool:
        """Whether an arrival is the sum of several steps' rewards: a bag, or an episode's return."""
        return self.unit != "step"

    @property
    def lateness(self) -> Lateness:
        """What may be known of this model without its distributions."""
        return Lateness(self.unit, self.on_end, self.mode, self.every, self.instant)

    @property
    def instant(self) -> bool:
        """Whether every reward arrives in the step that earned it."""
        return not self._waits_in_bags and set(self.true) == {Fixed(0)}

    @property
    def _waits_in_bags(self) -> bool:
        return self.bagged and self.every != 1

    @property
    def holds_back(self) -> bool:
        """Whether some reward can arrive later than the step that earned it. One that is lost does not count."""
        return self._waits_in_bags or any(
            distribution.survival(np.zeros(1))[0] - distribution.never > 1e-12
            for distribution in set(self.true)
        )

    def in_flight(self, rounds: int) -> float:
        """Return an upper bound on the mean number of rewards in flight in one env, after `rounds` rounds.

        It bounds Σ P(k < delay < ∞) over the rounds k, at the worst action.
        """
        steps = np.unique(np.append(np.geomspace(1, rounds, 200).round(), 0))
        return max(
            float((distribution.survival(steps[:-1]) - distribution.never) @ np.diff(steps))
            for distribution in set(self.true)
        )

    @property
    def distance(self) -> float:
        """The largest total variation between an action's true and stated distributions."""
        pairs = set(zip(self.true, self.stated, strict=True))
        return max(true.total_variation(stated) for true, stated in pairs)


def _mode_of_sums(mode: str) -> str:
    if mode == "attributed":
        raise InputError(
            'mode: a sum of several steps\' rewards has no single origin, so it cannot be "attributed"; '
            'use "anonymous" or "aggregated"'
        )
    return checks.choice("mode", mode, ("anonymous", "aggregated"))
