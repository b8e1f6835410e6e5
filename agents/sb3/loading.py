"""The agent that `kind = "sb3"` stands for in an experiment."""

import io

import stable_baselines3 as sb3
from gymnasium import spaces

from agents.sb3.agent import SB3Agent
from agents.sb3.laws import Model
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Table
from seqtask_envs.support.spaces import Env

_ALGORITHMS: dict[str, Model] = {"PPO": sb3.PPO, "A2C": sb3.A2C, "DQN": sb3.DQN}


class _Spaces(Env):
    """Tells a new model its spaces, and nothing else."""

    def __init__(self, task: Task) -> None:
        self.observation_space = task.observation_space
        self.action_space = task.action_space


def from_table(
    task: Task,
    algorithm: str,
    path: str | bytes | None,
    settings: Table | None,
    deterministic: bool,
    total_timesteps: int,
    seed: int | None,
) -> SB3Agent:
    """The saved model at `path`, or in those bytes, frozen; or a new one with `settings`, which learns as it goes."""
    algorithm = checks.choice("algorithm", str(algorithm).upper(), _ALGORITHMS)
    if path is not None:
        if settings is not None:
            raise InputError("settings is for a new model; it cannot go with path")
        model = _load(algorithm, path, task)
        try:
            return SB3Agent(model, deterministic, seed)
        except InputError as error:
            raise InputError(
                f"path: {error}. In an experiment, do that in a function of the task that returns SB3Agent(model), "
                'and give it as kind = "module:function"'
            ) from None
    if not isinstance(settings or {}, dict):
        raise InputError(f"settings must be a table of {algorithm}'s keywords, not {checks.brief(settings)}")
    if "seed" in (settings or {}):
        raise InputError("settings.seed: each replicate seeds its model; set the experiment's seed instead")
    keywords = {"device": "cpu", **(settings or {}), "seed": seed}
    if isinstance(keywords.get("train_freq"), list):  # a file has no tuples
        keywords["train_freq"] = tuple(keywords["train_freq"])
    policy = keywords.pop(
        "policy", "MultiInputPolicy" if isinstance(task.observation_space, spaces.Dict) else "MlpPolicy"
    )
    model = checks.call("settings", _ALGORITHMS[algorithm], policy, _Spaces(task), **keywords)
    return SB3Agent(model, deterministic, seed, learn=True, total_timesteps=total_timesteps)


def _load(algorithm: str, path: str | bytes, task: Task) -> Model:
    try:
        model = _ALGORITHMS[algorithm].load(
            io.BytesIO(path) if isinstance(path, bytes) else path, device="cpu"
        )
    except Exception as error:
        raise InputError(f"path is not a saved {algorithm} model: {error}") from None
    if (model.observation_space, model.action_space) != (task.observation_space, task.action_space):
        raise InputError(
            f"path: the model has the spaces {model.observation_space} and {model.action_space}, unlike the env"
        )
    return model
