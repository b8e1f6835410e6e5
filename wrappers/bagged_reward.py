"""`BaggedReward`: the rewards of several steps, paid as one sum, on any env."""

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.support.spaces import Env
from wrappers.core.late_wrapper import LateWrapper


class BaggedReward(LateWrapper):
    """Adds rewards up, and pays the sum after each `every` steps of an episode, and at the episode's end.

    Every other step pays 0. Entries of `info` that would give a reward away early are removed. A reset in the middle
    of an episode drops the unpaid sum.

    Args:
        env: Any env with a scalar reward.
        every: The number of steps in a bag, counted from the start of each episode. With None, the whole return is
            paid in the episode's last step.
        mode: With `"anonymous"`, `info["arrivals"]` is `(sum,)` in a step that pays a bag, even one worth 0, and `()`
            in the others. If the env reports outcome vectors, their sum comes in `info["arrived_outcomes"]`.
            `"aggregated"` gives neither.

    Example:
        >>> import gymnasium as gym
        >>> env = BaggedReward(gym.make("CartPole-v1"), every=3)
        >>> observation, info = env.reset(seed=0)
        >>> [env.step(0)[1] for _ in range(6)]
        [0.0, 0.0, 3.0, 0.0, 0.0, 3.0]
    """

    def __init__(self, env: Env, every: int | None = None, mode: str = "anonymous") -> None:
        super().__init__(env, every=every, mode=mode)
        self._start(env, DelayModel.in_bags(every, mode))
