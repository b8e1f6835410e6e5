"""The exact returns that experiments measure in finite MDPs: of an agent's greedy policy, and of a learner's."""

import math

import numpy as np

from agents.core.compiled_agent import AgentWrapper
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import has_exact_probabilities, method_of, policy_of, probabilities_of
from agents.exploring.turn_taking import TurnTaking
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.finite_mdps import ExactScores
from seqtask_envs.scoring.policies import Policy, policy_table
from seqtask_envs.scoring.regret import MDPScorer
from seqtask_envs.support.arrays import greedy
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env
from wrappers.core.stack import own_env

Scorers = tuple[MDPScorer, ...]


def exact_scorers(env: Env) -> Scorers | str:
    """Return a scorer of episodes for each task of `env`, or else a string that says why it has no exact scores."""
    own = own_env(env)
    if own is not None and not isinstance(own, MDPEnv):
        return "this env's episode is a whole run, so it is scored by its regret"
    try:
        return tuple(ExactScores(env, index).scorer for index in range(len(tasks_of(env)[0])))
    except InputError as error:
        return str(error)


def _without_exploration(agent: object) -> object:
    """Return the agent inside any of ours that only add exploration to a plain Python one."""
    while isinstance(agent, TurnTaking) or (
        isinstance(agent, AgentWrapper) and agent._step_memory.plain_base
    ):
        agent = agent.base
    return agent


def has_greedy_policy(agent: object) -> bool:
    """Return whether `agent` states a policy, as far as that can be told before it acts."""
    agent = _without_exploration(agent)
    return has_exact_probabilities(agent) or (
        not hasattr(agent, "_task_states") and bool(method_of(agent, "policy"))
    )


def greedy_return(agent: object, scorer: MDPScorer, index: int) -> float:
    """Return the exact return of the greedy policy of `agent` under the task `index`; NaN if it states no policy.

    That policy is an episodic agent's `greedy_plan`, a Stable-Baselines3 model's deterministic policy, or else uniform
    over the agent's most probable actions.
    """
    agent = _without_exploration(agent)
    policy: Policy
    if isinstance(agent, EpisodicAgent):
        policy = agent._follower.greedy_for(index)
    elif hasattr(agent, "sb3_model"):
        policy = agent.sb3_model
    else:
        table = policy_of(agent, index)
        rows = (
            [probabilities_of(agent, seen) for seen in range(scorer.task.n_groups)]
            if table is None
            else list(table)
        )
        if any(row is None for row in rows):
            return math.nan
        policy = greedy(policy_table(np.array(rows), scorer.task))
    return scorer.bounds[1] - scorer.regret_of(policy, index)
