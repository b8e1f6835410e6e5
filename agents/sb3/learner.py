"""Training an off-policy algorithm of Stable-Baselines3 on a log alone. It uses private parts of that library."""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from agents.offline.learner import Fit, OfflineLearner, logged_actions
from agents.sb3.configuration import algorithm_class, new_model
from agents.sb3.distributions import Model, is_value_based
from agents.sb3.spaces import ModelSpaces
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Numbers
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.global_generators import keeping_global_generators
from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.spaces import MAX_FEATURES, Action, Observation, is_index

MAX_NUMBERS = 100_000_000  # in a log's observations
MAX_STATES = 10_000  # of a Discrete observation, each of which is an input of the network
_TARGET_UPDATES = 100  # of DQN's target network in one fit, by default
_LARGEST = 1e12  # of a reward or a feature, so that a squared gradient stays finite
_NEVER = -1e30  # the Q-value of an action that must not be chosen
_OWN_BUFFER = ("replay_buffer_class", "replay_buffer_kwargs", "optimize_memory_usage")


class SB3Learner(OfflineLearner):
    """Trains a new off-policy model on a log's steps, under the later task's reward, and follows its greedy policy.

    The algorithm is unchanged, so nothing keeps it from overrating actions that the log seldom has. It takes `Box`
    observations of up to 1,024 numbers, or `Discrete` ones of up to 10,000 states.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
        algorithm: `"SAC"`, `"TD3"`, `"DDPG"`, `"TQC"` or `"CrossQ"` for `Box` actions, and `"DQN"` or `"QRDQN"` for
            `Discrete` ones. The default is SAC or DQN.
        settings: The keywords of the algorithm's constructor. `target_update_interval` counts gradient steps, and for
            DQN and QRDQN it defaults to a hundredth of `steps`. Those that govern collecting data, such as
            `buffer_size`, `learning_starts` and `train_freq`, have no effect.
        steps: The number of gradient steps.
        seed: The seed of the model. Training leaves the global random generators as they were.
    """

    looks_ahead = True
    takes_any_actions = True
    counts_stages = False

    def __init__(
        self,
        env: Source,
        algorithm: str | None = None,
        settings: Config | None = None,
        steps: int = 10_000,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        default = "DQN" if self.task.has_indexed_actions else "SAC"
        self._algorithm = algorithm_class(default if algorithm is None else algorithm)
        if not issubclass(self._algorithm, OffPolicyAlgorithm):
            raise InputError(
                f"algorithm: {self._algorithm.__name__} is on-policy, so it cannot learn from a log; use {default}"
            )
        if not isinstance(settings, dict | None):
            raise InputError(
                f"settings must be a dict of the algorithm's keywords, not {checks.brief(settings)}"
            )
        self.settings = plain_dict(settings or {})
        if given := [name for name in _OWN_BUFFER if self.settings.get(name)]:
            raise InputError(
                f"settings.{given[0]}: the learner fills a plain replay buffer from the log; leave it out"
            )
        self.steps = checks.integer("steps", steps, 1)
        self.check_task(self.task)
        with keeping_global_generators():
            self._new_model(self.task, 1)  # so that bad settings raise before a log is collected

    @property
    def model(self) -> Model:
        """The Stable-Baselines3 model that the last `fit` trained."""
        self._policy()
        assert isinstance(self._fit.policy, _ModelPolicy)
        return self._fit.policy.model

    def check_task(self, task: Task) -> None:
        """Raise `InputError` unless a model can take the spaces of `task`, and its policy is one that `task` allows."""
        name = type(self).__name__
        space = task.observation_space
        if not (is_index(space) or (0 < task.n_features <= MAX_FEATURES and not is_image_space(space))):
            raise InputError(
                f"{name} needs a Discrete observation from 0, or a Box of at most {MAX_FEATURES:,} numbers that is no "
                f"image, not {space}; record the log outside a wrapper that makes one, such as FlattenObservation"
            )
        if not (task.has_indexed_actions or isinstance(task.action_space, Box)):
            raise InputError(f"{name} needs Box actions, or Discrete ones from 0, not {task.action_space}")
        checks.size("one-hot observations", task.n_contexts, MAX_STATES)
        if task.form != "any":
            raise InputError(
                f"{name}'s policy is a neural network, which is outside a class of the form {task.form!r}"
            )
        if (task.allowed != task.allowed[0]).any():
            raise InputError(
                f"{name} needs the same actions to be allowed in every state; use PlanningLearner"
            )

    def check_size(self, task: Task, rows: int) -> None:
        """Raise `InputError` if a log of so many `rows` is past the size that can be learnt from for `task`."""
        checks.size("the log's steps × features", rows * max(task.n_features, 1), MAX_NUMBERS)

    def learn(self, data: Dataset, task: Task) -> Fit:
        """Train a new model on the transitions in `data`, and return its deterministic policy for `task`."""
        self.check_size(task, len(data))
        usable, warnings = logged_actions(data, task)
        data = data.take(usable[data.actions])
        with keeping_global_generators():
            model = self._new_model(task, len(data))
            _fill_buffer(model, data, task)
            if not usable.all():
                _rule_out(model, ~usable)
            _train(model, self.steps)
        return Fit(_ModelPolicy(model, task), warnings=warnings)

    def _new_model(self, task: Task, rows: int) -> Model:
        """Return an untrained model for `task`, whose replay buffer holds so many `rows`."""
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        spaces = ModelSpaces(task.observation_space, task.action_space)
        settings = plain_dict(self.settings) | {"buffer_size": rows}  # a model writes in its policy_kwargs
        model = new_model(self._algorithm, spaces, settings, seed)
        if "target_update_interval" in self.settings:
            interval = checks.integer("settings.target_update_interval", model.target_update_interval, 1)
            if interval >= self.steps > 1:
                raise InputError(
                    f"settings.target_update_interval counts gradient steps here, and there are only {self.steps:,} "
                    "steps, so no value would be passed back from later states; lower it, or leave it out"
                )
            model.target_update_interval = interval
        elif is_value_based(model):
            model.target_update_interval = max(self.steps // _TARGET_UPDATES, 1)
        return model


@dataclass(frozen=True, eq=False)
class _ModelPolicy:
    """The deterministic policy of `model`, as a function from an observation of `task` to an action."""

    model: Model
    task: Task

    def __call__(self, observation: Observation) -> Action:
        task = self.task
        if task.n_features:
            features = checks.table("observation", np.ravel(observation), "feature")
            if features.size != task.n_features:
                raise InputError(f"the observation has {features.size} numbers, and needs {task.n_features}")
            observation = task.policy_class.hide(features).reshape(self.model.observation_space.shape)
        else:
            observation = checks.index("observation", observation, task.n_groups)
        action = self.model.predict(observation, deterministic=True)[0]
        return int(action) if task.has_indexed_actions else action.astype(task.action_space.dtype)


def _fill_buffer(model: Model, data: Dataset, task: Task) -> None:
    """Put each row of `data` in the replay buffer of `model`, as `model.learn` would have stored it."""
    seen: Numbers
    following: Numbers
    if isinstance(task.observation_space, Discrete):
        contexts, next_contexts, terminated = data.checked_moves()
        seen, following = task.groups[contexts], task.groups[next_contexts]
    else:
        seen, following, terminated = data.checked_transitions(task)
    actions = (
        data.actions if task.has_indexed_actions else model.policy.scale_action(data.checked_controls(task))
    )
    for name, values in (("rewards", data.rewards), ("features", seen), ("next_observations", following)):
        reason = f"a network has single precision, and cannot be trained on numbers past ±{_LARGEST:g}"
        checks.refuse_cells(name, np.asarray(values), np.abs(values) > _LARGEST, reason)
    # A return over several steps must stop where the next row does not go on from this one, as after a time limit.
    goes_on = np.append((seen[1:] == following[:-1]).reshape(len(data) - 1, seen[0].size).all(axis=1), False)
    shape = (1, *model.observation_space.shape)
    for row, cut_short in enumerate(~goes_on & ~terminated):
        model.replay_buffer.add(
            seen[row].reshape(shape),
            following[row].reshape(shape),
            actions[row : row + 1],
            data.rewards[row : row + 1],
            terminated[row : row + 1] | cut_short,
            [{"TimeLimit.truncated": cut_short}],
        )


def _rule_out(model: Model, actions: Bools) -> None:
    """Keep a DQN or a QRDQN from choosing the flagged `actions`, in its targets too, by their outputs' biases.

    No row of the buffer has those actions, so training leaves the biases as they are.
    """
    for network in model.policy.children():
        last = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)][-1]
        last.bias.data.view(-1, actions.size)[:, torch.as_tensor(actions)] = _NEVER


def _train(model: Model, steps: int) -> None:
    """Take so many gradient `steps` on the replay buffer of `model`, and raise `InputError` if it diverges.

    DQN updates its target network in `_on_step`. SAC does so in `train`, and counts from the start of each call.
    """
    model._logger = Logger(None, [])
    interval = getattr(model, "target_update_interval", 1)
    try:
        for done in range(0, steps, interval):
            model._update_current_progress_remaining(done, steps)
            count = min(interval, steps - done)
            model.train(gradient_steps=count, batch_size=model.batch_size)
            for _ in range(count):
                model._on_step()
    finally:
        del model._logger
        if not all(weights.isfinite().all() for weights in model.policy.parameters()):
            raise InputError(
                "training diverged, and the model's weights are not finite; scale the rewards and the observations "
                "down, or lower the learning rate"
            )
