"""A delay model that is wrong by ε (Kang and Kumar, 2024, section 3)."""

from dataclasses import replace
from typing import Any

import gymnasium as gym

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.delays import ByReward, Delay, contaminate
from wrappers.stack import Wrapper, delay_layers, schedule_holder


def install_contamination(
    env: Any, epsilon: float, outlier: Any, actions: Any, model: str, remove: str, moves: str, rewards: str
) -> float:
    """Contaminate the nearest delay inside `env`. Returns the distance between its true and stated laws."""
    epsilon = checks.number("epsilon", epsilon, 0, 1)
    side = "true" if checks.choice("moves", moves, ("truth", "stated")) == "truth" else "stated"
    checks.choice("rewards", rewards, ("any", "high", "low"))
    if not (inner := delay_layers(env)):
        raise InputError(
            "ContaminatedDelay found no delay to contaminate: it goes outside DelayedReward or a delayed env, "
            "as in ContaminatedDelay(DelayedReward(env, delay), ...)"
        )
    laws = list(getattr(inner[0].delay_model, side))
    holder = schedule_holder(env)
    if actions is not None and (checks.rank(actions) != 1 or (holder and holder.schedule.problem.stages > 1)):
        raise InputError(
            "actions must be a list of actions, and an MDP, whose delay is an episode's, takes none"
        )
    for action in (
        range(len(laws)) if actions is None else {checks.index("actions", a, len(laws)) for a in actions}
    ):
        law = laws[action]
        if rewards == "any":
            laws[action] = contaminate(law, epsilon, outlier, model=model, remove=remove)
            continue
        high = _chance_of_success(holder, action)
        share = high if rewards == "high" else 1 - high
        if epsilon > share:
            raise InputError(
                f"epsilon is above {share:g}, the share of action {action}'s rewards that are {rewards}"
            )
        parts: dict[str, Delay] = {"low": law, "high": law}
        if isinstance(law, ByReward):
            parts = {"low": law.low, "high": law.high}
        parts[rewards] = contaminate(
            parts[rewards], epsilon and epsilon / share, outlier, model=model, remove=remove
        )
        laws[action] = ByReward(parts["low"], parts["high"], share=high)
    changed = replace(inner[0].delay_model, **{side: tuple(laws)})
    inner[0].set_delay_model(changed)
    return float(changed.distance)


def _chance_of_success(holder: Any, action: int) -> float:
    if holder is not None:
        problem, task = holder.schedule.problem, holder.schedule.tasks[0]
        weights = [] if callable(task.reward) else task.reward[task.reward != 0].tolist()
        if problem.noise == "bernoulli" and problem.stages == 1 and weights == [1]:
            return float(problem.weights @ problem.mean_rewards(task)[:, action])
    raise InputError(
        "rewards: this needs a seqtask bandit with 0/1 rewards; on others give a by_reward delay"
    )


class ContaminatedDelay(Wrapper):
    """Moves the true delay away from the stated one, or the reverse, by at most ε in total variation.

    It changes the nearest delay inside it. `distance` is the resulting total variation, at the worst action.

    Args:
        epsilon: The contaminated mass, ε.
        outlier: The law that the mass goes to; none for subtractive contamination.
        actions: The actions whose delay changes; by default all.
        model: `"huber"`, `"subtractive"` or `"general"`; see `seqtask_envs.delays.contaminate`.
        remove: Whether those last two take the `"longest"` or the `"shortest"` delays.
        moves: `"truth"` or `"stated"`.
        rewards: `"any"`; or `"high"` or `"low"`, to take the whole mass from rewards of 1 or of 0.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        epsilon: float,
        outlier: Any = None,
        actions: Any = None,
        *,
        model: str = "huber",
        remove: str = "longest",
        moves: str = "truth",
        rewards: str = "any",
    ) -> None:
        how = {"model": model, "remove": remove, "moves": moves, "rewards": rewards}
        super().__init__(env, epsilon=epsilon, outlier=outlier, actions=actions, **how)
        self.distance = install_contamination(env, epsilon, outlier, actions, **how)
