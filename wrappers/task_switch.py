"""`TaskSwitch`: a sequence of tasks on one env."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.alterations import repeats_steps
from seqtask_envs.model.schedule import NEVER, Tasks, make_task, phase_index, switch_rounds, task_list
from seqtask_envs.model.stacks import (
    InfoWriter,
    StackInfo,
    only_resets_next,
    repeated_steps_error,
    time_limit,
)
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import resets_in_steps, tasks_of
from seqtask_envs.scoring.published_models import PossibleSteps
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, VectorEnv, layers
from wrappers.core.stack import Transition, Wrapper, delay_layers, own_env
from wrappers.core.switching import ForeignTasks, SwitchWatch

CLOCKS = ("episode", "total")


def install_tasks(
    env: Env | VectorEnv, tasks: Tasks, at: int | Sequence[int] | None, clock: str
) -> tuple[int, ...]:
    """Give `tasks` to the seqtask env inside `env`, if there is one, and return the round at which each starts.

    The arguments are those of `TaskSwitch`.
    """
    carries_clock = checks.choice("clock", clock, CLOCKS) == "total"
    own = own_env(env)
    if len(delay_layers(env)) > (own is not None and own.delay_model is not None):
        raise InputError(
            "TaskSwitch must go inside any delay, as in DelayedReward(TaskSwitch(env, ...), ...): a task scores "
            "an outcome when it is earned, and a delayed env no longer shows it."
        )
    starts = switch_rounds(at, len(task_list(tasks)))
    if own is None:
        return starts
    old = own.schedule
    is_episodic = isinstance(own, MDPEnv)  # its rounds are episodes, so they are always counted across resets
    carries_clock |= is_episodic
    if old.rounds <= starts[-1] < NEVER and not carries_clock:
        raise InputError(
            f"at: round {starts[-1]:,} is not within the env's episode of {old.rounds:,} rounds; "
            'to count across episodes, pass clock="total"'
        )
    known = {
        "horizon": old.rounds,
        "deploy_horizon": old.tasks[0].deploy_horizon,
        "models": old.tasks[0].models,
        "features": old.tasks[0].features,
        "mdp": old.tasks[0].mdp,
    }
    new = tuple(make_task(old.problem, spec, f"tasks[{i}]", **known) for i, spec in enumerate(tasks))
    whole_returns = new[0].mdp is not None and new[0].mdp.whole_returns
    if whole_returns and not all(task.weights is not None and task.allowed.all() for task in new):
        raise InputError(
            "tasks: in an MDP that pays whole returns, a task may change only the reward's weight"
        )
    schedule = replace(
        old,
        tasks=new,
        starts=starts,
        online_rounds=old.rounds,
        deploys=not whole_returns,
        carries_clock=carries_clock,
    )
    own.reconfigure(schedule, own.delay_model)
    return starts


def watch_switches(env: Env | VectorEnv, starts: Sequence[int], clock: str) -> SwitchWatch:
    """Return a `SwitchWatch` for tasks of `env` that start at the rounds `starts`, as `clock` counts them.

    The watch counts steps, and a round of our MDPs has several.
    """
    own = own_env(env)
    if isinstance(own, MDPEnv):  # no time limit keeps its switch from coming, and it watches for seeds itself
        starts = ()
    stages = 1 if own is None else own.schedule.problem.stages
    return SwitchWatch([start * stages for start in starts], clock == "total")


class TaskSwitch(Wrapper, InfoWriter):
    """Changes an env's task (its reward, its policy class or its allowed actions) on a schedule or on demand.

    On a seqtask env the tasks replace the env's own, and its exact scoring follows them.

    Args:
        env: A seqtask env, or any env that reports an outcome vector in `info` or as its reward.
        tasks: The tasks, as dicts with any of `reward`, `policy_class` and `actions`; on `FeatureBandit-v0`, also
            `columns`, `form` and `depth`.
        at: The round at which each task after the first starts, or one length for all the tasks. With None, the first
            task holds until `set_phase` is called.
        outcome_key: The key of `info` under which another library's env gives its outcomes. By default they are
            `info["outcome"]` if that is a vector of numbers, and otherwise the env's reward.
        clock: `"episode"` counts rounds from each reset, and `"total"` from the last reset with a seed. In
            `TwoTaskMDP-v0` and `DelayedMDP-v0` a round is an episode, and the count always goes on across resets.

    Example:
        >>> import gymnasium as gym
        >>> env = gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]])
        >>> env = TaskSwitch(env, [{"reward": [1, 0]}, {"reward": [0, 1]}], at=2)
        >>> observation, info = env.reset(seed=0)
        >>> [env.step(0)[1] for _ in range(4)]
        [1.0, 1.0, 0.0, 0.0]
    """

    def __init__(
        self,
        env: Env,
        tasks: Tasks,
        at: int | Sequence[int] | None = None,
        outcome_key: str | None = None,
        clock: str = "episode",
    ) -> None:
        super().__init__(env, tasks=tasks, at=at, outcome_key=outcome_key, clock=clock)
        starts = install_tasks(env, tasks, at, clock)
        self._carries_clock = clock == "total"
        self._foreign = (
            None if own_env(env) else ForeignTasks(env, tasks, starts, outcome_key, self._carries_clock)
        )
        if self._foreign is None and outcome_key not in (None, "outcome"):
            raise InputError("outcome_key is for another library's env; a seqtask env has its own outcomes")
        self._resets_itself = resets_in_steps(env)
        # On our envs the rounds are counted inside, so they are this wrapper's steps unless some are repeated.
        counts_alike = self._foreign is not None or not any(map(repeats_steps, layers(env)))
        self._watch = watch_switches(env, starts if counts_alike else (), clock)
        self._watch.check_limit(time_limit(env))

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what `info` holds outside this wrapper, given that it holds `inner` inside. For internal use.

        :meta private:
        """
        return inner if self._foreign is None else self._foreign.stack

    def seqtask_rewrite(self, steps: PossibleSteps, index: int) -> PossibleSteps:
        """Return the possible `steps` of another library's finite env with the rewards of the task `index`.

        :meta private:
        """
        assert self._foreign is not None
        return self._foreign.rewrite(steps, index)

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks in order, as agents are told them."""
        return self._foreign.tasks if self._foreign else tasks_of(self.env)[0]

    @property
    def task_index(self) -> int:
        """The index of the next step's task."""
        return self._foreign.index if self._foreign else int(self.env.get_wrapper_attr("task_index"))

    def set_phase(self, phase: int | str | None) -> Observation:
        """Hold a task from now on, across resets.

        Args:
            phase: The task's index, `"online"` for the first or `"deploy"` for the last. None returns to the schedule.

        Returns:
            The pending observation under that task's policy class, or None if no episode has begun.
        """
        if self._foreign is None:
            return self.env.get_wrapper_attr("set_phase")(phase)
        self._foreign.pinned = None if phase is None else phase_index(phase, len(self.tasks))
        return None if self._foreign.observation is None else self._foreign.shown()

    def action_masks(self) -> Bools:
        """Return flags that say which actions both the task and the env allow at the pending observation."""
        if self._foreign is None:
            return np.asarray(self.env.get_wrapper_attr("action_masks")())
        if not self.env.has_wrapper_attr("action_masks"):
            return self._foreign.mask()
        own = np.asarray(self.env.get_wrapper_attr("action_masks")(), bool)
        return np.asarray(own & self._foreign.mask())

    def _holds_phase(self) -> bool:
        held = self.env.get_wrapper_attr("held_phase") if self._foreign is None else self._foreign.pinned
        return held is not None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the env with `seed` and `options`, and restart the count of rounds as `clock` says."""
        self.look_outwards()
        generator = self.np_random if self._foreign is None else None
        observation, info = self.env.reset(seed=seed, options=options)
        # Our envs keep the clock themselves, so a seed from a wrapper inside this one restarts it too.
        seeded = seed is not None or (self._foreign is None and self.np_random is not generator)
        self._watch.reset((seeded or not self._carries_clock) and not self._holds_phase())
        return (
            (observation, info) if self._foreign is None else self._foreign.reset(observation, info, seeded)
        )

    def step(self, action: Action) -> Transition:
        """Play `action`, and return the step with the reward and the observation that the tasks give it."""
        foreign = self._foreign
        cut = self.count_step()
        if self._resets_itself and only_resets_next(self.env):
            observation, reward, terminated, truncated, info = self.env.step(action)
            if reward != 0:  # real steps followed the reset
                raise repeated_steps_error("A wrapper", "TaskSwitch")
            if foreign is not None:
                observation, info = foreign.reset(observation, info, seeded=False)
            return observation, 0.0, terminated, truncated, info
        if foreign is None or foreign.observation is None:
            result: Transition = self.env.step(action)  # type: ignore[assignment]
        else:
            result = foreign.step(self.env, action, cut)
        self._watch.step(bool(result[2]), bool(result[3]), cut)
        return result
