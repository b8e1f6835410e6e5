"""The interface that every agent meets."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from seqtask_envs.arrays import Floats

OBSERVED_FIRST = "observe() was called before act(); call it once after each action"


@runtime_checkable
class Agent(Protocol):
    """Anything with `act` and `observe`.

    Two more methods are used if they exist: `probabilities(observation)`, the law of the next action, and
    `policy()`, that law for every context. Each returns None where the agent has no exact answer.
    """

    def act(self, observation: Any) -> int:
        """Choose an action."""

    def observe(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> None:
        """Learn from what `env.step` returned."""


def probabilities_of(agent: Any, observation: Any) -> Floats | None:
    chances = agent.probabilities(observation) if hasattr(agent, "probabilities") else None
    return None if chances is None else np.asarray(chances, dtype=np.float64)


def policy_of(agent: Any) -> Floats | None:
    table = agent.policy() if callable(getattr(agent, "policy", None)) else None
    return None if table is None else np.asarray(table, dtype=np.float64)
