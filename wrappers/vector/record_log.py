"""Records a vector env's runs."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.log import Log, Recorder
from seqtask_envs.task import is_index
from seqtask_envs.vector import reset_mask
from wrappers.vector.base import Info, VectorWrapper, split


class RecordLog(VectorWrapper):
    """`logs` has a log for each env, and `log` has them one after another."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if not is_index(env.single_action_space):
            raise InputError(f"the env's action space must be Discrete from 0, not {env.single_action_space}")
        self._n_actions, self._indexed = (
            int(env.single_action_space.n),
            is_index(env.single_observation_space),
        )
        self._idle, self._seen = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, np.int64)
        self._chances: Any = None
        self.clear()

    @property
    def logs(self) -> list[Log]:
        return [recorder.log() for recorder in self._recorders]

    @property
    def log(self) -> Log:
        return Log.join(self.logs)

    def clear(self) -> None:
        self._recorders = [Recorder(self._n_actions) for _ in range(self.num_envs)]

    def record_probabilities(self, probabilities: Any) -> None:
        """Give the law `[env][action]` of the next step's actions."""
        table = checks.distribution("probabilities", probabilities, "env", "action", length=self._n_actions)
        if len(table) != self.num_envs:
            raise InputError(
                f"probabilities needs a row for each of the {self.num_envs} envs, not {len(table)}"
            )
        self._chances = table

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        mask = reset_mask(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        for env in np.flatnonzero(mask):
            self._recorders[env].end_episode()
        self._idle &= ~mask
        self._seen[:] = observations if self._indexed else 0
        return observations, info

    def step(self, actions: Any) -> Any:
        actions = checks.indices("actions", actions, self.num_envs, self._n_actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended, infos = terminated | truncated, split(info, self.num_envs)
        for env in np.flatnonzero(~self._idle):
            chances, own = None if self._chances is None else self._chances[env], infos[env]
            self._recorders[env].add(
                self._seen[env], actions[env], chances, rewards[env], own.get("final_info", own)
            )
            if ended[env]:
                self._recorders[env].end_episode()
        self._seen[:], self._chances = observations if self._indexed else 0, None
        self._idle = ended & (self._mode is AutoresetMode.NEXT_STEP)
        return observations, rewards, terminated, truncated, info
