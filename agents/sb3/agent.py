"""A model behind `act` and `observe`."""

import inspect

import numpy as np
import torch

from agents.core.interface import OBSERVED_FIRST, checked_info
from agents.sb3 import laws
from agents.sb3.laws import Memory, Model
from agents.sb3.training import ReplayTrainer, RolloutTrainer, Trainer, Transition
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.sb3_models import ModelInputs
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation, index_count, is_index


class SB3Agent:
    """A PPO, A2C, DQN, QRDQN, TRPO or RecurrentPPO model behind `act` and `observe`, with exact probabilities.

    Args:
        model: A model with Discrete actions.
        deterministic: Play its likeliest action.
        learn: Train it on what is observed, as `model.learn(total_timesteps, reset_num_timesteps=False)` would.
        total_timesteps: The length of training, which schedules such as DQN's ε follow.

    It takes observations as the env inside the model's `VecEnv` gives them, and applies `VecNormalize`, `VecFrameStack`
    and the like itself.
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
    ) -> None:
        laws.check_model(model)
        if "action_masks" in inspect.signature(model.predict).parameters:
            raise InputError(
                "SB3Agent cannot give MaskablePPO its masks; score the bare model, or log it with LogCallback"
            )
        self.model = model
        self._deterministic = checks.flag("deterministic", deterministic)
        self._random = np.random.default_rng(seed)
        self._acted: tuple[Observation, int] | None = None  # the model's input, and its action
        # While training, the probabilities at each observation, which hold until the next update or `model.learn`
        self._known: dict[int, Floats] = {}
        self._known_at = model.num_timesteps
        self._inputs = ModelInputs(model)
        space = self._inputs.observation_space
        self.task = Task(index_count(model.action_space), index_count(space) or 1).replace(
            observation_space=space, info_keys=frozenset()
        )
        self._memory = self._blank_memory()
        self._frames = self._inputs.no_frames
        self._trainer: Trainer | None = None
        if checks.flag("learn", learn):
            if deterministic or model.n_envs != 1 or laws.is_recurrent(model):
                raise InputError(
                    "learn=True needs a model built for one env and not recurrent, and deterministic=False"
                )
            if self._inputs.is_normalised or self._frames:
                raise InputError(
                    "learn=True cannot train under VecNormalize or VecFrameStack; call model.learn, with a LogCallback "
                    "if you want its log, or use Gymnasium's NormalizeObservation or FrameStackObservation"
                )
            trainer = ReplayTrainer if laws.is_value_based(model) else RolloutTrainer
            self._trainer = trainer(model, checks.integer("total_timesteps", total_timesteps, 1))

    def _blank_memory(self) -> Memory:
        if not laws.is_recurrent(self.model):
            return ()
        blank = torch.zeros(self.model.policy.lstm_hidden_state_shape, device=self.model.device)
        return blank, blank

    @property
    def sb3_model(self) -> Model:
        """The model, for exact scoring, which applies the Gymnasium wrappers that it was trained under."""
        return self.model

    def _law(self, inputs: Observation) -> tuple[Floats, Memory]:
        """The probabilities for a batch of one, with the memory that acting on it would leave."""
        model = self.model
        if self._memory:
            opening = np.zeros(1, bool)
            law, memory = laws.recurrent_probabilities(
                model, inputs, self._memory, opening, self._deterministic
            )
            return law[0], memory
        if self._trainer is None:
            return laws.input_probabilities(model, inputs, self._deterministic)[0], ()
        if not is_index(model.observation_space):
            return laws.training_probabilities(model, inputs, model.num_timesteps)[0], ()
        if self._known_at != model.num_timesteps:
            self._known.clear()
            self._known_at = model.num_timesteps
        seen = int(inputs[0])
        if seen not in self._known:
            self._known[seen] = laws.training_probabilities(model, inputs, model.num_timesteps)[0]
        return self._known[seen].copy(), ()

    def probabilities(self, observation: Observation) -> Floats:
        return self._law(self._inputs.convert([observation], self._frames)[0])[0]

    def act(self, observation: Observation) -> int:
        inputs, self._frames = self._inputs.convert([observation], self._frames)
        law, self._memory = self._law(inputs)
        action = int(self._random.choice(law.size, p=law))
        self._acted = inputs, action
        return action

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        if self._acted is None:
            raise InputError(OBSERVED_FIRST)
        reward = checks.reward("reward", reward)
        info = checked_info(info)
        inputs, action = self._acted
        if self._trainer is not None:
            # As in `model.learn`, its own action is credited, unless an agent around this one chose another.
            played = checks.index("the action played", info.get("own_action", action), self.task.n_actions)
            following = self._inputs.convert([observation])[0]
            if not self._trainer.add(Transition(inputs, played, reward, following, terminated, truncated)):
                self._known_at += 1
        if terminated or truncated:
            self._memory = self._blank_memory()
            self._frames = self._inputs.no_frames
        self._acted = None
