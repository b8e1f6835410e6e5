"""UCB with and without extra exploration, on a problem whose reward changes."""

import gymnasium as gym

import seqtask_envs  # noqa: F401
from agents import UCB, MixedExploration, SampleMeanLearner, TwoPhaseAgent

for alpha in (0, 0.2):
    env = gym.make("TwoTaskBandit-v0", change="reward", horizon=5000)
    agent = TwoPhaseAgent(MixedExploration(UCB(env), alpha=alpha, seed=0), SampleMeanLearner(env))
    obs, info = env.reset(seed=0)
    terminated = truncated = False
    while not (terminated or truncated):
        obs, reward, terminated, truncated, info = env.step(agent.act(obs))
        agent.observe(obs, reward, terminated, truncated, info)
    pulls = (agent.log.actions == 1).sum()
    print(
        f"alpha {alpha}: {pulls} pulls of the worse action, simple regret {env.unwrapped.simple_regret(agent):.3f}"
    )
