"""Building the model and the agent that `kind = "sb3"` stands for in an experiment."""

import copy
import importlib
import io

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import noise

from agents.sb3.agent import SB3Agent
from agents.sb3.distributions import Model
from agents.sb3.spaces import ModelSpaces
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.support.spaces import Env, Space
from seqtask_envs.support.warnings import warn

_CORE = ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")
_CONTRIB = ("QRDQN", "TQC", "CrossQ", "TRPO", "RecurrentPPO")
_REFUSED = {
    "ARS": "ARS plays whole episodes with a population of policies, so it cannot be trained one step at a time",
    "MASKABLEPPO": "MaskablePPO asks the env for its masks at each step, and an agent has no env; use PPO",
}
_NOISES = {"normal": noise.NormalActionNoise, "ornstein_uhlenbeck": noise.OrnsteinUhlenbeckActionNoise}


def algorithm_class(name: object) -> Model:
    """Return the class of Stable-Baselines3 or sb3-contrib with this `name`, in any case."""
    if reason := _REFUSED.get(str(name).upper()):
        raise InputError(f"algorithm: {reason}")
    known = {each.upper(): each for each in (*_CORE, *_CONTRIB)}
    name = checks.choice("algorithm", known.get(str(name).upper(), name), known.values())
    try:
        return getattr(importlib.import_module("stable_baselines3" if name in _CORE else "sb3_contrib"), name)
    except ImportError as error:
        raise InputError(
            f"algorithm: {name} is in sb3-contrib; run pip install sb3-contrib ({error})"
        ) from None


def new_model(algorithm: Model, env: Env, settings: Config | None, seed: int | None) -> Model:
    """Build a model of the class `algorithm` for the spaces of `env`, from an experiment's `settings` and `seed`."""
    name = algorithm.__name__
    if not isinstance(settings or {}, dict):
        raise InputError(f"settings must be a dict of {name}'s keywords, not {checks.brief(settings)}")
    if "seed" in (settings or {}):
        raise InputError("settings.seed: each replicate seeds its model; set the experiment's seed instead")
    keywords = {"device": "cpu", **(settings or {}), "seed": seed}
    if isinstance(keywords.get("train_freq"), list):  # a file has no tuples
        keywords["train_freq"] = tuple(keywords["train_freq"])
    if keywords.get("action_noise") is not None:
        keywords["action_noise"] = _action_noise(keywords["action_noise"], env.action_space)
    policy = keywords.pop(
        "policy", "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    )
    try:
        return checks.call("settings", algorithm, policy, env, **keywords)
    except AssertionError as error:  # which is how Stable-Baselines3 refuses spaces and settings
        raise InputError(f"{name} cannot be built for this env with these settings: {error}") from None


def _action_noise(given: object, actions: Space) -> object:
    """Return a model's own copy of the noise that was `given`, or build it from a dict with a `kind` and a `sigma`."""
    field = "settings.action_noise"
    if isinstance(given, noise.ActionNoise):
        return copy.deepcopy(given)
    kind, keywords = checks.by_kind(field, given, _NOISES)
    sigma = checks.number(f"{field}.sigma", keywords.pop("sigma", None), 0)
    return checks.call(
        field, kind, np.zeros(actions.shape or ()), np.full(actions.shape or (), sigma), **keywords
    )


def agent_from_config(
    task: Task,
    algorithm: str,
    path: str | bytes | None,
    settings: Config | None,
    deterministic: bool,
    total_timesteps: int,
    relabel: bool,
    seed: int | None,
) -> SB3Agent:
    """Build the agent that an experiment's entry with `kind = "sb3"` describes.

    Args:
        task: It gives the model its spaces.
        algorithm: The name of the algorithm, such as `"PPO"` or `"SAC"`.
        path: A saved model's file, or its bytes, to play frozen. Without it, a new model learns as it goes.
        settings: The keywords of a new model's constructor.
        deterministic: As for `SB3Agent`, and so are `total_timesteps`, `relabel` and `seed`.
    """
    kind = algorithm_class(algorithm)
    if path is not None:
        if settings is not None:
            raise InputError("settings is for a new model; it cannot go with path")
        model = _load(kind, path, task, seed)
        try:
            return SB3Agent(model, deterministic, seed)
        except InputError as error:
            raise InputError(
                f"path: {error}. In an experiment, do that in a function of the task that returns SB3Agent(model), "
                'and give it as kind = "module:function"'
            ) from None
    if kind.__name__ == "RecurrentPPO":
        raise InputError(
            "algorithm: RecurrentPPO's memory cannot be trained one step at a time; train it with model.learn, and "
            "give the saved model as path"
        )
    env = ModelSpaces(task.observation_space, task.action_space)
    if env.unseen:
        warn(
            f"a Stable-Baselines3 model does not see the observation's {', '.join(env.unseen)}, of no fixed size"
        )
    model = new_model(kind, env, settings, seed)
    return SB3Agent(
        model, deterministic, seed, learn=True, total_timesteps=total_timesteps, env=task, relabel=relabel
    )


def _load(algorithm: Model, path: str | bytes, task: Task, seed: int | None) -> Model:
    """Load a saved model from a file or from bytes, and check that it has the spaces of `task`.

    Loading seeds the global generators, so it uses the replicate's `seed` and not the saved one.
    """
    try:
        model = algorithm.load(io.BytesIO(path) if isinstance(path, bytes) else path, device="cpu", seed=seed)
    except Exception as error:
        raise InputError(f"path is not a saved {algorithm.__name__} model: {error}") from None
    if (model.observation_space, model.action_space) != (task.observation_space, task.action_space):
        raise InputError(
            f"path: the model has the spaces {model.observation_space} and {model.action_space}, unlike the env"
        )
    return model
