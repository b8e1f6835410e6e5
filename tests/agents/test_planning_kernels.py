"""The compiled counting and backward induction of the episodic agents, against NumPy."""

import copy
import pickle

import numpy as np
import pytest

from agents import Counts
from agents.shared.backward_induction import Planner
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.support.checks import InputError


def random_steps(count):
    random = np.random.default_rng(0)
    states, actions, following = random.integers([[5], [3], [5]], size=(3, count))
    return states, actions, random.normal(size=count), following, random.random(count) < 0.2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_counts_adds_any_number_of_steps_to_its_own_tables(duplicate):
    states, actions, rewards, following, terminated = steps = random_steps(20_000)
    original = Counts(MDPShape(4, 5), 3)
    counts = duplicate(original)
    counts.add(*steps)
    moves, sums = np.zeros((5, 3, 6)), np.zeros((5, 3))
    np.add.at(moves, (states, actions, np.where(terminated, 5, following)), 1)
    np.add.at(sums, (states, actions), rewards)
    np.testing.assert_array_equal(counts.moves, moves)
    np.testing.assert_array_equal(counts.visits, moves.sum(axis=-1))
    np.testing.assert_array_equal(counts.rewards, sums)
    assert not original.visits.any()


def test_counts_go_on_from_a_table_that_was_assigned():
    counts = Counts(MDPShape(4, 5), 3)
    counts.add(*random_steps(100))
    counts.visits = counts.visits / 2
    counts.visits *= 0.5
    counts.add(*random_steps(100))
    assert counts.visits.sum() == 125


@pytest.mark.parametrize(("column", "value"), [(0, 5), (0, -1), (1, 3), (1, -1), (3, 5), (3, -1)])
def test_a_step_outside_the_counts_is_refused(column, value):
    counts, steps = Counts(MDPShape(4, 5), 3), random_steps(10)
    steps[column][-1] = value
    with pytest.raises(InputError, match="outside the counts"):
        counts.add(*steps)
    assert not counts.visits.any()


@pytest.mark.parametrize("successors", [1, 2, 3, 8])  # a list holds up to 2 of the 8
@pytest.mark.parametrize("penalty", [0.0, 0.3])
def test_backward_induction_is_the_same_from_a_list_of_transitions_and_from_a_table(successors, penalty):
    random = np.random.default_rng(0)
    rewards, transitions = random.normal(size=(8, 3)), np.zeros((8, 3, 8))
    transitions[..., :successors] = random.dirichlet(np.ones(successors), (8, 3))
    transitions = random.permuted(transitions, axis=-1)
    solved = Planner(4, np.ones((8, 3), bool)).solve(rewards, transitions, penalties=penalty, noise=0.5)
    later = np.zeros(8)
    for values in solved.values[::-1]:
        mean = transitions @ later
        expected = rewards + mean - penalty * np.sqrt(0.25 + transitions @ later**2 - mean**2)
        np.testing.assert_allclose(values, expected)
        later = expected.max(axis=1)
