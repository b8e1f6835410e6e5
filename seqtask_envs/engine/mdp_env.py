"""`MDPEnv`, the Gymnasium env in which one episode is one episode of a finite MDP."""

import math
from dataclasses import replace
from typing import SupportsIndex

import gymnasium as gym
import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.engine import rendering
from seqtask_envs.engine.delay_line import DelayLine
from seqtask_envs.engine.delay_queue import DELIVER, SEND
from seqtask_envs.engine.infos import OneEnv, describe_arrivals, parts_of
from seqtask_envs.engine.mdp_dynamics import BEGIN, Walker, make_mdp_world, make_walker, walk
from seqtask_envs.engine.scored_env import ScoredEnv
from seqtask_envs.jit import Linked
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.schedule import NEVER, Schedule, phase_index
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Words
from seqtask_envs.support.spaces import Discrete, Info, Observation
from seqtask_envs.support.warnings import warn

_ONE_ENV = OneEnv()
_NO_ARRIVALS = np.zeros(0, np.int64), np.zeros((1, 0))
_MOST_SEEDED_EPISODES = 100  # in a row, before a loop is taken to seed every reset


def line_for_returns(delay: DelayModel, seeds: Words) -> DelayLine:
    """Return the line that carries one env's returns under `delay`, with a round for each episode."""
    return DelayLine(delay, seeds, np.zeros(1, np.int64), np.zeros((1, 1)), fields=1, depth=0)


def _with_bounded_means(task: Task, problem: Problem) -> Task:
    """Return `task` with a `reward_range` that holds every step's mean reward in the Gaussian `problem`.

    An agent cannot know when to stop exploring without such a bound. It is 0 to 1 if that will do, and is otherwise
    widened to a power of 2, so that it gives away no mean.
    """
    means = problem.state_rewards(task)
    low, high = (2.0 ** math.ceil(math.log2(max(end, 1))) for end in (-means.min(), means.max()))
    return task.replace(reward_range=(-low if means.min() < 0 else 0.0, high))


class MDPEnv(ScoredEnv):
    """The base class of `TwoTaskMDP-v0` and `DelayedMDP-v0`: a finite MDP whose episodes all have the same length.

    The schedule and the delay count episodes. Their count, the task and the returns in flight carry over a reset that
    has no seed.

    Args:
        schedule: The hidden MDP, and the tasks that are played on it in turn.
        delay: How each episode's return is delayed, or None if each step's reward comes at once.
        render_mode: `"ansi"`, `"rgb_array"` or None.
        columns: How many states are drawn side by side; by default they fill a square.

    Attributes:
        episodes: The number of episodes that have ended since the last reset with a seed.
        observation: The last observation that `reset` or `step` returned.
        true_reward: What the last step earned, before any delay. It is for measuring, and no agent may read it.
    """

    def __init__(
        self,
        schedule: Schedule,
        delay: DelayModel | None,
        render_mode: str | None,
        columns: int | None = None,
    ) -> None:
        super().__init__(schedule, delay, render_mode)
        self._stages = schedule.problem.stages
        self._states = len(schedule.problem.weights)
        self.observation_space = Discrete(self._stages * self._states)
        self.columns = columns or math.ceil(math.sqrt(self._states))
        self.observation = 0
        self.true_reward = 0.0
        self._seeded_episodes = 0

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Replace the `schedule` and the `delay` model, as wrappers do. The env needs a reset afterwards."""
        if schedule.problem.noise == "gaussian":
            tasks = tuple(_with_bounded_means(task, schedule.problem) for task in schedule.tasks)
            schedule = replace(schedule, tasks=tasks)
        super().reconfigure(schedule, delay)
        self._worlds = [make_mdp_world(schedule.problem, task) for task in schedule.tasks]
        self._walker: Walker | None = None
        self._line: DelayLine | None = None
        self._stage: int | None = None  # of the next step, while an episode is under way
        self._visits = np.zeros(len(schedule.problem.weights), np.int64)
        self.episodes = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Start an episode, and return its first observation and an `info` that names its task.

        Args:
            seed: Seeds the states, outcomes and delays, and starts the run afresh: at its first task, with no return
                in flight. Without a seed the run goes on, and an episode that is left unfinished counts as ended.
            options: Accepted as Gymnasium requires, and not used.
        """
        seeds = self._seeds_at_reset(seed)
        if seeds is not None:
            self._start_run(seeds)
        elif self._stage:
            self._end_episode(SEND)
        self._stage = 0
        self._return = 0.0
        self.observation = self._state = self._walks[0].run(BEGIN)
        return self._state, {"next_task": self.task_index}

    def _start_run(self, seeds: Words) -> None:
        self._seeded_episodes = self._seeded_episodes + 1 if self.episodes == 1 else 0
        will_switch = self._pinned is None and any(0 < start < NEVER for start in self.schedule.starts)
        is_delayed = self.delay_model is not None and self.delay_model.holds_back
        if self._seeded_episodes == _MOST_SEEDED_EPISODES and (will_switch or is_delayed):
            missed = "late returns never arrive" if is_delayed else "the later task never begins"
            warn(
                f"every reset has had a seed, and a seed starts the run afresh, so {missed}. To train an agent, seed "
                "only the first reset"
            )
        self._walker = make_walker(seeds, self.schedule.problem.n_outcomes)
        self._walks = [Linked(walk, world, self._walker) for world in self._worlds]
        self._line = None if self.delay_model is None else line_for_returns(self.delay_model, seeds)
        self._visits[:] = 0
        self.episodes = 0

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, Info]:
        """Play `action`, and return the next observation, the reward, `terminated`, `truncated` and `info`."""
        if self._walker is None or self._stage is None:
            raise gym.error.ResetNeeded("call reset() before the first step, and after an episode has ended")
        index = self.task_index
        played = self._worlds[index].played.item(self._state, checks.index("action", action, self._n_actions))
        info: Info = {"context": self.observation, "action": played, "task": index}
        self._visits[self._state] += 1
        self._state = self._walks[index].run(played)
        outcome = self._walker.record[1:].copy()
        task = self.schedule.tasks[index]
        reward = float(task.score(outcome)) if task.weights is None else self._walker.record.item(0)
        self.true_reward = reward
        self._return += reward
        self._stage += 1
        terminated = self._stage == self._stages
        self.observation = observation = min(self._stage, self._stages - 1) * self._states + self._state
        ended = self.count_step() or terminated
        if ended:
            self._end_episode(SEND + DELIVER)
        info["next_task"] = self.task_index
        if self._line is None:
            info["outcome"] = outcome
            return observation, reward, terminated, False, info
        arrivals = self._line.arrivals() if ended else _NO_ARRIVALS
        reward, arrived = describe_arrivals(_ONE_ENV, *arrivals, parts_of(self._line.model.mode))
        return observation, reward, terminated, False, info | arrived

    def _end_episode(self, request: int) -> None:
        """Count the episode, and hand its return to the delay line, if there is one, with this `request`."""
        self._stage = None
        self.episodes += 1
        if self._line is not None:
            self._line.records[0] = self._return
            self._line.exchange(request)

    def render(self) -> rendering.Frame | None:
        """Return text or an image of the visits to each state and of the present one, as `render_mode` says."""
        if self.render_mode is None:
            return None
        state = None if self._walker is None else self._state
        view = rendering.MDPView(
            self.schedule, self.episodes, self.task_index, self._visits, state, self.columns
        )
        return rendering.draw_mdp(view, self.render_mode)

    @property
    def task_index(self) -> int:
        """The index of the task of the next step."""
        return self.schedule.index_at(self.episodes) if self._pinned is None else self._pinned

    @property
    def pending(self) -> int:
        """The number of returns in flight."""
        return self._line.pending if self._line else 0

    @property
    def lost(self) -> int:
        """The number of returns since the last seeded reset that will never arrive."""
        return self._line.lost if self._line else 0

    def set_phase(self, phase: int | str | None) -> Observation:
        """Hold one task from now on, across resets, whatever the schedule says.

        Args:
            phase: An index, `"online"` or `"deploy"`. None returns to the schedule.

        Returns:
            The pending observation, or None if no episode is under way.
        """
        self._pinned = None if phase is None else phase_index(phase, len(self.schedule.tasks))
        return None if self._stage is None else self.observation

    def action_masks(self) -> Bools:
        """Return which actions are allowed in the present state, as sb3-contrib's `MaskablePPO` expects."""
        return np.array(self.task.allowed[0 if self._walker is None else self._state])
