import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from seqtask_envs import ModelClass, theory
from seqtask_envs.relu import relu_class

MEANS = st.lists(st.floats(0, 1).map(lambda x: round(x, 3)), min_size=2, max_size=6)


@pytest.mark.parametrize(
    ("means", "radius", "policy", "least", "uniform", "clipped"),
    [
        ([[1, 0.5]], 0.75, [[5 / 6, 1 / 6]], 0.208333, 0.625, 0.2),
        ([[0.7, 0.4]], 0.2, [[1, 0]], 0, 0.25, 0),
        ([[0.6, 0.5, 0.4]], 0.5, [[8 / 15, 5 / 15, 2 / 15]], 0.293333, 0.433333, 0.291429),
        ([[0.7, 0.4, 0.35]], 0.5, [[0.9, 0.1, 0]], 0.18, 0.55, 0.18),
        ([[0.8, 0.7, 0.6, 0.2]], 0.6, [[3 / 6, 2 / 6, 1 / 6, 0]], 0.366667, 0.675, 0.307143),
        ([[0.6, 0.5], [0.3, 0.5]], 0.3, [[2 / 3, 1 / 3], [1 / 6, 5 / 6]], 0.133333, 0.25, 0.133333),
    ],
)
def test_robust_table(means, radius, policy, least, uniform, clipped):
    assert theory.robust_policy(means, radius) == pytest.approx(np.array(policy), abs=1e-6)
    assert theory.worst_case_regret(policy, means, radius) == pytest.approx(least, abs=1e-6)
    flat = np.full(np.shape(means), 1 / len(means[0]))
    assert theory.worst_case_regret(flat, means, radius) == pytest.approx(uniform, abs=1e-6)
    best = theory.robust_policy(means, radius, clip=True)
    assert theory.worst_case_regret(best, means, radius, clip=True) == pytest.approx(clipped, abs=1e-6)


@given(MEANS, st.floats(0, 2).map(lambda x: round(x, 3)))
def test_robust_policy_agrees_with_a_linear_program_over_the_balls_vertices(means, radius):
    count = len(means)
    vertices = np.array(means) + radius * np.vstack([np.eye(count), -np.eye(count)])
    cuts = np.column_stack([vertices.max(axis=1, keepdims=True) - vertices, -np.ones(2 * count)])
    least = optimize.linprog(np.eye(count + 1)[-1], cuts, np.zeros(2 * count), [[1] * count + [0]], [1]).fun
    policy = theory.robust_policy([means], radius)
    assert (cuts[:, :-1] @ policy[0]).max() == pytest.approx(least, abs=1e-7)
    assert theory.worst_case_regret(policy, [means], radius) == pytest.approx(least, abs=1e-7)


def test_exploration_rules():
    rule = [theory.paper_alpha(*pair) for pair in ((1000, 10**6), (10**4, 10**5), (10**5, 5000))]
    assert rule == pytest.approx([1, 0.21544, 0], abs=1e-5)
    assert [theory.count_floor(0.25, 0.5, later) for later in (10**6, 10**5, 5000)] == [3069, 662, 90]
    assert theory.worst_case_gap([2.0]) == pytest.approx(2 * 0.7518, abs=1e-3)


def brute_eluder(values, epsilon):
    gaps = np.array([np.abs(f - g) for f, g in itertools.combinations(values, 2)])

    def longest(chosen, level):
        close = (gaps[:, chosen] ** 2).sum(axis=1) < level**2 - 1e-9
        more = [x for x in range(gaps.shape[1]) if (close & (gaps[:, x] >= level - 1e-9)).any()]
        return max((longest([*chosen, x], level) for x in more), default=len(chosen))

    return max((longest([], level) for level in np.unique(gaps[gaps > epsilon])), default=0)


@given(st.lists(st.lists(st.integers(0, 4), min_size=4, max_size=4), min_size=2, max_size=4))
def test_eluder_dimension_against_brute_force(values):
    assert theory.eluder_dimension(values, 0.5) == (brute_eluder(np.array(values), 0.5), True)


def test_relu_class():
    assert [len(relu_class(d)[1]) for d in range(3, 13)] == [4, 8, 16, 32, 64, 128, 128, 256, 512, 1024]
    found = [str(theory.eluder_dimension(relu_class(d)[1], 0.5)) for d in (3, 4, 5, 6)]
    assert found == ["3", "7", "at least 15", "at least 31"]


def test_graves_lai_table():
    latin = [0.8, 0.65, 0.5, 0.35, 0.2]
    plain = [theory.graves_lai_unstructured(means) for means in ([0.6, 0.5], [0.9, 0.89], latin)]
    assert plain == pytest.approx([4.899320, 18.52256, 5.472645], rel=1e-6)
    assert theory.graves_lai_unstructured([1, 0.5, 0], "gaussian", 1) == pytest.approx(6)
    assert theory.graves_lai([np.roll(latin, i) for i in range(5)]) == 0
    assert theory.graves_lai([[0.5, 0.4, 0.2], [0.5, 0.6, 0.8]]) == pytest.approx(0.360674, rel=2e-6)
    arms = [[[1, 0], [0, 1], [0.99, 0.02]], [[1, 0], [0, 1], [0.5, 1]], [[1, 0], [0.99, 0.02]]]
    assert [theory.graves_lai_linear(each, [1, 0]) for each in arms] == pytest.approx([8, 4, 200], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "preset", "eigenvalue", "kappa", "weight"),
    [
        ("LinearContextualBandit-v0", "context", "0.134", "0.0829", "4.50"),
        ("LinearContextualBandit-v0", "twin", "0.000", "0.0000", "3.07"),
        ("LinearContextualBandit-v0", "counter_example", "0.0197", "0.0000", None),
        ("LinearContextualBandit-v0", "repaired", None, "0.00996", None),
        ("LinearMDP-v0", "mdp", "0.018", "0.016", "5.5"),
        ("LinearMDP-v0", "twin", "0.000", "0.0000", "6.00"),
    ],
)
def test_linear_instances(name, preset, eigenvalue, kappa, weight):
    task = gym.make(name, preset=preset).unwrapped.task
    found = (
        theory.span_eigenvalue(task.models, task.features),
        theory.cross_informativeness(task.models).kappa,
    )
    for value, text in zip((*found, task.models.penalty_weight), (eigenvalue, kappa, weight), strict=True):
        assert text is None or f"{value:.{len(text.split('.')[1])}f}" == text


def test_the_mdp_against_an_enumeration_of_policies_and_trajectories():
    features, start = np.array([[[1, 0], [0, 1]], [[0.25, 0.75], [0.75, 0.25]]]), [0.3, 0.7]
    moves, thetas = features @ [[0.3, 0.7], [0.5, 0.5]], list(itertools.product((0.2, 0.6), (0.4, 0.8)))

    def law(theta, policy):
        returns = np.zeros(3)
        for s, n, first, second in itertools.product((0, 1), repeat=4):
            p, q = features[s, policy[s]] @ theta, features[n, policy[2 + n]] @ theta
            returns[first + second] += (
                start[s] * moves[s, policy[s], n] * (p if first else 1 - p) * (q if second else 1 - q)
            )
        return returns

    best = {
        t: max(itertools.product((0, 1), repeat=4), key=lambda p, t=t: law(t, p) @ [0, 1, 2]) for t in thetas
    }
    kappa = min(
        special.rel_entr(law(f, best[h]), law(h, best[h])).sum()
        for f in thetas
        for h in thetas
        if best[f] != best[h]
    )
    ratio = max((law(f, p) / law(g, p)).max() for f in thetas for g in thetas for p in best.values())
    models = gym.make("LinearMDP-v0").unwrapped.task.models
    assert (
        theory.cross_informativeness(models).kappa
        == pytest.approx(kappa)
        == pytest.approx(0.016049, abs=1e-6)
    )
    assert models.penalty_weight == pytest.approx(2 * ratio**0.5) == pytest.approx(5.4647, abs=1e-4)


def test_st2c_quantities():
    models = gym.make("StructuredBandit-v0").unwrapped.task.models
    assert models.penalty_weight == pytest.approx(4)
    assert theory.st2c_regret_bound(models) == pytest.approx(8.07, abs=0.005)
    assert np.prod(theory.st2c_switch_times(theory.cross_informativeness(models).kappa, 4)) == pytest.approx(
        79_000, abs=500
    )
    assert theory.least_divergence(ModelClass([[0.7, 0.5, 0.3], [0.5, 0.7, 0.3], [0.5, 0.5, 0.7]])) == 0
    assert theory.max_contamination([0, 1, 2, 9], [0, 0, 8, 3]).tolist() == [0, 1, 0.25, 1]
