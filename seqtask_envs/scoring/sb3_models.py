"""Preparing observations for a Stable-Baselines3 model as the wrappers of its training env did.

Import this module only once such a model is at hand, since it imports Stable-Baselines3.
"""

import copy
from collections.abc import Callable, Mapping, Sequence

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common import vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from seqtask_envs.model.alterations import alterations_of, may_alter_unseen
from seqtask_envs.model.stacks import ALL_KEYS, StackInfo, common_stack_info, describe_stack
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Ints
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Layer, Observation, Space, index_count, layers, spaces_of

Frames = tuple[vec_env.StackedObservations[Observation], ...]  # what each `VecFrameStack` holds for one env

PASS_THROUGH = (vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)
_CONVERTING = (
    vec_env.VecNormalize,
    vec_env.VecFrameStack,
    vec_env.VecTransposeImage,
    vec_env.VecExtractDictObs,
)
_USE_A_FUNCTION = "score a function from the env's own observation to an action instead"


def vec_layers(model: BaseAlgorithm) -> list[vec_env.VecEnv]:
    """Return the `VecEnv` of `model` and all that it wraps, outermost first; empty if it was loaded without one."""
    chain: list[vec_env.VecEnv] = []
    env = model.get_env()
    while env is not None:
        chain.append(env)
        env = env.venv if isinstance(env, vec_env.VecEnvWrapper) else None
    return chain


def describe_vec_env(envs: vec_env.VecEnv) -> StackInfo:
    """Return what the `info` of the envs in an innermost `VecEnv` holds. Reset `envs` before asking."""
    if isinstance(envs, vec_env.DummyVecEnv):
        return common_stack_info(map(describe_stack, envs.envs))
    if isinstance(inner := getattr(envs, "env", None), gym.vector.VectorEnv):
        return describe_stack(inner)
    return (
        common_stack_info(envs.env_method("seqtask_stack")) if envs.has_attr("seqtask_stack") else StackInfo()
    )


def batched(observations: Sequence[Observation] | Observation) -> Observation:
    """Return `observations`, a list or a batch, as the array or the dict of arrays that a policy takes."""
    if isinstance(observations, Mapping):
        return dict(observations)
    if isinstance(observations[0], Mapping):
        return {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return np.asarray(observations)


def of_env(batch: Observation, env: int) -> Observation:
    """Return the observation of the env with the index `env` in a `batch`."""
    return {key: values[env] for key, values in batch.items()} if isinstance(batch, dict) else batch[env]


class ModelInputs:
    """Turns observations into the inputs of `model`, as its env's `VecEnv` wrappers do, but updates no statistics.

    Attributes:
        observation_space: The observation space of the env inside those wrappers.
        is_normalised: Whether a `VecNormalize` is among them.
        no_frames: What the frame stacks hold before an episode; empty if there are none.
    """

    def __init__(self, model: BaseAlgorithm) -> None:
        chain = vec_layers(model)
        self._wrappers = [layer for layer in reversed(chain[:-1]) if not isinstance(layer, PASS_THROUGH)]
        self.observation_space: Space = (chain[-1] if chain else model).observation_space
        self.is_normalised = model.get_vec_normalize_env() is not None
        for wrapper in self._wrappers:
            if not isinstance(wrapper, _CONVERTING):
                raise InputError(
                    f"the model's env has the wrapper {type(wrapper).__name__}, and seqtask cannot tell what that does "
                    "to observations. If it leaves them alone, call model.set_env on the env without it; "
                    f"otherwise {_USE_A_FUNCTION}"
                )
        if not self.is_normalised and _was_normalised(model):
            raise InputError(
                "the model was trained under VecNormalize, whose statistics its file does not hold. Load it with them: "
                "Algorithm.load(path, env=VecNormalize.load(statistics_path, envs))"
            )
        stackers = [each.stacked_obs for each in self._wrappers if isinstance(each, vec_env.VecFrameStack)]
        self.no_frames: Frames = tuple(map(_emptied, stackers))

    def convert(self, observations: Sequence[Observation], frames: Frames = ()) -> tuple[Observation, Frames]:
        """Return `observations` as the model's batch, and the frame stacks that follow `frames`, which is unchanged."""
        if len(frames) != len(self.no_frames):
            raise InputError(
                "the model was trained on stacked frames, so its action depends on earlier observations and has no "
                "exact score; SB3Agent(model) keeps those frames, so run that on the env"
            )
        batch = batched(observations)
        after = iter(frames := copy.deepcopy(frames))
        for wrapper in self._wrappers:
            if isinstance(wrapper, vec_env.VecNormalize):
                batch = wrapper.normalize_obs(batch)
            elif isinstance(wrapper, vec_env.VecTransposeImage):
                batch = wrapper.transpose_observations(batch)
            elif isinstance(wrapper, vec_env.VecExtractDictObs):
                batch = batch[wrapper.key]
            else:
                batch = next(after).update(batch, np.zeros(1, bool), [{}])[0]
        return batch, frames


def _emptied(stacker: vec_env.StackedObservations[Observation]) -> vec_env.StackedObservations[Observation]:
    """Return a frame stack like `stacker`, for one env, before any observation."""
    empty = copy.copy(stacker)
    if isinstance(stacker.observation_space, gym.spaces.Dict):
        empty.sub_stacked_observations = {
            key: _emptied(part) for key, part in stacker.sub_stacked_observations.items()
        }
    else:
        empty.stacked_obs = np.zeros_like(stacker.stacked_obs[:1])
    return empty


def _was_normalised(model: BaseAlgorithm) -> bool:
    """Whether a model that has not been trained since it was loaded shows signs of `VecNormalize`.

    That wrapper gives `float32`, so in a space of another type the last input's type tells. Otherwise an on-policy
    algorithm keeps an original observation only under that wrapper. An off-policy one always does, so there the only
    sign is that the last input lies outside the space while the original lies inside.
    """
    space = model.observation_space
    original, seen = model._last_original_obs, model._last_obs
    if original is None or (model.get_env() is not None and seen is not None) or index_count(space):
        return False
    if seen is None or not isinstance(space, gym.spaces.Box):
        return isinstance(model, OnPolicyAlgorithm)
    if space.dtype != np.float32:
        return bool(np.asarray(seen).dtype == np.float32)
    inside = [bool(((space.low <= batch) & (batch <= space.high)).all()) for batch in (original, seen)]
    return isinstance(model, OnPolicyAlgorithm) or inside == [True, False]


class GymWrappers:
    """The Gymnasium wrappers inside the `VecEnv` of `model` that change observations or actions.

    Exact scoring is in the terms of the env inside them all, so it takes each observation out through them, and each
    action back in.

    Attributes:
        observation_space: The observation space of the env inside them.
    """

    def __init__(self, model: BaseAlgorithm) -> None:
        chain = vec_layers(model)
        stack = _first_stack(chain[-1]) if chain else []
        self.observation_space: Space = (chain[-1] if chain else model).observation_space
        if stack:
            self.observation_space = spaces_of(stack[-1])[0]
        for layer in stack:
            if may_alter_unseen(layer):
                raise InputError(
                    f"policy: the model was trained under {type(layer).__name__}, which may change its observations or "
                    "actions in a way that seqtask cannot repeat. Make that a gymnasium.ObservationWrapper or "
                    f"ActionWrapper, or {_USE_A_FUNCTION}"
                )
        self._for_observations = [
            _pure(layer, "observation")
            for layer in reversed(stack)
            if isinstance(layer, gym.ObservationWrapper) or alterations_of(layer).observations
        ]
        self._for_actions = [
            _pure(layer, "action")
            for layer in stack
            if isinstance(layer, gym.ActionWrapper) or alterations_of(layer).actions
        ]
        self._n_actions = index_count(model.action_space)

    def observations(self, own: Sequence[Observation]) -> list[Observation]:
        """Return the env's `own` observations as they come out of the wrappers."""
        return _through(self._for_observations, own)

    def played(self, chosen: Sequence[Action]) -> list[Action]:
        """Return the actions that the model has `chosen` as they reach the env inside the wrappers."""
        return _through(self._for_actions, chosen)

    def actions(self, n_actions: int) -> Ints:
        """Return, for each of the model's actions, which of the env's `n_actions` is played."""
        if not self._n_actions:
            raise InputError("policy: the model's actions are not Discrete")
        played = self.played(range(self._n_actions))
        return np.array([checks.index("policy: the model's action", action, n_actions) for action in played])


def greedy_function(model: BaseAlgorithm) -> Callable[[Observation], Action]:
    """Return the deterministic policy of `model`, as a function in the terms of the env inside all its wrappers."""
    wrappers, inputs = GymWrappers(model), ModelInputs(model)

    def choose(observation: Observation) -> Action:
        batch = inputs.convert(wrappers.observations([observation]))[0]
        return wrappers.played([model.predict(of_env(batch, 0), deterministic=True)[0]])[0]

    return choose


def _first_stack(envs: vec_env.VecEnv) -> list[Layer]:
    """Return the layers of the first env, outermost first, as far as they are in this process."""
    inner = envs.envs[0] if isinstance(envs, vec_env.DummyVecEnv) else getattr(envs, "env", None)
    stack = list(layers(inner)) if isinstance(inner, gym.Env | gym.vector.VectorEnv) else []
    if stack and isinstance(stack[-1], gym.vector.SyncVectorEnv):
        return stack + list(layers(stack[-1].envs[0]))
    if not stack or isinstance(stack[-1], gym.vector.AsyncVectorEnv):
        keys = (describe_stack(stack[-1]) if stack else describe_vec_env(envs)).keys
        if "next_task" in keys and keys != ALL_KEYS:
            raise InputError(
                "policy: a wrapper in another process changes the model's observations or actions, so they cannot be "
                f"worked out here; train in a DummyVecEnv, or {_USE_A_FUNCTION}"
            )
    return stack


def _pure(layer: Layer, part: str) -> Callable[[Observation], Observation]:
    """Return the wrapper's `observation` or `action` method with statistics frozen, or raise if it does more."""
    wrapper = copy.copy(getattr(layer, "wrapper", layer))  # Gymnasium's vector form holds the single one
    base = gym.ObservationWrapper if part == "observation" else gym.ActionWrapper
    if not isinstance(wrapper, base) or (type(wrapper).step, type(wrapper).reset) != (base.step, base.reset):
        raise InputError(
            f"policy: the model was trained under {type(layer).__name__}, which may change each {part} according to "
            f"earlier steps, so the model has no exact score; {_USE_A_FUNCTION}"
        )
    if isinstance(wrapper, gym.wrappers.NormalizeObservation):
        wrapper.update_running_mean = False
    method: Callable[[Observation], Observation] = getattr(wrapper, part)
    return method


def _through(
    functions: Sequence[Callable[[Observation], Observation]], values: Sequence[Observation]
) -> list[Observation]:
    """Pass each value through all the functions. Do it twice, to catch a function that is random or keeps state."""
    passes = []
    for _ in range(2):
        results = copy.deepcopy(list(values))
        for function in functions:
            results = [copy.deepcopy(function(value)) for value in results]
        passes.append(results)
    if functions and not data_equivalence(passes[0], passes[1], exact=True):
        raise InputError(
            "policy: a wrapper that the model was trained under does not always give the same result for one "
            f"observation or action, so the model has no exact score; {_USE_A_FUNCTION}"
        )
    return passes[0]
