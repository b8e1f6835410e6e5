"""Any agent's greedy policy: what it would do with its exploration taken away, which is what evaluation scores."""

import numpy as np

from agents.core.compiled_agent import AgentWrapper
from agents.core.driven_agent import DrivenAgent, plain_base_of
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import has_exact_probabilities, method_of, policy_of, probabilities_of
from agents.exploring.turn_taking import TurnTaking
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Policy, policy_table
from seqtask_envs.support.arrays import greedy


def without_exploration(agent: object) -> object:
    """Return the plain Python agent inside any of ours that only add exploration to it, or else `agent` itself."""
    while isinstance(agent, TurnTaking) or (isinstance(agent, AgentWrapper) and plain_base_of(agent)):
        agent = agent.base
    return agent


def has_greedy_policy(agent: object) -> bool:
    """Return whether `agent` states a policy, as far as that can be told before it acts."""
    agent = without_exploration(agent)
    return has_exact_probabilities(agent) or (
        not isinstance(agent, DrivenAgent) and bool(method_of(agent, "policy"))
    )


def greedy_policy(agent: object, task: Task, index: int) -> Policy | None:
    """Return the greedy policy of `agent` under `task`, which has this `index` and finite contexts, or else None.

    That is an episodic agent's `greedy_plan`, or the deterministic policy of a Stable-Baselines3 model. For any other
    agent it is uniform over the most probable actions.
    """
    agent = without_exploration(agent)
    if isinstance(agent, EpisodicAgent):
        return agent._follower.greedy_for(index)
    if hasattr(agent, "sb3_model"):
        model: Policy = agent.sb3_model
        return model
    table = policy_of(agent, index)
    rows = [probabilities_of(agent, seen) for seen in range(task.n_groups)] if table is None else list(table)
    return None if any(row is None for row in rows) else greedy(policy_table(np.array(rows), task))
