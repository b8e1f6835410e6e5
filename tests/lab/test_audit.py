import re

import gymnasium as gym
import pytest

from seqtask_envs import InputError
from seqtask_lab import audit
from tests.helpers import GEOMETRIC, NEVER
from wrappers import ContaminatedDelay

FAR = [[50, 45, 0], [55, 60, 0]]


def test_latin_5():
    found = audit({"env": {"id": "StructuredBandit-v0", "horizon": 10_000}})
    assert (found.verdict[:4], found.graves_lai, found.span_condition) == ("yes:", 0, None)
    assert (found.kappa, found.st2c_rounds) == pytest.approx((0.0609, 79_000), rel=2e-3)
    assert "beyond the horizon" in found.warnings[0]


@pytest.mark.parametrize("name", ["LinearContextualBandit-v0", "LinearMDP-v0"])
def test_the_counter_example_is_rejected_although_it_spans(name):
    found = audit(gym.make(name, preset="counter_example"))
    assert (found.verdict[:3], found.kappa, found.span_condition, found.graves_lai) == ("no:", 0, True, 0)
    assert "context weights" in found.advice[1]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (lambda: gym.make("DelayedBandit-v0"), "no: the actions are unrelated.*4.899 ln n"),
        (lambda: gym.make("StructuredBandit-v0", preset="twin"), "no: .*differ most on action 1"),
        (lambda: gym.make("StructuredBandit-v0", preset="tie_trap"), "yes: .*trapped by a tie"),
        (lambda: gym.make("StructuredBandit-v0", models=[[0.9, 0.1], [0.8, 0.3]]), "yes: .*nothing to learn"),
        (lambda: gym.make("StructuredBandit-v0", delay=NEVER), "no: .*never arrive"),
        (lambda: gym.make("StructuredBandit-v0", models=FAR, noise="gaussian", delay=[1, 1, NEVER]), "yes: "),
        (
            lambda: gym.make("StructuredBandit-v0", models=FAR, noise="gaussian", bins=[30]),
            "unproven: .*Set bins",
        ),
        (lambda: gym.make("StructuredBandit-v0", mode="aggregated"), "unproven: .*only the sum"),
        (
            lambda: gym.make("LinearContextualBandit-v0", delay=[1, GEOMETRIC]),
            "unproven: .*differs between actions",
        ),
        (
            lambda: ContaminatedDelay(gym.make("StructuredBandit-v0"), 0.1, NEVER, rewards="high"),
            "unproven: .*on the reward",
        ),
    ],
)
def test_verdicts(env, words):
    found = audit(env())
    assert re.match(words, " ".join([found.verdict, *found.advice, *found.warnings]))
    assert found.delay_proof == words.startswith("yes")


def test_a_file_with_cases_leads_with_the_hardest():
    found = audit("span-condition")
    assert (found.setting, [each.delay_proof for each in found.settings]) == (
        "equal context weights",
        [False, True],
    )


def test_an_unknown_problem_cannot_be_audited():
    with pytest.raises(InputError, match="needs a seqtask env"):
        audit({"env": {"id": "CartPole-v1"}})
