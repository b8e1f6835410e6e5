import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import seqtask_envs.delays
import wrappers
from seqtask_lab.experiments.design import ExperimentDesign

ROOT = Path(__file__).parent.parent
IDS = list(seqtask_envs.ENVS)
MDP_IDS = ["TwoTaskMDP-v0", "DelayedMDP-v0"]
BANDIT_IDS = [name for name in IDS if name not in MDP_IDS]  # one episode of these is a whole run
EPISODIC = ("psrl", "ucbvi", "q_learning", "lag_psrl", "coverage")
GEOMETRIC = {"kind": "geometric", "mean": 4}
NEVER = {"kind": "never"}
SWAP = [{"reward": [1, 0]}, {"reward": [0, 1]}]


def reward_change(**keywords):
    return gym.make("TwoTaskOnline-v0", change="reward", **keywords)


STACKS = {
    "switch": lambda: wrappers.TaskSwitch(reward_change(), SWAP, at=[30]),
    "shift": lambda: wrappers.ShiftMeans(gym.make("DelayedBandit-v0"), 0.3, "random", at=20, instance_seed=3),
    "delay": lambda: wrappers.DelayedReward(
        gym.make("TwoTaskBandit-v0"), [seqtask_envs.delays.Fixed(np.int64(3)), GEOMETRIC], on_end="carry"
    ),
    "everything": lambda: wrappers.RecordLog(
        wrappers.ContaminatedDelay(
            wrappers.DelayedReward(wrappers.TaskSwitch(reward_change(), SWAP, at=40), GEOMETRIC),
            0.2,
            NEVER,
            [1],
        )
    ),
    "cartpole": lambda: wrappers.DelayedReward(gym.make("CartPole-v1"), seqtask_envs.delays.Pareto(), "drop"),
}


class Skip(gym.Wrapper):
    """A frame skip as users write their own."""

    def step(self, action):
        total = 0.0
        for _ in range(2):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def build(name):
    return STACKS[name]() if name in STACKS else gym.make(name)


def roll(env, steps, seed=None):
    """Steps of a fixed pattern of actions, across episode ends, as comparable text."""
    if seed is not None:
        env.reset(seed=seed)
    trace = []
    for step in range(steps):
        result = env.step((step * 7 // 3) % env.action_space.n)
        trace.append(repr(result))
        if result[2] or result[3]:
            env.reset()
    return trace


def play(env, agent, steps, seed=0):
    """Each step's (observation, action, reward, info)."""
    observation, trace = env.reset(seed=seed)[0], []
    for _ in range(steps):
        action = agent.act(observation)
        after, reward, terminated, truncated, info = env.step(action)
        agent.observe(after, reward, terminated, truncated, info)
        trace.append((observation, action, reward, info))
        observation = env.reset()[0] if terminated or truncated else after
    return trace


def row(summary, metric, step, **where):
    chosen = summary[(summary["metric"] == metric) & (summary["step"] == step)]
    for column, value in where.items():
        chosen = chosen[chosen[next(name for name in summary if name.split(".")[-1] == column)] == value]
    assert len(chosen) == 1
    return chosen.iloc[0]


def agrees(found, mean, error, scale=1):
    """Within 4 standard errors of a reference figure that has its own."""
    allowed = 4 * np.hypot(found["se"] * scale, error)
    assert abs(found["mean"] * scale - mean) <= allowed, f"{found.to_dict()} against {mean} ± {error}"


def public_data(name):
    path = Path(os.environ.get("SEQTASK_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is absent; set SEQTASK_TEST_DATA to its folder")
    return path


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )


def both_ways(env, agent, wrappers=(), replicates=3, **more):
    """Metrics after every round. Gaussian rewards that agree at each round can only come from the same actions."""
    rounds = env.get("horizon", 40)
    experiment = {
        "env": env,
        "wrappers": list(wrappers),
        "agents": [agent],
        "checkpoints": list(range(1, rounds + 1)),
        **more,
    }
    (job,) = ExperimentDesign(experiment).jobs.values()
    assert job.runner.compiled
    compiled = job.run(0, replicates).values
    stepped = job.run(0, replicates, stepped=True).values
    return {column: pair for column, *pair in zip(job.board.columns, compiled.T, stepped.T, strict=True)}


def assert_same(columns, *metrics):
    for (metric, step), (compiled, stepped) in columns.items():
        if metric in metrics or not metrics:
            np.testing.assert_allclose(compiled, stepped, rtol=1e-9, atol=1e-9, err_msg=f"{metric} at {step}")
