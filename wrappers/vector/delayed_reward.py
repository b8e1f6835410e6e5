"""Late, anonymous rewards on any vector env."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats
from seqtask_envs.arrivals import ORIGIN_FIELDS, describe_lanes
from seqtask_envs.delays.line import DelayLine, DelayModel
from seqtask_envs.streams import seed_words
from seqtask_envs.task import is_index
from seqtask_envs.vector import reset_mask, seed_list
from wrappers.delayed_reward import HIDDEN, Ledger, wrapper_model
from wrappers.stack import delay_layers
from wrappers.vector.base import Info, VectorWrapper, step_entry


class DelayedReward(VectorWrapper, Ledger):
    """The step in which an env only resets is no round: it sends nothing, and no delay runs down."""

    def __init__(
        self, env: Any, delay: Any, on_end: str = "flush", mode: str = "anonymous", stated_delay: Any = None
    ) -> None:
        super().__init__(env)
        self.delay_model = wrapper_model(env, env.single_action_space, delay, stated_delay, on_end, mode)
        self.depth = len(delay_layers(env))
        self._n_actions = len(self.delay_model.true) if is_index(env.single_action_space) else 0
        self._indexed = is_index(env.single_observation_space)
        self._seeds: Any = None
        self._outcomes = 0
        self._idle = np.zeros(self.num_envs, bool)
        self._origins = np.full((ORIGIN_FIELDS, self.num_envs), -1)

    def set_delay_model(self, model: DelayModel) -> None:
        self.delay_model, self._line = model, None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        mask, seeds = reset_mask(options, self.num_envs), seed_list(seed, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        seeded = mask & np.array([own is not None for own in seeds])
        if self._seeds is None or seeded.all():
            self._seeds, self._line = seed_words(*seeds), None
        elif self._line is not None:
            self._line.abandon(mask)
            self._line.end(seeded, "drop")
        self._idle &= ~mask
        self._note(observations, mask)
        self._origins[0, seeded] = 0
        return observations, info

    def _note(self, observations: Any, opening: Bools) -> None:
        self._origins[0] = np.where(
            opening & (self.delay_model.on_end != "carry"), 0, np.maximum(self._origins[0], 0)
        )
        self._origins[1] = observations if self._indexed else -1

    def _sendings(self, rewards: Any, info: Info) -> list[tuple[Floats, Bools]]:
        """Records `[field][env]`, each with the envs that have none. An inner delay gives several, or none."""
        arrivals = step_entry(info, "arrivals")
        if arrivals is None:
            outcomes = step_entry(info, "outcome")
            fields = [checks.table("the env's rewards", rewards, "env")]
            fields += [] if outcomes is None else list(np.reshape(outcomes, (self.num_envs, -1)).T)
            return [(np.array(fields, np.float64), self._idle)]
        outcomes, sendings = step_entry(info, "arrived_outcomes"), []
        sizes = np.array([len(each or ()) for each in arrivals])
        for place in range(sizes.max()):
            having = np.flatnonzero(sizes > place)
            rows = [
                (arrivals[env][place], *(() if outcomes is None else outcomes[env][place])) for env in having
            ]
            record = np.zeros((len(rows[0]), self.num_envs))
            record[:, having] = np.transpose(rows)
            sendings.append((record, sizes <= place))
        return sendings

    def step(self, actions: Any) -> Any:
        if self._seeds is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        played = np.zeros(self.num_envs, np.int64)
        if self._n_actions:
            played = actions = checks.indices("actions", actions, self.num_envs, self._n_actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended, mode = terminated | truncated, self.delay_model.mode
        if self._n_actions:
            if (replaced := step_entry(info, "action")) is not None:
                played = checks.indices('info["action"]', replaced, self.num_envs, self._n_actions)
            self._origins[2] = played
        arrived = self._exchange(played, self._sendings(rewards, info), ended)
        rewards, entries = describe_lanes(*arrived, self.num_envs, mode, self._outcomes)
        closing = ended & (self._mode is AutoresetMode.SAME_STEP)
        info = _rewrite(info, entries, ~self._idle & ~closing)
        if closing.any():
            info["final_info"] = _rewrite(info.get("final_info", {}), entries, closing)
        self._origins[0] += ~self._idle
        self._note(observations, ended)
        self._idle = ended & (self._mode is AutoresetMode.NEXT_STEP)
        return observations, rewards, terminated, truncated, info

    def _exchange(
        self, played: Any, sendings: list[tuple[Floats, Bools]], ended: Bools
    ) -> tuple[Any, Floats]:
        attributed = self.delay_model.mode == "attributed"
        if self._idle.all() or not (sendings or self._line):
            return np.zeros(0, np.int64), np.zeros((1, 0))
        if self._line is None:
            self._outcomes = len(sendings[0][0]) - 1
            fields = 1 + self._outcomes + ORIGIN_FIELDS * attributed
            self._line = DelayLine(self.delay_model, self._seeds, fields, self.depth)
        line, played = self._line, np.array(played)
        if self._idle.any():
            line.pause(self._idle)
        for sent, (record, absent) in enumerate(sendings):
            if len(record) != 1 + self._outcomes:
                raise checks.InputError('info["outcome"] must have the same length in every step')
            if absent.any():
                line.skip(absent)
            line.exchange(
                played, np.vstack([record, self._origins]) if attributed else record, len(sendings) - sent
            )
        if not sendings:
            line.exchange(played, np.zeros((1, self.num_envs)), 0)
        return line.arrivals(ended)


def _rewrite(info: Info, entries: Info, present: Bools) -> Info:
    """`info` without what gives a reward away, and with the arrivals of the envs that are `present`."""
    kept = {key: values for key, values in info.items() if key.removeprefix("_") not in HIDDEN}
    for key, values in entries.items() if present.any() else ():
        kept[key], kept[f"_{key}"] = values.copy(), present.copy()
        kept[key][~present] = None
    return kept
