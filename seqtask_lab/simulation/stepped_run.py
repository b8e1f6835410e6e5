"""Running one replicate in the Gymnasium loop, which suits any agent and any env."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from agents.core.interface import Agent, TaskAnnouncer
from seqtask_envs.model.log import Log
from seqtask_envs.model.recorder import Recorder, StepResult
from seqtask_envs.model.stacks import StackInfo, StepGuard, describe_stack, steps_taken
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.regret import MDPScorer
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, context_of
from seqtask_lab.simulation.recording import CountFeed
from seqtask_lab.simulation.run import Keeps, Tick
from seqtask_lab.simulation.true_returns import TrueReturns

_ROUNDS_PER_TICK = 256


class Replicate(NamedTuple):
    """What a `SteppedRun` is made from.

    Attributes:
        env: The env, which the run resets and steps.
        task: The task that the agent was built from.
        agent: Any agent.
        seed: Seeds the env.
        tick: Is told of the steps done.
        keeps: Whether to keep the pulls, the log and the true returns.
        feed: Counts the steps for the offline learner, if there is one that needs no log.
    """

    env: Env
    task: Task
    agent: Agent
    seed: int
    tick: Tick
    keeps: Keeps
    feed: CountFeed | None


class SteppedRun(ABC):
    """A `Run` of one replicate in the Gymnasium loop. A subclass plays and scores each round.

    Args:
        replicate: The env, the agent, and what to keep.
        new_recorder: Makes an empty recorder of the steps.
        guarded: Whether to raise `InputError` if a wrapper takes several steps for one, and so loses their `info`.

    Attributes:
        task_index: The index of the last step's task.
        returns: The episodes' true returns, if they are kept.
    """

    def __init__(self, replicate: Replicate, new_recorder: Callable[[], Recorder], guarded: bool) -> None:
        self.env, task, self.agent, seed, self._tick, keeps, self._feed = replicate
        env = self.env
        self._announcer = TaskAnnouncer(self.agent, (task, *task.following))
        self._has_tasks = len(tasks_of(env, any_actions=True)[0]) > 1
        stack = describe_stack(env) if guarded else StackInfo()
        self._guard = StepGuard(stack, "the experiment", partial(steps_taken, env))
        self._new_recorder = new_recorder
        self._records = _records(replicate)
        if self._records:
            self._recorder = new_recorder()
        self.returns = TrueReturns(env) if keeps.returns else None
        self._observation: Observation = None
        self._coming = 0  # the next step's task
        self._stage = 0  # the steps of this episode so far
        self._begin_episode(seed)
        self.task_index = self._coming
        self._clock = 0
        self._received = 0.0
        self.regret = np.zeros(1)
        self.reward = np.zeros(1)

    def advance(self, stop: int) -> None:
        """Run to the end of round `stop`."""
        while self._clock < stop:
            rounds = min(stop - self._clock, _ROUNDS_PER_TICK)
            self._play(rounds)
            if self._feed is not None:
                self._feed.add_log(self._recorder.log())
                self._recorder = self._new_recorder()
            self.reward[0] = self._received
            self._tick(rounds)

    def _play(self, rounds: int) -> None:
        for _ in range(rounds):
            self._announcer.announce(self._coming)
            self.task_index = self._coming
            self._play_round()
            self._clock += 1

    @abstractmethod
    def _play_round(self) -> None:
        """Play one round by `_step` and `_go_on`, record it, and add its regret."""

    def _step(self) -> tuple[Action, float, StepResult, Info]:
        """Take one step, and return its action, its reward, what followed, and its `info`. It does not reset."""
        action = self.agent.act(self._observation)
        taken = action if type(action) is int else copy.deepcopy(action)  # an env may write in the array
        self._guard.before_step()
        self._observation, earned, terminated, truncated, info = self.env.step(action)
        self._guard.after_step()
        if type(earned) is not float and np.size(earned) != 1:  # type: ignore[arg-type]
            raise InputError(
                f"the env's reward is a vector of {np.size(earned)} numbers; weigh them with the wrapper task_switch, "  # type: ignore[arg-type]
                "whose tasks each have a weight for every entry as their reward"
            )
        reward = checks.reward("the env's reward", earned)
        self.agent.observe(self._observation, reward, terminated, truncated, info)
        self._received += reward
        return taken, reward, StepResult(self._observation, terminated, truncated), info

    def _go_on(self, sequel: StepResult, info: Info) -> None:
        """Reset the env if the step with this `sequel` and `info` ended an episode, and note the next step's task."""
        if sequel.terminated or sequel.truncated:
            if self._records:
                self._recorder.end_episode()
            if self.returns is not None:
                self.returns.end_episode()
            self._begin_episode(None)
            return
        self._stage += 1
        if self._has_tasks:
            self._coming = info.get("next_task", 0)

    def _begin_episode(self, seed: int | None) -> None:
        self._observation, info = self.env.reset() if seed is None else self.env.reset(seed=seed)
        self._coming = info.get("next_task", 0) if self._has_tasks else 0
        self._stage = 0
        if self.returns is not None:
            self.returns.begin_episode()

    def pulls(self) -> Floats:
        """Return how often each action has been played, as `[1][action]`."""
        log = self._recorder.log()
        return np.bincount(log.actions, minlength=log.probabilities.shape[1])[None].astype(np.float64)

    def log(self, lane: int) -> Log:
        """Return the log so far. The only `lane` is 0."""
        return self._recorder.log()


def _records(replicate: Replicate) -> bool:
    return replicate.keeps.log or replicate.keeps.pulls or replicate.feed is not None


class ForeignRun(SteppedRun):
    """A `SteppedRun` on another library's env, where a round is a step.

    Args:
        replicate: The env, the agent, and what to keep.
        scorers: In a finite MDP whose model is known, the scorer of each task. Regret is then the sum of V* − Q* over
            the steps, whose mean over an episode is that episode's regret.
    """

    def __init__(self, replicate: Replicate, scorers: tuple[MDPScorer, ...]) -> None:
        env = replicate.env
        self._scorers = scorers
        # Only wrappers that are known to be harmless are believed about the action played.
        stack = describe_stack(env) if scorers else describe_stack(env).without("action")
        new_recorder = partial(Recorder, env.action_space, stack, env.observation_space)
        super().__init__(replicate, new_recorder, guarded=_records(replicate))

    def _play_round(self) -> None:
        # An env may write in the observation's array again.
        seen = copy.deepcopy(self._observation) if self._records else self._observation
        action, reward, sequel, info = self._step()
        if self._scorers:
            scorer = self._scorers[self.task_index]
            self.regret[0] += scorer.gaps[self._stage * scorer.weights.size + seen, action]
        if self._records:
            context = context_of(self.env.observation_space, seen)
            self._recorder.add(context, action, None, reward, info, seen, sequel)
        self._go_on(sequel, info)
