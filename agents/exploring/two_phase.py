"""An online agent joined to an offline learner (Xu, Zhang and Murphy, 2024, Definition 4)."""

import copy
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from agents.core.interface import (
    OBSERVED_FIRST,
    Agent,
    Learner,
    TaskAnnouncer,
    checked_info,
    has_exact_probabilities,
    policy_of,
    probabilities_of,
    seed_of,
    tasks_known_to,
)
from agents.offline.learner import OfflineLearner
from seqtask_envs.model.log import Log
from seqtask_envs.model.recorder import Recorder, StepResult
from seqtask_envs.model.stacks import own_entries
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.model.wrapped_tasks import ResetSteps, require_own_rewards, require_unwrapped, stack_of
from seqtask_envs.scoring.policies import Plans, probabilities_at
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import MAX_FEATURES, WHOLE_OBSERVATION, Action, Info, Observation, context_of


class Phase(Enum):
    """Which of the two agents acts, and whether an episode has just ended."""

    ONLINE = auto()
    DEPLOYED = auto()
    HELD = auto()  # deployed by hand, for good
    ENDED_ONLINE = auto()  # an episode is over, and the next begins online
    ENDED_DEPLOYED = auto()


class PendingAction(NamedTuple):
    """An action that has not been observed yet, and whether the online agent took it."""

    online: bool
    observation: Observation
    action: Action
    probabilities: Floats | None


class TwoPhaseAgent:
    """Runs `online` and keeps its log, and when the env's last task begins, fits `offline` to that log and follows it.

    If an episode ends before that, as in `TwoTaskOnline-v0`, `offline` is fitted then. The next episode goes back to
    `online`, and the log goes on growing. In an MDP, whose episodes are short, it is instead fitted when its policy is
    first needed: for the last task, by `deploy`, or for scoring. It takes any actions that both of its parts take.

    Args:
        online: The agent of the online phase.
        offline: The learner of the later task's policy. If it has no seed, it takes one from `online`.

    Example:
        >>> import gymnasium as gym
        >>> from agents import SampleMeanLearner, Uniform
        >>> env = gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]], horizon=20)
        >>> agent = TwoPhaseAgent(Uniform(env, seed=0), SampleMeanLearner(env))
        >>> observation, info = env.reset(seed=0)
        >>> for _ in range(20):
        ...     observation, *rest = env.step(agent.act(observation))
        ...     agent.observe(observation, *rest)
        >>> env.unwrapped.simple_regret(agent)
        0.0
    """

    reads_action = True

    def __init__(self, online: Agent, offline: Learner) -> None:
        if not isinstance(online, Agent):
            raise InputError(f"online must be an agent with act and observe, not {checks.brief(online)}")
        if not isinstance(offline, Learner):
            raise InputError(
                f"offline must be a learner with fit, act and observe, not {checks.brief(offline)}"
            )
        self.online = online
        self.offline = offline
        learners_tasks = offline.env_tasks if isinstance(offline, OfflineLearner) else ()
        tasks = max(tasks_known_to(online), learners_tasks, key=len)
        if not tasks:
            raise InputError("online or offline must be a bundled agent, so that the task is known")
        self.task = (tasks_known_to(online) or tasks)[0]
        self._later = offline.task if isinstance(offline, OfflineLearner) else tasks[-1]
        # If neither was told of a later task, the first change brings it.
        self._last_index = len(tasks) - 1 or 1
        self._check_pair()
        self._announcer = TaskAnnouncer(online, tasks)
        self._is_multi_step = getattr(
            offline, "looks_ahead", self.task.mdp is not None and self.task.mdp.shows_stage
        )
        keeps_observations = self._is_multi_step or 0 < self._later.n_features <= MAX_FEATURES
        self._recorder = Recorder(
            self._later.n_actions if self._later.has_indexed_actions else self._later.action_space,
            stack_of(self.task),
            self._later.observation_space if keeps_observations else None,
        )
        self._reset_steps = ResetSteps(self.task.altered.resets)
        self.counts_stages = any(getattr(each, "counts_stages", False) for each in (online, offline))
        self._phase = Phase.ONLINE
        self._pending: PendingAction | None = None
        self._fits = 0
        self._is_fit_due = False  # whether the log of an MDP has grown since the last fit
        self._logged_groups = False  # whether some step was logged without its true context

    def _check_pair(self) -> None:
        if self._later.feedback == "aggregated":
            raise InputError(
                "TwoPhaseAgent needs each arrival apart (every late reward as a separate number), and a delay with "
                'mode="aggregated" gives only their sum, as do bags and a delay in episodes'
            )
        if self._later.n_groups > 1:
            require_unwrapped(self._later, "TwoPhaseAgent logs the contexts", "observations")
        require_own_rewards(self._later)
        if isinstance(self.offline, OfflineLearner):
            self.offline.check_task(self._later)
            self.offline.check_steps(self._later)
            if self.offline.needs_propensities or self.offline.looks_ahead:
                self.offline.check_data(self._later.is_anonymous, has_exact_probabilities(self.online))
            seed = seed_of(self.online)
            if self.offline.seed is None and seed is not None:
                self.offline.seed = (seed + 2**64) % 2**128

    @property
    def log(self) -> Log:
        """The log of the online phase so far."""
        return self._recorder.log()

    @property
    def deployed(self) -> bool:
        """Whether the learnt policy is being followed, or was when the last episode ended."""
        return self._phase in (Phase.DEPLOYED, Phase.HELD, Phase.ENDED_DEPLOYED)

    def deploy(self, task: Task | TaskSpec | None = None) -> None:
        """Fit `offline` now and follow it from here on. `task` is the task to learn, by default the env's last."""
        later = self._later if task is None else self._later.amend(task)
        if self._logged_groups:
            self._require_no_finer_groups(later)
        self._fit(later if task is None else task)
        self._phase = Phase.HELD

    def _fit(self, task: Task | TaskSpec) -> None:
        self.offline.fit(self.log, task)
        self._fits += 1
        self._is_fit_due = False

    def _require_no_finer_groups(self, later: Task) -> None:
        if np.unique([self.task.groups, later.groups], axis=1).shape[1] > self.task.n_groups:
            raise InputError(
                'the later task tells apart contexts that the observation does not, so pass info={"context": ...} '
                "to every observe"
            )

    def _context(self, observation: Observation, info: Info) -> int:
        """Return the context to log if `info` has none: the observation, or any context of the group that it names."""
        if WHOLE_OBSERVATION not in info and not set(self._later.columns) <= set(self.task.columns):
            raise InputError(
                "the later task sees columns that the observation hides, so pass the env's info to observe"
            )
        if "context" in info or self._later.n_contexts == 1:
            return 0
        group = context_of(self.task.observation_space, observation) if self.task.n_groups > 1 else 0
        if self.task.n_groups == self.task.n_contexts:
            return group
        self._require_no_finer_groups(self._later)
        self._logged_groups = True
        return int(np.argmax(self.task.groups == group))

    def _next_to_act(self) -> Agent:
        return self.offline if self._phase in (Phase.DEPLOYED, Phase.HELD) else self.online

    def probabilities(self, observation: Observation) -> Floats | None:
        """Return the distribution of the next action at `observation`, or None if it has no exact one."""
        return probabilities_of(self._next_to_act(), observation)

    def policy(self) -> Floats | None:
        """Return the policy `[context][action]` of the phase that is running, or after an episode the learnt one."""
        return policy_of(self.online if self._phase is Phase.ONLINE else self.offline)

    def policy_for(self, index: int | None, features: Floats | None = None) -> Floats | None:
        """Return, for scoring, the learnt policy if the task `index` has one, and otherwise the online agent's.

        It is `[context][action]`, or `[row][action]` at the rows of `features`.

        :meta private:
        """
        learnt = self.deployed if index is None else self._has_learnt(index)
        if features is not None:
            return probabilities_at(self.offline if learnt else self.online, self._later, index, features)
        require_unwrapped(self._later, "a policy is scored", "actions", "observations")
        agent = self.offline if learnt else self.online
        table = policy_of(agent, index)
        if table is not None:
            return table
        rows = [
            probabilities_of(agent, group) for group in range((self._later if learnt else self.task).n_groups)
        ]
        if rows[0] is None:
            raise InputError(f"policy: {type(agent).__name__} has no exact action probabilities to score")
        return np.array(rows)

    def plans_for(self, index: int | None) -> Plans | None:
        """Return, for scoring in an MDP, the plans of the agent that `policy_for` asks, if it has any.

        :meta private:
        """
        agent = self.offline if (self.deployed if index is None else self._has_learnt(index)) else self.online
        return agent.plans_for(index) if hasattr(agent, "plans_for") else None

    def _has_learnt(self, index: int | None) -> bool:
        if self._is_fit_due and index == self._last_index:
            self._fit(self._later)
        return bool(self._fits) and (self._phase is Phase.HELD or index == self._last_index)

    def warm_start(self, log: Log) -> None:
        """Start `online` from a log. The rows do not join the log that `offline` is fitted on."""
        if not hasattr(self.online, "warm_start"):
            raise InputError(f"{type(self.online).__name__} has no warm_start, so it cannot start from a log")
        self.online.warm_start(log)

    def act(self, observation: Observation) -> Action:
        """Return the action at `observation` of the online agent, or of the learnt policy once that is deployed."""
        agent = self._next_to_act()
        online = agent is self.online
        is_indexed = self._later.has_indexed_actions
        probabilities = probabilities_of(agent, observation) if online and is_indexed else None
        action = agent.act(observation)
        if is_indexed:
            action = checks.index("action", action, self._later.n_actions)
        # An env may write in either array.
        self._pending = PendingAction(online, copy.copy(observation), copy.copy(action), probabilities)
        if online:
            self._phase = Phase.ONLINE
        return action

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Pass on the five values that `env.step` returned, log an online step, and fit `offline` when that is due."""
        pending = self._pending
        if pending is None:
            raise InputError(OBSERVED_FIRST)
        info = checked_info(info)
        own = own_entries(info, self.task.info_keys)
        ended = terminated or truncated
        coming = own.get("next_task", 0)
        deploying = coming == self._last_index
        only_resets = self._reset_steps.is_one(reward, ended, own)
        if not pending.online:
            self.offline.observe(observation, reward, terminated, truncated, info)
            self._recorder.pass_over(own)
        elif only_resets:
            self.online.observe(observation, reward, terminated, truncated, info)
        else:
            if own.get("task") == self._last_index and not len(self._recorder):
                raise InputError(
                    "the last task began with no online phase, so TwoPhaseAgent has no log to learn from. Play the "
                    "online task first, or fit the learner on a log and let it act alone"
                )
            context = self._context(pending.observation, own)
            self.online.observe(observation, reward, terminated, truncated, info)
            sequel = StepResult(observation, terminated, truncated) if self._is_multi_step else None
            self._recorder.add(
                context, pending.action, pending.probabilities, reward, info, pending.observation, sequel
            )
            self._is_fit_due = self._is_multi_step and self._phase is not Phase.HELD
            if (deploying or (ended and not self._is_multi_step)) and self._phase is not Phase.HELD:
                self._fit(self._later)
        self._pending = None
        if ended:
            self._recorder.end_episode()
        if self._phase is not Phase.HELD:
            self._phase = _next_phase(pending.online, deploying, ended and not self._is_multi_step)
        if not deploying:
            self._announcer.announce(coming)


def _next_phase(was_online: bool, deploying: bool, ended: bool) -> Phase:
    if deploying:
        return Phase.DEPLOYED
    if not ended:
        return Phase.ONLINE
    return Phase.ENDED_ONLINE if was_online else Phase.ENDED_DEPLOYED
