"""One training run under late rewards: the problems, the delays, and the ways of treating what arrives."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback

import agents.sb3
import wrappers

CHECKPOINTS = 10
EVALUATION_SEEDS = range(100, 110)

PENDULUM_SAC = {
    "learning_rate": 0.002,
    "gamma": 0.98,
    "batch_size": 128,
    "tau": 0.02,
    "learning_starts": 1000,
    "train_freq": 8,
    "gradient_steps": 4,
    "policy_kwargs": {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}},
}
PENDULUM_PPO = {
    "n_steps": 1024,
    "batch_size": 128,
    "gamma": 0.9,
    "learning_rate": 0.001,
    "use_sde": True,
    "sde_sample_freq": 4,
}
CARTPOLE_PPO = {"n_steps": 512, "batch_size": 128, "gamma": 0.98, "learning_rate": 0.001}


class Problem(NamedTuple):
    """An env, whose episodes last at most `limit` steps, and how it is learnt. No `algorithm` means Q-learning."""

    env_id: str
    limit: int
    steps: int
    algorithm: type | None = None
    settings: dict | None = None

    def make(self) -> gym.Env:
        return gym.make(self.env_id, max_episode_steps=self.limit)


def fixed(steps, on_end="flush"):
    return partial(wrappers.DelayedReward, delay=steps, on_end=on_end)


def geometric(mean, on_end="flush", mode="anonymous"):
    return partial(
        wrappers.DelayedReward, delay={"kind": "geometric", "mean": mean}, on_end=on_end, mode=mode
    )


def uniform(low, high):
    return partial(
        wrappers.DelayedReward, delay={"kind": "uniform", "low": low, "high": high}, on_end="carry"
    )


def contaminated(mean, lost):
    return lambda env: wrappers.ContaminatedDelay(geometric(mean)(env), lost, {"kind": "never"})


def at_the_end(env):
    return wrappers.BaggedReward(env)


class Spreader:
    """The rival: it spreads each arrival evenly over its episode so far.

    Where rewards carry over into later episodes, it spreads them over the last `limit` steps.
    """

    def __init__(self, env, limit):
        model = env.get_wrapper_attr("delay_model") if env.has_wrapper_attr("delay_model") else None
        self.carries = getattr(model, "on_end", None) == "carry"
        self.limit = limit
        self.start = 0

    def spread(self, rewards, step, arrived, ended):
        """Add what `arrived` in `step` to the `rewards` of the steps up to it."""
        first = max(0, step + 1 - self.limit) if self.carries else self.start
        rewards[first : step + 1] += arrived / (step + 1 - first)
        if ended:
            self.start = step + 1


class SpreadCallback(BaseCallback):
    """Gives a Stable-Baselines3 model the rewards of a `Spreader`, just before each round of training."""

    def __init__(self, spreader, steps):
        super().__init__()
        self.spreader = spreader
        self.arrived, self.spread = np.zeros((2, 2 * steps))

    def _on_step(self):
        step = self.num_timesteps - 1
        self.arrived[step] = self.locals["rewards"][0]
        self.spreader.spread(self.spread, step, self.arrived[step], self.locals["dones"][0])
        return True

    def _on_rollout_end(self):
        now = self.num_timesteps
        if isinstance(self.model, SAC):
            self.model.replay_buffer.rewards[:now, 0] = self.spread[:now]
        else:  # PPO has added a value to the reward of each truncated step, which must stay
            buffer = self.model.rollout_buffer
            buffer.rewards[:, 0] += (self.spread - self.arrived)[now - buffer.buffer_size : now]
            buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])


def evaluate(problem: Problem, policy: Callable) -> float:
    """Return the mean undelayed return of `policy`, which maps a batch of observations to actions."""
    envs = [problem.make() for _ in EVALUATION_SEEDS]
    playing = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, EVALUATION_SEEDS, strict=True)}
    total = 0.0
    while playing:
        for env, action in zip(list(playing), policy(np.array(list(playing.values()))), strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / len(envs)


class CurveCallback(BaseCallback):
    """Evaluates the greedy policy at each checkpoint."""

    def __init__(self, problem):
        super().__init__()
        self.problem = problem
        self.curve = []

    def _measure(self):
        self.curve.append(
            evaluate(self.problem, lambda seen: self.model.predict(seen, deterministic=True)[0])
        )

    def _on_step(self):
        if (
            self.num_timesteps % (self.problem.steps // CHECKPOINTS) == 0
            and len(self.curve) < CHECKPOINTS - 1
        ):
            self._measure()
        return True

    def _on_training_end(self):
        self._measure()


def train_sb3(problem, env, method, seed):
    curve = CurveCallback(problem)
    callbacks = [curve]
    if method == "spread":
        callbacks.append(SpreadCallback(Spreader(env, problem.limit), problem.steps))
    if method == "inferred" and problem.algorithm is SAC:
        callbacks.append(agents.sb3.RelabelCallback())
    model = problem.algorithm("MlpPolicy", env, seed=seed, device="cpu", **problem.settings)
    model.learn(problem.steps, callback=callbacks)
    return curve.curve


def train_table(problem, env, method, seed, gamma=0.95, rate=0.2, period=20, batch=512):
    """Q-learning with replay. Exploration falls from 1 to 0.1 over the first half of the steps."""
    rng = np.random.default_rng(seed)
    values = np.zeros((env.observation_space.n, env.action_space.n))
    states, actions, next_states, stops = np.zeros((4, problem.steps), int)
    rewards = np.zeros(problem.steps)
    spreader = Spreader(env, problem.limit)
    curve, records, fits = [], [], 0
    state, _ = env.reset(seed=seed)
    for step in range(problem.steps):
        explores = rng.random() < max(0.1, 1 - 1.8 * step / problem.steps)
        action = int(rng.integers(values.shape[1]) if explores else values[state].argmax())
        next_state, reward, terminated, truncated, info = env.step(action)
        states[step], actions[step], next_states[step], stops[step] = state, action, next_state, terminated
        if method == "spread":
            spreader.spread(rewards, step, reward, terminated or truncated)
        else:
            rewards[step] = reward
        state = env.reset()[0] if terminated or truncated else next_state
        now = step + 1
        if method == "inferred":
            records.append(info["reward_record"])
            if env.reward_version != fits:
                fits = env.reward_version
                rewards[:now] = env.relabel(records)
        if now % period == 0:
            rows = rng.integers(now, size=batch)
            targets = rewards[rows] + gamma * (1 - stops[rows]) * values[next_states[rows]].max(axis=1)
            cells = states[rows] * values.shape[1] + actions[rows]
            counts = np.bincount(cells, minlength=values.size)
            errors = np.bincount(cells, targets - values.flat[cells], values.size)
            values += rate * (errors / np.maximum(counts, 1)).reshape(values.shape)
        if now % (problem.steps // CHECKPOINTS) == 0:
            curve.append(evaluate(problem, values.argmax(axis=1).take))
    return curve


def run(problem: Problem, delay: Callable | None, method: str, seed: int) -> dict:
    """Train once, and return the greedy policy's return at each checkpoint and the CPU seconds that it all took.

    `method` is "undelayed", "ignored", "spread" or "inferred".
    """
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    started = time.process_time()
    env = problem.make() if method == "undelayed" else delay(problem.make())
    if method == "inferred":
        env = wrappers.InferredReward(env)
    curve = (train_sb3 if problem.algorithm else train_table)(problem, env, method, seed)
    return {"curve": curve, "seconds": time.process_time() - started}


PROBLEMS = {
    "Pendulum, SAC": Problem("Pendulum-v1", 200, 10_000, SAC, PENDULUM_SAC),
    "Pendulum, PPO": Problem("Pendulum-v1", 200, 50_000, PPO, PENDULUM_PPO),
    "Reacher, SAC": Problem("Reacher-v5", 50, 10_000, SAC, PENDULUM_SAC | {"gamma": 0.9}),
    "CartPole, PPO": Problem("CartPole-v1", 500, 15_360, PPO, CARTPOLE_PPO),
    "Taxi, Q-learning": Problem("Taxi-v4", 200, 50_000),
    "CliffWalking, Q-learning": Problem("CliffWalking-v1", 100, 20_000),
}
END = "all at the episode's end"
DELAYS = {
    "Pendulum, SAC": {
        "geometric, mean 50": geometric(50),
        "geometric, mean 50; sums alone": geometric(50, mode="aggregated"),
        "uniform on 50 to 150; carried": uniform(50, 150),
        END: at_the_end,
        "geometric, mean 50; 20% lost": contaminated(50, 0.2),
    },
    "Pendulum, PPO": {"geometric, mean 50": geometric(50)},
    "Reacher, SAC": {"fixed, 20": fixed(20), "geometric, mean 20": geometric(20), END: at_the_end},
    "CartPole, PPO": {"fixed, 100": fixed(100), "geometric, mean 100": geometric(100), END: at_the_end},
    "Taxi, Q-learning": {"fixed, 10": fixed(10), "geometric, mean 10": geometric(10), END: at_the_end},
    "CliffWalking, Q-learning": {
        "fixed, 10": fixed(10),
        "geometric, mean 10": geometric(10),
        END: at_the_end,
    },
}
