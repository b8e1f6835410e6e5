"""Each replicate, in training and in evaluation, runs the env that the user built."""

import threading

import gymnasium as gym
import numpy as np
import pytest

import seqtask_lab
from seqtask_envs import InputError
from seqtask_lab.experiments import pools
from seqtask_lab.experiments.design import ExperimentDesign


class PaysGravity(gym.Wrapper):
    def step(self, action):
        observation, _, _, _, info = self.env.step(action)
        return observation, 0.0, True, False, info | {"outcome": [self.unwrapped.model.opt.gravity[2]]}


def on_the_moon(env):
    env.unwrapped.model.opt.gravity[2] = -1
    return PaysGravity(env)


def returns(env, *stack):
    """The return in training and in evaluation, here and as a worker has it."""
    experiment = {
        "env": env,
        "wrappers": [*({"kind": kind} for kind in stack), {"kind": "task_switch", "tasks": [{}]}],
        "agents": [{"kind": "uniform"}],
        "checkpoints": [6],
        "evaluation_episodes": 1,
    }
    (job,) = ExperimentDesign(experiment).jobs.values()
    columns = [job.board.columns.index((name, 6)) for name in ("episode_return", "evaluation_return")]
    there = pools.run_pickled_job(pools.versions(), pools.pickle_job(job, []), 0, 1)
    return {*job.run(0, 1).values[0, columns], *there.values[0, columns]}


def test_a_changed_mujoco_model_stays_changed():
    assert returns({"id": "Hopper-v5"}, on_the_moon) == returns(on_the_moon(gym.make("Hopper-v5"))) == {-1}


class Counter(gym.Env, gym.utils.EzPickle):
    """It holds something that cannot be copied, as Box2D's envs do."""

    observation_space = action_space = gym.spaces.Discrete(9)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.engine, self.pay = threading.Lock(), 1.0

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, self.pay, self.count == 3, False, {}


def test_an_env_with_an_engine_keeps_its_changed_numbers():
    env = Counter()
    env.pay = 5.0
    assert returns(env) == {15}


SCRIPT = "env = gym.wrappers.TransformReward(inner, lambda reward: inner.count)"


def through_a_helper(inner):
    def count():
        return inner.count

    return gym.wrappers.TransformReward(inner, lambda reward: count())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: gym.wrappers.TransformReward(inner, lambda reward: inner.count),
        lambda inner: gym.wrappers.TransformReward(inner, lambda reward, env=inner: env.count),
        lambda inner: (
            exec(SCRIPT, names := {"gym": gym, "inner": inner, "__name__": "__main__"}),
            names["env"],
        )[1],
        through_a_helper,
    ],
)
def test_a_wrappers_function_reads_the_replicates_own_env(wrap):
    assert returns(wrap(Counter())) == {1 + 2 + 3}


def test_pixels_change_with_the_state(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")

    def pictures(log):
        return len(np.unique(log.observations.reshape(len(log), -1).sum(axis=1)))

    experiment = {
        "env": {"id": "CartPole-v1", "render_mode": "rgb_array"},
        "wrappers": [{"kind": gym.wrappers.AddRenderObservation}],
        "agents": [{"kind": "uniform"}],
        "metrics": [pictures],
    }
    summary = seqtask_lab.run(experiment | {"checkpoints": [8], "replicates": 1}).summary
    assert summary.loc[summary["metric"] == "pictures", "mean"].item() > 3


def test_what_cannot_be_copied_is_named():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), abs)
    env.lock = threading.Lock()
    with pytest.raises(InputError, match=r"copying failed .*lock"):
        returns(env)
