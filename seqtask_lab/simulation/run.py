"""The interface that the compiled loop and the Gymnasium loop both meet."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from agents.offline.tallies import Tallies
from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats

SCORINGS = ("all", "drawn")
PLAYED = "played"  # the benchmark's scoring: as "drawn", but an agent that draws its own actions is scored on those
MOST_GROUPS_ASKED = 16

EPISODE = "episode_return"
EVALUATION = "evaluation_return"
LATER = "later_return"
RETURNS = (EPISODE, EVALUATION, LATER)

Tick = Callable[[int], None]  # it is told of the steps done, and may raise to stop the work


class Fitted(NamedTuple):
    """The policies that the offline learner has fitted to the rounds so far, and its tallies if it has them."""

    policies: Floats  # [lane][group][action]
    tallies: Tallies | None


class Keeps(NamedTuple):
    """What a run must keep beyond its totals: the pulls of each action, each replicate's log, or its true returns."""

    pulls: bool = False
    log: bool = False
    returns: bool = False


TOTALS_ONLY = Keeps()


class Run(Protocol):
    """A block of replicates in progress. `regret` and `reward` hold each one's totals so far."""

    regret: Floats
    reward: Floats

    def advance(self, stop: int) -> None:
        """Run every replicate to the end of round `stop`."""

    def pulls(self) -> Floats:
        """Return the pulls so far as `[lane][action]`. They must have been asked for in `Keeps`."""

    def log(self, lane: int) -> Log:
        """Return the log of one `lane` so far. Logs must have been asked for in `Keeps`."""


def scores_all_groups(scoring: str | None, task: Task) -> bool:
    """Return whether a round's regret is averaged over every group of `task`, and not taken at the context drawn.

    Both have the same mean. `scoring` is `"all"`, `"drawn"`, or None for all where there are few groups and no
    features.
    """
    if scoring is None:
        return task.n_groups <= MOST_GROUPS_ASKED and not task.n_features
    return scoring == "all"
