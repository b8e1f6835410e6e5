"""Delay on any env: what each `on_end` does to CartPole's rewards."""

import gymnasium as gym

from wrappers import DelayedReward

for on_end in ("drop", "flush", "carry"):
    env = DelayedReward(gym.make("CartPole-v1"), {"kind": "geometric", "mean": 9}, on_end=on_end)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(5000):
        obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()
    print(
        f"{on_end:5}: of 5000 rewards, {env.delivered} delivered, {env.pending} pending and {env.lost} lost"
    )
