import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqtask_envs import InputError, delays
from tests.helpers import GEOMETRIC, NEVER, SWAP, reward_change
from wrappers import ContaminatedDelay, DelayedReward, TaskSwitch

LAWS = [
    0,
    3,
    400,
    GEOMETRIC,
    NEVER,
    delays.Pareto(3, 0.06),
    delays.Mixture([1, NEVER], [0.7, 0.3]),
    [2, GEOMETRIC],
]


class Numbered(gym.Env):
    """Each reward is the number of its step, so that it can be traced."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, length=10**9):
        self.length, self.count = length, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, float(self.count), self.count % self.length == 0, False, {}


def steps(env, count, action=lambda step: step % 2):
    env.reset(seed=0)
    for step in range(count):
        result = env.step(action(step))
        yield result
        if result[2] or result[3]:
            env.reset()


@given(
    st.sampled_from(LAWS),
    st.sampled_from(["drop", "flush", "carry"]),
    st.integers(1, 90),
    st.integers(1, 600),
)
def test_generated_is_delivered_plus_pending_plus_lost(law, on_end, length, count):
    env, seen = DelayedReward(Numbered(length), law, on_end), []
    for step, (_, reward, _, _, info) in enumerate(steps(env, count), 1):
        assert reward == sum(info["arrivals"])
        assert info["arrivals"] == tuple(sorted(info["arrivals"]))
        assert max(info["arrivals"], default=0) <= step
        seen += info["arrivals"]
        assert step == len(seen) + env.pending + env.lost
    assert len(set(seen)) == len(seen) == env.delivered


def test_each_action_has_its_own_law():
    env, count = DelayedReward(Numbered(), [7, {"kind": "geometric", "mean": 300}], mode="attributed"), 20_000
    waits = [[], []]
    for now, (*_, info) in enumerate(steps(env, count)):
        for reward, (step, _, action) in zip(info["arrivals"], info["origins"], strict=True):
            assert (reward, action) == (step + 1, step % 2)
            waits[action] += [now - step] * (step < count / 2)
    assert set(waits[0]) == {7}
    assert np.mean(waits[1]) == pytest.approx(300, abs=4 * 300 / len(waits[1]) ** 0.5)


def test_memory_follows_the_rewards_in_flight():
    sizes = []
    for count in (2000, 20_000):
        env = DelayedReward(Numbered(), delays.Mixture([GEOMETRIC, NEVER], [0.5, 0.5]))
        assert sum(1 for _ in steps(env, count)) == count
        sizes.append(len(pickle.dumps(env)))
    assert sizes[1] < 1.3 * sizes[0]


def test_cartpole_keeps_its_trajectory_and_its_return():
    plain, late = (
        list(steps(env, 300)) for env in (gym.make("CartPole-v1"), DelayedReward(gym.make("CartPole-v1"), 20))
    )
    assert np.array_equal([step[0] for step in plain], [step[0] for step in late])
    last = max(index for index, step in enumerate(plain) if step[2])
    assert sum(step[1] for step in late[: last + 1]) == last + 1


def test_nothing_gives_a_reward_away():
    inner = gym.wrappers.RecordEpisodeStatistics(reward_change(horizon=5))
    assert {key for *_, info in steps(DelayedReward(inner, 2, mode="aggregated"), 9) for key in info} == {
        "context", "action", "task", "next_task", "aggregated",
    }  # fmt: skip


def test_stacked_delays_add_and_are_independent():
    law = {"kind": "uniform", "low": 0, "high": 1}
    trace = steps(DelayedReward(DelayedReward(Numbered(), law), law), 4000)
    waits = [now + 1 - int(each) for now, (*_, info) in enumerate(trace) for each in info["arrivals"]]
    assert np.bincount(waits) / len(waits) == pytest.approx([0.25, 0.5, 0.25], abs=4 * 0.5 / 4000**0.5)


@pytest.mark.parametrize(("moves", "arriving", "stated"), [("truth", 0.7, 0), ("stated", 1, 0.3)])
def test_contamination_moves_one_side(moves, arriving, stated):
    env = ContaminatedDelay(gym.make("DelayedBandit-v0", delay=1, horizon=5000), 0.3, NEVER, [0], moves=moves)
    assert env.distance == pytest.approx(0.3)
    assert [law.never for law in env.unwrapped.task.delay] == pytest.approx([stated, 0])
    counts = [len(info["arrivals"]) for *_, info in steps(env, 4000, lambda step: 0)]
    assert np.mean(counts[1:]) == pytest.approx(arriving, abs=4 * 0.5 / 4000**0.5)


def test_loss_that_depends_on_the_reward():
    env = ContaminatedDelay(
        gym.make("DelayedBandit-v0", means=[0.5, 0.5], delay=0), 0.5, NEVER, rewards="high"
    )
    assert env.distance == pytest.approx(0.5)
    assert {info["arrivals"] for *_, info in steps(env, 100)} == {(), (0.0,)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContaminatedDelay(reward_change(), 0.1, NEVER), "no delay to contaminate"),
        (lambda: ContaminatedDelay(gym.make("DelayedBandit-v0"), -0.1, NEVER), "epsilon"),
        (lambda: TaskSwitch(DelayedReward(reward_change(), 3), SWAP, 5), "must go inside any delay"),
        (lambda: DelayedReward(gym.make("LinearMDP-v0"), 3), "counts its delay in episodes"),
        (lambda: DelayedReward(gym.make("DelayedBandit-v0"), 3, mode="attributed"), "cannot be attributed"),
        (lambda: DelayedReward(reward_change(), 3, on_end="flsh"), "did you mean 'flush'"),
    ],
)
def test_senseless_stacks_are_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        make()
