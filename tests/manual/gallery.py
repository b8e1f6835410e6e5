"""The entries of docs/gallery.md: each env's picture, sentence, spaces and measured best baseline."""

import warnings

import gymnasium as gym
import numpy as np

import seqtask_lab
from agents.catalogue import ONLINE
from seqtask_envs import InputError
from tests.helpers import EPISODIC, MDP_IDS

# These have a keyword without a default, or train a network.
LEFT_OUT = ("fixed", "count_floor", "block_exploration", "batched", "sb3")
# Bandit agents go through these MDPs a step at a time, which is slow, so one stands for them all.
IN_MDPS = (*EPISODIC, "mixed", "uniform", "block_imed")
PHASES = ("TwoTaskOnline-v0", "TwoTaskDeploy-v0")
SENTENCES = {
    "TwoTaskBandit-v0": (
        "An agent learns one task, and its log must then serve a second, with another reward or, as here, a policy "
        "that may use the context."
    ),
    "TwoTaskOnline-v0": (
        "This is the first phase of `TwoTaskBandit-v0` alone, for training loops that need a single task."
    ),
    "TwoTaskDeploy-v0": (
        "This is the second phase of `TwoTaskBandit-v0` alone, on which to run the learnt policy or to learn "
        "afresh."
    ),
    "ShiftingBandit-v0": (
        "The means move when the deployment starts, by default in the way that is worst for the greedy policy."
    ),
    "ReluTaskSequence-v0": (
        "Each task in a sequence offers a safe action and a new one, and every new one is a decoy until the last."
    ),
    "FeatureBandit-v0": (
        "Contexts are rows of features, and the first task hides the columns in which two of the actions do well."
    ),
    "LogBandit-v0": (
        "Your own log is resampled as a bandit with two tasks; by default it is a simulated trial of appointment "
        "reminders."
    ),
    "TwoTaskMDP-v0": (
        "The first task is best served by leaving a corridor at once, but the second is decided at its far end."
    ),
    "DelayedBandit-v0": ("Each reward arrives some rounds late, with nothing to say which action earned it."),
    "StructuredBandit-v0": (
        "Rewards arrive late and anonymous, but the agent is told a short list of models, of which one is true."
    ),
    "LinearContextualBandit-v0": (
        "Mean rewards are linear in known features, and a late reward says neither which action nor which context "
        "earned it."
    ),
    "LinearMDP-v0": (
        "Each episode's return arrives late, in a linear MDP whose transitions and candidate models the agent is "
        "told."
    ),
    "DelayedMDP-v0": (
        "Each episode's return arrives whole, some episodes later, in an MDP whose transitions the agent must "
        "learn."
    ),
}


def facts(name):
    """The entry as far as its baseline, which needs no simulation."""
    env = gym.make(name)
    anchor = "twotaskbandit-v0" if name in PHASES else name.lower()
    return (
        f"### {name}\n\n{SENTENCES[name]} [Reference](reference/envs.md#{anchor}).\n\n"
        f"![A picture of {name} at its defaults](images/gallery/{name}.png)\n\n"
        f"- **Observations:** `{env.observation_space}`\n- **Actions:** `{env.action_space}`\n"
    )


def losses(name):
    """The env's metric, and its last value in each replicate for every bundled kind that can play the env."""
    schedule = gym.make(name).unwrapped.schedule
    metric = "objective" if schedule.rounds > schedule.online_rounds else "cumulative_regret"
    experiment = {
        "env": {"id": name},
        "checkpoints": [schedule.online_rounds],
        "replicates": 200 if schedule.problem.stages == 1 else 40,
    }
    found = {}
    # `confidence_set` fits only when a task starts, so with one task it would be a fixed policy.
    left_out = LEFT_OUT if len(schedule.tasks) > 1 else (*LEFT_OUT, "confidence_set")
    for kind in IN_MDPS if name in MDP_IDS else [kind for kind in ONLINE if kind not in left_out]:
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = seqtask_lab.run({**experiment, "agents": [{"kind": kind}]}, workers=1).replicates
        except InputError:  # it cannot play this env
            continue
        found[kind] = rows.loc[rows["metric"] == metric, "value"].to_numpy()
    return metric, found


def standard_error(values):
    return values.std(ddof=1) / np.sqrt(values.size)


def leaders(values):
    """The kind with the least mean, and then those whose paired difference from it is within two standard errors."""
    ranked = sorted(values, key=lambda kind: round(values[kind].mean(), 9))
    gaps = {kind: values[kind] - values[ranked[0]] for kind in ranked}
    return [kind for kind, gap in gaps.items() if gap.mean() <= 2 * standard_error(gap) + 1e-9]


def entry(name):
    metric, values = losses(name)
    best, *tied = leaders(values)
    ties = f", tied with {', '.join(f'`{kind}`' for kind in tied)}" if tied else ""
    return (
        f"{facts(name)}- **Best baseline** of {len(values)}: `{best}`{ties}. Its {metric.replace('_', ' ')} is "
        f"{values[best].mean():.2f} ± {standard_error(values[best]):.2f}, "
        f"and uniform play's {values['uniform'].mean():.2f}.\n"
    )
