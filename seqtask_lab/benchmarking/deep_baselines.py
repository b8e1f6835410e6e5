"""The deep baselines of the track `control`. Running any of them needs the `sb3` extra; importing this does not."""

from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.spaces import Env
from wrappers import InferredReward

_NETWORKS: Config = {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}}

SAC_SETTINGS: Config = {
    "learning_rate": 0.003,
    "gamma": 0.95,
    "batch_size": 128,
    "tau": 0.05,
    "learning_starts": 512,
    "train_freq": 8,
    "gradient_steps": 3,
    "policy_kwargs": _NETWORKS,
}
PPO_SETTINGS: Config = {"n_steps": 256, "batch_size": 64, "gamma": 0.9, "learning_rate": 0.001}

# It learns the later task for every agent that brings no learner of its own. With a longer horizon than this `gamma`
# gives, the values that it overrates outside the log's states spread, and its policy slides past the goal.
LATER_LEARNER: Config = {
    "kind": "sb3",
    "algorithm": "SAC",
    "steps": 1000,
    "settings": {
        "learning_rate": 0.005,
        "gamma": 0.75,
        "batch_size": 256,
        "tau": 0.1,
        "ent_coef": 0.03,
        "policy_kwargs": _NETWORKS,
    },
}

EXPLORING_SHARE = 0.25  # of the budget, where a later task follows
HELD_STEPS = 8  # for which each exploring action is repeated


def repaired_sac(env: Env, seed: int) -> None:
    """Train SAC with `SAC_SETTINGS` and seqtask's remedies, as a `train` function for the benchmark.

    Where rewards are late, SAC learns behind `InferredReward`, with `RelabelCallback`. Where a later task follows, the
    last quarter of the episodes explore for it. It returns None, so `LATER_LEARNER` learns that task from the log.

    Args:
        env: The env that the benchmark hands to `train`.
        seed: The seed of the model and of the exploring actions.
    """
    from agents.sb3 import RelabelCallback
    from agents.sb3.configuration import algorithm_class, new_model

    budget = env.get_wrapper_attr("budget")
    is_late = env.get_wrapper_attr("is_late")
    exploring = int(EXPLORING_SHARE * budget) if len(env.get_wrapper_attr("tasks")) > 1 else 0
    model = new_model(
        algorithm_class("SAC"), InferredReward(env) if is_late else env, plain_dict(SAC_SETTINGS), seed
    )
    model.learn(budget - exploring, callback=RelabelCallback() if is_late else None)
    _explore(env, exploring)


def _explore(env: Env, steps: int) -> None:
    """Play so many `steps` of uniformly random actions, each held for `HELD_STEPS`, which goes further than jitter."""
    for step in range(steps):
        if step % HELD_STEPS == 0:
            action = env.action_space.sample()
        if any(env.step(action)[2:4]):
            env.reset()
