"""`ExactScores`: exact returns and regret in any finite MDP, whether it is seqtask's or another library's."""

import gymnasium as gym

from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.model.schedule import Schedule, phase_index
from seqtask_envs.model.stacks import time_limit
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.policies import Policy
from seqtask_envs.scoring.published_models import published_mdp, require_harmless_wrappers
from seqtask_envs.scoring.regret import MDPScorer, scorer_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env


class ExactScores:
    """Computes a policy's exact return and regret in one episode of a finite MDP, by backward induction.

    The env is one of seqtask's MDPs, or another library's that publishes its model as `P` and its first states as
    `initial_state_distrib`, as FrozenLake, CliffWalking and Taxi do. The rewards are the true, undelayed ones. A
    wrapper that may change the dynamics raises `InputError`, since the model would no longer be the env's.

    Args:
        env: The env, with any wrappers.
        task: An index, `"online"` or `"deploy"`; by default the task in force. Regret under `"deploy"` is simple
            regret.
        horizon: The most steps in an episode of another library's env; by default its time limit.

    Attributes:
        optimal_return: The greatest expected return of an episode, V*.
        optimal_policy: The probabilities `[stage][state][action]` of a policy that earns it, uniform over ties.

    Example:
        >>> scores = ExactScores(gym.make("FrozenLake-v1"))
        >>> round(scores.optimal_return, 4), round(scores.expected_return([0.25, 0.25, 0.25, 0.25]), 4)
        (0.7442, 0.0139)
    """

    def __init__(self, env: Env, task: int | str | None = None, horizon: int | None = None) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(f"env must be a single Gymnasium env, not {checks.brief(env)}")
        tasks, index = tasks_of(env)
        self._index = index = index if task is None else phase_index(task, len(tasks))
        schedule = getattr(env.unwrapped, "schedule", None)
        if isinstance(schedule, Schedule):
            self.scorer = _own_scorer(env, schedule, index, horizon)
        else:
            posed = tasks[index]
            if horizon is not None:
                posed = posed.replace(mdp=MDPShape(checks.integer("horizon", horizon, 1), posed.n_contexts))
            self.scorer = MDPScorer(published_mdp(env, posed, index), posed)
        states = self.scorer.weights.size
        self.optimal_return = self.scorer.bounds[1]
        self.optimal_policy: Floats = self.scorer.optimal.reshape(-1, states, tasks[index].n_actions).copy()

    def regret(self, policy: Policy) -> float:
        """Return how much less than `optimal_return` a policy earns in one episode, on average.

        Args:
            policy: An action, a row of probabilities, an action for each state, an array `[state][action]` or
                `[stage][state][action]`, a function of the observation, an agent, a learner or a Stable-Baselines3
                model.
        """
        return self.scorer.regret_of(policy, self._index)

    def expected_return(self, policy: Policy) -> float:
        """Return the mean return of one episode under a policy.

        Args:
            policy: A policy in any form that `regret` takes.
        """
        return self.optimal_return - self.regret(policy)


def _own_scorer(env: Env, schedule: Schedule, index: int, horizon: int | None) -> MDPScorer:
    """Return the scorer of the task `index` in one of seqtask's MDPs, whose `schedule` is given."""
    scorer = scorer_of(schedule.problem, schedule.tasks[index])
    if not isinstance(scorer, MDPScorer):
        raise InputError("this env is a bandit; score a policy with seqtask_envs.unwrap(env).regret(policy)")
    require_harmless_wrappers(env)
    stages = schedule.problem.stages
    if horizon not in (None, stages) or (time_limit(env) or stages) < stages:
        raise InputError(
            f"this MDP's episodes have {stages} steps; for another length, make it with that many stages"
        )
    return scorer
