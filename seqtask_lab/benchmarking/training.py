"""Entering the benchmark with a `train` function, which steps an env itself and may return a later policy."""

import contextlib
from collections.abc import Callable
from typing import cast

import numpy as np

from agents.core.interface import Agent, Learner
from seqtask_envs.engine.scored_env import unwrap
from seqtask_envs.engine.streams import replicate_seed
from seqtask_envs.model.log import Log
from seqtask_envs.scoring.policies import Policy
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation
from seqtask_envs.support.warnings import warn
from seqtask_lab.benchmarking.budgeted_env import BudgetedEnv, checked_box_action
from seqtask_lab.benchmarking.players import learner_for
from seqtask_lab.benchmarking.scoring import Regrets, Trial
from seqtask_lab.experiments.job import later_task
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.simulation.copying import copy_for_replicate
from seqtask_lab.simulation.returns import evaluate
from seqtask_lab.simulation.run import Tick
from seqtask_lab.simulation.runner import seed_global_generators, users_python
from seqtask_lab.simulation.true_returns import TrueReturns
from wrappers import RecordLog

Train = Callable[[BudgetedEnv, int], object]

_STEPS_PER_TICK = 32
_WHAT_TO_RETURN = (
    "Return None, to have the later task learnt from the steps; or that task's policy, as a function from an "
    "observation to an action, an agent or a Stable-Baselines3 model"
)


class _TriedEnough(BaseException):
    """Stops a `train` function that has shown that it can play. It passes through an `except Exception`."""


class TrainPlayer:
    """A `train` function, which is handed a `BudgetedEnv` and a seed, and may return a policy for the later task.

    Args:
        train: The function.
        trial: One replicate of the problem, from which the default learner is chosen.
        user_files: Records the libraries that the learner uses.
    """

    is_slow = True

    def __init__(self, train: Train, trial: Trial, user_files: UserFiles) -> None:
        self._train = train
        self._offline = learner_for(trial, None, user_files)

    def try_out(self, trial: Trial) -> None:
        """Play the first few steps of `trial`, so as to raise if it cannot be played."""

        def stop(steps: int) -> None:
            raise _TriedEnough

        with contextlib.suppress(_TriedEnough):
            self.play(trial, stop)

    def play(self, trial: Trial, tick: Tick) -> Regrets:
        """Play all of `trial`, tell `tick` of the steps as they are done, and return the regrets."""
        seed = replicate_seed(trial.seed, trial.replicate)
        env = copy_for_replicate(trial.env, seed)
        meter = _ReturnMeter(trial, env, seed, tick) if trial.returns else _GapMeter(trial)
        recorded = None if self._offline is None else RecordLog(env)
        logs: list[Log] = []  # the default learner gets the steps of the budget, and none of an overrun

        def on_step(info: Info) -> None:
            meter.add(info)
            if handed.steps == trial.budget and recorded is not None:
                logs.append(recorded.log)
            if handed.steps % _STEPS_PER_TICK == 0 and handed.steps <= trial.budget:
                tick(_STEPS_PER_TICK)

        handed = BudgetedEnv(recorded or env, seed, trial.budget, on_step)
        # It differs from the env's seed, so that the function's own random numbers do not repeat the env's.
        own_seed = int(np.random.SeedSequence(seed, spawn_key=(3,)).generate_state(1)[0]) >> 1
        handed.action_space.seed(own_seed)
        with users_python():
            seed_global_generators(seed)
            policy = self._train(handed, own_seed)
            handed.check_spending()
            if handed.steps > trial.budget:
                warn(
                    "train stepped the env past its budget, and the regret of those steps counts against its score"
                )
            if self._offline is None:
                return Regrets(meter.regret)
            if policy is None:
                task = later_task(trial.env)
                learner = cast(Learner, self._offline.build(task, seed))
                learner.fit(logs[0], task)
                return Regrets(meter.regret, meter.later_regret(learner))
            _warn_of_an_online_model(policy, handed)
            try:
                return Regrets(meter.regret, meter.later_regret(policy))
            except InputError as error:
                raise InputError(
                    f"what train returned cannot be deployed ({error}). {_WHAT_TO_RETURN}"
                ) from None


def _warn_of_an_online_model(policy: object, handed: BudgetedEnv) -> None:
    """Warn if `policy` is a Stable-Baselines3 model that was trained on `handed`, as scripts return out of habit."""
    envs = policy.get_env() if hasattr(policy, "get_env") else None
    if envs is not None and any(env.unwrapped is handed for env in getattr(envs.unwrapped, "envs", ())):
        warn(
            "train returned the model that played the first task, so that model was deployed on the later one. If it "
            "has not learnt the later task, return None, and a learner will make that policy from the steps"
        )


class _GapMeter:
    """Adds up, as `regret`, the exact gaps of the actions that are played in `trial`, a bandit or a finite MDP."""

    def __init__(self, trial: Trial) -> None:
        self._env = unwrap(trial.env)
        scorer = self._env.scorer(0)
        self._gaps = scorer.gaps[scorer.groups].tolist()
        self.regret = 0.0

    def add(self, info: Info) -> None:
        self.regret += self._gaps[info["context"]][info["action"]]

    def later_regret(self, policy: object) -> float:
        return self._env.simple_regret(cast(Policy, policy))


class _ReturnMeter:
    """Measures how far the true rewards of `env`, the copy of the env of `trial` that is played, fall short.

    `seed` is the replicate's, and `tick` may stop the later policy's evaluation.
    """

    def __init__(self, trial: Trial, env: Env, seed: int, tick: Tick) -> None:
        self._trial = trial
        self._env = env
        self._seed = seed
        self._tick = tick
        self._returns = TrueReturns(env)
        self._steps = 0

    def add(self, info: Info) -> None:
        self._steps += 1

    @property
    def regret(self) -> float:
        return self._steps / self._trial.length * self._trial.returns[0].reference - self._returns.so_far

    def later_regret(self, policy: object) -> float:
        agent = _agent_for(policy, self._env.action_space.shape)
        earned = evaluate(self._trial.env, self._env, 1, self._seed, self._tick, lambda seed: agent)
        return self._trial.returns[1].reference - earned


class _FunctionAgent:
    """An agent that plays what `choose` gives for each observation, which must have the actions' `shape`."""

    def __init__(self, choose: Callable[[Observation], Action], shape: tuple[int, ...] | None) -> None:
        self._choose = choose
        self._shape = shape

    def act(self, observation: Observation) -> Action:
        return checked_box_action(self._choose(observation), self._shape)

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        pass


def _agent_for(policy: object, shape: tuple[int, ...] | None) -> Agent:
    """Return an agent that plays `policy`, in any form, on an env whose `Box` actions have this `shape`."""
    model = getattr(policy, "sb3_model", policy)
    if hasattr(model, "get_vec_normalize_env"):
        from seqtask_envs.scoring.sb3_models import greedy_function

        return _FunctionAgent(greedy_function(model), shape)  # type: ignore[arg-type]
    if isinstance(policy, Agent):
        return policy
    if callable(policy):
        return _FunctionAgent(policy, shape)
    raise InputError(f"{checks.brief(policy)} is no policy")
