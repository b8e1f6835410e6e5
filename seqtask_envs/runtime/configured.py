"""What single and vector envs share: the schedule and delay model that wrappers may replace, and a plain spec."""

import dataclasses

from gymnasium.envs.registration import EnvSpec

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.model.info_keys import ALL_KEYS, Stack
from seqtask_envs.model.posing import under_delay
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.stacks import Reporter
from seqtask_envs.model.task import Task
from seqtask_envs.support.plain import plain_table


class ConfiguredEnv(Reporter):
    schedule: Schedule
    delay_model: DelayModel | None

    _tasks: tuple[Task, ...]
    _spec: EnvSpec | None = None

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Change the schedule or delay model, as wrappers do. The env needs a reset afterwards."""
        self.schedule = schedule
        self.delay_model = delay
        self._tasks = under_delay(schedule.tasks, delay)

    def set_delay_model(self, model: DelayModel) -> None:
        self.reconfigure(self.schedule, model)

    def seqtask_reports(self, inner: Stack) -> Stack:
        tasks = self.schedule.tasks
        return Stack(
            ALL_KEYS,
            hides_columns=any(len(task.columns) < task.n_features for task in tasks),
            reward_range=tasks[0].reward_range if tasks[0].sigma is None else None,
        )

    @property
    def tasks(self) -> tuple[Task, ...]:
        """What agents may know, for each phase."""
        return self._tasks

    @property
    def spec(self) -> EnvSpec | None:
        """Its keywords are plain data, so that arrays and delay laws survive `to_json`."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = None if spec is None else dataclasses.replace(spec, kwargs=plain_table(spec.kwargs))
