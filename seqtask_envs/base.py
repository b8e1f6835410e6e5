"""The Gymnasium env that every id is made from."""

import dataclasses
import inspect
from collections.abc import Iterable
from typing import Any, Self

import gymnasium as gym
import numpy as np

from seqtask_envs import checks, rendering
from seqtask_envs.arrays import Bools, Floats
from seqtask_envs.arrivals import describe
from seqtask_envs.delays.line import DelayModel
from seqtask_envs.engine import Engine
from seqtask_envs.regret import Scorer, policy_table
from seqtask_envs.schedule import Schedule, phase_index
from seqtask_envs.streams import seed_words
from seqtask_envs.task import Task

Step = tuple[int, float, bool, bool, dict[str, Any]]


def told(tasks: Iterable[Task], delay: DelayModel | None) -> tuple[Task, ...]:
    """The tasks with the stated delay model added, and never the true one."""
    if delay is None:
        return tuple(tasks)
    return tuple(task.replace(delay=delay.stated, feedback=delay.mode) for task in tasks)


class PlainSpec:
    """Keeps the keywords of an env's spec as plain data, so that arrays and delay laws survive `to_json`."""

    _spec: Any = None

    @property
    def spec(self) -> Any:
        return self._spec

    @spec.setter
    def spec(self, spec: Any) -> None:
        self._spec = spec and dataclasses.replace(spec, kwargs=checks.plain(spec.kwargs))


class BanditEnv(PlainSpec, gym.Env[int, int]):
    """A schedule of tasks on a hidden problem, with exact scoring.

    Observation:
        The context's group under the policy class in force; 0 if the class is context-free.
    Action:
        An index. A forbidden action is replaced by the first allowed one.
    Reward:
        The task's mapping of the outcome vector; under delay, the sum of what arrived.
    Episode end:
        Truncated at the horizon, never terminated.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        """Names the nearest keyword to an unknown one, which Python's own error does not."""
        if keywords:
            known = inspect.signature(cls.__init__).parameters
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
                checks.keys(cls.__name__, keywords, list(known)[1:])
        return super().__new__(cls)

    def __init__(self, schedule: Schedule, delay: DelayModel | None, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.schedule, self.delay_model = schedule, delay
        contexts, self._n_actions = schedule.problem.means.shape[:2]
        self.observation_space = gym.spaces.Discrete(contexts)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(self._n_actions)  # type: ignore[assignment]
        self._pinned: int | None = None
        self._engine: Engine | None = None
        self._pulls = [0] * self._n_actions
        self._last_reward = 0.0

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Change the schedule or delay model, as wrappers do. The env needs a reset afterwards."""
        self.schedule, self.delay_model, self._engine, self._pinned = schedule, delay, None, None

    def set_delay_model(self, model: DelayModel) -> None:
        self.reconfigure(self.schedule, model)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, Any]:
        super().reset(seed=seed)
        if options and "phase" in options:
            self.set_phase(options["phase"])
        if seed is not None or self._engine is None:
            seeds = seed_words(int(self.np_random.integers(2**63)) if seed is None else seed)
            self._engine = Engine(self.schedule, self.delay_model, seeds, self._pinned)
        else:
            self._engine.restart()
        self._pulls, self._last_reward = [0] * self._n_actions, 0.0
        return self._engine.lanes.observations.item(0), {"next_task": self._engine.index}

    def step(self, action: Any) -> Step:
        engine = self._engine
        if engine is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        lanes, task = engine.lanes, engine.index
        lanes.actions[0] = checks.index("action", action, self._n_actions)
        truncated = engine.step()
        played = lanes.actions.item(0)
        self._pulls[played] += 1
        info: dict[str, Any] = {
            "context": lanes.contexts.item(0),
            "action": played,
            "task": task,
            "next_task": engine.first_index if truncated else engine.index,
        }
        if self.delay_model is None:
            reward, info["outcome"] = lanes.record.item(0), lanes.record[1:, 0].copy()
        else:
            records = lanes.record[:1] if engine.line is None else engine.line.arrivals(truncated)[1]
            reward, arrived = describe(records, self.delay_model.mode)
            info.update(arrived)
        self._last_reward = reward
        return lanes.observations.item(0), reward, False, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        clock = self._engine.clock if self._engine else 0
        draw = rendering.text if self.render_mode == "ansi" else rendering.image
        return draw(rendering.View(self.schedule, clock, self.task_index, self._pulls, self._last_reward))

    @property
    def tasks(self) -> tuple[Task, ...]:
        """What agents may know, for each phase."""
        return told(self.schedule.tasks, self.delay_model)

    @property
    def task_index(self) -> int:
        if self._engine is None or self._engine.clock >= self.schedule.rounds:
            return self.schedule.index_at(0) if self._pinned is None else self._pinned
        return self._engine.index

    @property
    def task(self) -> Task:
        """The task of the next step."""
        return self.tasks[self.task_index]

    @property
    def pending(self) -> int:
        """The number of rewards in flight."""
        return self._engine.line.pending if self._engine and self._engine.line else 0

    @property
    def lost(self) -> int:
        """The number of rewards since the last seeded reset that will never arrive."""
        return self._engine.line.lost if self._engine and self._engine.line else 0

    def set_phase(self, phase: int | str | None) -> int | None:
        """Hold a task from now on, across resets; `None` returns to the schedule.

        Returns the pending observation under the new policy class, if an episode has begun.
        """
        self._pinned = None if phase is None else phase_index(phase, len(self.schedule.tasks))
        if self._engine is None:
            return None
        self._engine.pinned = self._pinned
        self._engine.enter()
        return self._engine.lanes.observations.item(0)

    def action_masks(self) -> Bools:
        """Which actions are allowed at the pending observation."""
        group = self._engine.lanes.observations[0] if self._engine else 0
        return np.array(self.schedule.tasks[self.task_index].allowed[group])

    def _index(self, task: int | str | None) -> int:
        return self.task_index if task is None else phase_index(task, len(self.schedule.tasks))

    def scorer(self, task: int | str | None = None) -> Scorer:
        """Of a task, under the law that it starts with; by default of the task and law of the next step."""
        index, engine = self._index(task), self._engine
        if task is None and engine is not None and engine.clock < self.schedule.rounds:
            return Scorer(engine.problem, engine.task)
        return Scorer(self.schedule.problem_of(index), self.schedule.tasks[index])

    def optimal_policy(self, task: int | str | None = None) -> Floats:
        """The best policy `[context][action]` in a task's class, uniform over ties."""
        scorer = self.scorer(task)
        return scorer.optimal[scorer.task.groups]

    def regret(self, policy: Any, task: int | str | None = None) -> float:
        """One round's exact regret of a policy under a task; by default the task in force."""
        scorer = self.scorer(task)
        return float(scorer.regret(policy_table(policy, scorer.task, self._index(task))))

    def cumulative_regret(self, policy: Any, rounds: int | None = None) -> float:
        """Definition 1: the regret of a fixed policy over the online phase, or over `rounds` of it.

        An array `[round][context][action]` gives a policy for each round.
        """
        schedule, varying, total = self.schedule, checks.rank(policy) == 3, 0.0
        if rounds is None:
            rounds = len(policy) if varying else schedule.online_rounds
        for first, stop in schedule.online_stretches(checks.integer("rounds", rounds)):
            index = schedule.index_at(first)
            scorer = Scorer(schedule.problem_at(first), schedule.tasks[index])
            if varying:
                total += sum(float(scorer.regret(policy_table(p, scorer.task))) for p in policy[first:stop])
            else:
                total += (stop - first) * float(scorer.regret(policy_table(policy, scorer.task, index)))
        return total

    def simple_regret(self, policy: Any) -> float:
        """Definition 2: one round's regret under the last task."""
        return self.regret(policy, "deploy")
