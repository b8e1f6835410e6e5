"""The gallery has every env as it is. After a change to an env or an agent, `make results` renews it."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import IDS
from tests.manual import gallery, generated

ENTRIES = dict(generated.BLOCK.findall(generated.GALLERY.read_text("utf-8")))


def test_every_env_has_its_spaces_a_small_picture_and_a_baseline():
    assert sorted(ENTRIES) == sorted(f"env {name}" for name in IDS)
    for name in IDS:
        env, entry = gym.make(name), ENTRIES[f"env {name}"]
        assert f"**Observations:** `{env.observation_space}`\n- **Actions:** `{env.action_space}`" in entry
        assert entry.startswith(f"\n{gallery.facts(name)}- **Best baseline**")
        assert (generated.IMAGES / "gallery" / f"{name}.png").stat().st_size < 30_000


def test_a_tie_is_judged_on_paired_differences():
    best = np.arange(100.0)
    values = {"always a little worse": best + 1, "as good": best[::-1] + 1, "best": best}
    assert gallery.leaders(values) == ["best", "as good"]


@pytest.mark.long
@pytest.mark.parametrize("name", IDS)
def test_a_baseline_is_what_a_run_gives(name):
    assert generated.block(f"env {name}") == ENTRIES[f"env {name}"]
