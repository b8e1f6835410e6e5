"""What a short script and a long loop cost in a fresh process, with an empty compile cache and with a full one."""

import os
import resource
import subprocess
import sys
import tempfile

from measure import at_most

from agents.catalogue import ONLINE
from seqtask_envs import ENVS

STEPS = 300
SCRIPT = """
import gymnasium as gym, agents, seqtask_envs
from agents.catalogue import ONLINE
from seqtask_envs.jit import linking
{prelude}
env = gym.make({name!r}, **{keywords})
agent = ONLINE[{kind!r}]({first}, seed=0, **{settings})
observation, _ = env.reset(seed=0)
for _ in range({steps}):
    observation, reward, terminated, truncated, info = env.step(agent.act(observation))
    agent.observe(observation, reward, terminated, truncated, info)
    if terminated or truncated:
        observation, _ = env.reset()
"""
COMPILE_AT_ONCE = "linking.COMPILE_AFTER = 0"
AROUND = {
    "mixed": {},
    "count_floor": {"floor": 5},
    "block_exploration": {"length": 5},
    "batched": {"every": 10},
    "targeted": {},
    "warm_start": {},
}
NEED_A_MODEL = ("confidence_set", "st2c", "restarting_st2c", "lin_ucb", "lin_thompson", "inverse_gap")
MDPS = ("TwoTaskMDP-v0", "DelayedMDP-v0")
EPISODIC = ("psrl", "ucbvi", "q_learning", "lag_psrl", "coverage")
SETTINGS = AROUND | {"fixed": {"policy": 0}, "exp3": {"clip": (-1, 2)}}


def _script(name, kind, steps=STEPS, prelude=""):
    keywords = {"horizon": steps} if steps > STEPS else {}
    base = "agents.PSRL(env)" if name in MDPS else "agents.UCB(env)"
    first = base if kind in (*AROUND, "coverage") else "env"
    parts = {"first": first, "settings": SETTINGS.get(kind, {}), "keywords": keywords}
    return SCRIPT.format(name=name, kind=kind, steps=steps, prelude=prelude, **parts)


def _cpu_seconds(code, cache):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _empty_over_full(name, kind, full):
    """The full cache holds every kernel that the script could use, and each side keeps its best of two times."""
    _cpu_seconds(_script(name, kind, prelude=COMPILE_AT_ONCE), full)
    times = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as empty:
            times.append([_cpu_seconds(_script(name, kind), cache) for cache in (empty, full)])
    cold, warm = map(min, zip(*times, strict=True))
    return cold / warm


def first_steps():
    each_env = [
        (name, "lin_ucb" if name == "FeatureBandit-v0" else "ucb") for name in ENVS if name not in MDPS
    ]
    each_agent = [
        ("LinearContextualBandit-v0" if kind in NEED_A_MODEL else "TwoTaskBandit-v0", kind)
        for kind in ONLINE
        if kind not in ("sb3", *EPISODIC)
    ]
    with tempfile.TemporaryDirectory() as full:
        for title, pairs in (("env", each_env), ("agent", each_agent)):
            worst = max(_empty_over_full(*pair, full) for pair in pairs)
            yield at_most(
                f"CPU time of {STEPS} steps with an empty cache / a full one, worst {title}", worst, 1.5
            )
        default, eager = (
            min(_cpu_seconds(_script("TwoTaskBandit-v0", "ucb", 1_000_000, prelude), full) for _ in range(3))
            for prelude in ("", COMPILE_AT_ONCE)
        )
        yield at_most(
            "CPU time of a million steps / in machine code from the first, full cache", default / eager, 1.2
        )


def first_episodes():
    pairs = [(MDPS[kind == "lag_psrl"], kind) for kind in (*EPISODIC, "mixed")]
    with tempfile.TemporaryDirectory() as full:
        worst = max(_empty_over_full(*pair, full) for pair in pairs)
    yield at_most(
        f"CPU time of {STEPS} steps with an empty cache / a full one, worst episodic agent", worst, 1.5
    )
