"""What drives an `EpisodicAgent`: it keeps the plan in force, draws the actions, and hands over finished episodes.

`act` and `observe` go through a `PlanFollower` step by step, and the simulator hands it many episodes at once. Both
draw from the same streams, and the agent learns from the same batches, so one seed gives one run either way.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from agents.shared.experience import Counts, Episodes
from seqtask_envs.engine.mdp_dynamics import pick
from seqtask_envs.engine.streams import Purpose, open_streams
from seqtask_envs.jit import Linked, kernel
from seqtask_envs.model.mdp import MDPShape, check_size
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import require_unwrapped
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, Words
from seqtask_envs.support.checks import InputError

_MOST_BATCH_STEPS = 1 << 15  # so that memory does not grow with how long a plan stands
_ACTIONS, _PLANS = range(2)  # places in `PlanArrays.streams`
_NEW_EPISODE, _CHECK = -1, -2  # requests to `_serve`, in place of a context
_CERTAIN = np.ones(1)  # the weights of a single plan


class Algorithm(Protocol):
    """The methods of an `EpisodicAgent` that a `PlanFollower` calls."""

    def start(self) -> None:
        """Begin to learn a task."""

    def plan(self) -> ArrayLike | Plans:
        """Return the policy of the coming episodes."""

    def plan_length(self) -> int:
        """Return for how many episodes that policy stands."""

    def learn(self, episodes: Episodes) -> None:
        """Learn from some finished `episodes`."""

    def greedy_plan(self) -> ArrayLike:
        """Return the best policy by what has been learnt, without exploration."""


class PlanArrays(NamedTuple):
    """The plans in force as arrays for the kernels, and the random streams that they are played with."""

    weights: Floats  # [plan]
    policies: Floats  # [stage * states + state][action][plan]
    allowed: Bools  # [state][action]
    streams: Words  # of the actions, and of each episode's plan
    chosen: Ints  # [1]: the plan of the present episode


@kernel
def choose_plan(arrays: PlanArrays) -> int:
    """Draw the plan that a new episode follows, and return its index."""
    arrays.chosen[0] = pick(arrays.weights, arrays.streams, _PLANS)
    return int(arrays.chosen[0])


@kernel
def choose_action(arrays: PlanArrays, context: int) -> int:
    """Draw an action from the present episode's plan, at the `context` `stage * states + state`."""
    row = arrays.policies[np.uint64(context), :, np.uint64(arrays.chosen[0])]  # unsigned indices are faster
    return pick(row, arrays.streams, _ACTIONS)


@kernel
def _count_faults(arrays: PlanArrays) -> int:
    """Return 0 if each row of the plans is a distribution over the allowed actions, and otherwise more."""
    contexts, actions, plans = arrays.policies.shape
    faults = 0
    for first in range(0, contexts, arrays.allowed.shape[0]):
        for state in range(arrays.allowed.shape[0]):
            for plan in range(plans):
                total = 0.0
                for action in range(actions):
                    chance = arrays.policies[np.uint64(first + state), action, plan]
                    total += chance
                    faults += int(chance < 0.0) | (int(chance > 0.0) & int(not arrays.allowed[state, action]))
                faults += int(not abs(total - 1.0) <= 1e-6)
    return faults


@kernel
def _serve(arrays: PlanArrays, request: int) -> int:
    if request == _CHECK:
        return _count_faults(arrays)
    return choose_plan(arrays) if request == _NEW_EPISODE else choose_action(arrays, request)


def mdp_of(task: Task, user: str) -> MDPShape:
    """Return the shape of the finite MDP of `task`, or raise `InputError` if `user`, who plans in one, cannot."""
    mdp = task.mdp
    if mdp is None:
        if task.horizon is not None:
            cause = "this env is a bandit, or a wrapper has changed its observations"
        elif task.n_contexts > 1:
            cause = "this env has no time limit; state one, as in gym.make(id, max_episode_steps=100)"
        else:
            cause = f"this env's observations are {task.observation_space}, and not a Discrete state"
        raise InputError(f"{user} is for finite MDPs whose episodes have a greatest length, and {cause}")
    if mdp.shows_stage:
        require_unwrapped(task, f"{user} reads the stage and the state", "observations")
    if task.n_groups < task.n_contexts:
        raise InputError(f"{user} plans for each state, and a task's policy class hides the states")
    checks.call(user, check_size, mdp.stages, mdp.states, task.n_actions)
    return mdp


class LeftTask(NamedTuple):
    """The plans and the greedy policy with which an agent left a task, for scoring."""

    plans: Plans
    greedy: Floats


class PlanFollower:
    """Keeps the plan in force of an `algorithm`, and has it learn and plan again when that is due.

    Args:
        algorithm: The agent.
        tasks: The env's tasks.
        index: The index of the task in force.
        seeds: One word, which seeds the draws of actions.
        reward_range: The least and greatest reward of a step, if the user states them.
        base: If the agent goes around another, the follower of that one, whose counts it shares.

    Attributes:
        counts: The counts of the episodes that the agent has learnt from.
        n_episodes: The episodes that have ended since the agent began to learn this task's reward.
        most_batched: The most episodes that gather before the agent learns from them.
        remaining: For how many more episodes the plan stands; 0 if a new one is due.
        reward_range: The least and greatest reward of one step, as far as is known.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        tasks: tuple[Task, ...],
        index: int,
        seeds: Words,
        reward_range: Sequence[float] | None,
        base: "PlanFollower | None",
    ) -> None:
        self.name = type(algorithm).__name__
        self._algorithm = algorithm
        self.tasks = tasks
        self.index = index
        self.base = base
        self._given_range = None if reward_range is None else checks.reward_range(reward_range)
        for task in tasks:
            self.mdp = mdp_of(task, self.name)
        if self.task.feedback == "attributed":
            raise InputError(
                f'{self.name} cannot use the origins of late rewards; leave out mode="attributed"'
            )
        self.is_added_up = self.mdp.whole_returns or self.task.bagged
        self.counts: Counts = Counts(self.mdp, self.task.n_actions) if base is None else base.counts
        self._streams = np.concatenate(
            [open_streams(seeds, each) for each in (Purpose.ACTIONS, Purpose.MIXING)]
        )
        self._link(1)
        self._plans: Plans | None = None
        self._batch: list[Episodes] = []
        self._batched = 0
        self.most_batched = max(_MOST_BATCH_STEPS // self.mdp.stages, 1)
        self._left: dict[int, LeftTask] = {}
        self.remaining = 0
        self._begin_reward()

    @property
    def task(self) -> Task:
        """The task in force."""
        return self.tasks[self.index]

    @property
    def allowed(self) -> Bools:
        """Which actions the task in force allows, as `[state][action]`."""
        return self.task.allowed[: self.mdp.states]

    def _link(self, n_plans: int) -> None:
        policies = np.zeros((self.mdp.stages * self.mdp.states, self.task.n_actions, n_plans))
        self.arrays = PlanArrays(
            np.ones(n_plans), policies, self.allowed.copy(), self._streams, np.zeros(1, np.int64)
        )
        self._serve = Linked(_serve, self.arrays, work=policies.size)

    def _begin_reward(self) -> None:
        task = self.task
        low, high = task.reward_range
        steps = self.mdp.stages if self.mdp.whole_returns and task.sigma is None else 1
        self.reward_range = self._given_range or (low / steps, high / steps)
        self._is_range_stated = self.mdp.shows_stage and task.sigma is None and not task.altered.rewards
        self.n_episodes = 0
        self._has_started = False

    def plans(self) -> Plans:
        """Return the plans in force, after having the agent plan again if that is due."""
        if self._plans is None or not self.remaining:
            self._start()
            self._plans = self._installed(self._algorithm.plan())
            self.remaining = checks.integer(f"{self.name}.plan_length()", self._algorithm.plan_length(), 1)
        return self._plans

    def _start(self) -> None:
        if not self._has_started:
            self._has_started = True
            self._algorithm.start()

    def _installed(self, answer: ArrayLike | Plans) -> Plans:
        """Check the `answer` of the agent's `plan`, and copy it into `arrays`."""
        weights, policies = (
            answer if isinstance(answer, Plans) else (_CERTAIN, self._by_stage("plan", answer)[None])
        )
        if len(weights) != len(self.arrays.weights):
            self._link(len(weights))
        arrays = self.arrays
        arrays.weights[:] = weights
        installed = arrays.policies.reshape(self.mdp.stages, self.mdp.states, *arrays.policies.shape[1:])
        installed = installed.transpose(3, 0, 1, 2)
        installed[...] = policies
        if self._serve.run(_CHECK):
            self._plans = None
            checks.distribution(f"{self.name}.plan()", policies[0], "stage", "state", "action")
            raise InputError(
                f"{self.name}.plan() plays an action that the task forbids; see the agent's `allowed`"
            )
        return Plans(arrays.weights, installed)

    def _by_stage(self, method: str, answer: ArrayLike) -> Floats:
        """Return the policy that the agent's `method` gave as its `answer`, as `[stage][state][action]`."""
        shape = self.mdp.stages, self.mdp.states, self.task.n_actions
        policy = np.asarray(answer)
        if policy.shape not in (shape, shape[1:]) or policy.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name}.{method} must return probabilities [stage][state][action] of the shape {shape}, or "
                f"[state][action]; it gave {f'the shape {policy.shape}' if policy.ndim else checks.brief(answer)}"
            )
        return policy if policy.ndim == 3 else np.broadcast_to(policy, shape)

    def plans_for(self, index: int | None) -> Plans:
        """Return the plans with which the agent left the task `index`, or else those in force."""
        return self._left[index].plans if index in self._left else self.plans()

    def greedy_for(self, index: int | None) -> Floats:
        """Return the greedy policy with which the agent left the task `index`, or else its present one."""
        if index in self._left:
            return self._left[index].greedy
        self._start()
        return np.array(self._by_stage("greedy_plan", self._algorithm.greedy_plan()), np.float64)

    def open_episode(self) -> None:
        """Draw which of the plans in force a new episode follows."""
        self.plans()
        self._serve.run(_NEW_EPISODE)

    def draw_action(self, context: int) -> int:
        """Draw an action at the `context` `stage * states + state`, which the caller has checked."""
        return self._serve.run(context)

    @property
    def room(self) -> int:
        """How many episodes may be played under the plans in force before they are given to `take`."""
        return min(self.remaining, self.most_batched - self._batched)

    def take(self, episodes: Episodes) -> None:
        """Take some finished `episodes`. The agent learns from them once its plan has ended, or many have gathered."""
        count = len(episodes.lengths)
        self._batch.append(episodes)
        self._batched += count
        self.n_episodes += count
        self.remaining = max(self.remaining - count, 0)
        if self.room <= 0:
            self._teach()

    def _teach(self) -> None:
        if not self._batch:
            return
        episodes = Episodes.join(self._batch)
        self._batch, self._batched = [], 0
        if self.is_added_up:
            episodes = episodes.spread()
        if not self._is_range_stated:
            low, high = self.reward_range
            self.reward_range = (
                min(low, float(episodes.rewards.min())),
                max(high, float(episodes.rewards.max())),
            )
        if self.base is None:
            self.counts.add(*episodes[1:6])
        else:
            self.base.take(episodes)
        self._start()
        self._algorithm.learn(episodes)

    def enter(self, index: int) -> None:
        """Put the task `index` in force. If its reward is another, what is known of the rewards is forgotten."""
        if index == self.index:
            return
        self._teach()
        if self._plans is not None:
            plans = Plans(self._plans.weights.copy(), self._plans.policies.copy())
            self._left[self.index] = LeftTask(plans, self.greedy_for(None))
        if self.base is not None:
            self.base.enter(index)
        has_new_reward = self.task.signature("reward") != self.tasks[index].signature("reward")
        self.index = index
        self._left.pop(index, None)
        self.arrays.allowed[...] = self.allowed
        self._plans, self.remaining = None, 0
        if has_new_reward:
            self.counts.visits[...] = self.counts.rewards[...] = 0.0
            self._begin_reward()


class Step(NamedTuple):
    """One step of an episode that is under way, with the fields of `Episodes` in their order."""

    stage: int
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


def one_episode(steps: list[Step], arrivals: float) -> Episodes:
    """Return the episode that is made of `steps`, during which so many whole returns have arrived."""
    stages, states, actions, rewards, next_states, terminated = map(np.array, zip(*steps, strict=True))
    total = 0.0
    # This is the simulator's order; `sum` compensates for rounding in some versions of Python.
    for step in steps:
        total += step.reward
    lengths, totals = np.array([len(steps)]), np.array([total])
    return Episodes(
        stages, states, actions, rewards, next_states, terminated, lengths, totals, np.array([arrivals])
    )
