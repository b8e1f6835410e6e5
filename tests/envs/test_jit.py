"""Kernels give the same bits in Python and in machine code, and a short script never waits for the compiler."""

import ast
import contextlib
import functools
import io
import itertools
import math

import gymnasium as gym
import numpy as np
import pytest

import agents
import seqtask_lab
import wrappers
from agents.catalogue import ONLINE
from agents.core.elementary import exp, log, point_on_circle
from seqtask_envs import Task
from seqtask_envs.jit import Linked, kernel, linking, log_gamma
from seqtask_envs.support.sources import PACKAGES
from seqtask_lab.experiments.design import ExperimentDesign
from tests.helpers import EPISODIC, GEOMETRIC, IDS, ROOT, SWAP, build, python, roll

STEPS = 120
KEYWORDS = {
    "fixed": {"policy": 1},
    "exp3": {"clip": (-1, 2)},
    "count_floor": {"floor": 5},
    "batched": {"every": 7},
    "block_exploration": {"length": 5},
    "mixed": {"alpha": 2, "decay": 0.6},
}
AROUND = ("mixed", "count_floor", "block_exploration", "targeted", "batched", "warm_start")
KINDS = [kind for kind in ONLINE if kind not in ("sb3", *EPISODIC)]


@pytest.fixture
def compile_after(monkeypatch):
    """Sets the patience of kernels that are linked from now on, which know of no machine code."""

    def patience(seconds):
        monkeypatch.setattr(linking, "_code_for", functools.cache(linking._Code))
        monkeypatch.setattr(linking, "COMPILE_AFTER", seconds)
        monkeypatch.setattr(linking, "is_on_disk", lambda *arguments: False)

    return patience


def in_three_ways(compile_after, trace):
    """`trace(midway)` in Python alone, changing to machine code midway, and in machine code alone."""
    compile_after(math.inf)
    in_python = trace(lambda: None)
    changing = trace(lambda: compile_after(0.0))
    assert in_python == changing == trace(lambda: None)


def make_agent(kind, env):
    first = agents.UCB(env) if kind in AROUND else env
    return ONLINE[kind](first, seed=3, **KEYWORDS.get(kind, {}))


def agent_trace(make_env, kind, midway):
    env = make_env()
    agent = make_agent(kind, env)
    observation, trace = env.reset(seed=1)[0], []
    for step in range(STEPS):
        if step == STEPS // 2:
            midway()
        action = agent.act(observation)
        observation, *rest = env.step(action)
        agent.observe(observation, *rest)
        trace.append((action, rest[0]))
    return trace, list(array_bytes(agent._task_states.state))


def array_bytes(value):
    if isinstance(value, tuple):
        for part in value:
            yield from array_bytes(part)
    elif isinstance(value, np.ndarray):
        yield np.where(value == value, value, -1).tobytes()  # the sign of a NaN means nothing


def many_arms(**keywords):
    means = np.random.default_rng(0).random((keywords.pop("contexts", 1), 7, 2))
    return gym.make("TwoTaskOnline-v0", means=means, tasks=SWAP, horizon=STEPS, **keywords)


def features():
    random = np.random.default_rng(0)
    return gym.make(
        "FeatureBandit-v0", features=random.normal(size=(50, 3)), labels=random.integers(3, size=50)
    )


ENVS = {
    "bernoulli": many_arms,
    "gaussian": lambda: many_arms(contexts=3, noise="gaussian"),
    "many contexts, attributed": lambda: wrappers.DelayedReward(
        many_arms(contexts=20), GEOMETRIC, mode="attributed"
    ),
    "delayed": lambda: gym.make("LinearContextualBandit-v0", delay=GEOMETRIC),
    "features": features,
}
NEED_MODELS = ("confidence_set", "st2c", "restarting_st2c")
LINEAR = ("lin_ucb", "lin_thompson", "inverse_gap")


def cases():
    for kind in KINDS:
        if kind not in ("targeted", "warm_start"):
            yield kind, "delayed"
        if kind in (*LINEAR, "lag_thompson"):
            yield kind, "features"
        if kind not in NEED_MODELS + LINEAR:
            yield from ((kind, "bernoulli"), (kind, "gaussian"))
    yield from ((kind, "many contexts, attributed") for kind in ("ucb", "explore_then_commit"))


@pytest.mark.optimised
@pytest.mark.parametrize(("kind", "env"), list(cases()))
def test_every_agent_has_the_same_trajectory_and_state_whenever_it_is_compiled(kind, env, compile_after):
    in_three_ways(compile_after, functools.partial(agent_trace, ENVS[env], kind))


MDPS = {
    "grid": lambda: gym.make("TwoTaskMDP-v0", preset="grid", noise="gaussian", horizon=16),
    "late returns": lambda: gym.make("DelayedMDP-v0", delay=GEOMETRIC),
}


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("kind", "name"), [each for each in itertools.product(EPISODIC, MDPS) if each != ("lag_psrl", "grid")]
)
def test_every_episodic_agent_has_the_same_trajectory_and_values_whenever_it_is_compiled(
    kind, name, compile_after
):
    def trace(midway):
        env = MDPS[name]()
        agent = ONLINE[kind](agents.PSRL(env, seed=3) if kind == "coverage" else env, seed=3)
        observation, seen = env.reset(seed=1)[0], []
        for step in range(2 * STEPS):
            if step == STEPS:
                midway()
            action = agent.act(observation)
            observation, *rest = env.step(action)
            agent.observe(observation, *rest)
            if rest[1]:
                observation = env.reset()[0]
                # A greedy policy would hide a difference in the last bit, so the numbers behind it are compared too.
                learnt = agent.q if kind == "q_learning" else agent._planner()._tables.solution.values
                seen.append(
                    list(array_bytes((learnt, agent.counts.rewards, agent.counts.moves, agent.policy())))
                )
            seen.append((action, rest[0]))
        return seen

    in_three_ways(compile_after, trace)


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (
            {"id": "TwoTaskMDP-v0", "noise": "gaussian"},
            {"kind": "coverage", "offline": {"kind": "planning", "pessimism": 1}},
        ),
        ({"id": "DelayedMDP-v0", "delay": GEOMETRIC}, {"kind": "lag_psrl"}),
    ],
)
def test_a_planned_run_has_the_same_results_whenever_it_is_compiled(env, agent, compile_after):
    def trace(midway):
        def tick(episodes):
            done.append(episodes)
            if sum(done) >= 30:
                midway()

        done = []
        (job,) = ExperimentDesign({"env": env | {"horizon": 60}, "agents": [agent]}).jobs.values()
        return job.run(0, 1, tick).values.tobytes()

    in_three_ways(compile_after, trace)


@pytest.mark.optimised
@pytest.mark.parametrize("name", [*IDS, "everything", "cartpole"])
def test_every_env_has_the_same_trajectory_whenever_it_is_compiled(name, compile_after):
    def trace(midway):
        env = build(name)
        with np.printoptions(precision=17):
            first = roll(env, STEPS, seed=0)
            midway()
            return first + roll(env, STEPS)

    in_three_ways(compile_after, trace)


@pytest.mark.optimised
@pytest.mark.parametrize("offline", ["sample_mean", "ipw", "doubly_robust", "lag"])
def test_an_experiment_has_the_same_results_whenever_it_is_compiled(offline, compile_after):
    def trace(midway):
        def halfway(log):
            midway()
            return float(log.probabilities.sum(axis=0)[0])

        experiment = {
            "env": {"id": "TwoTaskOnline-v0", "change": "reward", "noise": "gaussian", "horizon": 60},
            "wrappers": [{"kind": "delayed_reward", "delay": GEOMETRIC}] * (offline == "lag"),
            "agents": [{"kind": "mixed", "alpha": 0.3, "offline": offline}],
            "metrics": [halfway],
            "checkpoints": [30, 60],
            "replicates": 9,
        }
        return seqtask_lab.run(experiment).replicates["value"].to_numpy().tobytes()

    in_three_ways(compile_after, trace)


@kernel
def arithmetic(values, out, request):
    for place in range(values.size):
        x = values[place]
        out[0, place], out[1, place], out[2, place] = exp(x), log(abs(x)), log_gamma(abs(x))
        out[3, place], out[4, place] = point_on_circle(x % 1 - 0.5)
    return 0


def test_the_elementary_functions_have_the_same_bits_in_python():
    values = np.append(
        np.random.default_rng(0).normal(size=2000) * np.geomspace(1e-3, 500, 2000), [np.inf, np.nan]
    )
    compiled, in_python = np.zeros((2, 5, values.size))
    Linked(arithmetic, values, compiled).compile().run(0)
    with np.errstate(all="ignore"):
        arithmetic(values, in_python, 0)
    np.testing.assert_array_equal(compiled, in_python)


def test_no_kernel_spells_what_python_rounds_otherwise():
    """`** 2`, `math.lgamma` and `math.hypot` differ in the last bit too rarely for a trajectory to show it."""
    found = []
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        tree = ast.parse(path.read_bytes())
        tuples = [each for each in tree.body if "NamedTuple" in map(ast.unparse, getattr(each, "bases", ()))]
        kernels = [
            each
            for state in tuples
            for each in state.body
            if getattr(each, "name", "") in ("choose", "learn")
        ]
        kernels += [
            each
            for each in tree.body
            if "kernel" in str(list(map(ast.unparse, getattr(each, "decorator_list", ()))))
        ]
        for node in (node for each in kernels for node in ast.walk(each)):
            is_power = (
                isinstance(node, ast.BinOp)
                and isinstance(node.op, ast.Pow)
                and ast.unparse(node.right).isdigit()
            )
            if is_power or (
                isinstance(node, ast.Attribute) and ast.unparse(node) in ("math.lgamma", "math.hypot")
            ):
                found.append(f"{path.name}: {ast.unparse(node)}")
    assert found == []


@kernel
def count(total, request):
    total[0] += request
    return total[0]


def test_a_kernel_changes_to_machine_code_once_it_has_spent_its_time(compile_after):
    compile_after(0.01)
    linked = Linked(count, np.zeros(1, np.int64))
    assert (linked.run(1), linked.is_compiled) == (1, False)
    calls = next(calls for calls in range(2, 10**7) if linked.run(1) != calls or linked.is_compiled)
    assert (linked.is_compiled, linked.run(1)) == (True, calls + 1)
    other = Linked(count, np.zeros(1, np.int64))
    assert (other.run(2), other.is_compiled) == (2, True)


def test_much_work_is_compiled_before_the_first_call(compile_after):
    compile_after(1.0)
    small, large = (Linked(count, np.zeros(1, np.int64), work=work) for work in (1000, 10**8))
    assert (small.run(1), small.is_compiled, large.run(1), large.is_compiled) == (1, False, 1, True)


def test_a_batch_agent_keeps_its_callers_numpy_error_settings(compile_after):
    class Dividing(agents.BatchAgent):
        def start(self, task, replicates):
            pass

        def choose(self, observations):
            return np.ones((1, 2)) / 0

        def learn(self, step):
            pass

    compile_after(math.inf)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        Dividing(Task(2)).act(0)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_compilation_says_so_once_and_only_on_a_terminal(is_terminal, compile_after, monkeypatch):
    compile_after(0.0)
    monkeypatch.setattr(linking, "_say_compiling", functools.cache(linking._say_compiling.__wrapped__))
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    with contextlib.redirect_stderr(screen):
        for dtype in (np.int64, np.int32):
            Linked(count, np.zeros(1, dtype)).run(1)
    assert screen.getvalue().count("is compiling") == is_terminal


def test_the_readmes_snippet_compiles_nothing(tmp_path):
    snippet = (ROOT / "README.md").read_text("utf-8").split("```python")[1].split("```")[0]
    done = python("-c", snippet, NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.returncode, done.stderr, list(tmp_path.glob("seqtask/*/*"))) == (0, "", [])
