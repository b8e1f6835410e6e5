"""What a wrapper that infers rewards offers to code that keeps old steps, such as a replay buffer."""

from typing import Protocol, runtime_checkable

from seqtask_envs.support.arrays import Floats

# The keys that it adds to each step's `info`
RECORD = "reward_record"  # the row of numbers from which `relabel` works out the step's reward
VERSION = "reward_version"  # a number that rises whenever `relabel` may answer differently
PAID = "paid_reward"  # the reward that it returned, to show whether a wrapper outside has changed that
SCORE = "held_out_score"


@runtime_checkable
class Relabeller(Protocol):
    """A wrapper whose rewards are estimates, which it can revise."""

    def relabel(self, records: Floats) -> Floats:
        """Return the rewards that it would now give to the steps with these `records`."""
