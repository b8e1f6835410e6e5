"""The vector wrappers that change the env inside them, and so cost nothing in a step."""

from typing import Any

from seqtask_envs.checks import InputError
from wrappers.contaminated_delay import install_contamination
from wrappers.shift_means import install_shift
from wrappers.stack import schedule_holder
from wrappers.task_switch import install_tasks
from wrappers.vector.base import VectorWrapper


def _need_native(name: str, env: Any) -> None:
    if schedule_holder(env) is None:
        raise InputError(
            f"the vector {name} needs a native seqtask vector env. For any other, wrap each env: "
            f'gym.make_vec(id, n, vectorization_mode="sync", wrappers=[lambda env: wrappers.{name}(env, ...)])'
        )


class TaskSwitch(VectorWrapper):
    def __init__(self, env: Any, tasks: Any, at: Any = None) -> None:
        super().__init__(env)
        _need_native("TaskSwitch", env)
        self._holder = install_tasks(env, tasks, at)

    def set_phase(self, phase: int | str | None) -> Any:
        return self._holder.set_phase(phase)


class ShiftMeans(VectorWrapper):
    def __init__(
        self,
        env: Any,
        radius: float,
        shift: Any = "worst_case",
        policy: Any = None,
        at: int | None = None,
        instance_seed: int = 0,
    ) -> None:
        super().__init__(env)
        _need_native("ShiftMeans", env)
        install_shift(env, radius, shift, policy, at, instance_seed)


class ContaminatedDelay(VectorWrapper):
    def __init__(
        self,
        env: Any,
        epsilon: float,
        outlier: Any = None,
        actions: Any = None,
        *,
        model: str = "huber",
        remove: str = "longest",
        moves: str = "truth",
        rewards: str = "any",
    ) -> None:
        super().__init__(env)
        self.distance = install_contamination(env, epsilon, outlier, actions, model, remove, moves, rewards)
