"""What `InferredReward` and `RelabelCallback` add to SAC's training on Pendulum, in CPU time on one thread."""

import time

import torch
from deep_rl_runs import PROBLEMS, geometric
from measure import at_most
from stable_baselines3 import SAC
from threadpoolctl import threadpool_limits

from agents.sb3 import RelabelCallback
from wrappers import InferredReward

PENDULUM = PROBLEMS["Pendulum, SAC"]


class Stopwatch:
    """Adds up the time that is spent in some methods of `owner`."""

    def __init__(self, owner, *names):
        self.seconds = 0.0
        for name in names:
            setattr(owner, name, self._timed(getattr(owner, name)))

    def _timed(self, method):
        def timed(*args, **keywords):
            start = time.process_time()
            result = method(*args, **keywords)
            self.seconds += time.process_time() - start
            return result

        return timed


def seconds(steps, **settings):
    """Return the time that inferring and relabelling take in one run, and the time of all the rest."""
    env, callback = InferredReward(geometric(50)(PENDULUM.make())), RelabelCallback()
    model = SAC("MlpPolicy", env, seed=0, device="cpu", **PENDULUM.settings | settings)
    whole, outside, inside = Stopwatch(model, "learn"), Stopwatch(env, "step"), Stopwatch(env.env, "step")
    relabelling = Stopwatch(callback, "on_step", "on_rollout_end")
    model.learn(steps, callback=callback)
    assert env.is_inferring
    added = outside.seconds - inside.seconds + relabelling.seconds
    return added, whole.seconds - added


def inferring():
    torch.set_num_threads(1)
    with threadpool_limits(1):
        added, rest = seconds(PENDULUM.steps)
        yield at_most(
            "Inferring and relabelling: time / the rest of SAC's, over 10,000 steps", added / rest, 1 / 3
        )
        short, long = (seconds(steps, learning_starts=steps)[0] for steps in (10_000, 100_000))
        yield at_most("Their time for 100,000 random steps / for 10,000", long / short, 11)
