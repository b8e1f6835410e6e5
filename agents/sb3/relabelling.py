"""Keeping the rewards in a Stable-Baselines3 replay buffer current."""

import contextlib
import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from seqtask_envs.model.relabelling import PAID, RECORD, SCORE, VERSION, Relabeller
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.sb3_models import describe_vec_env, vec_layers
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, Info, layers

_ATTRIBUTE = "seqtask_records"  # of the replay buffer, so that `save_replay_buffer` saves them too
_KEYS = ("outcome", "task", RECORD, VERSION, PAID)  # of `info`


@dataclass
class _Kept:
    """What is stored on a replay buffer: its `rewards` and `position` as last seen, and each step's record.

    `pending` holds each env's `info` for a step that was about to be stored.
    """

    rewards: Floats
    position: int = 0
    records: Floats | None = None
    pending: list[Info] | None = None

    def describes(self, buffer: ReplayBuffer) -> bool:
        """Return whether `buffer` still holds the steps that the records belong to."""
        return self.records is not None and np.array_equal(self.rewards, buffer.rewards)


class BufferRecords:
    """Keeps beside each step of a replay `buffer` what its reward is worked out from, and rewrites stale rewards.

    Args:
        buffer: The replay buffer. It must be empty, or have had its records kept so far.
        tasks: The env's tasks, if the rewards are to follow the task in force; none behind `InferredReward`.
        relabel: Behind `InferredReward`, gives the present rewards of some records of the env with some index.
    """

    def __init__(
        self, buffer: ReplayBuffer, tasks: tuple[Task, ...], relabel: Callable[[Floats, int], Floats]
    ) -> None:
        self._buffer = buffer
        self._tasks = tasks
        self._relabel = relabel
        self._versions: dict[int, int] = {}  # of each env's reward, or its task, at its last step
        self._stale: set[int] = set()  # the envs whose stored rewards are out of date
        kept = getattr(buffer, _ATTRIBUTE, None) if buffer.size() else None
        self._kept = _Kept(**kept) if kept else _Kept(buffer.rewards.copy())
        self.keep_pending()
        if buffer.size() and not (self._kept.position == buffer.pos and self._kept.describes(buffer)):
            raise InputError(
                "the replay buffer holds steps that were collected without RelabelCallback, so their rewards "
                "cannot be worked out again. Pass it to every call of learn, or call model.replay_buffer.reset()"
            )
        setattr(
            buffer, _ATTRIBUTE, vars(self._kept)
        )  # as a dict, so that a saved buffer names no class of ours

    def expect(self, infos: Sequence[Info]) -> None:
        """Note each env's `infos` for a step that the model has yet to store, in case the buffer is saved meanwhile."""
        self.keep_pending()
        self._kept.pending = [{key: info[key] for key in _KEYS if key in info} for info in infos]

    def keep_pending(self) -> None:
        """Keep the records of the step last expected, if the model has stored it. It does not once it is stopped."""
        kept = self._kept
        infos, kept.pending = kept.pending, None
        if infos is not None and self._buffer.pos == (kept.position + 1) % self._buffer.buffer_size:
            self.keep(kept.position, infos)

    def keep(self, position: int, infos: Sequence[Info]) -> None:
        """Keep the records in each env's `infos`, for the step that has just been stored in the row `position`."""
        for env, info in enumerate(infos):
            if self._tasks:
                record, version = np.asarray(info["outcome"], np.float64), int(info["task"])
                paid = float(self._tasks[version].score(record))
            else:
                record, version, paid = info[RECORD], info[VERSION], info[PAID]
            if not math.isclose(self._buffer.rewards[position, env], paid, rel_tol=1e-5, abs_tol=1e-30):
                raise InputError(
                    "a wrapper changes the rewards on their way to the model, and relabelling would undo that. Put it "
                    "inside the delay, or into the tasks' rewards; to normalise rewards, use VecNormalize"
                )
            if self._kept.records is None:
                self._kept.records = np.zeros((*self._buffer.rewards.shape, record.size))
            if record.size != self._kept.records.shape[-1]:
                raise InputError("the replay buffer was filled from another kind of env; call its reset()")
            self._kept.records[position, env] = record
            if version != self._versions.get(env):
                self._versions[env] = version
                self._stale.add(env)
        self._kept.rewards[position] = self._buffer.rewards[position]
        self._kept.position = self._buffer.pos

    def refresh(self) -> None:
        """Rewrite the rewards of each env whose fit or task has changed since the last call."""
        size = self._buffer.size()
        while self._stale:
            assert self._kept.records is not None
            env = self._stale.pop()
            records = self._kept.records[:size, env]
            self._buffer.rewards[:size, env] = self._kept.rewards[:size, env] = (
                self._tasks[self._versions[env]].score(records)
                if self._tasks
                else self._relabel(records, env)
            )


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
        self._records = BufferRecords(self._buffer, self._tasks, self._relabel)

    def _relabel(self, records: Floats, env: int) -> Floats:
        return np.asarray(self.training_env.env_method("relabel", records, indices=[env])[0])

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
        infos = self.locals["infos"]
        self._records.expect(infos)
        if not self._tasks:
            self.logger.record(f"rollout/{SCORE}", infos[-1][SCORE])
        return True

    def _on_rollout_end(self) -> None:
        self._records.keep_pending()
        self._records.refresh()

    def _on_training_end(self) -> None:
        self._on_rollout_end()


class StepRelabeller:
    """Does for a model that is trained one step at a time what `RelabelCallback` does for `model.learn`.

    It is used unasked, and an env's second task may never come. So if the rewards cannot be relabelled, it raises
    `InputError` only once they need to be.

    Args:
        buffer: The model's replay buffer.
        source: The wrapper that infers the rewards, or else the env's tasks.
    """

    def __init__(self, buffer: ReplayBuffer, source: Relabeller | tuple[Task, ...]) -> None:
        self._source = source
        self._key = "task" if isinstance(source, tuple) else VERSION
        self._first: object = None  # the task, or the version of the fit, at the first step
        self._records: BufferRecords | None = None
        self._obstacle = "the replay buffer already held steps"
        with contextlib.suppress(InputError):
            self._records = BufferRecords(buffer, source if isinstance(source, tuple) else (), self._relabel)

    @classmethod
    def for_env(cls, buffer: ReplayBuffer, env: Env) -> "StepRelabeller | None":
        """Return a relabeller of `buffer`, or None unless `env` infers its rewards or has several undelayed tasks."""
        for layer in layers(env):
            if isinstance(layer, Relabeller):
                return cls(buffer, layer)
        tasks = tasks_of(env, any_actions=True)[0]
        return cls(buffer, tasks) if len(tasks) > 1 and describe_stack(env).lateness == () else None

    def _relabel(self, records: Floats, env: int) -> Floats:
        assert isinstance(self._source, Relabeller)
        return self._source.relabel(records)

    def keep(self, position: int, info: Info) -> None:
        """Keep the record in the `info` of the step that has just been stored in the row `position`."""
        if self._records is not None:
            try:
                self._records.keep(position, [info])
            except (InputError, KeyError):
                self._records = None
                self._obstacle = "a wrapper changes the rewards, or the info, on their way to the model"
        self._first = info.get(self._key) if self._first is None else self._first
        if self._records is None and info.get(self._key) != self._first:
            raise InputError(
                f"the rewards in the model's replay buffer are out of date, and cannot be relabelled: "
                f"{self._obstacle}. To train on them as they are, give the agent relabel = false"
            )

    def refresh(self) -> None:
        """Rewrite the rewards, if the fit or the task has changed since the last call."""
        if self._records is not None:
            self._records.refresh()
