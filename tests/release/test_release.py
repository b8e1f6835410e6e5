"""Programs that follow the manual of release 0.1.0 keep working, unless CHANGELOG.md gives their upgrade step."""

import inspect
import json

import gymnasium as gym
import pytest

from tests.helpers import ROOT
from tests.manual.reader import follow
from tests.release import survey

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# The defaults that have changed since the release: each argument's name, and its default now.
NEW_DEFAULTS = {
    "wrappers:DelayedReward.__init__": {"on_end": "None"},
    "wrappers.vector:DelayedReward.__init__": {"on_end": "None"},
    "wrappers:TaskSwitch.__init__": {"outcome_key": "None"},
}


def pinned(part):
    return json.loads((ROOT / "tests" / "fixtures" / "release-0.1.0" / f"{part}.json").read_text())


def assert_takes_the_same_calls(old, new, where):
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, name, kind, default in old:
        if kind.startswith("VAR"):
            assert kind in [each[1] for each in new], where
            continue
        assert name in now, f"{where} lost {name}"
        if kind in POSITIONAL:
            assert now[name][:2] == (place, kind), f"{where}: the place of {name}"
        expected = NEW_DEFAULTS.get(where, {}).get(name, default)
        assert expected in ("required", now[name][2]), f"{where}: the default of {name}"
    added = [each for each in new if each[0] not in [name for _, name, _, _ in old]]
    assert all(default != "required" or kind.startswith("VAR") for _, kind, default in added), where


def assert_holds(old, new, where=""):
    """`new` has all that `old` has. A dict may have gained keys."""
    if isinstance(old, dict):
        for key, part in old.items():
            assert key in new, f"{where} lost {key}"
            assert_holds(part, new[key], f"{where}/{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), where
        for place, (before, now) in enumerate(zip(old, new, strict=True)):
            assert_holds(before, now, f"{where}/{place}")
    else:
        assert type(new) is type(old), where
        assert new == (pytest.approx(old, rel=1e-9, abs=1e-12) if type(old) is float else old), where


def test_every_name_in_the_manual_takes_the_same_calls():
    things = survey.exported()
    for name, members in pinned("names").items():
        assert name in things
        for member, old in members.items():
            found = things[name] if member == "call" else inspect.getattr_static(things[name], member)
            if old is not None:
                function = found if member == "call" else getattr(things[name], member)
                assert_takes_the_same_calls(old, survey.parameters(function), f"{name}.{member}")


def test_the_changelog_names_each_changed_default():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    for where, defaults in NEW_DEFAULTS.items():
        assert all(name in changelog for name in (where.split(":")[1].split(".")[0], *defaults)), where


@pytest.mark.long
@pytest.mark.parametrize("page", pinned("programs"))
def test_the_programs_in_the_manual_still_run(page, tmp_path, monkeypatch):
    """What they print may be worded anew, so the blocks of output are left out."""
    follow([block for block in pinned("programs")[page] if block[0] != "text"], tmp_path, monkeypatch)


def test_commands_keep_their_flags():
    assert_holds(pinned("flags"), survey.all_flags())


def test_commands_keep_their_json_keys():
    now = survey.all_json_keys()
    for command, keys in pinned("json_keys").items():
        assert set(keys) - set(now[command]) == set(), command


@pytest.mark.parametrize("name", pinned("envs"))
def test_a_saved_spec_gives_the_same_trajectory(name):
    saved = pinned("envs")[name]
    assert_holds(saved["steps"], survey.trajectory(survey.from_spec(saved["spec"], gym.make)))


@pytest.mark.parametrize("name", pinned("vector_envs"))
def test_a_saved_vector_spec_gives_the_same_trajectory(name):
    saved = pinned("vector_envs")[name]
    assert_holds(saved["steps"], survey.vector_trajectory(survey.from_spec(saved["spec"], gym.make_vec)))


def test_a_seeded_experiment_gives_the_same_numbers():
    assert_holds(pinned("experiment"), survey.experiment())
