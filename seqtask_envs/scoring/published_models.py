"""Reading the model that another library's env publishes as `P`, as FrozenLake, CliffWalking and Taxi do.

`P[state][action]` lists the possible steps, each as (probability, next state, reward, terminated). A model is used only
if it is known to be what an agent outside all the wrappers meets; anything else raises `InputError` with the reason.
"""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from scipy import special

from seqtask_envs.model.alterations import MONITOR_MODULE
from seqtask_envs.model.mdp import FiniteMDP, check_size
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import is_ours
from seqtask_envs.support.spaces import Env, index_count, layers

_TRIAL_STEPS = 10_000
_LONGEST_TRIAL_EPISODE = 200
_FALSE_ALARMS = 1e-7  # about the probability that a true model fails its trial
# These are compared by their exact class, since a subclass may do anything.
_HARMLESS = (
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    gym.wrappers.HumanRendering,
)


class PossibleSteps(NamedTuple):
    """Every step that an env can take, one to a row, with its probability given its state and action."""

    states: Ints
    actions: Ints
    chances: Floats
    next_states: Ints
    terminated: Bools
    rewards: Floats
    outcomes: Floats | None = None  # [row][outcome], once a wrapper has given some


@runtime_checkable
class RewritesSteps(Protocol):
    """One of seqtask's wrappers that changes an env's rewards or outcomes, and can say how."""

    def seqtask_rewrite(self, steps: PossibleSteps, index: int) -> PossibleSteps:
        """Return the possible `steps` of the env inside as they are outside this wrapper, under the task `index`."""


def published_mdp(env: Env, task: Task, index: int) -> FiniteMDP:
    """Return the MDP that an agent meets in `env` under `task`, the one with this `index`, with undelayed rewards."""
    *wrappers, bottom = layers(env)
    assert isinstance(bottom, gym.Env)
    name = type(bottom).__name__
    states, actions = index_count(bottom.observation_space), index_count(bottom.action_space)
    if not hasattr(bottom, "P"):
        raise InputError(f"{name} publishes no model as P, so it has no exact scores")
    if not (states and actions):
        raise InputError(
            f"exact scores need observations and actions that are Discrete from 0, and those of {name} are not"
        )
    require_harmless_wrappers(env)
    if task.mdp is None:
        raise InputError(
            f"{name} has no time limit, so state a horizon: make it with max_episode_steps, or pass horizon to "
            "ExactScores"
        )
    if task.n_groups < task.n_contexts:
        raise InputError("the task's policy class hides states, so its best policy cannot be found exactly")
    check_size(task.mdp.stages, states, actions)
    steps = _possible_steps(bottom, states, actions)
    start = checks.distribution(
        f"{name}.initial_state_distrib, the probability of each first state,",
        getattr(bottom, "initial_state_distrib", None),
        "state",
        length=states,
    )
    _require_true_model(bottom, steps, start)
    for wrapper in reversed(wrappers):
        if isinstance(wrapper, RewritesSteps):
            steps = wrapper.seqtask_rewrite(steps, index)
    transitions = np.zeros((states, actions, states))
    np.add.at(
        transitions, (steps.states, steps.actions, steps.next_states), steps.chances * ~steps.terminated
    )
    rewards = np.zeros((states, actions))
    np.add.at(rewards, (steps.states, steps.actions), steps.chances * steps.rewards)
    return FiniteMDP(start, transitions, rewards, task.mdp.stages)


def require_harmless_wrappers(env: Env) -> None:
    """Raise `InputError` unless each wrapper of `env` is seqtask's own, or is known to leave its steps as they are."""
    for kind in map(type, list(layers(env))[:-1]):
        if not (kind in _HARMLESS or kind.__module__ == MONITOR_MODULE or is_ours(kind.__module__)):
            raise InputError(
                f"the wrapper {kind.__name__} may change the dynamics, the observations or the rewards, so the model "
                "of the env inside it cannot give exact scores"
            )


def _possible_steps(env: Env, states: int, actions: int) -> PossibleSteps:
    """Check the model `P` of a bare `env` with so many `states` and `actions`, and return its steps."""
    field = f"{type(env).__name__}.P"
    model: Sequence[Sequence[Sequence[Sequence[float]]]] = env.P  # type: ignore[attr-defined]
    try:
        rows = [
            (state, action, chance, following, ends, reward)
            for state in range(states)
            for action in range(actions)
            for chance, following, reward, ends in model[state][action]
        ]
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{field}[state][action] must list (probability, next state, reward, terminated) for every state and action"
        ) from None
    table = checks.table(field, rows, "step", "field")
    origins, taken, chances, following, ends, rewards = table[table[:, 2] != 0].T
    steps = PossibleSteps(
        origins.astype(np.int64),
        taken.astype(np.int64),
        chances,
        following.astype(np.int64),
        ends != 0,
        rewards,
    )
    if ((following < 0) | (following >= states) | (chances < 0)).any():
        raise InputError(
            f"{field} has a negative probability, or a next state outside {env.observation_space}"
        )
    totals = np.bincount(steps.states * actions + steps.actions, chances, states * actions)
    checks.distribution(field, totals.reshape(states, actions, 1), "state", "action", "step")
    return steps


def _require_true_model(env: Env, steps: PossibleSteps, start: Floats) -> None:
    """Raise `InputError` if a copy of the bare `env`, played at random, does other than its model says.

    An env's `step` need not follow its `P`: a subclass may add wind or a bonus. A rare or slight departure can escape
    the trial, so the one that is known, Taxi's fickle passenger, is asked for by name.
    """
    untrue = f"{type(env).__name__} does not follow its own model P, so that cannot give exact scores"
    if getattr(env, "fickle_passenger", False):
        raise InputError(f"{untrue}: the fickle passenger's change of destination is not in it")
    if type(env).__module__.startswith("gymnasium.envs.toy_text"):
        return
    chances: Counter[tuple[int, int, int, bool, float]] = Counter()
    rewards = steps.rewards.astype(np.float32).tolist()
    for *fields, chance in zip(*steps[:2], *steps[3:5], rewards, steps.chances, strict=True):
        chances[tuple(fields)] += chance
    taken, firsts = _random_steps(env, untrue)
    for step in taken.keys() - chances.keys():
        raise InputError(
            f"{untrue}: action {step[1]} in state {step[0]} gave (next state, reward, terminated) = "
            f"{(step[2], float(step[4]), step[3])}, which P does not list"
        )
    visits = Counter(step[:2] for step in taken.elements())
    counts = [(taken[step], visits[step[:2]], chance) for step, chance in chances.items()]
    if (worst := _least_likely(counts)) is not None:
        state, action, following, *_ = list(chances)[worst]
        raise InputError(
            f"{untrue}: action {action} in state {state} led to state {following} in {counts[worst][0]} of "
            f"{counts[worst][1]} tries, where P gives the probability {counts[worst][2]:.3g}"
        )
    if (
        worst := _least_likely(
            [(firsts[state], firsts.total(), chance) for state, chance in enumerate(start)]
        )
    ) is not None:
        raise InputError(
            f"{untrue}: {firsts[worst]} of {firsts.total()} episodes began in state {worst}, where "
            f"initial_state_distrib gives the probability {start[worst]:.3g}"
        )


def _random_steps(env: Env, untrue: str) -> tuple[Counter[tuple[int, int, int, bool, float]], Counter[int]]:
    """Play a copy of the bare `env` at random, and count its first states and its steps.

    A step is (state, action, next state, terminated, reward). Messages start with `untrue`.
    """
    try:
        trial = copy.deepcopy(env)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{type(env).__name__} must be copied, to check it against its model P: {error}"
        ) from None
    trial.render_mode = None
    state = int(trial.reset(seed=0)[0])
    taken: Counter[tuple[int, int, int, bool, float]] = Counter()
    firsts = Counter([state])
    actions = np.random.default_rng(0).integers(index_count(env.action_space), size=_TRIAL_STEPS)
    for step, action in enumerate(actions.tolist(), 1):
        following, reward, terminated, truncated, info = trial.step(action)
        if checks.rank(info.get("outcome")):
            raise InputError(
                f'{untrue}: P does not have its info["outcome"]; give the outcomes by wrappers.Outcomes'
            )
        if truncated:
            raise InputError(
                f"{untrue}: its step truncates episodes, which P cannot say; leave that to TimeLimit"
            )
        taken[state, action, int(following), bool(terminated), float(np.float32(float(reward)))] += 1
        state = int(following)
        if terminated or step % _LONGEST_TRIAL_EPISODE == 0:
            state = int(trial.reset()[0])
            firsts[state] += 1
    return taken, firsts


def _least_likely(counts: Sequence[tuple[int, int, float]]) -> int | None:
    """Return the index of the (successes, tries, probability) in `counts` that chance least explains, if it cannot."""
    successes, tries, chances = np.array(counts).T
    successes, tries, chances = successes.astype(int), tries.astype(int), np.minimum(chances, 1)
    tails = np.minimum(special.bdtr(successes, tries, chances), special.bdtrc(successes - 1, tries, chances))
    return int(tails.argmin()) if 2 * len(counts) * tails.min() < _FALSE_ALARMS else None


def outcomes_of_steps(function: Callable[[int, int, int, float], Floats], steps: PossibleSteps) -> Floats:
    """Return what `function(state, action, next state, reward)` gives for each of `steps`, as `[row][outcome]`.

    It is asked twice, in opposite orders. If its answers differ, they are not exact means, and it raises `InputError`.
    """
    columns = steps.states, steps.actions, steps.next_states, steps.rewards
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    outcomes = np.array([function(*row) for row in rows])
    if not np.array_equal(outcomes[::-1], [function(*row) for row in rows[::-1]]):
        raise InputError(
            "the function of Outcomes is random, or remembers earlier steps, so it has no exact scores"
        )
    return outcomes
