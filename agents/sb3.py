"""Stable-Baselines3 models as agents, and their training as a log. It needs the `sb3` extra."""

import io
from typing import Any, cast

import gymnasium as gym
import numpy as np

from agents.interface import OBSERVED_FIRST
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.extras import needing_sb3
from seqtask_envs.log import Log, Recorder
from seqtask_envs.task import Task, is_index

with needing_sb3():
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import Logger

__all__ = ["LogCallback", "SB3Agent", "action_probabilities"]

_ALGORITHMS: dict[str, Any] = {"PPO": sb3.PPO, "A2C": sb3.A2C, "DQN": sb3.DQN}


def action_probabilities(model: Any, observations: Any, deterministic: bool = False) -> Floats:
    """`[observation][action]`: the law of the model's action now. For DQN it is ε-greedy, as in training."""
    tensor = model.policy.obs_to_tensor(np.asarray(observations))[0]
    with torch.no_grad():
        if hasattr(model, "q_net"):
            scores = model.q_net(tensor).cpu().numpy()
            epsilon = 0.0 if deterministic else model.exploration_rate
        else:
            scores = model.policy.get_distribution(tensor).distribution.probs.cpu().numpy().astype(np.float64)
            if not deterministic:
                return np.asarray(scores / scores.sum(axis=1, keepdims=True))
            epsilon = 0.0
    return np.asarray(
        (1 - epsilon) * np.eye(scores.shape[1])[scores.argmax(axis=1)] + epsilon / scores.shape[1]
    )


def _training_probabilities(model: Any, observations: Any) -> Floats:
    """DQN acts uniformly until it starts to learn."""
    if model.num_timesteps < getattr(model, "learning_starts", 0):
        return np.full((len(observations), model.action_space.n), 1 / model.action_space.n)
    return action_probabilities(model, observations)


class SB3Agent:
    """A PPO, A2C or DQN model behind `act` and `observe`, with exact probabilities.

    Args:
        model: A model with Discrete actions.
        deterministic: Play its likeliest action.
        learn: Train it on what is observed, as `model.learn(total_timesteps, reset_num_timesteps=False)` would.
        total_timesteps: The length of training, which schedules such as DQN's ε follow.
    """

    reads_action = True

    def __init__(
        self,
        model: Any,
        deterministic: bool = False,
        seed: int | None = None,
        *,
        learn: bool = False,
        total_timesteps: int = 100_000,
    ) -> None:
        if not isinstance(model, sb3.PPO | sb3.A2C | sb3.DQN) or not is_index(model.action_space):
            raise InputError(
                f"model must be a PPO, A2C or DQN with Discrete actions, not {checks.brief(model)}"
            )
        model = self.model = cast(Any, model)
        self._deterministic, self._learns = (
            checks.flag("deterministic", deterministic),
            checks.flag("learn", learn),
        )
        self._random = np.random.default_rng(seed)
        self._acted: tuple[Any, int, Floats] | None = None
        self._known: dict[int, Floats] = {}
        contexts = model.observation_space.n if is_index(model.observation_space) else 1
        self.task = Task(model.action_space.n, contexts).replace(observation_space=model.observation_space)
        if learn:
            if deterministic or model.n_envs != 1:
                raise InputError("learn=True needs a model built for one env, and deterministic=False")
            self._total = model.num_timesteps + checks.integer("total_timesteps", total_timesteps, 1)
            self._starts_episode = True
            if hasattr(model, "rollout_buffer"):  # earlier training leaves it full
                model.rollout_buffer.reset()
            model.set_logger(Logger(None, []))

    def probabilities(self, observation: Any) -> Floats:
        if not self._learns:
            return np.asarray(action_probabilities(self.model, [observation], self._deterministic)[0])
        if hasattr(self.model, "q_net") or not is_index(self.model.observation_space):
            return np.asarray(_training_probabilities(self.model, [observation])[0])
        if (seen := int(observation)) not in self._known:  # the policy stands until the next update
            self._known[seen] = action_probabilities(self.model, [seen])[0]
        return self._known[seen].copy()

    def act(self, observation: Any) -> int:
        chances = self.probabilities(observation)
        action = int(self._random.choice(chances.size, p=chances))
        self._acted = observation, action, chances
        return action

    def observe(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: dict[str, Any] | None = None,
    ) -> None:
        if self._acted is None:
            raise InputError(OBSERVED_FIRST)
        reward, (seen, action, _), model = checks.number("reward", float(reward)), self._acted, self.model
        self._acted = None
        if self._learns:
            model.num_timesteps += 1
            model._update_current_progress_remaining(min(model.num_timesteps, self._total), self._total)
            step = self._replay if hasattr(model, "q_net") else self._roll_out
            played = (info or {}).get("action", action)
            step(
                np.asarray([seen]),
                np.array([played]),
                reward,
                np.asarray([observation]),
                terminated,
                truncated,
            )

    def _replay(
        self, seen: Any, action: Any, reward: float, after: Any, terminated: bool, truncated: bool
    ) -> None:
        model, cut = self.model, {"TimeLimit.truncated": truncated and not terminated}
        model.replay_buffer.add(
            seen, after, action, np.array([reward]), np.array([terminated or truncated]), [cut]
        )
        model._on_step()
        every, unit = model.train_freq
        due = model.num_timesteps % every == 0 if unit.value == "step" else terminated or truncated
        if due and model.num_timesteps > model.learning_starts and model.gradient_steps:
            model.train(model.gradient_steps if model.gradient_steps > 0 else every, model.batch_size)

    def _roll_out(
        self, seen: Any, action: Any, reward: float, after: Any, terminated: bool, truncated: bool
    ) -> None:
        model, policy, ended = self.model, self.model.policy, terminated or truncated
        buffer = model.rollout_buffer
        with torch.no_grad():
            tensor, taken = policy.obs_to_tensor(seen)[0], torch.as_tensor(action, device=model.device)
            value, log_chance, _ = policy.evaluate_actions(tensor, taken)
            if truncated or buffer.pos + 1 == buffer.buffer_size:
                later = policy.predict_values(policy.obs_to_tensor(after)[0])
                reward += model.gamma * later.item() * (truncated and not terminated)
        buffer.add(seen, action, np.array([reward]), np.array([self._starts_episode]), value, log_chance)
        self._starts_episode = ended
        if buffer.full:
            buffer.compute_returns_and_advantage(later, np.array([ended]))
            model.train()
            buffer.reset()
            self._known.clear()


class _Spaces(gym.Env[Any, Any]):
    """Tells a new model its spaces, and nothing else."""

    def __init__(self, task: Task) -> None:
        self.observation_space, self.action_space = task.observation_space, task.action_space


def from_table(
    task: Task, algorithm: str, path: Any, settings: Any, deterministic: bool, seed: int | None
) -> SB3Agent:
    """The saved model at `path`, frozen; or a new one with `settings`, which learns as it goes."""
    make = _ALGORITHMS[checks.choice("algorithm", str(algorithm).upper(), _ALGORITHMS)]
    if path is None:
        if not isinstance(settings or {}, dict):
            raise InputError(
                f"settings must be a table of {algorithm}'s keywords, not {checks.brief(settings)}"
            )
        keywords = {"device": "cpu", **(settings or {}), "seed": seed}
        if isinstance(keywords.get("train_freq"), list):  # a file has no tuples
            keywords["train_freq"] = tuple(keywords["train_freq"])
        model = checks.call("settings", make, keywords.pop("policy", "MlpPolicy"), _Spaces(task), **keywords)
        return SB3Agent(model, deterministic, seed, learn=True, total_timesteps=task.horizon or 100_000)
    if settings is not None:
        raise InputError("settings is for a new model; it cannot go with path")
    try:
        model = make.load(io.BytesIO(path) if isinstance(path, bytes) else path, device="cpu")
    except Exception as error:
        raise InputError(f"path is not a saved {algorithm} model: {error}") from None
    if (model.observation_space, model.action_space) != (task.observation_space, task.action_space):
        raise InputError(
            f"path: the model has the spaces {model.observation_space} and {model.action_space}, unlike the env"
        )
    return SB3Agent(model, deterministic, seed)


class LogCallback(BaseCallback):
    """Records `model.learn` as a `Log`, with the probabilities at the time of each action."""

    def __init__(self) -> None:
        super().__init__()
        self._recorders: list[Recorder] = []

    def _on_training_start(self) -> None:
        if not is_index(self.model.action_space):
            raise InputError("LogCallback needs Discrete actions")
        actions = int(self.model.action_space.n)  # type: ignore[attr-defined]
        self._recorders += [Recorder(actions) for _ in range(self.model.n_envs - len(self._recorders))]

    def _on_step(self) -> bool:
        model: Any = self.model
        model.num_timesteps -= model.n_envs  # as it stood when the actions were drawn
        try:
            chances = _training_probabilities(model, model._last_obs)
        finally:
            model.num_timesteps += model.n_envs
        step, indexed = self.locals, is_index(model.observation_space)
        for env, info in enumerate(step["infos"]):
            seen, recorder = model._last_obs[env] if indexed else 0, self._recorders[env]
            recorder.add(seen, int(step["actions"][env]), chances[env], float(step["rewards"][env]), info)
            if step["dones"][env]:
                recorder.end_episode()
        return True

    @property
    def log(self) -> Log:
        """Every env's steps, one env after another."""
        if not self._recorders:
            raise InputError("the log is empty: pass this callback to model.learn first")
        return Log.join([recorder.log() for recorder in self._recorders])
