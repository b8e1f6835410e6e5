"""How long `seqtask benchmark` takes, in fresh processes and with an empty compile cache."""

import os
import tempfile

from commands import seqtask
from measure import at_most

BANDITS = ("switch", "delay", "both")
MDPS = ("mdp-switch", "mdp-delay")
_PATH = os.pathsep.join(filter(None, [os.path.dirname(os.path.abspath(__file__)), os.getenv("PYTHONPATH")]))


def plain_loop(env, seed):
    """ε-greedy on each observation's mean rewards, in plain Python."""
    means = [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]
    observation = env.reset()[0]
    while not env.finished:
        row = means[observation]
        action = env.action_space.sample() if env.steps % 10 == 0 else row.index(max(row))
        observation, reward, terminated, truncated, _ = env.step(action)
        row[action] += 0.05 * (reward - row[action])
        if terminated or truncated:
            observation = env.reset()[0]


def _seconds(*entry, tracks):
    with tempfile.TemporaryDirectory() as cache:
        flags = [f"--track={track}" for track in tracks]
        return seqtask("benchmark", *entry, *flags, "--workers=2", NUMBA_CACHE_DIR=cache, PYTHONPATH=_PATH)


def finite_tracks():
    yield at_most(
        "seconds for LagThompson on the three bandit tracks", _seconds("lag_thompson", tracks=BANDITS), 120
    )
    yield at_most("seconds for LagPSRL on the two MDP tracks", _seconds("lag_psrl", tracks=MDPS), 300)
    for track in (*BANDITS, *MDPS):
        seconds = _seconds("--train=scoring:plain_loop", tracks=[track])
        yield at_most(f"seconds for a plain Python loop on {track}", seconds, 600)


def control_track():
    """One replicate of each problem stands for all five."""
    for name, entry in {
        "our SAC": "SAC",
        "SAC with SB3's defaults": '{kind = "sb3", algorithm = "SAC"}',
    }.items():
        seconds = _seconds(entry, "--replicates=1", tracks=["control"])
        yield at_most(f"minutes for {name} on control", 5 * seconds / 60, 60)
