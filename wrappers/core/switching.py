"""The parts of `TaskSwitch` that apply tasks to another library's env, and notice a switch that can never come."""

import bisect
from collections.abc import Mapping, Sequence

import gymnasium as gym
import numpy as np

from seqtask_envs.model.alterations import Alterations
from seqtask_envs.model.schedule import NEVER, Tasks
from seqtask_envs.model.stacks import OutcomeReader, StackInfo, describe_stack
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import resets_in_steps
from seqtask_envs.scoring.published_models import PossibleSteps
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import (
    WHOLE_OBSERVATION,
    Action,
    Discrete,
    Env,
    Info,
    Observation,
    context_of,
    index_count,
)
from seqtask_envs.support.warnings import WarnOnce
from wrappers.core.stack import Transition

_USE_TOTAL = 'to count across episodes, pass clock="total"'


class ForeignTasks:
    """Applies a sequence of tasks to the observations, actions and rewards of another library's env.

    `starts` has each task's first step, and `carries_clock` says whether those count across episodes. The other
    arguments are those of `TaskSwitch`.

    Attributes:
        pinned: The index of a task that holds whatever the clock says, or None.
        observation: The env's own pending observation, once an episode has begun.
        stack: What `info` holds once the tasks have written their entries.
    """

    def __init__(
        self, env: Env, tasks: Tasks, starts: tuple[int, ...], outcome_key: str | None, carries_clock: bool
    ) -> None:
        self._starts = starts
        inner = describe_stack(env)
        self._outcomes = OutcomeReader("TaskSwitch", inner.repeater, outcome_key)
        self._carries_clock = carries_clock
        self._space = space = env.observation_space
        self._n_actions = index_count(env.action_space)
        blank = Task(self._n_actions or 1, int(space.n) if isinstance(space, Discrete) else 1)
        blank = blank.replace(observation_space=space, action_space=env.action_space)
        posed = [blank.amend(spec, f"tasks[{i}]") for i, spec in enumerate(tasks)]
        tables = [spec if isinstance(spec, Mapping) else {} for spec in tasks]
        self._blind = [
            not isinstance(space, Discrete) and t.get("policy_class", "full") != "full" for t in tables
        ]
        if any(self._blind) and not isinstance(space, gym.spaces.Box):
            raise InputError("policy_class: only Discrete and Box observations can be hidden")
        if not self._n_actions and any("actions" in table for table in tables):
            raise InputError("actions: only a Discrete action space can be limited")
        written = {
            "context": isinstance(space, Discrete),
            "action": self._n_actions,
            WHOLE_OBSERVATION: any(self._blind),
        }
        keys = frozenset(["outcome", "task", "next_task", *(key for key in written if written[key])])
        self.stack = StackInfo(keys, hides_columns=any(self._blind))
        altered = Alterations(resets=resets_in_steps(env))
        self.tasks = tuple(task.replace(info_keys=keys, altered=altered) for task in posed)
        self.pinned: int | None = None
        self.observation: Observation = None
        self._clock = 0

    def index_at(self, clock: int) -> int:
        """Return the index of the task that holds at step `clock`."""
        return bisect.bisect_right(self._starts, clock) - 1 if self.pinned is None else self.pinned

    @property
    def index(self) -> int:
        """The index of the next step's task."""
        return self.index_at(self._clock)

    def _group(self) -> int:
        context = 0 if self.observation is None else context_of(self._space, self.observation)
        return int(self.tasks[self.index].groups[context])

    def shown(self) -> Observation:
        """Return the pending observation as the policy class in force shows it."""
        if isinstance(self._space, Discrete):
            return self._group() + int(self._space.start)
        if isinstance(self._space, gym.spaces.Box) and self._blind[self.index]:
            return np.clip(np.zeros_like(self.observation), self._space.low, self._space.high)
        return self.observation

    def mask(self) -> Bools:
        """Return flags that say which actions the task in force allows at the pending observation."""
        return np.array(self.tasks[self.index].allowed[self._group()])

    def rewrite(self, steps: PossibleSteps, index: int) -> PossibleSteps:
        """Return the env's possible `steps` with the rewards that the task `index` gives them."""
        if not self._carries_clock and any(0 < start < NEVER for start in self._starts):
            raise InputError(f"the task changes within each episode, so it has no exact scores; {_USE_TOTAL}")
        outcomes = steps.rewards[:, None] if steps.outcomes is None else steps.outcomes
        if self._outcomes.key != "outcome":
            raise InputError(
                "the outcomes come from the env's info, and its model P does not have them, so it has no exact scores; "
                "give them by wrappers.Outcomes"
            )
        return steps._replace(rewards=self.tasks[index].score(outcomes), outcomes=outcomes)

    def reset(self, observation: Observation, info: Info, seeded: bool) -> tuple[Observation, Info]:
        """Start an episode from the env's first `observation` and `info`, and return them as the task shows them.

        A `seeded` reset restarts the clock even if that is carried across episodes.
        """
        if seeded or not self._carries_clock:
            self._clock = 0
        self.observation = observation
        return self.shown(), {**info, "next_task": self.index}

    def step(self, env: Env, action: Action, cut: bool) -> Transition:
        """Play `action` in `env` under the task in force. `cut` says that an outer time limit ends the episode here."""
        index = self.index
        known: Info = {}
        if isinstance(self._space, Discrete):
            known["context"] = context_of(self._space, self.observation)
        if self._blind[index]:
            known[WHOLE_OBSERVATION] = np.array(self.observation)
        if self._n_actions:
            mask = self.mask()
            action = checks.index("action", action, self._n_actions)
            known["action"] = action = action if mask[action] else int(mask.argmax())
        self.observation, reward, terminated, truncated, info = env.step(action)
        outcome = self._outcomes.read(info)
        if outcome is None:
            outcome = np.array(reward, dtype=np.float64).ravel()
            weights = self.tasks[index].weights
            if weights is not None and outcome.size != weights.size:
                raise InputError(
                    f"tasks[{index}].reward has {weights.size} weights, but the env's reward has {outcome.size} "
                    'entries, and it gives no vector in info["outcome"]; if it uses another key, pass outcome_key'
                )
        else:
            info = {key: value for key, value in info.items() if key != self._outcomes.key}
        earned = checks.reward("the task's reward", self.tasks[index].score(outcome))
        self._clock += 1
        restarts = (terminated or truncated or cut) and not self._carries_clock
        known |= {
            "outcome": outcome,
            "task": index,
            "next_task": self.index_at(0) if restarts else self.index,
        }
        return self.shown(), earned, terminated, truncated, info | known


class SwitchWatch:
    """Follows the episodes under a `TaskSwitch`, and raises `InputError` once a scheduled switch plainly cannot come.

    Args:
        starts: The step at which each task starts.
        carries_clock: Whether those count across episodes.
    """

    def __init__(self, starts: Sequence[int], carries_clock: bool) -> None:
        self._starts = [start for start in starts if 0 < start < NEVER]
        self._carries_clock = carries_clock
        self._steps = 0  # of the present episode
        self._ended = False
        self._truncated = False
        # These describe the whole episodes in a row after each of which the clock went back to 0.
        self._total = 0
        self._longest = 0
        self._cut_at_longest = 0
        self._once = WarnOnce()

    def check_limit(self, limit: int | None) -> None:
        """Raise `InputError` if episodes of at most `limit` steps never reach some switch."""
        if limit is not None and not self._carries_clock and self._starts and self._starts[-1] >= limit:
            raise InputError(
                f"at: a task starts at step {self._starts[-1]:,} of an episode, but episodes are cut off after "
                f"{limit:,} steps; {_USE_TOTAL}"
            )

    def step(self, terminated: bool, truncated: bool, cut: bool = False) -> None:
        """Count a step, with its `terminated` and `truncated` flags. `cut` says that an outer time limit ends it."""
        if self._ended:  # the env has reset itself, which takes no seed
            self.reset(restarts_clock=not self._carries_clock)
        self._steps += 1
        self._ended = terminated or truncated
        self._truncated = (truncated or cut) and not terminated

    def reset(self, restarts_clock: bool) -> None:
        """Note a reset. `restarts_clock` is False if the count of steps goes on, or if `set_phase` holds a task."""
        steps, ended, truncated = self._steps, self._ended or self._truncated, self._truncated
        self._steps, self._ended, self._truncated = 0, False, False
        if not restarts_clock or (self._carries_clock and not ended):
            self._total = self._longest = self._cut_at_longest = 0
            return
        if steps > self._longest:
            self._longest, self._cut_at_longest = steps, 0
        self._total += steps
        self._cut_at_longest += truncated and steps == self._longest
        if self._cut_at_longest > 2:
            self.check_limit(self._longest)
        missed = [start for start in self._starts if self._longest <= start < self._total]
        if missed and self._carries_clock:
            raise InputError(
                f'clock="total" counts from the last reset with a seed, and every reset has had one, so after '
                f"{self._total:,} steps the switch at step {missed[0]:,} has not come. Seed only the first reset"
            )
        if missed:
            self._once.warn(
                f"TaskSwitch counts steps within an episode, and no episode has yet lasted until the switch at step "
                f"{missed[0]:,}; {_USE_TOTAL}"
            )
