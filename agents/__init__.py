"""seqtask's online agents and offline learners, all behind `act` and `observe`."""

from agents.core.batch_agent import BatchAgent, BatchStep
from agents.core.checker import check_agent
from agents.core.compiled_agent import CompiledAgent
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import Agent
from agents.delayed.ars_ucb import ARSUCB
from agents.delayed.block_imed import BlockIMED
from agents.delayed.lag_thompson import LagThompson
from agents.delayed.odaaf import ODAAF
from agents.delayed.restarting_st2c import RestartingST2C
from agents.delayed.st2c import ST2C
from agents.delayed.trusting import TrustingAgent
from agents.episodic.coverage import CoverageExploration
from agents.episodic.lag_psrl import LagPSRL
from agents.episodic.psrl import PSRL
from agents.episodic.q_learning import QLearning
from agents.episodic.ucbvi import UCBVI
from agents.exploring.batched import Batched
from agents.exploring.block_exploration import BlockExploration
from agents.exploring.count_floor import CountFloor
from agents.exploring.mixed import MixedExploration
from agents.exploring.targeted import TargetedExploration
from agents.exploring.two_phase import TwoPhaseAgent
from agents.exploring.warm_start import WarmStart
from agents.live.agent import LiveAgent
from agents.offline.block import BlockLearner
from agents.offline.doubly_robust import DoublyRobustLearner
from agents.offline.fitted_q import FittedQLearner
from agents.offline.ipw import IPWLearner
from agents.offline.lag import LagLearner
from agents.offline.learner import Fit, OfflineLearner
from agents.offline.least_squares import LeastSquaresLearner
from agents.offline.pessimistic import PessimisticLearner
from agents.offline.planning import PlanningLearner
from agents.offline.regression import RegressionLearner
from agents.offline.ridge import RidgeLearner
from agents.offline.robust import RobustLearner
from agents.offline.sample_mean import SampleMeanLearner
from agents.offline.tree import TreeLearner
from agents.shared.experience import Counts, Episodes
from agents.standard.clipped_thompson import ClippedThompson
from agents.standard.confidence_set import ConfidenceSetUCB
from agents.standard.epsilon_greedy import EpsilonGreedy
from agents.standard.exp3 import EXP3
from agents.standard.explore_then_commit import ExploreThenCommit
from agents.standard.fixed import FixedPolicy, Uniform
from agents.standard.inverse_gap import InverseGap
from agents.standard.kl_ucb import KLUCB
from agents.standard.lin_thompson import LinThompson
from agents.standard.lin_ucb import LinUCB
from agents.standard.thompson import ThompsonSampling
from agents.standard.ucb import UCB
from seqtask_envs.model.dataset import Dataset

__all__ = [
    "ARSUCB",
    "EXP3",
    "KLUCB",
    "ODAAF",
    "PSRL",
    "ST2C",
    "UCB",
    "UCBVI",
    "Agent",
    "BatchAgent",
    "BatchStep",
    "Batched",
    "BlockExploration",
    "BlockIMED",
    "BlockLearner",
    "ClippedThompson",
    "CompiledAgent",
    "ConfidenceSetUCB",
    "CountFloor",
    "Counts",
    "CoverageExploration",
    "Dataset",
    "DoublyRobustLearner",
    "Episodes",
    "EpisodicAgent",
    "EpsilonGreedy",
    "ExploreThenCommit",
    "Fit",
    "FittedQLearner",
    "FixedPolicy",
    "IPWLearner",
    "InverseGap",
    "LagLearner",
    "LagPSRL",
    "LagThompson",
    "LeastSquaresLearner",
    "LinThompson",
    "LinUCB",
    "LiveAgent",
    "MixedExploration",
    "OfflineLearner",
    "PessimisticLearner",
    "PlanningLearner",
    "QLearning",
    "RegressionLearner",
    "RestartingST2C",
    "RidgeLearner",
    "RobustLearner",
    "SampleMeanLearner",
    "TargetedExploration",
    "ThompsonSampling",
    "TreeLearner",
    "TrustingAgent",
    "TwoPhaseAgent",
    "Uniform",
    "WarmStart",
    "check_agent",
]
