"""An env that replays a log."""

from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.base import BanditEnv
from seqtask_envs.checks import InputError
from seqtask_envs.problem import Problem
from seqtask_envs.two_task import two_task_schedule
from seqtask_lab.data import notes, trial
from seqtask_lab.data.contexts import names_of
from seqtask_lab.data.observations import Reading, open_log, read_observations
from seqtask_lab.data.tables import key

_TRIAL = {"context": "age_group", "action": "reminder", "outcomes": ["attended", "satisfied"]}


class LogBandit(BanditEnv):
    """Contexts come with their frequencies in a log, and outcomes are drawn from the rows of the cell played.

    The log's means are this env's truth, however few rows they rest on.

    Observation, action, reward and episode end are those of `BanditEnv`. `context_labels` and `action_labels`
    say what the indices stand for.

    Args:
        log: A DataFrame or a file; by default the simulated trial.
        context: The context columns.
        action: The column of actions.
        outcomes: A column or an expression for each coordinate of the outcome vector.
        reward: In place of `outcomes`, if there is one.
        tasks: As in `TwoTaskBandit`; by default the first outcome and then the last. A `policy_class` may also
            list the context columns that the policy may use.
        bins: This and the arguments after it are those of `seqtask_lab.evaluate`.
    """

    def __init__(
        self,
        log: Any = None,
        context: Any = None,
        action: str | None = None,
        outcomes: Any = None,
        reward: str | None = None,
        tasks: Any = None,
        horizon: int = 200,
        deploy_horizon: int = 100,
        bins: Any = None,
        drop_missing: bool = False,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        if outcomes is not None and reward is not None:
            raise InputError("give outcomes or reward, not both")
        given = {"context": context, "action": action, "outcomes": reward if outcomes is None else outcomes}
        if log is None:
            log, given = (
                trial.PATH,
                {name: _TRIAL[name] if value is None else value for name, value in given.items()},
            )
        names, texts = names_of("context", given["context"]), names_of("outcomes", given["outcomes"])
        if not texts:
            raise InputError(
                "outcomes is needed: the columns, or expressions over them, that rewards come from"
            )
        reading = Reading(
            bins=bins, drop_missing=drop_missing, decimal=decimal, encoding=encoding, sheet=sheet
        )
        table = open_log(log, [*names, given["action"], *texts], reading)
        data = read_observations(table, names, given["action"], texts, reading)
        counts = data.sums()
        if unseen := [data.describe(*cell) for cell in np.argwhere(counts == 0)]:
            raise InputError(
                f"the log has no row to draw for {notes.some(unseen)}; use fewer context columns or bins"
            )
        problem = Problem(
            np.stack([data.sums(each.values) / counts for each in data.rewards], axis=-1),
            counts.sum(axis=1) / counts.sum(),
            "resampled",
            rows=np.column_stack([each.values for each in data.rewards])[
                np.argsort(data.cells, kind="stable")
            ],
            row_starts=np.append(0, counts.cumsum()).astype(np.int64),
        )
        self.context_names, self.context_labels, self.action_labels = (
            names,
            data.context_labels,
            data.action_labels,
        )
        tasks = [self._by_columns(task) for task in tasks] if isinstance(tasks, list | tuple) else tasks
        super().__init__(two_task_schedule(problem, tasks, horizon, deploy_horizon), None, render_mode)

    def _by_columns(self, task: Any) -> Any:
        """Turn a policy class that lists context columns into a group for each context."""
        columns = task.get("policy_class") if isinstance(task, dict) else None
        if not isinstance(columns, list | tuple) or not all(isinstance(name, str) for name in columns):
            return task
        known = [*map(key, self.context_names)]
        if stray := [name for name in columns if key(name) not in known]:
            hint = checks.suggestion(stray[0], self.context_names)
            raise InputError(f"policy_class: {stray[0]!r} is not one of the context columns; {hint}")
        places = [known.index(key(name)) for name in columns]
        return {**task, "policy_class": [repr([labels[i] for i in places]) for labels in self.context_labels]}
