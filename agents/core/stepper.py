"""The driver behind `act` and `observe`: one replicate, one step at a time."""

import threading
from collections import Counter, defaultdict
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from agents.core.asking import IMMEDIATE, Decisions
from agents.core.contract import READS
from agents.core.history import History
from agents.core.interface import OBSERVED_FIRST
from agents.core.port import Port
from agents.core.reading import Lesson, ObservationReader, read_lesson, read_outcome
from agents.core.replay import refuse_unteachable, replay
from agents.core.task_states import TaskStates
from seqtask_envs.model.info_keys import own_entries
from seqtask_envs.model.log import Log
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.wrapped_tasks import ResetSteps
from seqtask_envs.runtime.streams import STRIDE, Word
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.cautions import Once
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation

ACTIONS_MAY_GO_UNPLAYED = ContextVar(
    "actions_may_go_unplayed", default=False
)  # inside an agent that explores

_SUSPICIOUS_STREAK = 50


class Decision(NamedTuple):
    """It names its own task, so that it can be learnt from whichever task is in force by then."""

    task: int
    group: int
    features: Floats | None
    action: int
    probabilities: Floats | float | None  # None while the whole decision still lies in its port's arrays
    stream: np.uint64 | None = None


class PythonBase(Protocol):
    """A plain Python agent inside this one, which needs the env's own observations and `info`."""

    def prepare(self, observation: Observation, group: int, acting: bool) -> bool:
        """Returns whether exact probabilities can follow."""

    def follow(
        self, action: int, observation: Observation, reward: float, ends: tuple[bool, bool], info: Info
    ) -> None: ...

    def warm_start(self, log: Log) -> None: ...

    def hold(self, every: int) -> None:
        """Have what it learns change its decisions only after each `every` rounds."""


class Stepper:
    """Each public method holds a lock, and checks all its input before it changes anything."""

    def __init__(self, states: TaskStates, python_base: PythonBase | None = None) -> None:
        self._states = states
        self.python_base = python_base
        self._lock = threading.RLock()
        self._ports: dict[int, tuple[Port, ObservationReader]] = {}
        self._decision: Decision | None = None
        self._overlaps = False  # whether an unobserved decision was followed by a different one
        self._between_episodes = False  # a loop may then act on the last observation, and drop that action
        # For each action that `info` has never reported as itself, how often it reported each other one instead
        self._replacements: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._played_as_chosen: set[int] = set()
        self._info_keys = states.tasks[0].info_keys
        self._reset_steps = ResetSteps("resets" in states.tasks[0].altered)
        self._reads_action = "actions" not in states.tasks[0].altered
        self._checks = [each.algorithm.check_reward for each in states.chain()]
        self._has_tasks = len(states.tasks) > 1
        self._n_outcomes = states.n_outcomes
        self._history = History(states) if states.carries_rows and self._has_tasks else None
        self._once = Once()

    def __getstate__(self) -> dict[str, object]:
        with self._lock:
            self._set_aside()
        return {**vars(self), "_lock": None, "_ports": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _port(self) -> tuple[Port, ObservationReader]:
        """Of the task in force."""
        states = self._states
        found = self._ports.get(states.index)
        if found is None:
            if states.block is not None:  # it was built beside an agent that a simulator runs
                states.begin()
            task = states.tasks[states.index]
            reads = {each.algorithm.traits.reads for each in states.chain()}
            reader = ObservationReader(task, next(kind for kind in READS if kind in reads))
            if reader.ignores:
                self._once.warn(
                    f"{states.name} reads only Discrete observations, so it ignores these ({task.observation_space}) "
                    "and acts alike at all of them; gymnasium.wrappers.DiscretizeObservation makes them Discrete"
                )
            port = Port(
                states.name,
                states.state,
                task,
                states.streams,
                np.zeros(1, np.int64),
                room=8,
                n_outcomes=self._n_outcomes,
            )
            found = self._ports[states.index] = port, reader
        return found

    def _set_aside(self) -> None:
        """Before a port's arrays are used for anything but the pending decision."""
        decision = self._decision
        if decision is not None and decision.probabilities is None:
            decisions = self._ports[decision.task][0].decisions
            self._decision = decision._replace(
                probabilities=decisions.answer.copy(), stream=decisions.spent[0]
            )

    def act(self, observation: Observation) -> int:
        with self._lock:
            index = self._states.index
            port, reader = self._ports.get(index) or self._port()
            group = reader.group(observation)
            features = reader.features(observation) if reader.columns else None
            if self._decision is not None:
                self._set_aside()
            if self.python_base is not None:
                self.python_base.prepare(observation, group, acting=True)
            if features is not None:
                port.decisions.features[:, 0] = features
            action = port.run(port.decide, group)
            earlier = self._decision
            self._decision = Decision(index, group, features, action, None)
            if earlier is not None and not self._between_episodes:
                self._overlaps |= (earlier.group, earlier.action) != (group, action) or features is not None
            return action

    def reseed(self, seeds: list[int]) -> None:
        """See `TaskStates.reseed`."""
        with self._lock:
            self._states.reseed(seeds)
            self._ports = {}
            self._decision = None

    def draw(self, observation: Observation, stream: Word) -> tuple[int, Floats | None]:
        """An action from this position of a random stream, and its law. No `observe` is to follow."""
        with self._lock:
            port, reader = self._port()
            group = reader.group(observation)
            features = reader.features(observation)
            self._set_aside()
            if features is not None:
                port.decisions.features[:, 0] = features
            self._states.streams[0] = stream
            action = port.run(port.decide, group)
            return action, port.decisions.answer[:, 0].copy() if self._states.exact else None

    def teach_checked(self, decision: Decision, reward: float) -> None:
        """The decision must fit the task in force."""
        with self._lock:
            self._set_aside()
            self._learn(self._port()[0], decision, (IMMEDIATE, reward, (reward,), ()))

    def probabilities(self, observation: Observation) -> Floats | None:
        with self._lock:
            port, reader = self._port()
            group = reader.group(observation)
            if not self._states.exact:
                return None
            features = reader.features(observation)
            if self.python_base is not None and not self.python_base.prepare(
                observation, group, acting=False
            ):
                return None
            self._set_aside()
            if features is not None:
                port.decisions.features[:, 0] = features
            port.run(port.ask, group)
            return port.decisions.answer[:, 0].copy()

    def set_task(self, phase: int | str) -> None:
        with self._lock:
            self._states.enter(phase)
            if self._history is not None:
                self._history.catch_up()

    def warm_start(self, log: Log) -> None:
        with self._lock:
            if self.python_base is not None:
                self.python_base.warm_start(log)
                return
            refuse_unteachable(self._states)
            self._port()
            replay(self._states, [log])

    def teach(
        self, observation: Observation, action: int, reward: float, probabilities: ArrayLike | None
    ) -> None:
        with self._lock:
            states = self._states
            if self.python_base is not None:
                raise InputError(
                    "a plain Python agent learns only from its own last action, so it cannot be taught"
                )
            if self._n_outcomes or self._history is not None:
                raise InputError(
                    f"{states.name} learns from the outcomes in info, which only observe is given"
                )
            _, reader = self._port()
            n_actions = states.tasks[states.index].n_actions
            action = checks.index("action", action, n_actions)
            law: Floats | float = np.nan
            if probabilities is not None:
                law = checks.distribution("probabilities", probabilities, "action", length=n_actions)[:, None]
                if law[action] == 0:
                    raise InputError(f"probabilities: action {action} was taken, so it had some chance")
            elif any(each.algorithm.traits.needs_propensities for each in states.chain()):
                raise InputError(
                    f"{states.name} weights each reward by its propensity, so give the probabilities"
                )
            decision = Decision(
                states.index, reader.group(observation), reader.features(observation), action, law
            )
            self.teach_checked(decision._replace(stream=states.streams[0]), checks.reward("reward", reward))
            states.streams += STRIDE

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        with self._lock:
            decision = self._decision
            if decision is None:
                raise InputError(OBSERVED_FIRST)
            states = self._states
            whole_info = info
            if self._info_keys is not None:
                info = own_entries(info, self._info_keys)
            if self._overlaps:
                self._refuse_overlap(decision, info)
            scored_under = coming = decision.task
            if self._has_tasks:
                scored_under = checks.index(
                    'info["task"]', info.get("task", decision.task), len(states.tasks)
                )
                unchanged = scored_under if "task" in info else states.index
                coming = phase_index(info.get("next_task", unchanged), len(states.tasks))
            if not (
                self._reset_steps.possible and self._reset_steps.is_one(reward, terminated or truncated, info)
            ):
                played = info.get("action", decision.action)
                if (
                    type(played) is not int
                    or played != decision.action
                    or played not in self._played_as_chosen
                ):
                    checks.reward("reward", reward)  # before anything is counted
                    decision = self._as_played(decision, played)
                if states.meanings[scored_under] == states.meanings[decision.task]:
                    self._learn_from(decision, reward, info)
                if self.python_base is not None:
                    self.python_base.follow(
                        decision.action, observation, reward, (terminated, truncated), whole_info
                    )
            self._decision = None
            self._overlaps = False
            self._between_episodes = terminated or truncated
            if coming != states.index:
                self.set_task(coming)

    def _refuse_overlap(self, decision: Decision, info: Info) -> None:
        """After several calls of `act`, go on only if `info` shows that the step was the last decision's."""
        task = self._states.tasks[decision.task]
        is_confirmed = self._reads_action and np.array_equal(info.get("action"), decision.action)  # type: ignore[arg-type]
        if is_confirmed and task.n_groups > 1:
            context = checks.index('info["context"]', info.get("context", 0), task.n_contexts)
            is_confirmed = "context" in info and task.groups[context] == decision.group
        if not (is_confirmed or ACTIONS_MAY_GO_UNPLAYED.get()):
            self._decision = None
            self._overlaps = False
            raise InputError(
                f"{self._states.name}.act was called more than once before observe, so it cannot tell which decision "
                "earned this reward, and has learnt nothing from it. Where decisions overlap, give each outcome to "
                "teach, or use LiveAgent; to act without learning, use copy.deepcopy(agent)"
            )

    def _as_played(self, decision: Decision, reported: object) -> Decision:
        """`info["action"]` is credited, unless a wrapper is known to rename the actions."""
        if not self._reads_action:
            return decision
        played = checks.index('info["action"]', reported, self._states.tasks[0].n_actions)
        if played == decision.action:
            self._played_as_chosen.add(played)
            return decision
        if decision.action not in self._played_as_chosen and not ACTIONS_MAY_GO_UNPLAYED.get():
            self._replacements[decision.action][played] += 1
            if self._is_always_replaced(played):
                raise InputError(
                    f'info["action"] always reports another action than the one that {self._states.name} chose, so a '
                    "wrapper seems to rename the actions. Make it a gymnasium.ActionWrapper, and build the agent from "
                    "the wrapped env; to learn from someone else's actions, use teach"
                )
            # If a safety rule always overrides an action, the agent must learn what choosing that action earns.
            if self._is_always_replaced(decision.action):
                return decision
        return decision._replace(action=played, probabilities=np.nan)

    def _is_always_replaced(self, action: int) -> bool:
        """Whether one other action has been played in its place every time, and often."""
        others = self._replacements.get(action, Counter())
        return (
            action not in self._played_as_chosen and len(others) == 1 and others.total() >= _SUSPICIOUS_STREAK
        )

    def _learn_from(self, decision: Decision, reward: float, info: Info) -> None:
        """The decision's own task is put in force meanwhile."""
        states = self._states
        present = states.index
        if present != decision.task:
            self.set_task(decision.task)
        try:
            port, reader = self._ports.get(decision.task) or self._port()
            lesson = read_lesson(states, decision.task, reader, reward, info)
            if self._n_outcomes:
                port.feedback.contexts[0], port.feedback.outcomes[:, 0] = read_outcome(
                    states.name, states.tasks[decision.task], self._n_outcomes, decision.group, info
                )
            if self._history is not None:
                self._keep(self._history, port, decision, lesson, info)
            self._learn(port, decision, lesson)
        finally:
            if present != decision.task:
                self.set_task(present)

    def _keep(self, history: History, port: Port, decision: Decision, lesson: Lesson, info: Info) -> None:
        history.check(info)
        for check in self._checks:
            check(lesson[1])
        law = port.decisions.answer if decision.probabilities is None else decision.probabilities
        known = np.ravel(law) if np.ndim(law) and self._states.exact else None
        history.add(decision.group, decision.features, decision.action, known, lesson[1], info)

    def _learn(self, port: Port, decision: Decision, lesson: Lesson) -> None:
        """The decision must be of the task in force."""
        kind, reward, arrivals, origins = lesson
        for check in self._checks:
            for arrival in arrivals:
                check(arrival)
        if decision.probabilities is not None:
            _put_back(port.decisions, decision)
        count = len(arrivals)
        if count > 1 and count > port.feedback.arrivals.lanes.size:
            port.make_room(2 * count)
        self._states.has_learnt = True
        feedback = port.feedback
        feedback.kind[0] = kind
        feedback.rewards[0] = reward
        if count == 1:
            feedback.arrivals.rewards[0] = arrivals[0]
        else:
            feedback.arrivals.rewards[:count] = arrivals
        for place, (group, action, features) in enumerate(origins):
            feedback.arrivals.observations[place] = group
            feedback.arrivals.actions[place] = action
            if features is not None:
                feedback.arrivals.features[place] = features
        port.run(port.agent, count)


def _put_back(decisions: Decisions, decision: Decision) -> None:
    decisions.observations[0] = decision.group
    decisions.actions[0] = decision.action
    if decision.stream is not None:
        decisions.spent[0] = decision.stream
    decisions.probabilities[...] = decision.probabilities
    if decision.features is not None:
        decisions.features[:, 0] = decision.features
