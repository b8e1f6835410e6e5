"""`EpisodicAgent`: the contract of agents that plan whole episodes in a finite MDP."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from agents.core.inputs import ObservationReader, PlayedActions
from agents.core.interface import OBSERVED_FIRST, checked_info
from agents.core.plan_follower import PlanFollower, Step, one_episode
from agents.shared.backward_induction import Planner, Solution
from agents.shared.experience import Episodes
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.stacks import own_entries
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import ResetSteps, Source, tasks_of
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, greedy
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation, has_arrivals

_GENERATOR = 0x9E15  # salts the seed of `rng`, so that it shares no stream with an env that has the same seed


class _Stepper:
    """Follows one episode at a time through `act` and `observe`, and hands each to a `follower` when it ends.

    On another library's env it counts the stage itself, since the observation does not show it.
    """

    def __init__(self, follower: PlanFollower) -> None:
        task = follower.task
        self.follower = follower
        self._reader = ObservationReader(task, "index")
        self._played = PlayedActions(follower.name, task.n_actions)
        self._reset_steps = ResetSteps(task.altered.resets)
        self._pending: tuple[int, int, int] | None = None  # the stage, the state and the action
        self._steps: list[Step] = []
        self._arrivals = 0.0
        self._is_open = False  # whether the episode's plan has been drawn
        self.stage = 0

    def locate(self, observation: Observation) -> tuple[int, int]:
        """Return the stage and the state at `observation`."""
        seen = self._reader.group(observation)
        mdp = self.follower.mdp
        return divmod(seen, mdp.states) if mdp.shows_stage else (self.stage, seen)

    def plan(self) -> Floats:
        """Return the plan of the present episode, as `[stage][state][action]`, and draw it if that is still to do."""
        if not self._is_open:
            self.follower.open_episode()
            self._is_open = True
        return np.asarray(self.follower.plans().policies[self.follower.arrays.chosen[0]])

    def act(self, observation: Observation) -> int:
        """Draw the action at `observation`."""
        stage, state = self.locate(observation)
        if self._steps and (stage, state) != (self.stage, self._steps[-1].next_state):
            self._end_episode()  # the env was reset before the episode ended
            stage, state = self.locate(observation)
        if not (self._is_open and self.follower.remaining):
            self.plan()
        action = self.follower.draw_action(stage * self.follower.mdp.states + state)
        self._pending = stage, state, action
        return action

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        """Check and keep the five values that `env.step` returned, and follow any change of task in `info`."""
        follower = self.follower
        mdp, task = follower.mdp, follower.task
        if self._pending is None:
            raise InputError(OBSERVED_FIRST)
        stage, state, action = self._pending
        reward = checks.reward("reward", reward)
        next_state = self.locate(observation)[1]
        info = own_entries(info, task.info_keys)
        scored_under = coming = follower.index
        if len(follower.tasks) > 1:
            scored_under = checks.index('info["task"]', info.get("task", follower.index), len(follower.tasks))
            coming = phase_index(info.get("next_task", scored_under), len(follower.tasks))
        if "action" in info and not task.altered.actions:
            action = self._played.credit(action, info["action"])
        self._pending = None
        if not self._reset_steps.is_one(reward, terminated or truncated, info):
            self.enter(scored_under)
            is_last = stage + 1 == mdp.stages
            self._steps.append(
                Step(
                    stage, state, action, reward, next_state, is_last if mdp.shows_stage else bool(terminated)
                )
            )
            self._arrivals += len(info["arrivals"]) if has_arrivals(info) else math.nan
            self.stage = stage + 1
            if terminated or truncated or is_last:
                self._end_episode()
        self.enter(coming)

    def enter(self, index: int) -> None:
        """Put the task `index` in force. The steps so far of an episode count under the task that it had."""
        if index != self.follower.index:
            self._hand_over()
            self.follower.enter(index)

    def _end_episode(self) -> None:
        self._hand_over()
        self._is_open = False
        self.stage = 0

    def _hand_over(self) -> None:
        steps, arrivals = self._steps, self._arrivals
        self._steps, self._arrivals = [], 0.0
        if steps:
            task = self.follower.task
            if task.feedback == "immediate":
                arrivals = 1.0
            elif not (self.follower.mdp.whole_returns or task.episode_delay):  # they are not returns
                arrivals = math.nan
            self.follower.take(one_episode(steps, arrivals))


class EpisodicAgent(ABC):
    """The base class of agents that plan whole episodes in a finite MDP. A subclass is plain NumPy.

    A subclass implements `plan`, which returns a policy for every stage and state. That plan stands for `plan_length`
    episodes. They are then added to `counts` and given to `learn`, and the agent plans again. seqtask supplies `act`,
    `observe` and exact `probabilities`, and its simulator plays all of a plan's episodes in one compiled call.

    The env is one of seqtask's MDPs, or any env with `Discrete` observations and actions and a time limit. When a task
    with another reward begins, the counts of visits and rewards go back to 0, those of the moves stay, and `start` is
    called again.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        seed: Seeds the actions and `rng`. With None, every agent gets independent streams.
        reward_range: The least and greatest reward of a step. State it on another library's env whose rewards go far
            above 1, or the agent may settle for the first good one that it finds.

    Attributes:
        stages: The most steps in an episode, H.
        n_states: The number of states.
        n_actions: The number of actions.
        counts: The `Counts` of the visits, rewards and moves so far.
        rng: A NumPy `Generator` for the agent's own random numbers.

    Example:
        >>> import gymnasium as gym
        >>> class Optimist(EpisodicAgent):
        ...     def plan(self):
        ...         rewards = self.counts.mean_rewards() + 1 / np.sqrt(1 + self.counts.visits)
        ...         return self.backward_induction(rewards, self.counts.transitions()).policy
        >>> Optimist(gym.make("TwoTaskMDP-v0")).probabilities(0).tolist()
        [0.5, 0.5]
    """

    reads_action = True

    def __init__(
        self, env: Source, seed: int | None = None, *, reward_range: Sequence[float] | None = None
    ) -> None:
        self._set_up(*tasks_of(env), seed, reward_range=reward_range)

    def _set_up(
        self,
        tasks: tuple[Task, ...],
        index: int,
        seed: int | None,
        base: PlanFollower | None = None,
        reward_range: Sequence[float] | None = None,
    ) -> None:
        seeds = seed_words(seed)
        follower = PlanFollower(self, tasks, index, seeds, reward_range, base)
        self._stepper = _Stepper(follower)
        self._planners: dict[int, Planner] = {}  # by task
        self.known_tasks = tasks
        self.counts_stages = not follower.mdp.shows_stage
        self.seed = seed
        self.stages, self.n_states = follower.mdp[:2]
        self.n_actions = follower.task.n_actions
        self.counts = follower.counts
        self.rng = np.random.default_rng([_GENERATOR, int(seeds[0])])

    @abstractmethod
    def plan(self) -> ArrayLike | Plans:
        """Return the policy of the coming episodes, as probabilities `[stage][state][action]` or `[state][action]`."""

    def plan_length(self) -> int:
        """Return for how many episodes the plan just made stands. In episode k, counted from 1, that is ⌈k / 100⌉."""
        return self.n_episodes // 100 + 1

    def start(self) -> None:  # noqa: B027
        """Set up what the agent learns. It is called before the first plan of each task with another reward."""

    def learn(self, episodes: Episodes) -> None:  # noqa: B027
        """Learn from some finished `episodes`, which `counts` include already. Each episode is given once, in order."""

    def greedy_plan(self) -> ArrayLike:
        """Return the policy that `evaluation_return` scores, in the form that `plan` does. It must not use `rng`.

        By default it takes the most probable actions of the plan in force.
        """
        weights, policies = self._follower.plans()
        return greedy(np.tensordot(weights, policies, 1))

    def backward_induction(
        self, rewards: ArrayLike, transitions: ArrayLike, most: float = math.inf
    ) -> Solution:
        """Return the optimal Q-values and policy of an MDP, as `.values` and `.policy`, by compiled code.

        Args:
            rewards: The rewards `[state][action]`. An action whose reward is −∞ is never chosen, if there is another.
            transitions: The probabilities `[state][action][next state]`. They may have the further column that
                `counts.moves` has for the episode's end. What a row lacks of 1 is worth nothing.
            most: The most that one step can earn. No Q-value exceeds this times the steps left, so an action whose
                reward is +∞ is as good as any can be.
        """
        return self._planner().solve(rewards, transitions, most=most)

    def empirical_plan(self) -> Floats:
        """Return the optimal policy of the MDP that `counts` estimate, among the actions that have been tried."""
        return self._planner().cautious_policy(self.counts)

    def _planner(self) -> Planner:
        index = self._follower.index
        if index not in self._planners:
            self._planners[index] = Planner(self._follower.mdp.stages, self._follower.allowed)
        return self._planners[index]

    @property
    def _follower(self) -> PlanFollower:
        try:
            return self._stepper.follower
        except AttributeError:
            raise InputError(
                f"{type(self).__name__}.__init__ must call super().__init__(env, seed)"
            ) from None

    @property
    def task(self) -> Task:
        """The task in force."""
        return self._follower.task

    @property
    def allowed(self) -> Bools:
        """Which actions the task in force allows, as `[state][action]`."""
        return self._follower.allowed

    @property
    def n_episodes(self) -> int:
        """The number of episodes that have ended since `start`."""
        return self._follower.n_episodes

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and greatest reward of one step. If nobody states it, 0 and 1, widened to hold all seen."""
        return self._follower.reward_range

    @property
    def noise_scale(self) -> float:
        """A bound on the standard deviation of one step's reward: the task's `sigma`, or half of `reward_range`."""
        low, high = self._follower.reward_range
        return self._follower.task.sigma or (high - low) / 2

    def act(self, observation: Observation) -> int:
        """Return an action for `observation`, drawn from the plan in force."""
        return self._stepper.act(observation)

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Take the five values that `env.step` returned. Bad input raises `InputError`, and changes nothing."""
        self._stepper.observe(observation, reward, terminated, truncated, checked_info(info))

    def probabilities(self, observation: Observation) -> Floats:
        """Return the exact distribution of the action at `observation`, under the plan that this episode follows."""
        return np.array(self._stepper.plan()[self._stepper.locate(observation)])

    def policy(self) -> Floats:
        """Return the plan that this episode follows.

        It is `[observation][action]` if the observation shows the stage, and otherwise `[stage][state][action]`.
        """
        plan = np.array(self._stepper.plan())
        return plan.reshape(-1, plan.shape[-1]) if self._follower.mdp.shows_stage else plan

    def plans_for(self, index: int | None) -> Plans:
        """Return, for scoring, the plans with which the agent left the task `index`, or else those in force.

        :meta private:
        """
        return self._follower.plans_for(index)

    def set_task(self, phase: int | str) -> None:
        """Act under another of the env's tasks. `observe` does this itself when `info` announces a change.

        Args:
            phase: The task's index, or `"online"` for the first and `"deploy"` for the last.
        """
        self._stepper.enter(phase_index(phase, len(self._follower.tasks)))


def follower_of(agent: object) -> PlanFollower | None:
    """Return what drives an `EpisodicAgent`; or None for any other agent, and one with its own `act` or `observe`."""
    if not isinstance(agent, EpisodicAgent):
        return None
    follower = agent._follower
    kind = type(agent)
    return follower if kind.act is EpisodicAgent.act and kind.observe is EpisodicAgent.observe else None
