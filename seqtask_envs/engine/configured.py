"""What single and vector envs share: the schedule and delay model that wrappers may replace, and a plain spec."""

import dataclasses

from gymnasium.envs.registration import EnvSpec

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.model.schedule import Schedule, with_stated_delay
from seqtask_envs.model.stacks import ALL_KEYS, InfoWriter, StackInfo
from seqtask_envs.model.task import Task
from seqtask_envs.support.plain import plain_dict


class ConfiguredEnv(InfoWriter):
    """The base of single and vector envs, which holds their schedule, delay model and spec."""

    schedule: Schedule
    delay_model: DelayModel | None

    _tasks: tuple[Task, ...]
    _spec: EnvSpec | None = None

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Replace the `schedule` and the `delay` model, as wrappers do. The env needs a reset afterwards."""
        self.schedule = schedule
        self.delay_model = delay
        self._tasks = with_stated_delay(schedule.tasks, delay)

    def set_delay_model(self, model: DelayModel) -> None:
        """Replace the delay `model`, and keep the schedule."""
        self.reconfigure(self.schedule, model)

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what this env puts in `info`. No wrapper lies inside an env, so `inner` is not used."""
        tasks = self.schedule.tasks
        kind = None if self.delay_model is None else self.delay_model.lateness
        if kind is not None and tasks[0].mdp is not None:
            kind = kind._replace(unit="episode")
        return StackInfo(
            ALL_KEYS,
            hides_columns=any(len(task.columns) < task.n_features for task in tasks),
            reward_range=tasks[0].reward_range if tasks[0].sigma is None else None,
            lateness=() if kind is None else (kind,),
        )

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The env's tasks in order, each holding only what an agent may know."""
        return self._tasks

    @property
    def spec(self) -> EnvSpec | None:
        """The env's spec. Its keywords are plain data, so that arrays and delay distributions survive `to_json`."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = None if spec is None else dataclasses.replace(spec, kwargs=plain_dict(spec.kwargs))
