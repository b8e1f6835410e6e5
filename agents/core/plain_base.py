"""A plain Python agent as the base of an agent that explores, such as `MixedExploration`."""

import copy

import numpy as np

from agents.core.bridge import PythonState
from agents.core.contract import Query, State, Step, Traits
from agents.core.inputs import ACTIONS_MAY_GO_UNPLAYED
from agents.core.interface import Agent, TaskAnnouncer, has_exact_probabilities, probabilities_of
from agents.core.task_states import TaskStates
from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation


class NoProbabilitiesError(Exception):
    """Raised through the kernels when the plain agent is asked for its probabilities, and returns None."""


class PlainBase(PythonState):
    """A state that passes each question on to a plain Python agent, with the env's own observation.

    The agent observes a step only if its own action was played, since it would credit the wrong action otherwise.
    One that reads `info["action"]` can set `reads_action = True` to observe them all. One that is nothing but its
    `probabilities` can set `follows_probabilities = True`, and is then never asked to act.

    Args:
        agent: The plain Python agent.
        env: An env or a `Task`, which gives the tasks.

    Attributes:
        question: The observation that `choose` is to answer for, and whether an action will be played. The agent around
            this one sets it first.
        states: The `TaskStates` that have this as their one state.
    """

    def __init__(self, agent: Agent, env: Source) -> None:
        if getattr(agent, "counts_stages", False):
            raise InputError(
                f"base: on this env {type(agent).__name__} counts the stages itself, which an agent that works step by "
                "step around it cannot follow. Put MixedExploration or CoverageExploration directly around an "
                "EpisodicAgent"
            )
        self._agent = agent
        self._own_action: int | None = None
        self._own_task = getattr(agent, "task", None)
        self._follows_probabilities = getattr(agent, "follows_probabilities", False)
        self._every = 0  # the length of a batch, or 0 without batches
        self._held = 0  # the rounds of this batch so far
        self._decider = agent  # within a batch, a copy of the agent from its start
        self.question: tuple[Observation, bool] = None, False
        tasks, index = tasks_of(env)
        self._announcer = TaskAnnouncer(agent, tasks, index)
        self.states = TaskStates(
            type(agent).__name__, tasks, index, self._start, self._enter, None, self._traits
        )
        self.states.begin()

    def _traits(self) -> Traits:
        return Traits(exact=has_exact_probabilities(self._agent), restarts_on=(), reads="nothing")

    def _start(self, task: Task, replicates: int) -> State:
        return self

    def _enter(self, state: State, task: Task) -> None:
        self._announcer.announce(self.states.tasks.index(task))
        self.hold(self._every)

    def hold(self, every: int) -> None:
        """Begin a batch, so that what the agent learns changes its decisions only after each `every` rounds."""
        self._every = every
        self._held = 0
        self._decider = copy.deepcopy(self._agent) if every else self._agent

    def choose(self, query: Query, out: Floats) -> None:
        """Write the agent's answer to `question` to `out`: its action if one will be played, or its probabilities."""
        observation, acting = self.question
        n_actions = len(out)
        if acting and not self._follows_probabilities:
            self._own_action = checks.index(
                "the base agent's action", self._agent.act(observation), n_actions
            )
            decided = self._decider.act(observation) if self._every else self._own_action
            row = np.zeros(n_actions)
            row[checks.index("the base agent's action", decided, n_actions)] = 1.0
        else:
            self._require_same_policy_class()
            probabilities = probabilities_of(self._decider, observation)
            if probabilities is None:
                raise NoProbabilitiesError
            row = checks.distribution("probabilities", probabilities, "action", length=n_actions)
        allowed = query.allowed[:, 0]
        out[:, 0] = np.where(allowed, row, 0.0)
        out[allowed.argmax(), 0] += row[~allowed].sum()  # as the env would replace a forbidden action
        if self._own_action is not None and not allowed[self._own_action]:
            self._own_action = int(allowed.argmax())

    def learn(self, step: Step) -> None:
        """Do nothing. A plain agent learns in `observe`, since it needs `info` and cannot wait for a batch to end."""

    def observe(
        self, action: int, observation: Observation, reward: float, ends: tuple[bool, bool], info: Info
    ) -> None:
        """Pass on the step in which `action` was played, if the agent can learn from it.

        `ends` are `terminated` and `truncated`, and the rest is as `env.step` returned it.
        """
        acted = self._own_action is not None
        if acted and (action == self._own_action or getattr(self._agent, "reads_action", False)):
            token = ACTIONS_MAY_GO_UNPLAYED.set(True)
            try:
                self._agent.observe(
                    observation, reward, *ends, {**info, "action": action, "own_action": action}
                )
            finally:
                ACTIONS_MAY_GO_UNPLAYED.reset(token)
        self._held += 1
        if self._held == self._every:
            self.hold(self._every)

    def warm_start(self, log: Log) -> None:
        """Give `log` to the agent's own `warm_start`."""
        if not hasattr(self._agent, "warm_start"):
            raise InputError(
                f"{type(self._agent).__name__} has no warm_start of its own, so it cannot start from a log"
            )
        self._agent.warm_start(log)

    def _require_same_policy_class(self) -> None:
        """Raise `InputError` if the agent is an offline learner that has since been fitted to another policy class."""
        own = getattr(self._agent, "task", None)
        if own is not self._own_task and isinstance(own, Task) and self._follows_probabilities:
            if own.signature("policy_class", "actions") != self.states.task.signature(
                "policy_class", "actions"
            ):
                raise InputError(
                    "the wrapped agent (base) now has another policy class or other allowed actions "
                    "than when it was wrapped, so build a new agent around it"
                )
            self._own_task = own
