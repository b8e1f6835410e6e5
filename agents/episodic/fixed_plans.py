"""Following a given policy as an `EpisodicAgent`, so that it can be mixed by episode and simulated at full speed."""

from collections.abc import Sequence
from typing import cast

from agents.core.episodic_agent import EpisodicAgent, follower_of
from agents.core.interface import seed_of, tasks_known_to
from agents.standard.fixed import FixedPolicy, TableState, Uniform
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import plans_of
from seqtask_envs.support.arrays import Floats


class FixedPlans(EpisodicAgent):
    """Follows one given plan under each task, and learns nothing.

    Args:
        tasks: The env's tasks.
        index: The index of the task in force.
        plans: For each task, the probabilities `[stage][state][action]`.
        seed: Seeds the actions.
    """

    def __init__(
        self, tasks: tuple[Task, ...], index: int, plans: Sequence[Floats], seed: int | None
    ) -> None:
        self._plans = plans
        self._set_up(tasks, index, seed)

    def plan(self) -> Floats:
        """Return the plan of the task in force."""
        return self._plans[self._follower.index]


def as_episodic(agent: object) -> EpisodicAgent | None:
    """Return `agent` as an `EpisodicAgent` that plans fully describe, or None if it has no such form.

    A `Uniform` or a `FixedPolicy` in a finite MDP has one, which draws the same actions from the same seed.
    """
    if isinstance(agent, EpisodicAgent):
        return agent if follower_of(agent) else None
    if not isinstance(agent, Uniform | FixedPolicy) or type(agent) not in (Uniform, FixedPolicy):
        return None
    tasks = tasks_known_to(agent)
    if any(task.mdp is None or task.feedback == "attributed" or task.altered for task in tasks):
        return None
    plans = [plans_of(cast(TableState, agent.start(task, 1)).table, task).policies[0] for task in tasks]
    return FixedPlans(tasks, tasks.index(agent.task), plans, seed_of(agent))
