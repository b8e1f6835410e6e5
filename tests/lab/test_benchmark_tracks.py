"""The benchmark's five finite tracks: their sizes, their draws, and what their sentences claim."""

import functools

import gymnasium as gym
import numpy as np
import pytest

import seqtask_envs
import seqtask_lab
from seqtask_lab.benchmarking.budgeted_env import BudgetedEnv
from seqtask_lab.benchmarking.scoring import Trial
from seqtask_lab.benchmarking.tracks import TRACKS
from wrappers import InferredReward

BANDIT_TRACKS = ("switch", "delay", "both")
FINITE_TRACKS = (*BANDIT_TRACKS, "mdp-switch", "mdp-delay")
PROBLEMS = {problem.name: problem for track in FINITE_TRACKS for problem in TRACKS[track].problems}
DRAWS = 32


def keywords(name, replicate=0):
    return PROBLEMS[name].instance("tune", replicate).env


def make(name, replicate=0):
    given = dict(keywords(name, replicate))
    return seqtask_envs.unwrap(gym.make(given.pop("id"), **given))


@functools.cache
def envs(name):
    return [make(name, replicate) for replicate in range(DRAWS)]


def action_table(env):
    """Return the table of an env's keywords that has an axis of actions, as `[state or context][action]...`."""
    if env["id"] == "DelayedBandit-v0":
        return np.asarray(env["means"])[None]
    return np.asarray(next(env[name] for name in ("means", "models", "features") if name in env))


def loss(problem, env, policy):
    """Return the exact regret of `policy` over both phases."""
    later = problem.deployment * env.simple_regret(policy) if problem.deployment else 0
    return problem.horizon * env.regret(policy, "online") + later


def uniform_loss(problem, env):
    return loss(problem, env, np.full(env.action_space.n, 1 / env.action_space.n))


def assert_mean_is(values, expected):
    values = np.asarray(values, float)
    assert abs(values.mean() - expected) <= 4 * values.std(ddof=1) / np.sqrt(values.size)


def test_names_are_distinct():
    names = [problem.name for track in TRACKS.values() for problem in track.problems]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("track", FINITE_TRACKS)
def test_budgets_are_whole_rollouts_and_small(track):
    budgets = [each.horizon * keywords(each.name).get("stages", 1) for each in TRACKS[track].problems]
    assert 6 <= len(budgets) <= 9
    assert all(budget % 2048 == 0 for budget in budgets)
    assert sum(budgets) <= (24_576 if track in BANDIT_TRACKS else 65_536)


@pytest.mark.parametrize("name", PROBLEMS)
def test_splits_and_replicates_differ_by_more_than_their_order(name):
    def values(split, replicate):
        env = PROBLEMS[name].instance(split, replicate).env
        return tuple(np.sort(env.get("thetas", action_table(env)), axis=None))

    assert values("tune", 0) == values("tune", 0)
    assert len({values(split, replicate) for split in ("tune", "test") for replicate in range(4)}) == 8


@pytest.mark.parametrize("name", PROBLEMS)
def test_constant_actions_score_0_on_average(name):
    """In a bandit, the mean over the actions is exactly 0 too, in every draw."""
    problem = PROBLEMS[name]
    scores = np.array(
        [
            [
                1 - loss(problem, env, action) / uniform_loss(problem, env)
                for action in range(env.action_space.n)
            ]
            for env in envs(name)
        ]
    )
    for of_one_action in scores.T:
        assert_mean_is(of_one_action, 0)
    if "stages" not in keywords(name):
        assert scores.mean(axis=1) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name.startswith("mdp")])
def test_no_state_in_which_the_action_matters_is_met_twice(name):
    """If one were, a constant action would not have uniform play's mean return."""
    env = keywords(name)
    matters = np.ptp(env["means"], axis=1).reshape(len(env["means"]), -1).any(axis=1)
    matters |= np.ptp(env["transitions"], axis=1).any(axis=1)
    moves = env["transitions"].mean(axis=1)
    reached = [env["start"] @ np.linalg.matrix_power(moves, stage) > 0 for stage in range(env["stages"])]
    assert (np.sum(reached, axis=0)[matters] == 1).all()


def test_an_mdps_states_are_shuffled_and_so_are_each_states_actions():
    drawn = [keywords("mdp-delay-base", replicate) for replicate in range(DRAWS)]
    better = np.array([env["means"].argmax(axis=1) for env in drawn])
    assert_mean_is(better[:, 0], 0.5)
    assert_mean_is(better[:, 0] == better[:, 1], 0.5)
    assert_mean_is([env["means"][0].max() > 0.5 for env in drawn], 0.5)
    assert len({keywords("mdp-switch-base", replicate)["start"].argmax() for replicate in range(DRAWS)}) > 4


@pytest.mark.parametrize("name", PROBLEMS)
def test_uniform_plays_regret_is_steady_across_draws(name):
    losses = np.array([uniform_loss(PROBLEMS[name], env) for env in envs(name)])
    assert losses.std() < 0.35 * losses.mean()
    assert losses.min() > 0.5 * losses.mean()


@pytest.mark.parametrize("name", ["switch-base", "switch-four-actions", "both-base", "mdp-switch-base"])
def test_the_first_tasks_best_policy_is_best_later_only_by_chance(name):
    kept = [env.simple_regret(env.optimal_policy("online")) < 1e-9 for env in envs(name)]
    assert_mean_is(kept, 1 / envs(name)[0].action_space.n)


@pytest.mark.parametrize("name", ["delay-models", "delay-twin-models", "delay-counter-example"])
def test_each_candidate_model_is_as_likely_to_be_true(name):
    truths = np.array([keywords(name, replicate)["truth"] for replicate in range(DRAWS)])
    count = len(envs(name)[0].task.models)
    for model in range(count):
        assert_mean_is(truths == model, 1 / count)


@pytest.mark.parametrize("name", ["mdp-delay-span", "mdp-delay-no-span"])
def test_the_features_do_not_say_which_of_them_pays(name):
    def best_feature(env):
        features = env["features"].reshape(env["means"].size, -1)
        return np.linalg.lstsq(features, env["means"].ravel())[0].argmax()

    drawn = [keywords(name, replicate) for replicate in range(DRAWS)]
    assert_mean_is([best_feature(env) == 0 for env in drawn], 1 / drawn[0]["features"].shape[-1])


@pytest.mark.parametrize("replicate", range(4))
def test_the_audit_agrees_with_the_sentences_on_model_classes(replicate):
    assert seqtask_lab.audit(make("delay-models", replicate)).delay_proof
    assert not seqtask_lab.audit(make("delay-twin-models", replicate)).delay_proof
    found = seqtask_lab.audit(make("delay-counter-example", replicate))
    assert found.span_condition
    assert not found.delay_proof


@pytest.mark.parametrize(("name", "dimension"), [("mdp-delay-span", 2), ("mdp-delay-no-span", 4)])
def test_the_best_policys_features_span_two_directions_at_each_stage(name, dimension):
    for replicate, env in enumerate(envs(name)[:8]):
        tables = keywords(name, replicate)
        assert tables["features"].shape[-1] == dimension
        visits = tables["start"]
        for best in env.optimal_policy("online").reshape(tables["stages"], len(visits), -1):
            assert np.linalg.matrix_rank(np.einsum("s,sa,sad->sd", visits, best, tables["features"])) == 2
            visits = np.einsum("s,sa,san->n", visits, best, tables["transitions"])


@pytest.mark.parametrize("track", TRACKS)
def test_no_problem_shows_more_than_an_agent_may_see(track):
    for problem in TRACKS[track].problems:
        trial = Trial(problem, "tune", 0)
        env = BudgetedEnv(trial.env, 0, trial.budget, lambda info: None)
        keys = set(env.reset()[1])
        for _ in range(trial.length):
            keys |= set(env.step(env.action_space.sample())[4])
        shown = (
            {"arrivals", "arrived_outcomes", "aggregated"}
            if env.task.feedback != "immediate"
            else {"outcome"}
        )
        assert keys <= shown | {"context", "action", "task", "next_task"}, problem.name
        assert env.is_late == ("-none" not in problem.name and env.task.feedback != "immediate")
        if env.is_late:
            InferredReward(env)
