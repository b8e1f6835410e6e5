"""A model's training as a `Log`."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from agents.sb3 import laws
from agents.sb3.laws import Memory, Model
from agents.sb3.tap import StepTap
from seqtask_envs.model.log import Log
from seqtask_envs.model.recorder import Recorder
from seqtask_envs.model.transitions import Sequel
from seqtask_envs.scoring.sb3_models import describe_vec_env, of_env, vec_layers
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Observation, Space, context_of, is_index


class LogCallback(BaseCallback):
    """Records `model.learn` as a `Log`, with the probabilities at the time of each action.

    The log has the observations, actions and rewards of the envs inside the model's `VecEnv`, whatever `VecNormalize`,
    `VecFrameStack` or another `VecEnvWrapper` makes of them. Actions that are not Discrete have no probabilities.
    """

    model: Model

    def __init__(self) -> None:
        super().__init__()
        self._recorders: list[Recorder] = []
        self._spaces: tuple[Space, Space] | None = None
        self._memory: Memory = ()
        self._left_at: Observation = None  # the model's pending observations when training last ended

    def _on_training_start(self) -> None:
        model = self.model
        if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise InputError(
                f"{type(model).__name__} collects no rollouts for a callback to see; use RecordLog"
            )
        if is_index(model.action_space):
            laws.check_model(model)
        chain = vec_layers(model)
        spaces = chain[-1].observation_space, chain[-1].action_space
        if self._spaces not in (None, spaces):
            raise InputError(
                f"this LogCallback has recorded an env with the spaces {self._spaces}; use a new one"
            )
        self._spaces = spaces
        stack = describe_vec_env(chain[-1])
        for recorder in self._recorders:
            recorder.follow(stack)
        self._recorders += [
            Recorder(spaces[1], stack, spaces[0]) for _ in range(model.n_envs - len(self._recorders))
        ]
        self._tap = StepTap.on(chain, model._last_obs)
        self._next_number = self._tap.next_number if model._last_obs is self._left_at else None
        self._left_at = None

    def _on_training_end(self) -> None:
        self._left_at = self.model._last_obs
        self._tap.remove()

    def update_locals(self, locals_: dict[str, object]) -> None:
        """Take the step now, since another callback may evaluate the model on the same env before `_on_step`."""
        super().update_locals(locals_)
        self._step = self._tap.last

    def _on_rollout_start(self) -> None:
        if laws.is_recurrent(self.model):
            self._memory = self.model._last_lstm_states.pi

    def _probabilities(self) -> Floats:
        """The law that this step's actions were drawn from."""
        model = self.model
        if not self._memory:
            steps = model.num_timesteps - model.n_envs
            return laws.training_probabilities(model, model._last_obs, steps, self.locals.get("action_masks"))
        opening = np.asarray(model._last_episode_starts)
        law, self._memory = laws.recurrent_probabilities(model, model._last_obs, self._memory, opening)
        return law

    def _on_step(self) -> bool:
        step = self._step
        assert step is not None
        assert self._spaces is not None
        probabilities = None
        if is_index(self._spaces[1]):
            if not np.array_equal(step.actions, self.locals.get("clipped_actions", self.locals["actions"])):
                raise InputError(
                    "a VecEnvWrapper changes the model's actions, so the probabilities of those played are unknown; "
                    "change them with a gymnasium.ActionWrapper around each env instead"
                )
            probabilities = self._probabilities()
        if step.number != self._next_number:  # the envs were reset or replaced
            for recorder in self._recorders:
                recorder.end_episode()
        self._next_number = step.number + 1
        for env, (recorder, info) in enumerate(zip(self._recorders, step.infos, strict=False)):
            observation = of_env(step.observations, env)
            sequel = Sequel(of_env(step.following, env), terminated=False, truncated=False)
            if step.dones[env]:
                truncated = info.get("TimeLimit.truncated", False)
                sequel = Sequel(
                    info.get("terminal_observation", sequel.observation), not truncated, truncated
                )
            context = context_of(self._spaces[0], observation)
            law = None if probabilities is None else probabilities[env]
            recorder.add(context, step.actions[env], law, float(step.rewards[env]), info, observation, sequel)
            if step.dones[env]:
                recorder.end_episode()
        return True

    @property
    def log(self) -> Log:
        """Every env's steps, one env after another."""
        if not self._recorders:
            raise InputError("the log is empty: pass this callback to model.learn first")
        return Log.join([recorder.log() for recorder in self._recorders])
