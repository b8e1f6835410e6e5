"""The exact returns that experiments measure in finite MDPs: of an agent's greedy policy, and of a learner's."""

import math

from agents.exploring.greedy_policy import greedy_policy
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.finite_mdps import ExactScores
from seqtask_envs.scoring.regret import MDPScorer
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


def greedy_return(agent: object, scorer: MDPScorer, index: int) -> float:
    """Return the exact return of the greedy policy of `agent` under the task `index`; NaN if it states no policy."""
    policy = greedy_policy(agent, scorer.task, index)
    return math.nan if policy is None else scorer.bounds[1] - scorer.regret_of(policy, index)
