"""Describes, as plain data, what a program that follows the manual can rely on.

`python tests/release/survey.py FOLDER`, run in a release's checkout, writes that release's fixtures. A name, an
argument, a flag or a JSON key is pinned only if that release's README, manual or examples show it.
"""

import contextlib
import functools
import importlib
import inspect
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from typer.main import get_command
from typer.testing import CliRunner

import seqtask_envs
import seqtask_lab
import wrappers
from seqtask_envs import delays
from seqtask_lab.cli import app

PACKAGES = (
    "agents",
    "agents.core",
    "agents.sb3",
    "seqtask_envs",
    "seqtask_envs.delays",
    "seqtask_envs.theory",
    "seqtask_lab",
    "wrappers",
    "wrappers.sb3",
    "wrappers.vector",
)
OURS = ("agents", "seqtask_envs", "seqtask_lab", "wrappers")
STEPS = 60
GEOMETRIC = {"kind": "geometric", "mean": 4}
SWAP = [{"reward": [1, 0]}, {"reward": [0, 1]}]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages():
    return {
        path.as_posix(): path.read_text("utf-8")
        for path in (Path("README.md"), *sorted(Path("docs").rglob("*.md")))
    }


@functools.cache
def code():
    """The examples, and every passage that the manual sets as code."""
    parts = [path.read_text("utf-8") for path in Path("examples").glob("*.py")]
    for text in pages().values():
        parts += [block for language, block in BLOCK.findall(text) if language not in ("text", "math")]
        parts += re.findall(r"`[^`]+`", BLOCK.sub("", text))
    return "\n".join(parts)


@functools.cache
def shown():
    return set(re.findall(r"--[\w-]+|\w+", code()))


def is_shown_member(kind, name):
    """The hooks for writing an agent are shown on the classes to inherit from, and not on each bundled agent."""
    if name in ("start", "traits", "uniforms") and not inspect.isabstract(kind):
        return False
    return name == "__init__" or re.search(rf"\.{name}\b|`{name}[`(]|def {name}\(", code()) is not None


def programs():
    """The language and the text of each code block, page by page."""
    return {name: blocks for name, text in pages().items() if (blocks := BLOCK.findall(text))}


def parameters(function):
    """Each parameter's name, kind and default."""
    return [
        [each.name, each.kind.name, "required" if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def shown_call(function):
    """The required parameters and those that the manual shows, each with its place in the signature."""
    return [
        [place, name, kind, default]
        for place, (name, kind, default) in enumerate(parameters(function))
        if default == "required" or name in shown()
    ]


def members(kind):
    """The constructor, and the methods and properties of our own classes that the manual shows."""
    found = {}
    for name, member in inspect.getmembers(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        if is_shown_member(kind, name) and owner.__module__.split(".")[0] in OURS:
            found[name] = shown_call(member) if inspect.isfunction(member) else None
    return found


def exported():
    things = {}
    for package in map(importlib.import_module, PACKAGES):
        things |= {f"{package.__name__}:{name}": getattr(package, name) for name in package.__all__}
    for name in seqtask_envs.ENVS:
        things[gym.spec(name).entry_point] = load_env_creator(gym.spec(name).entry_point)
    return things


def names():
    """What is not a class or a function, such as a module, has no members to pin."""
    found = {}
    for name, thing in exported().items():
        if name.split(":")[1] in shown():
            call = {"call": shown_call(thing)} if inspect.isfunction(thing) else {}
            found[name] = members(thing) if isinstance(thing, type) else call
    return found


def all_flags():
    """Each command's spellings of each flag, its number of values and its default."""
    return {
        name: {
            spelling: [flag.nargs, bool(flag.multiple), str(flag.default)]
            for flag in command.params
            for spelling in (flag.opts if flag.opts[0].startswith("-") else ["argument"])
        }
        for name, command in get_command(app).commands.items()
    }


def flags():
    return {
        command: {flag: how for flag, how in spellings.items() if flag in {"argument", *shown()}}
        for command, spellings in all_flags().items()
    }


def key_paths(value, prefix=""):
    if isinstance(value, dict):
        return {
            path
            for key, part in value.items()
            for path in {prefix + key, *key_paths(part, f"{prefix}{key}.")}
        }
    if isinstance(value, list):
        return {path for part in value for path in key_paths(part, prefix)}
    return set()


def all_json_keys():
    columns = "trial.csv --action reminder --reward satisfied --context age_group"
    lines = {
        "run": "run small.toml --out results",
        "list": "list",
        "show": "show two-task",
        "audit": "audit span-condition",
        "plan": "plan --horizon 50 --deploy-horizon 500 --gap 0.25 --sigma 0.5",
        "learn": f"learn {columns} --out policy.csv",
        "evaluate": f"evaluate {columns} --policy policy.csv --propensity propensity",
        "evaluate a difference": f"evaluate {columns} --policy always:Call --baseline always:Text "
        "--propensity propensity --floor 0.1 --final",
        "learn a tree": "learn trial.csv --action reminder --reward satisfied --propensity propensity --final "
        "--learner tree --feature age_group",
        "lags": "lags series.csv --period date --action campaign --reward signups --propensity propensity "
        "--block block --baseline always:Old --max-lag 10",
    }
    keys = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        seqtask_lab.simulated_trial().to_csv("trial.csv", index=False)
        seqtask_lab.simulated_series().to_csv("series.csv", index=False)
        Path("small.toml").write_text(
            'replicates = 2\nenv.id = "TwoTaskBandit-v0"\nagents = [{kind = "ucb"}]'
        )
        for name, line in lines.items():
            done = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
            keys[name] = sorted(key_paths(json.loads(done.stdout)))
    return keys


def json_keys():
    return {
        command: [path for path in paths if set(path.split(".")) <= shown()]
        for command, paths in all_json_keys().items()
    }


def stacks():
    def online(**keywords):
        return gym.make("TwoTaskOnline-v0", change="reward", horizon=50, **keywords)

    lossy = wrappers.DelayedReward(wrappers.TaskSwitch(online(), SWAP, at=20), GEOMETRIC)
    many = np.random.default_rng(0).random((40, 3, 1))
    return {name: gym.make(name) for name in seqtask_envs.ENVS} | {
        "both phases": gym.make("TwoTaskBandit-v0", horizon=20, deploy_horizon=10, noise="gaussian"),
        "many contexts": gym.make(
            "TwoTaskBandit-v0", means=many, context_weights=many[:, 0, 0] / many[:, 0].sum()
        ),
        "shift": wrappers.ShiftMeans(gym.make("DelayedBandit-v0"), 0.3, "random", at=20, instance_seed=3),
        "carry": wrappers.DelayedReward(online(), [delays.Fixed(3), delays.Pareto()], on_end="carry"),
        "attributed": wrappers.DelayedReward(online(), GEOMETRIC, mode="attributed"),
        "aggregated": wrappers.DelayedReward(online(noise="gaussian"), GEOMETRIC, mode="aggregated"),
        "two delays": wrappers.DelayedReward(gym.make("DelayedBandit-v0"), GEOMETRIC),
        "everything": wrappers.RecordLog(wrappers.ContaminatedDelay(lossy, 0.2, {"kind": "never"}, [1])),
    }


def as_data(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def trajectory(env):
    """What a fixed pattern of actions meets under seed 7, across episode ends."""
    steps = [env.reset(seed=7)]
    for step in range(STEPS):
        steps.append(env.step((step * 7 // 3) % env.action_space.n))
        if steps[-1][2] or steps[-1][3]:
            steps.append(env.reset())
    return as_data(steps)


def vector_trajectory(envs):
    steps = [envs.reset(seed=7)]
    for step in range(8):
        steps.append(envs.step((np.arange(envs.num_envs) + step) % envs.single_action_space.n))
    return as_data(steps)


def envs():
    return {name: {"spec": env.spec.to_json(), "steps": trajectory(env)} for name, env in stacks().items()}


def vector_envs():
    made = {name: gym.make_vec(name, 3) for name in seqtask_envs.ENVS}
    return {
        name: {"spec": each.spec.to_json(), "steps": vector_trajectory(each)} for name, each in made.items()
    }


def from_spec(text, make):
    return make(EnvSpec.from_json(text))


EXPERIMENT = {
    "seed": 3,
    "replicates": 12,
    "checkpoints": [50, 300],
    "cases": [
        {
            "name": "contexts",
            "env": {
                "id": "TwoTaskBandit-v0",
                "means": np.random.default_rng(0).random((3, 3, 2)).round(2).tolist(),
                "tasks": [{"policy_class": [0, 0, 1]}, {"reward": [1, -2], "actions": [0, 2]}],
                "horizon": 300,
            },
            "agents": [
                {"kind": "ucb"},
                {"kind": "mixed", "name": "ipw", "offline": "ipw"},
                {"kind": "mixed", "name": "dr", "alpha": 0.3, "offline": "doubly_robust"},
                {"kind": "count_floor", "floor": 20, "offline": "pessimistic"},
            ],
        },
        {
            "name": "Gaussian",
            "env": {"id": "TwoTaskBandit-v0", "change": "reward", "noise": "gaussian", "horizon": 300},
            "agents": [{"kind": "mixed", "alpha": "paper"}],
        },
        {
            "name": "switches",
            "env": {"id": "TwoTaskOnline-v0", "change": "reward", "horizon": 300},
            "wrappers": [{"kind": "task_switch", "tasks": [*SWAP, SWAP[0]], "at": 100}],
            "agents": [{"kind": "ucb"}],
        },
        {
            "name": "shift",
            "env": {"id": "ShiftingBandit-v0", "horizon": 300},
            "agents": [{"kind": "mixed", "offline": {"kind": "robust", "radius": 0.75}}],
        },
        {
            "name": "delay",
            "env": {"id": "StructuredBandit-v0", "delay": GEOMETRIC, "horizon": 300},
            "agents": [{"kind": "ucb"}, {"kind": "restarting_st2c"}, {"kind": "st2c"}],
        },
        {
            "name": "MDP",
            "env": {"id": "LinearMDP-v0", "horizon": 300},
            "agents": [{"kind": "restarting_st2c"}],
        },
    ],
}


def experiment():
    summary = seqtask_lab.run(EXPERIMENT).summary
    return {
        f"{row.case}/{row.agent}/{row.metric}/{row.step}": [row.mean, row.se] for row in summary.itertuples()
    }


PARTS = (names, flags, json_keys, programs, envs, vector_envs, experiment)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    shown()  # read now, since a part may change the working folder
    for part in PARTS:
        entries = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part().items()]
        Path(sys.argv[1], f"{part.__name__}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
