"""Any agent's greedy policy: what it would do with its exploration taken away, which is what evaluation scores."""

import copy

import numpy as np

from agents.core.compiled_agent import AgentWrapper
from agents.core.driven_agent import DrivenAgent, plain_base_of
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import (
    Agent,
    TaskAnnouncer,
    has_exact_probabilities,
    method_of,
    policy_of,
    probabilities_of,
    tasks_known_to,
)
from agents.episodic.fixed_plans import FixedPlans
from agents.exploring.turn_taking import TurnTaking
from agents.standard.fixed import FixedPolicy
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Policy, policy_table
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import greedy
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation


def without_exploration(agent: object) -> object:
    """Return the plain Python agent inside any of ours that only add exploration to it, or else `agent` itself."""
    while isinstance(agent, TurnTaking) or (isinstance(agent, AgentWrapper) and plain_base_of(agent)):
        agent = agent.base
    return agent


def has_greedy_policy(agent: object) -> bool:
    """Return whether `agent` states a policy, as far as that can be told before it acts."""
    agent = without_exploration(agent)
    methods = ("greedy_agent", "greedy_action", "policy")
    return has_exact_probabilities(agent) or (
        not isinstance(agent, DrivenAgent) and any(method_of(agent, name) for name in methods)
    )


def greedy_policy(agent: object, task: Task, index: int) -> Policy | None:
    """Return the greedy policy of `agent` under `task`, which has this `index` and finite contexts, or else None.

    That is an episodic agent's `greedy_plan`, the deterministic policy of a Stable-Baselines3 model, or an agent's own
    `greedy_action`. For any other agent it is uniform over the most probable actions.
    """
    agent = without_exploration(agent)
    if isinstance(agent, EpisodicAgent):
        return agent._follower.greedy_for(index)
    if hasattr(agent, "sb3_model"):
        model: Policy = agent.sb3_model
        return model
    if choose := method_of(agent, "greedy_action"):
        actions = [
            checks.index("greedy_action", choose(seen), task.n_actions) for seen in range(task.n_groups)
        ]
        return np.eye(task.n_actions)[actions]
    table = policy_of(agent, index)
    rows = [probabilities_of(agent, seen) for seen in range(task.n_groups)] if table is None else list(table)
    return None if any(row is None for row in rows) else greedy(policy_table(np.array(rows), task))


def greedy_player(agent: object, task: Task, index: int, seed: int) -> Agent | None:
    """Return an agent that plays the present greedy policy of `agent` on any spaces, and leaves `agent` as it is.

    `task` has this `index` among the env's, and `seed` breaks ties. The result is None if there is no such policy.
    """
    agent = without_exploration(agent)
    if hasattr(agent, "greedy_agent"):
        player: Agent = agent.greedy_agent(seed)
        return player
    try:
        agent = copy.deepcopy(agent)  # even a question can change an agent, as by filling a defaultdict
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"evaluation_return plays a copy of the agent, but copying failed ({error})"
        ) from None
    known = tasks_known_to(agent)
    answers_each = method_of(agent, "probabilities") or method_of(agent, "greedy_action")
    if (known and not task.n_features) or not answers_each:
        table = greedy_policy(agent, task, index)
        at_once = task.replace(feedback="immediate", following=())
        if checks.rank(table) == 3:
            return FixedPlans((at_once,), 0, [np.asarray(table)], seed)
        return None if table is None else FixedPolicy(at_once, table, seed)
    if known:  # the copy goes back, if the agent has just moved on to the next task
        TaskAnnouncer(agent, known).announce(index)
    return _GreedyPlayer(agent, seed)


class _GreedyPlayer:
    """Plays the `greedy_action` of `agent`, or else one of its most probable actions, as `seed` decides."""

    def __init__(self, agent: object, seed: int) -> None:
        self._agent = agent
        self._choose = method_of(agent, "greedy_action")
        self._rng = np.random.default_rng(seed)

    def act(self, observation: Observation) -> Action:
        if self._choose is not None:
            return self._choose(observation)
        probabilities = probabilities_of(self._agent, observation)
        if probabilities is None:
            raise InputError(
                f"{type(self._agent).__name__} gave no probabilities, so it has no greedy policy to evaluate; give it "
                "the method greedy_action(observation)"
            )
        return int(self._rng.choice(np.flatnonzero(greedy(probabilities[None])[0])))

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        pass
