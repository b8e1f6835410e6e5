"""Playing a policy for some episodes on a fresh env without delay, so that training is not disturbed."""

import itertools
import math
from typing import SupportsFloat

import gymnasium as gym

from agents.core.interface import Agent
from seqtask_envs.model.stacks import DELAY_KEYS, time_limit
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, layers
from seqtask_envs.support.warnings import warn
from seqtask_lab.simulation.copying import Copies, copy_env, copy_for_replicate
from seqtask_lab.simulation.run import Tick
from seqtask_lab.simulation.true_returns import TrueReturns
from wrappers import ContaminatedDelay, InferredReward, RecordLog
from wrappers.core.late_wrapper import LateWrapper
from wrappers.core.stack import own_env

MOST_STEPS = 30_000  # of an episode without a time limit; Atari's own limit is 27,000

_LEFT_OUT = (LateWrapper, ContaminatedDelay, InferredReward, RecordLog)


def evaluation_env(unused: Env, training: Env, index: int, seed: int) -> Env:
    """Return an env like `training` on which to evaluate, without its delays, and held at the task `index`.

    The innermost env is a copy of that of `unused`, which has never been stepped, with its generators branched by
    `seed`. The wrappers are copies of those of `training` as they are now, with their running statistics frozen.
    """
    own = own_env(unused)
    env = copy_for_replicate(unused.unwrapped, seed, shared=[] if own is None else [own.schedule])
    if (fresh := own_env(env)) is not None:
        fresh.reconfigure(fresh.schedule, None)
    *wrappers, bottom = layers(training)
    kept = [layer for layer in wrappers if not isinstance(layer, _LEFT_OUT)]
    copies: Copies = {
        id(layer): env for layer in (bottom, *wrappers) if layer is bottom or isinstance(layer, _LEFT_OUT)
    }
    for original in reversed(kept):
        assert isinstance(original, gym.Wrapper)
        layer = copy_env(original, copies)
        assert isinstance(layer, gym.Wrapper)
        layer.env, env = env, layer
        if hasattr(layer, "update_running_mean"):
            layer.update_running_mean = False
    if len(tasks_of(env, any_actions=True)[0]) > 1:
        env.get_wrapper_attr("set_phase")(index)
    return env


def sampled_return(env: Env, player: Agent, episodes: int, seed: int, tick: Tick) -> float:
    """Return the mean true return of `player` in so many `episodes` of `env`, or NaN if one does not end.

    Each episode has its own seed, counted up from `seed`. The player is shown no reward. `tick` is told that no steps
    of training were done, so that it can stop the work.
    """
    returns = TrueReturns(env)
    most = max(time_limit(env) or 0, MOST_STEPS)
    for episode in range(episodes):
        tick(0)
        observation = env.reset(seed=(seed + episode) % 2**32)[0]
        returns.begin_episode()
        for steps in itertools.count(1):
            observation, _, terminated, truncated, _ = _step(env, player.act(observation))
            player.observe(observation, 0.0, terminated, truncated, {})
            if terminated or truncated:
                break
            if steps == most:
                warn(
                    f"an evaluation episode had not ended after {most:,} steps, so its return is not known and is "
                    "given as NaN; give the env a time limit, as max_episode_steps"
                )
                return math.nan
        returns.end_episode()
    return returns.take_mean()


def _step(env: Env, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
    try:
        return env.step(action)
    except KeyError as error:
        if not any(key in error.args for key in DELAY_KEYS):
            raise
        raise InputError(
            f"a wrapper reads info[{error}], but a policy is evaluated without the delay that writes it; have the "
            f"wrapper use info.get({error}, ...)"
        ) from error
