"""What the vector wrappers share: the autoreset mode, and reading a batched `info`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from seqtask_envs.checks import InputError

Info = dict[str, Any]


class VectorWrapper(gym.vector.VectorWrapper):
    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(env, gym.vector.VectorEnv):
            raise InputError(f"env must be a Gymnasium vector env, not {type(env).__name__}")
        super().__init__(env)
        self._mode = autoreset_mode(env)


def autoreset_mode(env: Any) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def step_entry(info: Info, key: str) -> Any:
    """The step's own values of a key, or None. Under same-step autoreset an ended env's are in `final_info`."""
    values, final = info.get(key), info.get("final_info", {})
    if key not in final:
        return values
    merged = np.array(final[key] if values is None else values)
    merged[final[f"_{key}"]] = final[key][final[f"_{key}"]]
    return merged


def split(info: Info, count: int) -> list[Info]:
    """One `info` for each env."""
    infos: list[Info] = [{} for _ in range(count)]
    for key, values in info.items():
        if not (key.startswith("_") and key[1:] in info):
            values = split(values, count) if isinstance(values, dict) else values
            for env in np.flatnonzero(info[f"_{key}"]).tolist() if f"_{key}" in info else range(count):
                infos[env][key] = values[env]
    return infos
