"""A Stable-Baselines3 model as a seqtask agent."""

import copy
import inspect

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from agents.core.interface import OBSERVED_FIRST, checked_info
from agents.sb3 import distributions
from agents.sb3.distributions import Memory, Model
from agents.sb3.relabelling import StepRelabeller
from agents.sb3.spaces import ModelSpaces
from agents.sb3.training import ReplayTrainer, RolloutTrainer, Trainer, Transition
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, tasks_of
from seqtask_envs.scoring.sb3_models import ModelInputs
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, index_count, is_index


class SB3Agent:
    """Makes a Stable-Baselines3 model an agent, with `act`, `observe` and, for Discrete actions, exact probabilities.

    It takes observations as the env inside the model's `VecEnv` gives them, and itself applies `VecNormalize`,
    `VecFrameStack` and the like.

    Args:
        model: A PPO, A2C, DQN, SAC, TD3, DDPG, QRDQN, TQC, CrossQ, TRPO or RecurrentPPO model.
        deterministic: Whether to play the model's likeliest action, and not a random draw.
        seed: The seed of the draws of actions. A model that is learning draws any but Discrete actions itself, as in
            `model.learn`, so those follow its own seed.
        learn: Whether to train the model on what is observed, as `model.learn` would with `reset_num_timesteps=False`.
        total_timesteps: The length of training, which schedules such as DQN's ε follow.
        env: The env or `Task` to be played. It is needed for `relabel`, and if the model was built for the env's
            flattened observations, or for its actions counted from 0.
        relabel: Whether an off-policy model that is learning has its replay buffer kept current, as `RelabelCallback`
            would keep it: behind `InferredReward`, and across a task switch. It needs the env itself as `env`.
    """

    reads_action = True

    def __init__(
        self,
        model: Model,
        deterministic: bool = False,
        seed: int | None = None,
        *,
        learn: bool = False,
        total_timesteps: int = 100_000,
        env: Source | None = None,
        relabel: bool = True,
    ) -> None:
        _check_playable(model)
        self.model = model
        self._deterministic = checks.flag("deterministic", deterministic)
        self._random = np.random.default_rng(seed)
        self._acted: tuple[Observation, int | None] | None = (
            None  # the model's input, and any Discrete action
        )
        # During training, the probabilities at each observation are cached until the next update or `model.learn`.
        self._cached: dict[int, Floats] = {}
        self._cached_at = model.num_timesteps
        self._inputs = ModelInputs(model)
        self._n_actions = index_count(model.action_space)
        space = self._inputs.observation_space
        self.task = Task(self._n_actions or 1, index_count(space) or 1).replace(
            observation_space=space, action_space=model.action_space, info_keys=frozenset()
        )
        if env is not None:
            first, *following = tasks_of(env, any_actions=True)[0]
            self.task = first.replace(following=following)
        self._spaces = ModelSpaces(self.task.observation_space, self.task.action_space)
        self._converts_observations = self.task.observation_space != space
        if self._spaces.action_space != model.action_space or (
            self._converts_observations and self._spaces.observation_space != space
        ):
            raise InputError(f"the model has the spaces {space} and {model.action_space}, unlike the env")
        self._memory = self._blank_memory()
        self._frames = self._inputs.no_frames
        self._trainer = self._new_trainer(total_timesteps) if checks.flag("learn", learn) else None
        self._relabels = checks.flag("relabel", relabel)
        if isinstance(env, gym.Env):
            self.relabel_from(env)

    def relabel_from(self, env: Env) -> None:
        """Keep the replay buffer current with `env`, the one to be played, if there is a buffer and `relabel` is set.

        :meta private:
        """
        if self._relabels and isinstance(self._trainer, ReplayTrainer):
            self._trainer.relabeller = StepRelabeller.for_env(self.model.replay_buffer, env)

    def _new_trainer(self, total_timesteps: int) -> Trainer:
        model = self.model
        if self._deterministic or model.n_envs != 1 or distributions.is_recurrent(model):
            raise InputError(
                "learn=True needs deterministic=False, and a model that is built for one env and is not recurrent"
            )
        if self._inputs.is_normalised or self._frames:
            raise InputError(
                "learn=True cannot train under VecNormalize or VecFrameStack; call model.learn, with a LogCallback "
                "if you want its log, or use Gymnasium's NormalizeObservation or FrameStackObservation"
            )
        if isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
            raise InputError(
                "learn=True cannot fill a HerReplayBuffer, which needs the env; call model.learn"
            )
        trainer = ReplayTrainer if isinstance(model, OffPolicyAlgorithm) else RolloutTrainer
        return trainer(model, checks.integer("total_timesteps", total_timesteps, 1))

    def _blank_memory(self) -> Memory:
        if not distributions.is_recurrent(self.model):
            return ()
        blank = torch.zeros(self.model.policy.lstm_hidden_state_shape, device=self.model.device)
        return blank, blank

    @property
    def sb3_model(self) -> Model:
        """The model. Exact scoring reads it in order to apply the Gymnasium wrappers that it was trained under."""
        return self.model

    def _next_action_probabilities(self, inputs: Observation) -> tuple[Floats, Memory]:
        """Return the probabilities for `inputs`, a batch of one, and the recurrent memory that acting would leave."""
        model = self.model
        if self._memory:
            episode_starts = np.zeros(1, bool)
            chances, memory = distributions.recurrent_probabilities(
                model, inputs, self._memory, episode_starts, self._deterministic
            )
            return chances[0], memory
        if self._trainer is None:
            return distributions.input_probabilities(model, inputs, self._deterministic)[0], ()
        if not is_index(model.observation_space):
            return distributions.training_probabilities(model, inputs, model.num_timesteps)[0], ()
        if self._cached_at != model.num_timesteps:
            self._cached.clear()
            self._cached_at = model.num_timesteps
        seen = int(inputs[0])
        if seen not in self._cached:
            self._cached[seen] = distributions.training_probabilities(model, inputs, model.num_timesteps)[0]
        return self._cached[seen].copy(), ()

    def _batch(self, observation: Observation) -> list[Observation]:
        return [
            self._spaces.observation_for_model(observation) if self._converts_observations else observation
        ]

    def probabilities(self, observation: Observation) -> Floats | None:
        """Return the probability of each action at `observation`, or None unless the actions are Discrete from 0."""
        if not self.task.has_indexed_actions:
            return None
        return self._next_action_probabilities(
            self._inputs.convert(self._batch(observation), self._frames)[0]
        )[0]

    def act(self, observation: Observation) -> Action:
        """Draw an action for `observation` from the model's policy."""
        inputs, self._frames = self._inputs.convert(self._batch(observation), self._frames)
        if self._n_actions:
            chances, self._memory = self._next_action_probabilities(inputs)
            action = int(self._random.choice(chances.size, p=chances))
        else:
            action = self._predict(inputs) if self._trainer is None else self._trainer.draw(inputs)
        self._acted = inputs, action if self._n_actions else None
        return self._spaces.action_for_env(action)

    def _predict(self, inputs: Observation) -> Action:
        """Return the frozen model's action for `inputs`, and leave PyTorch's own random numbers as they were."""
        state = tuple(part.cpu().numpy() for part in self._memory) or None
        with distributions.evaluation_mode(self.model), torch.random.fork_rng([], not self._deterministic):
            if not self._deterministic:
                torch.default_generator.manual_seed(int(self._random.integers(2**63)))
            actions, state = self.model.predict(inputs, state, deterministic=self._deterministic)
        self._memory = tuple(map(torch.as_tensor, state or ()))
        return actions[0]

    def greedy_agent(self, seed: int) -> "SB3Agent":
        """Return an agent for evaluation, which shares the model, plays its likeliest actions and never trains it.

        :meta private:
        """
        agent = copy.copy(self)
        agent._deterministic = True
        agent._trainer = None
        agent._random = np.random.default_rng(seed)
        agent._memory = self._blank_memory()
        agent._frames = self._inputs.no_frames
        return agent

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Take the five values that `env.step` returned, and with `learn=True` train the model on that step.

        The end of an episode clears the model's recurrent memory and its stack of frames.
        """
        if self._acted is None:
            raise InputError(OBSERVED_FIRST)
        reward = checks.reward("reward", reward)
        info = checked_info(info)
        inputs, action = self._acted
        if self._trainer is not None:
            # As in `model.learn`, its own action is credited, unless an agent around this one chose another.
            if "own_action" in info:
                action = self._spaces.action_for_model(info["own_action"])
            if self._n_actions:
                action = checks.index("the action played", action, self._n_actions)
            following = self._inputs.convert(self._batch(observation))[0]
            if not self._trainer.add(
                Transition(inputs, action, reward, following, terminated, truncated, info)
            ):
                self._cached_at += 1
        if terminated or truncated:
            self._memory = self._blank_memory()
            self._frames = self._inputs.no_frames
        self._acted = None


def _check_playable(model: object) -> None:
    """Raise `InputError` unless `SB3Agent` can draw the actions of `model`."""
    if not isinstance(model, OffPolicyAlgorithm | OnPolicyAlgorithm):
        raise InputError(
            f"model must be an on-policy or an off-policy model of Stable-Baselines3, not {checks.brief(model)}"
        )
    if is_index(model.action_space):
        distributions.check_model(model)
    if "action_masks" in inspect.signature(model.predict).parameters:
        raise InputError(
            "SB3Agent cannot give MaskablePPO its masks; score the bare model, or log it with LogCallback"
        )
