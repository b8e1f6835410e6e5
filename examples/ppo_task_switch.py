"""Train PPO on the first task, learn the second task offline from its log, and score both exactly."""

import gymnasium as gym
from stable_baselines3 import PPO

import seqtask_envs  # noqa: F401
from agents import IPWLearner
from agents.sb3 import LogCallback, SB3Agent
from wrappers.sb3 import SB3VecEnv

envs = gym.make_vec("TwoTaskOnline-v0", 8, change="reward", variant="P_bar", epsilon=0.1)
model = PPO(
    "MlpPolicy", SB3VecEnv(envs), gamma=0, n_steps=64, batch_size=256, n_epochs=4, learning_rate=1e-3, seed=0
)
model.learn(10_240, callback=(callback := LogCallback()))

scorer = envs.single
print(f"PPO's regret each round, first task: {scorer.regret(SB3Agent(model)):.4f}")
print(f"PPO's simple regret, second task:    {scorer.simple_regret(SB3Agent(model)):.4f}")
print(
    f"Learnt offline from PPO's log:       {scorer.simple_regret(IPWLearner(scorer).fit(callback.log)):.4f}"
)
