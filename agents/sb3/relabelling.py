"""Keeping the rewards in a Stable-Baselines3 replay buffer current."""

import math
import pickle
from typing import NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from seqtask_envs.model.relabelling import PAID, RECORD, SCORE, VERSION
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.sb3_models import describe_vec_env, vec_layers
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info

_ATTRIBUTE = "seqtask_records"  # of the replay buffer, so that `save_replay_buffer` saves them too


class _Pending(NamedTuple):
    """A step that the model is about to store in the row `position` of its buffer."""

    position: int
    infos: list[Info]


class RelabelCallback(BaseCallback):
    """A callback for `model.learn` that keeps the rewards in an off-policy algorithm's replay buffer current.

    Behind `InferredReward`, it rewrites them after each fit, and logs the fit's `held_out_score`. Otherwise it rewrites
    them after each task switch, by scoring the stored steps' outcomes under the new task. It works under `VecNormalize`
    and under any wrapper that changes observations or actions, but no other wrapper outside may change the rewards.

    Pass one to every call of `learn`, since it keeps beside each step what its reward is worked out from.
    """

    def _on_training_start(self) -> None:
        model = self.model
        if not isinstance(model, OffPolicyAlgorithm):
            raise InputError(
                f"{type(model).__name__} has no replay buffer, so RelabelCallback has nothing to do. An on-policy "
                "algorithm learns only from new steps, whose rewards are current; leave the callback out"
            )
        if isinstance(model.replay_buffer, HerReplayBuffer):
            raise InputError(
                "HerReplayBuffer works out rewards of its own, which RelabelCallback cannot replace"
            )
        assert model.replay_buffer is not None
        self._buffer: ReplayBuffer = model.replay_buffer
        self._tasks = () if self.training_env.has_attr("relabel") else self._switching_tasks()
        self._records: Floats | None = None
        if self._buffer.size():
            self._records, position = getattr(self._buffer, _ATTRIBUTE, (None, None))
            if position != self._buffer.pos:
                raise InputError(
                    "the replay buffer holds steps that were collected without RelabelCallback, so their rewards "
                    "cannot be worked out again. Pass it to every call of learn, or call model.replay_buffer.reset()"
                )
        self._pending: _Pending | None = None
        self._versions: dict[int, int] = {}  # of each env's reward, or its task, at its last step
        self._stale: set[int] = set()  # the envs whose stored rewards are out of date

    def _switching_tasks(self) -> tuple[Task, ...]:
        """Return the env's tasks, or raise `InputError` unless it has several and shows each step's outcomes."""
        envs = vec_layers(self.model)[-1]
        stack = describe_vec_env(envs)
        if stack.lateness != ():
            raise InputError(
                "the env's rewards are late, so RelabelCallback has nothing to relabel them with; "
                "put InferredReward outside the delay or the bag"
            )
        tasks: tuple[Task, ...] = (
            pickle.loads(envs.env_method("seqtask_tasks")[0]) if "task" in stack.keys else ()
        )
        if len(tasks) < 2:
            raise InputError(
                "RelabelCallback has nothing to relabel: the env has neither InferredReward nor a task switch"
            )
        stack.require_single_steps("RelabelCallback")
        return tasks

    def _on_step(self) -> bool:
        self._keep_pending()
        self._pending = _Pending(self._buffer.pos, list(self.locals["infos"]))
        return True

    def _keep_pending(self) -> None:
        """Keep the records of the last step, if the model has stored it. It does not once a callback stops it."""
        pending, self._pending = self._pending, None
        if pending is None or pending.position == self._buffer.pos:
            return
        for env, info in enumerate(pending.infos):
            if self._tasks:
                record, version = np.asarray(info["outcome"], np.float64), int(info["task"])
                paid = float(self._tasks[version].score(record))
            else:
                record, version, paid = info[RECORD], info[VERSION], info[PAID]
                self.logger.record(f"rollout/{SCORE}", info[SCORE])
            if not math.isclose(
                self._buffer.rewards[pending.position, env], paid, rel_tol=1e-5, abs_tol=1e-30
            ):
                raise InputError(
                    "a wrapper changes the rewards on their way to the model, and relabelling would undo that. Put it "
                    "inside the delay, or into the tasks' rewards; to normalise rewards, use VecNormalize"
                )
            if self._records is None:
                self._records = np.zeros((*self._buffer.rewards.shape, record.size))
            if record.size != self._records.shape[-1]:
                raise InputError("the replay buffer was filled from another kind of env; call its reset()")
            self._records[pending.position, env] = record
            if version != self._versions.get(env):
                self._versions[env] = version
                self._stale.add(env)
        setattr(self._buffer, _ATTRIBUTE, (self._records, self._buffer.pos))

    def _on_rollout_end(self) -> None:
        self._keep_pending()
        size = self._buffer.size()
        while self._stale:
            assert self._records is not None
            env = self._stale.pop()
            records = self._records[:size, env]
            if self._tasks:
                rewards = self._tasks[self._versions[env]].score(records)
            else:
                rewards = self.training_env.env_method("relabel", records, indices=[env])[0]
            self._buffer.rewards[:size, env] = rewards

    def _on_training_end(self) -> None:
        self._on_rollout_end()
