"""A native vector env must give exactly the steps of Gymnasium's own over single envs."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import wrappers
from seqtask_envs import InputError
from seqtask_envs.engine.batching import split_info as split
from tests.helpers import BANDIT_IDS, GEOMETRIC, NEVER, SWAP
from wrappers import vector

COUNT = 5


def pair(name, mode, single=lambda env: env, batched=lambda env: env, /, **keywords):
    sync = gym.make_vec(name, COUNT, "sync", {"autoreset_mode": mode}, [single], **keywords)
    return batched(gym.make_vec(name, COUNT, autoreset_mode=mode, **keywords)), sync


def text(result):
    def clean(info):
        return {
            k: clean(v) if isinstance(v, dict) else v if isinstance(v, tuple) else np.asarray(v).tolist()
            for k, v in info.items()
        }

    return [part.tolist() for part in result[:-1]], [clean(info) for info in split(result[-1], COUNT)]


def compare(native, sync, mode, steps=70, partial=False):
    random = np.random.default_rng(0)
    assert text(native.reset(seed=3)) == text(sync.reset(seed=3))
    for step in range(steps):
        actions = random.integers(native.single_action_space.n, size=COUNT)
        result = native.step(actions)
        assert text(result) == text(sync.step(actions))
        mask = result[3] & (mode is AutoresetMode.DISABLED) | (random.random(COUNT) < 0.03 * partial)
        if mask.any():
            seed = [step, None, 1, None, 2] if step % 3 == 0 and partial else None
            first, second = (
                env.reset(seed=seed, options={"reset_mask": mask.copy()}) for env in (native, sync)
            )
            assert text(first) == text(second)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", BANDIT_IDS)
def test_every_id_across_episode_ends_and_partial_resets(name, mode):
    short = {"task_horizon": 2} if name.startswith("Relu") else {"horizon": 9}
    short |= {"deploy_horizon": 6} if name.startswith(("Two", "Shift", "Log")) else {}
    compare(*pair(name, mode, **short), mode, partial=True)


@pytest.mark.parametrize("on_end", ["drop", "flush", "carry"])
@pytest.mark.parametrize("limit", [{}, {"max_episode_steps": 7}, {"mode": "aggregated"}])
def test_endings(on_end, limit):
    mode = AutoresetMode.NEXT_STEP
    compare(
        *pair("DelayedBandit-v0", mode, horizon=11, noise="gaussian", on_end=on_end, **limit),
        mode,
        partial=True,
    )


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("on_end", "feedback"),
    [("drop", "anonymous"), ("flush", "attributed"), ("carry", "attributed"), ("flush", "aggregated")],
)
def test_a_stack_of_vector_wrappers(mode, on_end, feedback):
    def stack(kit):
        return lambda env: kit.RecordLog(
            kit.ContaminatedDelay(
                kit.DelayedReward(kit.TaskSwitch(env, SWAP, [6]), [GEOMETRIC, 2], on_end, feedback),
                0.2,
                NEVER,
            )
        )

    native, sync = pair(
        "TwoTaskOnline-v0",
        mode,
        stack(wrappers),
        stack(vector),
        change="reward",
        horizon=12,
        noise="gaussian",
    )
    compare(native, sync, mode)
    assert native.logs == [env.log for env in sync.envs]


def test_the_vector_shift():
    mode = AutoresetMode.SAME_STEP
    stacks = (lambda env, kit=kit: kit.ShiftMeans(env, 0.5) for kit in (wrappers, vector))
    compare(*pair("DelayedBandit-v0", mode, *stacks, horizon=20), mode)


@pytest.mark.parametrize("on_end", ["flush", "carry"])
def test_the_delay_clock_skips_the_resetting_step_of_cartpole(on_end):
    native, sync = (
        vector.DelayedReward(gym.make_vec("CartPole-v1", COUNT, "sync"), 6, on_end),
        gym.make_vec(
            "CartPole-v1", COUNT, "sync", wrappers=[lambda env: wrappers.DelayedReward(env, 6, on_end)]
        ),
    )
    compare(native, sync, AutoresetMode.NEXT_STEP, steps=200)


def test_delays_add_on_a_delayed_vector_env():
    envs = vector.DelayedReward(
        gym.make_vec("DelayedBandit-v0", COUNT, means=[1, 1], horizon=40, on_end="flush"), GEOMETRIC
    )
    envs.reset(seed=0)
    assert sum(envs.step(np.zeros(COUNT, int))[1] for _ in range(40)).tolist() == [40] * COUNT


def test_a_vector_env_pickles_with_rewards_pending():
    envs, actions = gym.make_vec("StructuredBandit-v0", COUNT, render_mode="ansi"), np.arange(COUNT)
    envs.reset(seed=0)
    envs.step(actions)
    twin = pickle.loads(pickle.dumps(envs))
    assert [text(twin.step(actions)) for _ in range(20)] == [text(envs.step(actions)) for _ in range(20)]
    assert len(envs.render()) == COUNT


def test_bad_input():
    envs = gym.make_vec("TwoTaskBandit-v0", 2)
    envs.reset(seed=[0, 1])
    with pytest.raises(InputError, match=r"actions\[1\] must be from 0 to 1"):
        envs.step([0, 2])
    with pytest.raises(InputError, match=r"wrappers\.vector"):
        wrappers.DelayedReward(envs, 3)
    with pytest.raises(InputError, match="wrap each env"):
        vector.TaskSwitch(gym.make_vec("CartPole-v1", 2), SWAP)
