"""Telling an agent that its task has changed."""

from agents.core.driven_agent import DrivenAgent, tasks_known_to
from seqtask_envs.model.task import Task


class TaskAnnouncer:
    """A driven agent is given the task's index. Any other is given the `Task`, if it has `begin_task`."""

    def __init__(self, agent: object, tasks: tuple[Task, ...], index: int = 0) -> None:
        self._agent = agent
        self._tasks = tasks
        self._index = index

    def announce(self, index: int) -> None:
        """It does nothing if that task is in force already, or is not one of the tasks."""
        agent = self._agent
        if len(self._tasks) == 1:  # nothing can change, and another library's "next_task" may be anything
            return
        if isinstance(agent, DrivenAgent):
            if index != agent._task_states.index and index in range(len(tasks_known_to(agent))):
                agent.set_task(index)
        elif index != self._index and index in range(len(self._tasks)):
            self._index = index
            if hasattr(agent, "begin_task"):
                agent.begin_task(self._tasks[index])
