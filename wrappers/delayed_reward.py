"""`DelayedReward`: late rewards on any env (Kang and Kumar, 2024, section 3)."""

from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.support.spaces import Env
from wrappers.core.late_wrapper import LateWrapper


class DelayedReward(LateWrapper):
    """Holds each reward back by a random number of steps, or each episode's return by a random number of episodes.

    A step's reward is the sum of what arrives, and `info["arrivals"]` has the arrivals as a sorted tuple. If the env
    reports outcome vectors, they travel with the rewards and come in `info["arrived_outcomes"]`. Around an env that is
    delayed already, the delays add. Entries of `info` that would give a reward away early are removed.

    Args:
        env: Any env with a scalar reward.
        delay: The distribution of the delay, or a list with one for each action. Each is a `Delay`, a dict such as
            `{"kind": "geometric", "mean": 5}`, or a number of steps.
        on_end: What becomes of rewards in flight when an episode ends: `"flush"` delivers them in the last step,
            `"drop"` loses them, and `"carry"` lets them arrive in later episodes. The default is to flush, but it
            raises `InputError` on an env that pays only in an episode's last step, where that would delay nothing.
        mode: `"anonymous"`; `"aggregated"` for the sum alone; or `"attributed"`, which adds `info["origins"]`, the
            (step, observation, action) of each arrival, with −1 for what is not Discrete, and `info["origin_tasks"]`,
            the index of the task under which each was earned. A Box observation comes in `info["origin_features"]`.
            `info["own_step"]` is the number by which origins will name this step.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        unit: What the delay counts: `"step"` or `"episode"`. With `"episode"`, an episode's return arrives whole, with
            the sum of its outcome vectors, in the last step of the episode that many later; with a delay of 0, in its
            own. That takes one distribution for all actions and no `on_end`, and `mode` cannot be `"attributed"`.

    Example:
        >>> import gymnasium as gym
        >>> env = DelayedReward(gym.make("CartPole-v1"), delay=2)
        >>> observation, info = env.reset(seed=0)
        >>> [env.step(0)[1] for _ in range(4)]
        [0.0, 0.0, 1.0, 1.0]
    """

    def __init__(
        self,
        env: Env,
        delay: DelaySpecs,
        on_end: str | None = None,
        mode: str = "anonymous",
        stated_delay: DelaySpecs | None = None,
        unit: str = "step",
    ) -> None:
        super().__init__(env, delay=delay, on_end=on_end, mode=mode, stated_delay=stated_delay, unit=unit)
        self._start_delaying(env, delay, on_end, mode, stated_delay, unit)
