"""The agents and learners by the `kind` that names them in an experiment."""

import agents
from agents.core.interface import Maker
from seqtask_envs.model.task import Task
from seqtask_envs.support.plain import Config


def _sb3(
    task: Task,
    algorithm: str = "PPO",
    path: str | bytes | None = None,
    settings: Config | None = None,
    deterministic: bool = False,
    total_timesteps: int = 100_000,
    relabel: bool = True,
    seed: int | None = None,
) -> agents.Agent:
    from agents.sb3.configuration import agent_from_config

    return agent_from_config(task, algorithm, path, settings, deterministic, total_timesteps, relabel, seed)


def _sb3_learner(
    task: Task,
    algorithm: str | None = None,
    settings: Config | None = None,
    steps: int = 10_000,
    seed: int | None = None,
) -> agents.OfflineLearner:
    from agents.sb3.learner import SB3Learner

    return SB3Learner(task, algorithm, settings, steps, seed)


ONLINE: dict[str, Maker] = {
    "ucb": agents.UCB,
    "kl_ucb": agents.KLUCB,
    "thompson": agents.ThompsonSampling,
    "uniform": agents.Uniform,
    "fixed": agents.FixedPolicy,
    "mixed": agents.MixedExploration,
    "count_floor": agents.CountFloor,
    "block_exploration": agents.BlockExploration,
    "confidence_set": agents.ConfidenceSetUCB,
    "st2c": agents.ST2C,
    "restarting_st2c": agents.RestartingST2C,
    "trusting": agents.TrustingAgent,
    "block_imed": agents.BlockIMED,
    "odaaf": agents.ODAAF,
    "ars_ucb": agents.ARSUCB,
    "lin_ucb": agents.LinUCB,
    "lin_thompson": agents.LinThompson,
    "inverse_gap": agents.InverseGap,
    "epsilon_greedy": agents.EpsilonGreedy,
    "explore_then_commit": agents.ExploreThenCommit,
    "exp3": agents.EXP3,
    "targeted": agents.TargetedExploration,
    "warm_start": agents.WarmStart,
    "lag_thompson": agents.LagThompson,
    "clipped_thompson": agents.ClippedThompson,
    "batched": agents.Batched,
    "psrl": agents.PSRL,
    "ucbvi": agents.UCBVI,
    "q_learning": agents.QLearning,
    "lag_psrl": agents.LagPSRL,
    "coverage": agents.CoverageExploration,
    "sb3": _sb3,
}

OFFLINE: dict[str, Maker] = {
    "sample_mean": agents.SampleMeanLearner,
    "ipw": agents.IPWLearner,
    "doubly_robust": agents.DoublyRobustLearner,
    "pessimistic": agents.PessimisticLearner,
    "robust": agents.RobustLearner,
    "least_squares": agents.LeastSquaresLearner,
    "block": agents.BlockLearner,
    "lag": agents.LagLearner,
    "ridge": agents.RidgeLearner,
    "tree": agents.TreeLearner,
    "regression": agents.RegressionLearner,
    "planning": agents.PlanningLearner,
    "fitted_q": agents.FittedQLearner,
    "sb3": _sb3_learner,
}
