"""PPO in one file, in the manner of CleanRL. Run it to train on a bandit with two contexts, and score that exactly.

Its `train` enters the benchmark. In this folder: seqtask benchmark --train ppo_single_file:train --track switch
"""

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import seqtask_envs

ENV_ID = "seqtask_envs:TwoTaskOnline-v0"
MEANS = [[0.7, 0.4], [0.3, 0.6]]  # [context][action]
BATCH = 512  # the steps in a rollout, over all the envs
EPOCHS = 4
MINIBATCHES = 2
LAMBDA = 0.95
CLIP = 0.2


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, outputs))


def as_tensor(array):
    return torch.as_tensor(array, dtype=torch.float32)


@torch.no_grad()
def roll_out(envs, actor, critic, seen, gamma):
    """Returns the batch, with one row for each step of each env, and the observations to go on from."""
    rows = []
    for _ in range(BATCH // envs.num_envs):
        law = Categorical(logits=actor(seen))
        actions = law.sample()
        following, rewards, terminated, truncated, _ = envs.step(actions.numpy())
        going_on = as_tensor(~(terminated | truncated))
        rows.append((seen, actions, law.log_prob(actions), critic(seen)[:, 0], as_tensor(rewards), going_on))
        seen = as_tensor(following)
    observations, actions, log_chances, values, rewards, going_on = map(torch.stack, zip(*rows, strict=True))
    next_values = torch.cat([values[1:], critic(seen).T])
    advantages = rewards + gamma * going_on * next_values - values
    for step in reversed(range(len(rows) - 1)):
        advantages[step] += gamma * LAMBDA * going_on[step] * advantages[step + 1]
    batch = observations, actions, log_chances, advantages, advantages + values
    return [column.flatten(0, 1) for column in batch], seen


def loss_of(actor, critic, observations, actions, old_log_chances, advantages, returns):
    law = Categorical(logits=actor(observations))
    ratios = (law.log_prob(actions) - old_log_chances).exp()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    errors = critic(observations)[:, 0] - returns
    return -gains.mean() + 0.5 * errors.square().mean() - 0.01 * law.entropy().mean()


def ppo(single_envs, seed, steps, gamma):
    """Trains for so many steps in all, and returns the actor."""
    torch.manual_seed(seed)
    # A Discrete observation has no shape to size a network from. FlattenObservation makes it one-hot.
    makers = [lambda env=env: gym.wrappers.FlattenObservation(env) for env in single_envs]
    # By default a reset takes a step of its own, whose reward of 0 would be learnt from.
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    (inputs,) = envs.single_observation_space.shape
    actor = network(inputs, int(envs.single_action_space.n))
    critic = network(inputs, 1)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)
    seen = as_tensor(envs.reset(seed=seed)[0])
    for _ in range(steps // BATCH):
        batch, seen = roll_out(envs, actor, critic, seen, gamma)
        for _ in range(EPOCHS):
            for rows in torch.randperm(BATCH).chunk(MINIBATCHES):
                optimiser.zero_grad()
                loss_of(actor, critic, *(column[rows] for column in batch)).backward()
                optimiser.step()
    return actor


def train(env, seed):
    """Spends the benchmark's budget on the one env that it hands over. A later task is then learnt from the log."""
    ppo([env], seed, env.get_wrapper_attr("budget"), gamma=0.9)


if __name__ == "__main__":
    # Without delay, gamma = 0 is best in a bandit. Under delay, make 1 / (1 − gamma) a few times the delay.
    actor = ppo([gym.make(ENV_ID, means=MEANS) for _ in range(8)], seed=0, steps=12_800, gamma=0.0)
    env = gym.wrappers.FlattenObservation(gym.make(ENV_ID, means=MEANS))
    scorer = seqtask_envs.unwrap(env)

    @torch.no_grad()
    def policy(observation):
        return actor(as_tensor(env.observation(observation))).softmax(-1).numpy()

    print(
        f"Regret in each round: {scorer.regret(policy):.3f}, against {scorer.regret([0.5, 0.5]):.3f} at random"
    )
