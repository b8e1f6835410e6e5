"""The base classes of offline learners: a dataset and a task go in, and a policy comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from agents.core.interface import OBSERVED_FIRST, checked_info
from agents.episodic.fixed_plans import FixedPlans
from agents.standard.fixed import FixedPolicy
from seqtask_envs.delays import Fixed
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.log import Log
from seqtask_envs.model.log_checks import ignores_next_states, require_bandit_log
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.model.wrapped_tasks import Source, require_own_rewards, tasks_of
from seqtask_envs.scoring.policies import Plans, Policy, plans_of, policy_table, probabilities_at
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import MAX_FEATURES, Action, Info, Observation
from seqtask_envs.support.warnings import warn

# A fitted policy: probabilities `[group][action]` or `[stage][state][action]`, or a function of the features.
Learnt = Floats | Callable[[Observation], ArrayLike]

_ROWS_FOR_EACH_ACTION = 30  # a shorter log is expected to miss actions, so it gives no warning


class Fit(NamedTuple):
    """The result of `OfflineLearner.learn`: a policy, with optional estimates and warnings.

    Attributes:
        policy: An action, probabilities, or a table with a row for each context or for each group. A list of whole
            numbers gives an action for each of those. With features, it is a function from an observation to an action
            or to probabilities.
        estimates: Each action's estimated reward, `[context][action]`, if the learner has any.
        warnings: Messages that `fit` gives to the user as Python warnings.
    """

    policy: Policy
    estimates: Floats | None = None
    warnings: tuple[str, ...] = ()


class OfflineLearner(ABC):
    """The base class of learners that find a task's policy from a log, without interacting with an env.

    A subclass implements `learn`. After `fit`, a learner acts as an agent that follows its policy and learns no more.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
        seed: The seed of the random numbers that `act` uses.

    Attributes:
        needs_propensities: If a subclass sets it, data without propensities raise `InputError` before `learn` is
            called.
        allows_for_delay: Unless a subclass sets it, a log of late, anonymous rewards gives a warning.
        takes_counts: Unless a subclass sets it, a dataset with `counts` raises `InputError`.
        looks_ahead: A subclass sets it if it learns where actions lead, from the dataset's `next_observations` and
            `terminated`. In a finite MDP, its policy may then be `[stage][state][action]`. Without it, a log whose
            actions change the next state raises `InputError`.
        takes_any_actions: A subclass sets it if it also takes actions that are not indices, such as a `Box`'s, which
            are the dataset's `controls`. For those, its policy is a function from an observation to an action.
        estimates: After `fit`, each action's estimated reward `[context][action]`, with −∞ where there are no data. It
            is None if the learner makes no such estimates.
    """

    needs_propensities = False
    allows_for_delay = False
    takes_counts = False
    looks_ahead = False
    takes_any_actions = False
    follows_probabilities = True

    def __init__(self, env: Source, seed: int | None = None) -> None:
        seed_words(seed)
        self.seed = seed
        self.env_tasks = tasks_of(env, self.takes_any_actions)[0]
        self._task = self.env_tasks[-1].replace(following=())
        self.estimates: Floats | None = None
        self._learnt: Learnt | None = None
        self._player: FixedPolicy | FixedPlans | None = None
        self._players = 0
        self._has_acted = False

    @property
    def task(self) -> Task:
        """The task that the last `fit` learnt, or before any, the one that the learner was built for."""
        if "_task" not in vars(self):
            raise InputError(f"{type(self).__name__}.__init__ must call super().__init__(env)")
        return self._task

    @property
    def counts_stages(self) -> bool:
        """Whether its policy may depend on a stage that the env does not show, so that it must observe every step.

        :meta private:
        """
        return self.looks_ahead and self.task.mdp is not None and not self.task.mdp.shows_stage

    @abstractmethod
    def learn(self, data: Dataset, task: Task) -> Fit | Policy:
        """Return the policy for a task, within its policy class and its allowed actions.

        Args:
            data: The log's rows, with each outcome scored by the task's reward.
            task: The task to learn.

        Returns:
            A `Fit`, or only its policy.
        """

    def check_data(self, delayed: bool, has_propensities: bool) -> None:
        """Raise `InputError` if the learner cannot use a kind of data, or warn if such data may mislead it.

        Args:
            delayed: Whether the rewards came late and anonymous.
            has_propensities: Whether the probability of every logged action is known.
        """
        name = type(self).__name__
        if self.looks_ahead and delayed:
            raise InputError(
                f"{name} needs each step's own reward, and here the rewards or returns arrive late and anonymous, so "
                "it is not known which step earned what. Record the log inside the delay, or learn online with LagPSRL"
            )
        if self.needs_propensities and delayed:
            raise InputError(
                f"{name} cannot weight a late reward that is anonymous; use LagLearner or BlockLearner"
            )
        if self.needs_propensities and not has_propensities:
            raise InputError(
                f"{name} needs exact propensities. There are none for ThompsonSampling (use ClippedThompson), for a "
                "forbidden action that was replaced, or in an experiment under another library's wrapper; use "
                "SampleMeanLearner"
            )
        if delayed and not self.allows_for_delay and set(self.task.delay or ()) != {Fixed(0)}:
            warn(
                f"{name} credits each late reward to the action of the round in which it arrives, which mixes "
                "the actions up; LagLearner and BlockLearner allow for the delay"
            )

    def check_dataset(self, data: Dataset) -> None:
        """Raise `InputError` if `data` lacks something that the learner needs, or warn if it may mislead it."""
        name = type(self).__name__
        if data.counts is not None and not self.takes_counts:
            raise InputError(f"{name} needs one row for each reward, and cannot use a table of counts")
        self.check_data(data.delayed, data.propensities is not None)
        if self.looks_ahead and (data.next_observations is None or data.terminated is None):
            raise InputError(
                f"{name} needs each step's next observation, with nothing hidden, and the log lacks those; RecordLog "
                "keeps them"
            )

    def check_task(self, task: Task) -> None:  # noqa: B027
        """Raise `InputError` if the learner cannot learn `task`. It is called before any work is done."""

    def check_steps(self, task: Task) -> None:
        """Raise `InputError` if the learner is for bandits, and `task` is that of one of seqtask's MDPs."""
        if not self.looks_ahead and task.mdp is not None and task.mdp.shows_stage:
            raise ignores_next_states(type(self).__name__)

    def check_size(self, task: Task, rows: int) -> None:  # noqa: B027
        """Raise `InputError` if a log of so many `rows` would be too large to learn `task` from."""

    def solve(self, data: Dataset, task: Task) -> tuple[Learnt, Fit]:
        """Call `learn` on `data` and `task`, check its input and its result, and leave the learner unchanged.

        Returns:
            The policy, as a table `[group][action]` or `[stage][state][action]` or as a function, and the `Fit` that it
            came from.
        """
        if data.shape != (task.n_contexts, task.n_actions):
            raise InputError(
                f"the dataset does not fit the task's {task.n_contexts} contexts and {task.n_actions} actions"
            )
        self.check_task(task)
        self.check_dataset(data)
        found = self.learn(data, task)
        fit = found if isinstance(found, Fit) else Fit(found)
        if isinstance(fit.warnings, str):
            fit = fit._replace(warnings=(fit.warnings,))
        field = f"{type(self).__name__}.learn"
        if not (task.has_indexed_actions or callable(fit.policy)):
            raise InputError(
                f"{field}: for the actions of {task.action_space}, the policy must be a function"
            )
        if (task.n_features or not task.has_indexed_actions) and callable(fit.policy):
            return fit.policy, fit
        if task.mdp is not None and checks.rank(fit.policy) == 3:
            return checks.call(field, plans_of, fit.policy, task).policies[0], fit
        table = checks.call(field, policy_table, _rows_for_actions(field, fit.policy, task), task)
        if table[~task.allowed].any():
            raise InputError(f"{field}: the policy plays an action that the task forbids; see task.allowed")
        return table, fit

    def fit(self, log: Log | Dataset, task: Task | TaskSpec | None = None) -> Self:
        """Learn a policy from a log, and follow it from now on.

        Args:
            log: What happened, as a `Log`, whose outcomes are scored under the task, or as a `Dataset` of scored rows.
            task: The task to learn, or a dict of changes to `self.task`, such as `{"reward": [0, 1]}`.

        Returns:
            The learner itself.
        """
        later = self.task if task is None else self.task.amend(task)
        data = log if isinstance(log, Dataset) else Dataset.from_log(log, later)
        if isinstance(log, Log):
            require_own_rewards(later)
            if not self.looks_ahead:
                require_bandit_log(log, type(self).__name__, later)
        if task is not None and not isinstance(task, Task):
            later = _with_noise(self.task, later, data.rewards)
        self._learnt, fit = self.solve(data, later)
        self._fit = fit
        self._task = later.replace(following=())
        self.estimates = fit.estimates
        self._player = None
        for text in fit.warnings:
            warn(text)
        return self

    def _policy(self) -> Learnt:
        if self._learnt is None:
            raise InputError(f"{type(self).__name__} has no policy yet; call fit(log, task) first")
        return self._learnt

    def _plan(self) -> Floats | None:
        """Return the fitted policy if it is `[stage][state][action]`, and otherwise None."""
        learnt = self._policy()
        return None if callable(learnt) or learnt.ndim < 3 else learnt

    def _playing(self) -> FixedPolicy | FixedPlans:
        """Return the agent that follows the fitted policy. After each `fit`, it draws from a new random stream."""
        player = self._player
        if player is None:
            seed = None if self.seed is None else (self.seed + self._players * 2**65) % 2**128
            if (plan := self._plan()) is None:
                player = self._player = FixedPolicy(self.task, self._policy(), seed)
            else:  # it counts the stages, and reads no rewards
                player = self._player = FixedPlans(
                    (self.task.replace(feedback="immediate"),), 0, [plan], seed
                )
            self._players += 1
        return player

    def policy(self) -> Floats | None:
        """Return the fitted policy as probabilities `[context][action]`, or None if it depends on features.

        A plan for another library's MDP, whose observation does not show the stage, is `[stage][state][action]`.
        """
        learnt = self._policy()
        if self._plan() is not None:
            return self._playing().policy()
        return None if callable(learnt) else learnt[self.task.groups]

    def plans_for(self, index: int | None) -> Plans | None:
        """Return the fitted policy for scoring in an MDP, if it depends on the stage. The task's `index` is ignored.

        :meta private:
        """
        plan = self._plan()
        return None if plan is None else Plans.of(plan)

    def policy_for(self, index: int | None, features: Floats | None = None) -> Floats | None:
        """Return the fitted policy for scoring: `[context][action]`, or `[row][action]` at the rows of `features`.

        A learner has one policy, so the task's `index` is ignored.

        :meta private:
        """
        if features is None:
            return self.policy()
        if self.task.altered.actions_or_observations:
            raise InputError(
                f"{type(self).__name__} was built for a wrapper that changes actions or observations, so its policy "
                "is not in the env's own terms and cannot be scored"
            )
        learnt = self._policy()
        if not callable(learnt):
            return np.repeat(learnt, len(features), axis=0)
        return probabilities_at(learnt, self.task, None, features)

    def probabilities(self, observation: Observation) -> Floats | None:
        """Return the probability that the fitted policy gives each action at `observation`, if they are indices."""
        return self._playing().probabilities(observation) if self.task.has_indexed_actions else None

    def act(self, observation: Observation) -> Action:
        """Draw an action for `observation` from the fitted policy."""
        learnt = self._policy()
        choose = learnt if callable(learnt) and not self.task.has_indexed_actions else self._playing().act
        action = choose(observation)
        self._has_acted = True
        return action

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Check the five values that `env.step` returned, and learn nothing, since the policy is frozen."""
        if not self._has_acted:
            raise InputError(OBSERVED_FIRST)
        checks.reward("reward", reward)
        checked_info(info)
        if isinstance(self._player, FixedPlans):
            self._player.observe(observation, reward, terminated, truncated, info)

    def set_task(self, phase: int | str) -> None:  # noqa: B027
        """Do nothing, since a learner follows one policy whichever task `phase` names."""


class FeatureLearner(OfflineLearner):
    """The base class of learners for a task whose observation is a row of features.

    Attributes:
        forms: The forms of policy class that contain the learner's policies.
    """

    forms: ClassVar[tuple[str, ...]] = ("any",)

    def check_task(self, task: Task) -> None:
        """Raise `InputError` unless `task` has features, and a policy class of one of the learner's `forms`."""
        name = type(self).__name__
        if not 0 < task.n_features <= MAX_FEATURES:
            raise InputError(
                f"{name} needs a Box observation of at most {MAX_FEATURES:,} numbers, not {task.observation_space}; "
                "for finite contexts use SampleMeanLearner"
            )
        if task.form not in self.forms:
            fitting = "RidgeLearner" if task.form == "linear" else "TreeLearner"
            raise InputError(f"{name}'s policy is outside a class of the form {task.form!r}; use {fitting}")


def warnings_of_unplayed_actions(data: Dataset, task: Task) -> tuple[str, ...]:
    """Return a warning if `data` is long and yet has no row of some action that `task` allows."""
    counts = np.bincount(data.actions, minlength=task.n_actions)
    if len(data) < _ROWS_FOR_EACH_ACTION * task.n_actions or counts[task.allowed[0]].all():
        return ()
    return ("the log has no row of some allowed action, so the learner only guesses what that earns",)


def logged_actions(data: Dataset, task: Task) -> tuple[Bools, tuple[str, ...]]:
    """Return flags for the actions that `task` allows and `data` has, and a warning if `data` lacks an allowed one."""
    usable = task.allowed[0] & (np.bincount(data.actions, minlength=task.n_actions) > 0)
    if not usable.any():
        raise InputError("the log has no step with an action that the task allows")
    lacking = np.flatnonzero(task.allowed[0] & ~usable).tolist()
    warning = f"the log has no step with the actions {checks.brief(lacking)}, so they are never played"
    return usable, (warning,) if lacking else ()


def _rows_for_actions(field: str, policy: Policy, task: Task) -> Policy:
    """Turn a list of actions into one-hot rows, and return any other `policy` as it is."""
    if checks.rank(policy) != 1 or np.asarray(policy).dtype.kind not in "iu":
        return policy
    actions = np.array([checks.index(field, action, task.n_actions) for action in np.asarray(policy)])
    return np.asarray(actions[:, None] == np.arange(task.n_actions), np.float64)


def _with_noise(old: Task, new: Task, rewards: Floats) -> Task:
    """Return the task `new` with a noise scale that suits its reward, which a dict of changes does not state.

    A sigma is scaled from that of `old` by the norms of their weights. A range is taken from the log's `rewards`.
    """
    if old.weights is not None and new.weights is not None and old.weights.any() and old.sigma is not None:
        return new.replace(sigma=old.sigma * float(np.linalg.norm(new.weights) / np.linalg.norm(old.weights)))
    if rewards.size == 0 or old.signature("reward") == new.signature("reward"):
        return new
    return new.replace(reward_range=(float(rewards.min()), float(rewards.max())))
