"""Training a model one step at a time, as `model.learn` would. It uses private parts of Stable-Baselines3."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.logger import Logger

from agents.sb3.distributions import Model, evaluation_mode
from agents.sb3.relabelling import StepRelabeller
from seqtask_envs.support.spaces import Action, Info, Observation, is_index


class Transition(NamedTuple):
    """One step to train on. `inputs` and `following` are its two observations, as batches of one for the model.

    `action` is None if the one played was the trainer's own last draw.
    """

    inputs: Observation
    action: Action
    reward: float
    following: Observation
    terminated: bool
    truncated: bool
    info: Info

    @property
    def ended(self) -> bool:
        """Whether the episode ended with this step, for either reason."""
        return self.terminated or self.truncated

    @property
    def cut_short(self) -> bool:
        """Whether the episode was only truncated, so that the value of the following state still counts."""
        return self.truncated and not self.terminated


class Trainer:
    """The base class that trains a model on one step at a time.

    Args:
        model: The model, whose count of steps is kept up to date.
        total_timesteps: The steps of training still to come, which schedules such as DQN's ε follow.
    """

    def __init__(self, model: Model, total_timesteps: int) -> None:
        self._model = model
        self._total = model.num_timesteps + total_timesteps

    def draw(self, inputs: Observation) -> Action:
        """Return the action that `model.learn` would take at `inputs`, a batch of one, with the same random numbers."""
        raise NotImplementedError

    def _renew_noise(self, network: Model, steps: int) -> None:
        """Draw new state-dependent noise for `network` if that is due, so many `steps` into a rollout."""
        model = self._model
        if model.use_sde and steps == 0:
            network.reset_noise(1)
        if model.use_sde and model.sde_sample_freq > 0 and steps % model.sde_sample_freq == 0:
            network.reset_noise(1)

    def add(self, step: Transition) -> bool:
        """Train on `step`, and return whether the policy has changed. Nothing is written to the model's logger."""
        model = self._model
        model.num_timesteps += 1
        model._update_current_progress_remaining(min(model.num_timesteps, self._total), self._total)
        own = getattr(model, "_logger", None)
        model._logger = Logger(None, [])
        try:
            return self._train(step)
        finally:
            del model._logger
            if own is not None:
                model._logger = own

    def _train(self, step: Transition) -> bool:
        raise NotImplementedError


class ReplayTrainer(Trainer):
    """Trains an off-policy algorithm: it stores each step for replay, and takes gradient steps at `train_freq`.

    Attributes:
        relabeller: If it is set, it keeps the stored rewards current.
    """

    relabeller: StepRelabeller | None = None

    def __init__(self, model: Model, total_timesteps: int) -> None:
        super().__init__(model, total_timesteps)
        self._steps = 0  # since the last training
        self._episodes = 0
        self._drawn: Action = None  # as the buffer stores it
        if model.action_noise is not None:
            model.action_noise.reset()

    def draw(self, inputs: Observation) -> Action:
        """Return the action that `model.learn` would take at `inputs`, with its warm-up and its action noise."""
        model = self._model
        self._renew_noise(getattr(model, "actor", None), self._steps)
        last = model._last_obs
        model.__dict__.update(_last_obs=inputs)
        try:
            action, self._drawn = model._sample_action(model.learning_starts, model.action_noise)
        finally:
            model.__dict__.update(_last_obs=last)
        return action[0]

    def _train(self, step: Transition) -> bool:
        model = self._model
        action = self._drawn
        if step.action is not None:
            action = np.array([step.action])
            action = model.policy.scale_action(action) if isinstance(model.action_space, Box) else action
        position = model.replay_buffer.pos
        model.replay_buffer.add(
            step.inputs,
            step.following,
            action,
            np.array([step.reward]),
            np.array([step.ended]),
            [{"TimeLimit.truncated": step.cut_short}],
        )
        if self.relabeller is not None:
            self.relabeller.keep(position, step.info)
        model._on_step()
        self._steps += 1
        self._episodes += step.ended
        if step.ended and model.action_noise is not None:
            model.action_noise.reset()
        every, unit = model.train_freq
        if (self._steps if unit.value == "step" else self._episodes) >= every:
            gradient_steps = model.gradient_steps if model.gradient_steps >= 0 else self._steps
            self._steps = self._episodes = 0
            if self.relabeller is not None:
                self.relabeller.refresh()
            if model.num_timesteps > model.learning_starts and gradient_steps:
                model.train(gradient_steps=gradient_steps, batch_size=model.batch_size)
        return True  # ε moves in every step


class RolloutTrainer(Trainer):
    """Trains PPO, A2C or TRPO: it adds each step to the rollout buffer, and updates whenever that is full.

    Where actions are not indices, it always credits its own draw, so that an agent which explores around it is part of
    its env. Another's action may have almost no density under its policy, which would give a huge gradient.
    """

    def __init__(self, model: Model, total_timesteps: int) -> None:
        super().__init__(model, total_timesteps)
        self._starts_episode = True
        model.rollout_buffer.reset()

    def draw(self, inputs: Observation) -> Action:
        """Return the action that `model.learn` would take at `inputs`, brought within the action space."""
        model = self._model
        policy = model.policy
        space = model.action_space
        self._renew_noise(policy, model.rollout_buffer.pos % model.n_steps)
        with evaluation_mode(model):
            action, *estimates = policy(policy.obs_to_tensor(inputs)[0])
        action = action.cpu().numpy()
        self._drawn = action, *estimates
        if isinstance(space, Box):
            return (
                policy.unscale_action(action) if policy.squash_output else action.clip(space.low, space.high)
            )[0]
        return action[0]

    def _train(self, step: Transition) -> bool:
        model = self._model
        policy = model.policy
        buffer = model.rollout_buffer
        if buffer.full:  # `model.learn` leaves it so
            buffer.reset()
        seen = step.inputs
        reward = np.array([step.reward], np.float32)
        with evaluation_mode(model):
            if is_index(model.action_space):
                action = np.array([step.action])
                taken = torch.as_tensor(action, device=model.device)
                value, log_probability, _ = policy.evaluate_actions(policy.obs_to_tensor(seen)[0], taken)
            else:
                action, value, log_probability = self._drawn
            if step.cut_short or buffer.pos + 1 == buffer.buffer_size:
                later = policy.predict_values(policy.obs_to_tensor(step.following)[0])
            if step.cut_short:
                reward += (model.gamma * later).item()
        buffer.add(seen, action, reward, np.array([self._starts_episode]), value, log_probability)
        self._starts_episode = step.ended
        if not buffer.full:
            return False
        buffer.compute_returns_and_advantage(later, np.array([step.ended]))
        model.train()
        buffer.reset()
        return True
