"""Removing the entries of `info` that would give a reward away before it arrives."""

import functools
import re

import numpy as np

from seqtask_envs.model.info_keys import DELAY_KEYS
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.spaces import Info

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_REWARD_WORDS = {"rew", "rews", "return", "returns", "score", "scores", "bonus", "penalty"}
_BATCHING_KEYS = ("final_info", "final_obs")

Path = tuple[object, ...]  # the keys that lead to an entry, in nested dicts


@functools.lru_cache(maxsize=4096)
def _names_a_reward(key: object) -> bool:
    """`"episode"` is where `Monitor` and `RecordEpisodeStatistics` put the return."""
    words = {word.lower() for word in _WORDS.findall(str(key))}
    return (
        key in ("outcome", "episode") or "reward" in str(key).lower() or not words.isdisjoint(_REWARD_WORDS)
    )


class RewardHider:
    """Filters the `info` of one env, or the batched `info` of a vector env.

    An entry is removed if its name speaks of a reward, as MuJoCo's `reward_forward` does. It is also removed if it is
    seen to copy the reward or such an entry, as MuJoCo's `x_velocity` does. An entry that once differs from them all is
    not looked at again.

    Args:
        own_keys: The keys that seqtask's envs and wrappers write, which may equal a reward by chance.
    """

    def __init__(self, own_keys: frozenset[str]) -> None:
        self._own_keys = own_keys
        self._cleared: set[Path] = {(key,) for key in own_keys}
        self._copies: set[Path] = set()
        # For each other entry, its first value and the rewards or reward terms that it has always equalled
        self._suspects: dict[Path, tuple[float, set[object]]] = {}

    def filter(self, info: Info, reward: Floats | float, stepped: Bools | bool = True) -> Info:
        """A copy of `info` that gives nothing away, and has none of an inner delay's entries.

        Args:
            reward: The undelayed reward; for a vector env, each env's.
            stepped: The envs whose entries come from this step, and not from a reset.
        """
        if info.keys() <= self._own_keys:
            return {key: value for key, value in info.items() if key != "outcome" and key not in DELAY_KEYS}
        kept = self._filter(info, (), {None: reward}, stepped)
        return {key: value for key, value in kept.items() if _entry_of(key, info) not in DELAY_KEYS}

    def _filter(self, info: Info, path: Path, terms: dict[object, object], stepped: Bools | bool) -> Info:
        named = {key: value for key, value in info.items() if _names_a_reward(key)}
        kept: Info = {}
        for key, value in info.items():
            if key in named or _entry_of(key, info) != key:
                continue
            place = (*path, key)
            if place in self._cleared or key in _BATCHING_KEYS:
                kept[key] = value
            elif isinstance(value, dict):
                if not {"r", "l"} <= value.keys():  # an episode's return and length, under any name
                    kept[key] = self._filter(value, place, terms | named, stepped)
            elif not self._is_copy(place, value, terms | named, stepped & info.get(f"_{key}", True)):
                kept[key] = value
        return kept | {f"_{key}": info[f"_{key}"] for key in kept if f"_{key}" in info}

    def _is_copy(self, place: Path, value: object, terms: dict[object, object], given: Bools | bool) -> bool:
        if place in self._copies:
            return True
        values = _numbers(value, np.shape(given))
        if values is None:
            self._cleared.add(place)
            return False
        seen = values[given]
        if seen.size == 0:
            return False
        first, equalled = self._suspects.setdefault(place, (float(seen[0]), set(terms)))
        for name in equalled & terms.keys():
            term = _numbers(terms[name], values.shape)
            if term is None or not np.allclose(seen, term[given], rtol=1e-6, atol=0):
                equalled.remove(name)
        if not equalled:
            self._cleared.add(place)
            return False
        if (seen != first).any():
            self._copies.add(place)
            return True
        # A constant count, such as one life left, may equal a constant reward by chance.
        return values.dtype.kind == "f" and first != 0


def _entry_of(key: object, info: Info) -> object:
    """The key itself, unless it is a vector env's mask `_key`, which stands or falls with `key`."""
    return key[1:] if isinstance(key, str) and key.startswith("_") and key[1:] in info else key


def _numbers(value: object, shape: tuple[int, ...]) -> Floats | None:
    """The value as an array, if it holds one number for each env."""
    if not isinstance(value, int | float | np.generic | np.ndarray):
        return None
    array = np.asarray(value)
    return array if array.shape == shape and array.dtype.kind in "biuf" else None
