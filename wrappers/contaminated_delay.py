"""`ContaminatedDelay`: a true delay that differs from the stated one by ε (Kang and Kumar, 2024, section 3)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from seqtask_envs.delays import ByReward, Delay, contaminate
from seqtask_envs.delays.distribution import DelaySpec
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, VectorEnv
from wrappers.core.stack import OwnEnv, Wrapper, delay_layers, own_env


def install_contamination(
    env: Env | VectorEnv,
    epsilon: float,
    outlier: DelaySpec | None,
    actions: Sequence[int] | None,
    model: str,
    remove: str,
    moves: str,
    rewards: str,
) -> float:
    """Contaminate the outermost delay in `env`, and return the distance between its true and stated distributions.

    The arguments are those of `ContaminatedDelay`.
    """
    epsilon = checks.number("epsilon", epsilon, 0, 1)
    side = "true" if checks.choice("moves", moves, ("truth", "stated")) == "truth" else "stated"
    checks.choice("rewards", rewards, ("any", "high", "low"))
    inner = [layer for layer in delay_layers(env) if layer.delay_model.unit != "bag"]
    if not inner:
        raise InputError(
            "ContaminatedDelay found no delay to contaminate: it goes outside DelayedReward or a delayed env, "
            "as in ContaminatedDelay(DelayedReward(env, delay), ...). BaggedReward has no distribution to change"
        )
    layer = inner[0]
    if actions is not None and layer.delay_model.bagged:
        raise InputError(
            'actions: with unit="episode" a return belongs to no single action, so leave actions out'
        )
    if rewards != "any" and describe_stack(cast(Env, layer)).bagged:
        raise InputError(
            'rewards: "high" and "low" need 0/1 rewards, and this delay holds bags or returns; give a by_reward delay'
        )
    own = own_env(env)
    distributions = list(getattr(layer.delay_model, side))
    changed = partial(contaminate, outlier=outlier, model=model, remove=remove)
    for action in _chosen(actions, len(distributions), own):
        if rewards == "any":
            distributions[action] = changed(distributions[action], epsilon)
        else:
            distributions[action] = _by_reward(distributions[action], changed, epsilon, rewards, action, own)
    result = replace(layer.delay_model, **{side: tuple(distributions)})  # type: ignore[arg-type]
    layer.set_delay_model(result)
    return result.distance


def _chosen(actions: Sequence[int] | None, n_actions: int, own: OwnEnv | None) -> set[int]:
    if actions is None:
        return set(range(n_actions))
    if checks.rank(actions) != 1 or (own and own.schedule.problem.stages > 1):
        raise InputError(
            "actions must be a list of actions; leave it out for an MDP, which delays whole episodes"
        )
    return {checks.index("actions", action, n_actions) for action in actions}


def _by_reward(
    distribution: Delay,
    changed: Callable[[Delay, float], Delay],
    epsilon: float,
    rewards: str,
    action: int,
    own: OwnEnv | None,
) -> ByReward:
    """Return the distribution with the whole mass `epsilon` taken from its `"high"` or its `"low"` rewards."""
    high = _chance_of_success(own, action)
    share = high if rewards == "high" else 1 - high
    if epsilon > share:
        raise InputError(
            f"epsilon is above {share:g}, the share of action {action}'s rewards that are {rewards}"
        )
    parts = (
        {"low": distribution.low, "high": distribution.high}
        if isinstance(distribution, ByReward)
        else {"low": distribution, "high": distribution}
    )
    parts[rewards] = changed(parts[rewards], epsilon / share if epsilon else 0.0)
    return ByReward(parts["low"], parts["high"], share=high)


def _chance_of_success(own: OwnEnv | None, action: int) -> float:
    if own is not None:
        problem = own.schedule.problem
        task = own.schedule.tasks[0]
        weights = [] if task.weights is None else task.weights[task.weights != 0].tolist()
        if problem.noise == "bernoulli" and problem.stages == 1 and weights == [1]:
            return float(problem.weights @ problem.mean_rewards(task)[:, action])
    raise InputError(
        'rewards: "high" and "low" need a seqtask bandit with 0/1 rewards; on other envs give a by_reward delay'
    )


class ContaminatedDelay(Wrapper):
    """Makes the true delay differ from the one that agents are told, by at most ε in total variation.

    It changes the nearest delay inside it, in steps or in episodes, so reset the env after wrapping. A bag is no delay.

    Args:
        env: A delayed env, or any env under `DelayedReward`.
        epsilon: The contaminated probability mass, ε.
        outlier: The delay distribution that this mass follows instead; None for subtractive contamination.
        actions: The actions whose delay changes; by default all.
        model: `"huber"`, `"subtractive"` or `"general"`; see `seqtask_envs.delays.contaminate`.
        remove: Whether those last two remove the `"longest"` or the `"shortest"` delays.
        moves: Which distribution changes: the `"truth"`, or the `"stated"` one that agents are told.
        rewards: `"any"`; or `"high"` or `"low"`, to take the whole mass from rewards of 1 or of 0.

    Attributes:
        distance: The resulting total variation between the true and the stated delay, at the worst action.
    """

    def __init__(
        self,
        env: Env,
        epsilon: float,
        outlier: DelaySpec | None = None,
        actions: Sequence[int] | None = None,
        *,
        model: str = "huber",
        remove: str = "longest",
        moves: str = "truth",
        rewards: str = "any",
    ) -> None:
        how = {"model": model, "remove": remove, "moves": moves, "rewards": rewards}
        super().__init__(env, epsilon=epsilon, outlier=outlier, actions=actions, **how)
        self.distance = install_contamination(env, epsilon, outlier, actions, **how)
