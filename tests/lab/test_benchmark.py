"""Entering the benchmark and scoring it, mostly on small tracks whose scores can be worked out by hand."""

import copy
import json
import re
import shutil
import sys
import types
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

import agents
import seqtask_lab
import wrappers
from seqtask_envs import InputError, Task
from seqtask_envs.model import mdp_presets
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Returns, Track
from seqtask_lab.benchmarking.scoring import Trial
from seqtask_lab.benchmarking.tracks import TRACKS
from seqtask_lab.cli import app

# The first task's gap is 0.4 and the later one's 0.8, and they favour different actions.
SWAP = {"id": "TwoTaskBandit-v0", "means": [[[0.7, 0.1], [0.3, 0.9]]]}
LATE = {"id": "DelayedBandit-v0", "means": [0.9, 0.1], "delay": 5, "stated_delay": 2}
CORRIDOR = {key: value for key, value in mdp_presets.corridor(0.3, 1).items() if key != "columns"}


class Lever(gym.Env):
    """The first task pays the action, and the later one its negative."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0.5]), {}

    def step(self, action):
        return np.float32([0.5]), float(action[0]), False, False, {"outcome": [action[0], -action[0]]}


def lever(*wrappers, tasks=1):
    return Instance({"id": gym.wrappers.TimeLimit(Lever(), 4)}, list(wrappers), (Returns(0.0, 4.0),) * tasks)


SWITCH = {"kind": "task_switch", "tasks": [{"reward": [1, 0]}, {"reward": [0, 1]}]}
SMALL = {
    "switch": [("swap", Instance(SWAP), 128, 64)],
    "delay": [("late", Instance(LATE), 128, 0)],
    "both": [("late-swap", Instance(SWAP, [{"kind": "delayed_reward", "delay": 2}]), 128, 64)],
    "mdp-switch": [("corridor", Instance({"id": "TwoTaskMDP-v0", **CORRIDOR}), 64, 64)],
    "mdp-delay": [("span", Instance({"id": "DelayedMDP-v0", "delay": 2, **mdp_presets.span()}), 32, 0)],
    "control": [
        ("late-lever", lever({"kind": "delayed_reward", "delay": 2}), 32, 0),
        ("lever-swap", lever(SWITCH, tasks=2), 32, 16),
    ],
}
FINITE = list(SMALL)[:5]


@pytest.fixture(autouse=True)
def small_tracks(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("seqtask_lab.benchmarking.result.BASELINE_RESULTS", tmp_path / "no-baselines")
    for name, rows in SMALL.items():
        problems = [
            BenchmarkProblem(title, "It is small.", lambda random, split, drawn=drawn: drawn, *lengths)
            for title, drawn, *lengths in rows
        ]
        monkeypatch.setitem(TRACKS, name, Track(name, "It is small.", tuple(problems), 4))


def score(*arguments, **keywords):
    return seqtask_lab.benchmark(*arguments, progress=False, **keywords)


def best_action(track, replicate, task=0):
    return int(
        Trial(TRACKS[track].problems[0], "test", replicate).env.unwrapped.optimal_policy(task).argmax()
    )


def spend(env, choose, extra=0):
    observation = env.reset(seed=0)[0]
    for _ in range(env.get_wrapper_attr("budget") + extra):
        observation, _, terminated, truncated, _ = env.step(choose(observation))
        if terminated or truncated:
            observation = env.reset()[0]


def first_action(env, seed):
    spend(env, lambda observation: 0)


class Cycle:
    """A plain agent for Discrete actions."""

    def __init__(self, task):
        self.actions = range(task.action_space.n)
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return self.actions[(self.steps // 7 + observation) % len(self.actions)]

    def observe(self, *step):
        pass


def test_uniform_play_scores_0_where_it_is_exact():
    assert np.abs(score("uniform", tracks=FINITE).replicates["score"]).max() < 1e-9


def test_uniform_play_with_a_learner_loses_only_online():
    result = score({"kind": "uniform", "offline": "sample_mean"}, tracks="switch")
    assert result.score == pytest.approx(1 - 128 * 0.2 / (128 * 0.2 + 64 * 0.4))


@pytest.mark.parametrize("entry", [{"agent": {"kind": "fixed", "policy": 0}}, {"train": first_action}])
def test_both_phases_count_and_nothing_is_clipped(entry):
    rows = score(**entry, tracks=["switch", "delay"]).replicates.set_index(["track", "replicate"])
    for replicate in range(4):
        is_best = best_action("switch", replicate) == 0
        losses = rows.loc[("switch", replicate), ["online_loss", "later_loss"]].tolist()
        assert losses == pytest.approx([0, 1] if is_best else [1, 0])
        assert rows.loc[("delay", replicate), "score"] == pytest.approx(
            1 if best_action("delay", replicate) == 0 else -1
        )


def test_train_and_an_agent_that_play_alike_score_alike():
    def train(env, seed):
        spend(env, Cycle(env.task).act)

    by_agent, by_train = score(Cycle, tracks=FINITE).replicates, score(train=train, tracks=FINITE).replicates
    np.testing.assert_allclose(
        by_train[["online_loss", "later_loss"]], by_agent[["online_loss", "later_loss"]], atol=1e-12
    )
    assert by_agent["online_loss"].nunique() > 5


def test_an_agent_is_scored_on_what_it_plays_and_not_on_what_it_states():
    class Boastful(Cycle):
        def probabilities(self, observation):
            return [0.999, 0.001]

    assert score(Boastful, tracks="delay").score == score(Cycle, tracks="delay").score


def test_control_is_scored_by_true_returns_against_the_stated_ones():
    def train(env, seed):
        spend(env, lambda observation: [0.5])
        return lambda observation: [0.25]

    problems = score(train=train, tracks="control").problems.set_index("problem")
    assert problems.loc["late-lever", "score"] == pytest.approx(0.5)
    assert problems.loc["lever-swap", "score"] == pytest.approx(1 - (32 * 2 + 16 * 5) / (48 * 4))


def test_an_agent_and_its_learner_are_scored_in_control():
    class Steady:
        def __init__(self, task):
            self.action = np.float32([0.5])

        def fit(self, log, task):
            self.action = -log.actions[0]

        def act(self, observation):
            return self.action

        def observe(self, *step):
            pass

    problems = score({"kind": Steady, "offline": Steady}, tracks="control").problems
    assert problems["score"].tolist() == pytest.approx([0.5, 0.5])


def test_the_policy_that_train_returns_is_scored_under_the_later_task():
    def train(env, seed):
        first_action(env, seed)
        return [0.25, 0.75]

    losses = score(train=train, tracks="switch").replicates["later_loss"]
    assert losses.tolist() == pytest.approx(
        [0.75 if best_action("switch", each, 1) == 0 else 0.25 for each in range(4)]
    )


@pytest.mark.parametrize("track", ["switch", "control"])
def test_what_is_no_policy_is_refused(track):
    def train(env, seed):
        spend(env, lambda observation: env.action_space.sample())
        return {"loss": 0.1}

    with pytest.raises(InputError, match="what train returned"):
        score(train=train, tracks=track)


def test_our_agents_and_wrappers_work_on_the_env_that_train_gets():
    def train(env, seed):
        env = wrappers.RecordLog(env)
        agent = agents.TwoPhaseAgent(agents.Uniform(env, seed=seed), agents.SampleMeanLearner(env))
        observation, done = env.reset()[0], False
        while not done:
            observation, reward, terminated, done, info = env.step(agent.act(observation))
            agent.observe(observation, reward, terminated, done, info)
        assert len(env.log.actions) == 128
        return agent

    assert score(train=train, tracks="switch").problems["later_loss"].item() == 0


def test_the_env_shows_no_truth_and_no_undelayed_reward():
    seen = []

    def train(env, seed):
        env.reset()
        seen.append((env, [env.step(0) for _ in range(env.budget)]))

    score(train=train, tracks="delay", replicates=1)
    ((env, steps),) = seen
    assert env.unwrapped is env
    assert env.spec is None
    assert not any(
        map(env.has_wrapper_attr, ["env", "schedule", "regret", "optimal_policy", "set_phase", "delay_model"])
    )
    assert env.task.delay[0].mean == 2  # the stated delay
    assert [len(step[4]["arrivals"]) for step in steps[:6]] == [0, 0, 0, 0, 0, 1]
    assert not any("outcome" in step[4] for step in steps)
    with pytest.raises(InputError, match="cannot be copied"):
        copy.deepcopy(env)


@pytest.mark.parametrize("track", ["delay", "mdp-switch", "mdp-delay"])
def test_resets_neither_restart_the_run_nor_escape_an_episode(track):
    def restless(env, seed):
        while not env.finished:
            env.reset(seed=3)
            env.step(0)

    assert score(train=restless, tracks=track).replicates.equals(
        score(train=first_action, tracks=track).replicates
    )


@pytest.mark.parametrize(("track", "action"), [("switch", 0), ("delay", 0), ("control", [0.5])])
@pytest.mark.filterwarnings("ignore:train stepped the env past")
def test_a_little_overrun_counts_under_the_first_task(track, action):
    def losses(extra):
        def train(env, seed):
            spend(env, lambda observation: action, extra)
            return lambda observation: action

        return score(train=train, tracks=track).replicates["online_loss"].to_numpy()

    assert losses(0).any()
    np.testing.assert_allclose(losses(258), losses(0) * (128 + 258) / 128)


@pytest.mark.parametrize("swallows", [False, True])
def test_going_far_past_the_budget_is_an_error(swallows):
    def train(env, seed):
        try:
            spend(env, lambda observation: 0, 10**9)
        except InputError:
            if not swallows:
                raise

    with pytest.raises(InputError, match=r"problem late.*more than 1,024 steps past its budget of 128"):
        score(train=train, tracks="delay")


@pytest.mark.parametrize("short", [1, 128])
def test_returning_early_is_an_error(short):
    with pytest.raises(InputError, match=f"returned after {128 - short} of its budget of 128"):
        score(train=lambda env, seed: spend(env, lambda observation: 0, -short), tracks="delay")


@pytest.mark.parametrize("action", [[np.nan], 0.5, [0.1, 0.2], "up"])
def test_a_bad_box_action_is_refused(action):
    with pytest.raises(InputError, match="finite numbers of the shape"):
        score(train=lambda env, seed: spend(env, lambda observation: action), tracks="control")


def test_a_chosen_track_that_cannot_be_played_is_refused_before_any_work(tmp_path):
    with pytest.raises(
        InputError, match=r"cannot play the track control.*It can play switch, delay, both, mdp-"
    ):
        score(Cycle, tracks=["switch", "control"], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_by_default_the_tracks_that_are_left_out_are_named():
    with pytest.warns(UserWarning, match="the track control is left out"):
        result = score(train=first_action)
    assert list(result.left_out) == ["control"]
    assert list(result.tracks["track"]) == FINITE
    assert "control" in result.table()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either an agent or a train function"),
        ({"agent": "ucb", "train": first_action}, "not both"),
        ({"agent": "ubc"}, "ucb"),
        ({"agent": Cycle(Task(2))}, "each replicate builds its own agent"),
        ({"agent": first_action}, "give it as train"),
        ({"agent": {"kind": "mixed", "alfa": 1}}, "alpha"),
        ({"train": lambda env: None}, "two arguments"),
        ({"agent": "ucb", "tracks": ["swich"]}, "switch"),
        ({"agent": "ucb", "tracks": []}, "at least one"),
        ({"agent": "ucb", "split": "train"}, "tune"),
        ({"agent": "ucb", "replicates": 0}, "replicates"),
        ({"agent": "ucb", "name": " "}, "name must be text"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        score(**keywords)


def test_fewer_replicates_are_the_first_ones_and_the_splits_differ():
    whole = score("thompson", tracks="delay").replicates
    assert score("thompson", tracks="delay", replicates=2).replicates.equals(whole[:2])
    assert set(score("thompson", tracks="delay", split="tune").replicates["score"]).isdisjoint(whole["score"])


def fragile(env, seed):
    """Notes each finished call in the working folder, and fails in the third."""
    first_action(env, seed)
    with open("calls", "a+") as calls:
        calls.write("x")
        if calls.tell() == 3:
            raise KeyError("lost")


@pytest.mark.parametrize("has_out", [True, False])
def test_an_exception_names_its_problem_and_loses_no_finished_work(tmp_path, monkeypatch, has_out):
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "out" if has_out else None
    with pytest.raises(RuntimeError, match="on the problem late, in replicate 2: KeyError: 'lost'") as caught:
        score(train=fragile, tracks="delay", out=out)
    out = out or re.search(r"kept in (.*);", caught.value.__notes__[0])[1]
    resumed = score(train=fragile, tracks="delay", out=out)
    assert (tmp_path / "calls").read_text() == "x" * 5
    assert resumed.replicates.equals(score(train=first_action, tracks="delay").replicates)
    assert seqtask_lab.load_benchmark(out).score == pytest.approx(resumed.score)


def test_a_run_without_a_folder_leaves_nothing_behind(tmp_path):
    score("ucb", tracks="delay")
    assert not list(tmp_path.glob("seqtask-benchmark-*"))


def test_a_folder_grows_by_tracks_and_is_not_lost_to_another_agent(tmp_path):
    out = tmp_path / "out"
    score("ucb", tracks="delay", out=out)
    score("ucb", tracks=["switch", "delay"], out=out)
    for keywords in ({"agent": "thompson"}, {"agent": "ucb", "split": "tune"}):
        with pytest.raises(InputError, match="different"):
            score(**keywords, tracks=["switch", "delay"], out=out)
    assert list(seqtask_lab.load_benchmark(out).tracks["track"]) == ["switch", "delay"]
    assert score("thompson", tracks="delay", out=out, overwrite=True).name == "thompson"
    (tmp_path / "mine").mkdir()
    shutil.copy(out / "report.html", tmp_path / "mine")
    with pytest.raises(InputError, match="holds other results"):
        score("ucb", tracks="delay", out=tmp_path / "mine")


def test_dask_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, n_workers=1, dashboard_address=None, set_as_default=False
    ) as client:
        remote = score(Cycle, tracks=["switch", "delay"], scheduler=client)
    assert remote.replicates.equals(score(Cycle, tracks=["switch", "delay"]).replicates)


@pytest.mark.parametrize(
    "table",
    ['{kind = "fixed", policy = 0}', '{"kind": "fixed", "policy": 0}', "agent.toml", "--train=own:train"],
)
def test_the_command_takes_a_table_or_a_function(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "agent.toml").write_text('kind = "fixed"\r\npolicy = 0\r\n', "utf-8-sig")
    (tmp_path / "own.py").write_text(
        "def train(env, seed):\n    print('noise')\n    env.reset()\n    while not env.finished:\n        env.step(0)\n"
    )
    ran = CliRunner().invoke(app, ["benchmark", table, "--track", "delay", "--json"])
    answer, expected = json.loads(ran.stdout), score(train=first_action, tracks="delay")
    assert answer["score"] == pytest.approx(expected.score)
    assert answer["interval"] == pytest.approx(expected.interval)
    assert {"track", "problem", "score", "se"} <= set(answer["problems"][0])


def test_a_model_is_scored_through_the_wrappers_that_it_was_trained_under():
    from stable_baselines3 import PPO

    scores = []

    def train(env, seed):
        flipped = gym.wrappers.TransformAction(env, lambda action: -action, None)
        model = PPO("MlpPolicy", flipped, n_steps=128, n_epochs=1, seed=seed).learn(env.budget)
        model.policy.action_net.bias.data += 5  # it now chooses 1, which the env gets as −1
        scores.append(env.steps)
        return model

    with pytest.warns(UserWarning, match="returned the model that played the first task"):
        problems = score(train=train, tracks="control", replicates=1).problems.set_index("problem")
    assert scores == [128, 128]
    assert problems.loc["lever-swap", "later_loss"] == 0


def test_a_class_from_a_piped_script_can_enter(monkeypatch):
    monkeypatch.setitem(sys.modules, "piped", module := types.ModuleType("piped"))
    module.__file__, module.Cycle = "<stdin>", type("Cycle", (Cycle,), {"__module__": "piped"})
    assert score(module.Cycle, tracks="delay").score == score(Cycle, tracks="delay").score


def test_the_default_learner_gets_no_step_of_an_overrun():
    def train(env, seed):
        spend(env, lambda observation: int(env.finished), 200)

    with pytest.warns(UserWarning, match="past its budget"):
        later = score(train=train, tracks="switch").replicates["later_loss"]
    assert later.equals(score(train=first_action, tracks="switch").replicates["later_loss"])


def test_a_fault_on_some_tracks_is_shown_and_not_taken_for_a_reason_to_leave_them_out():
    def train(env, seed):
        first_action(env, 1 / (not env.is_late))

    with pytest.raises(InputError, match=r"track delay.*ZeroDivisionError.*It can play switch, mdp-switch$"):
        score(train=train)


def test_a_fault_is_traced_to_the_users_own_line(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "typo.py").write_text("def train(env, seed):\n    env.reset()\n    evn.step(0)\n")
    with pytest.raises(InputError, match=r"NameError.*line 3 of .*typo\.py"):
        score(train="typo:train", tracks="delay")


def test_one_env_cannot_stand_for_several_in_a_vector_env():
    with pytest.raises(InputError, match="num_envs=1"):
        score(
            train=lambda env, seed: gym.vector.SyncVectorEnv([lambda: env] * 4).reset(seed=seed),
            tracks="switch",
        )


def constant(env, seed, action):
    spend(env, lambda observation: action)


def test_a_partial_resumes_only_with_the_same_arguments(tmp_path):
    for _ in range(2):
        assert (
            score(train=partial(constant, action=0), tracks="delay", out=tmp_path / "out").name == "constant"
        )
    with pytest.raises(InputError, match="different"):
        score(train=partial(constant, action=1), tracks="delay", out=tmp_path / "out")
