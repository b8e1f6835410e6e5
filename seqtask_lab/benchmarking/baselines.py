"""The baselines whose results ship with seqtask, and how each is run. `make baselines` writes those results.

Any setting here that is not a default was chosen on the split `tune`.
"""

from typing import NamedTuple

from agents import LagThompson, RestartingST2C
from agents.catalogue import ONLINE
from agents.core.interface import Agent
from seqtask_envs.model.task import Task
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking import deep_baselines
from seqtask_lab.benchmarking.training import Train

_BANDITS = ("switch", "delay", "both")
_MDPS = ("mdp-switch", "mdp-delay")
_DEEP_REPLICATES = 8  # a network takes a hundred times as long as the other agents


class Baseline(NamedTuple):
    """A baseline: its `tracks`, its `agent` table or `train` function, and its `replicates` if it plays only some."""

    tracks: tuple[str, ...]
    agent: Config | None = None
    train: Train | None = None
    replicates: int | None = None


def st2c_where_it_applies(task: Task, seed: int | None = None) -> Agent:
    """Return `RestartingST2C` with this `seed` if `task` lists candidate models, and otherwise `LagThompson`."""
    return LagThompson(task, seed=seed) if task.models is None else RestartingST2C(task, seed=seed)


def ppo(task: Task, seed: int | None = None) -> object:
    """Return PPO for `task`, with this `seed`. On a finite problem its policy is a table."""
    if not task.has_indexed_actions:
        return ONLINE["sb3"](task, "PPO", settings=deep_baselines.PPO_SETTINGS, seed=seed)
    settings = {"n_steps": 128, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.1, "ent_coef": 0.01}
    return _without_hidden_layers(task, "PPO", settings, seed)


def dqn(task: Task, seed: int | None = None) -> object:
    """Return DQN for a finite `task`, with this `seed`. Its values are a table."""
    pace = {"learning_starts": 128, "train_freq": 16, "target_update_interval": 128}
    return _without_hidden_layers(
        task, "DQN", {"learning_rate": 0.01, "batch_size": 128, "buffer_size": 16_384} | pace, seed
    )


def _without_hidden_layers(task: Task, algorithm: str, settings: Config, seed: int | None) -> object:
    steps = (task.horizon or 1) * (1 if task.mdp is None else task.mdp.stages)
    settings = settings | {"gamma": 0.0 if task.mdp is None else 1.0, "policy_kwargs": {"net_arch": []}}
    return ONLINE["sb3"](task, algorithm, settings=settings, total_timesteps=steps, seed=seed)


BASELINES = {
    "Uniform": Baseline((*_BANDITS, *_MDPS, "control"), {"kind": "uniform"}),
    "Uniform, then learn": Baseline(("switch", "both", "mdp-switch"), {"kind": "mixed", "alpha": 1.0}),
    "UCB": Baseline(_BANDITS, {"kind": "ucb"}),
    "Thompson": Baseline(_BANDITS, {"kind": "thompson"}),
    "UCB + uniform": Baseline(_BANDITS, {"kind": "mixed", "alpha": 0.25}),
    "UCB + blocks": Baseline(_BANDITS, {"kind": "block_exploration", "length": 256}),
    "Targeted": Baseline(("switch",), {"kind": "targeted"}),
    "LagThompson": Baseline(_BANDITS, {"kind": "lag_thompson"}),
    "ST2C or LagThompson": Baseline(("delay",), {"kind": st2c_where_it_applies}),
    "PSRL": Baseline(_MDPS, {"kind": "psrl"}),
    "UCBVI": Baseline(_MDPS, {"kind": "ucbvi"}),
    "Q-learning": Baseline(_MDPS, {"kind": "q_learning"}),
    "PSRL + coverage": Baseline(_MDPS, {"kind": "coverage", "alpha": 0.25}),
    "LagPSRL": Baseline(_MDPS, {"kind": "lag_psrl"}),
    "PPO": Baseline((*_BANDITS, *_MDPS, "control"), {"kind": ppo}, replicates=_DEEP_REPLICATES),
    "DQN": Baseline((*_BANDITS, *_MDPS), {"kind": dqn}, replicates=_DEEP_REPLICATES),
    "SAC": Baseline(
        ("control",), {"kind": "sb3", "algorithm": "SAC", "settings": deep_baselines.SAC_SETTINGS}
    ),
    "SAC + remedies": Baseline(("control",), train=deep_baselines.repaired_sac),
}
