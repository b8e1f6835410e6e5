"""`DelayedReward` and `BaggedReward` for any vector env."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.engine.batching import Seeds, reset_mask, seed_list
from seqtask_envs.engine.infos import ManyEnvs
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation, VectorEnv
from wrappers.core.bags import RewardRecords
from wrappers.core.delaying import NEEDS_SCALAR, DelayMixin, records_of
from wrappers.core.stack import own_env
from wrappers.vector.base import VectorTransition, VectorWrapper, step_entry, step_infos


class LateVectorWrapper(VectorWrapper, DelayMixin):
    """The base of the wrappers that hold back the rewards of a vector env."""

    def _env_generator(self) -> object:
        own = own_env(self.env)
        return None if own is None else own.np_random

    def reset(self, *, seed: Seeds = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the envs, or those in `options["reset_mask"]`. A `seed` also discards their rewards in flight."""
        mask = reset_mask(options, self.num_envs)
        seeds = seed_list(seed, self.num_envs)
        assigned = self._generator_is_assigned(self._env_generator())
        observations, info = self.env.reset(seed=seed, options=options)  # type: ignore[arg-type]
        if self._seeds is None:  # envs in other processes know their wrappers only now
            self._inspect(self.env)
        self._reset_lanes(mask, seeds, self._env_generator(), assigned, observations)
        self._idle &= ~mask
        return observations, info

    def step(self, actions: Action) -> VectorTransition:
        """Play `actions`, hold back their rewards, and return the step with the sum of what arrives in each env."""
        if self._seeds is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        played = np.zeros(self.num_envs, np.int64)
        if self._n_actions:
            played = actions = checks.indices("actions", actions, self.num_envs, self._n_actions)
        observations, earned, terminated, truncated, info = self._guarded_step(actions, self._guard)
        self.count_step()
        if np.size(earned) != self.num_envs:
            raise InputError(NEEDS_SCALAR.format(type(self).__name__))
        earned = checks.table("the env's rewards", np.ravel(earned), "env")
        if self._n_actions and (reported := self._own_entry(info, "action")) is not None:
            played = checks.indices('info["action"]', reported, self.num_envs, self._n_actions)
        tasks = self._own_entry(info, "task")
        ended = terminated | truncated
        self._watch_default_flush(earned, ended)
        rewards, arrived = self._exchange(
            ManyEnvs(self.num_envs),
            [] if self._idle.all() else self._reward_records(earned, info),
            played,
            0 if tasks is None else tasks.astype(np.int64),
            ended,
            self._idle if self._idle.any() else None,
            relayed=self._own_entry(info, "arrivals") is not None,
        )
        closing = ended & (self._mode is AutoresetMode.SAME_STEP)
        info = self._rewrite(info, earned, arrived, ~self._idle & ~closing)
        if closing.any():
            info["final_info"] = self._rewrite(info.get("final_info", {}), earned, arrived, closing)
        self._note(observations, ended)
        self._note_ends(ended)
        return observations, rewards, terminated, truncated, info

    def _own_entry(self, info: Info, key: str) -> NDArray[np.generic] | None:
        return step_entry(info, key) if key in self._inner.keys else None

    def _reward_records(self, rewards: Floats, info: Info) -> list[RewardRecords]:
        """Return the records that the envs send into the delay. If each sends one, they are read all at once."""
        if self._info.reads_foreign_outcomes or self._own_entry(info, "arrivals") is not None:
            return self._env_by_env(rewards, info)
        outcomes = self._own_entry(info, "outcome")
        fields = [rewards] if outcomes is None else [rewards, *np.reshape(outcomes, (self.num_envs, -1)).T]
        return [RewardRecords(np.array(fields, np.float64), self._idle if self._idle.any() else None)]

    def _env_by_env(self, rewards: Floats, info: Info) -> list[RewardRecords]:
        """Return the records read from each env in turn, since an inner delay gives an env several or none."""
        steps = zip(self._idle, rewards, step_infos(info, self.num_envs), strict=True)
        lists = [
            [] if idle else records_of(checks.reward("the env's reward", reward), self._info.read(own))
            for idle, reward, own in steps
        ]
        sizes = np.array([len(records) for records in lists])
        batches = []
        for place in range(sizes.max()):
            rows = [records[place] for records in lists if len(records) > place]
            table = np.zeros((len(rows[0]), self.num_envs))
            table[:, sizes > place] = np.transpose(rows)
            batches.append(RewardRecords(table, sizes <= place))
        return batches

    def _rewrite(self, info: Info, earned: Floats, arrived: Info, present: Bools) -> Info:
        """Return `info` without what gives a reward away, and with the arrivals of the envs that are `present`."""
        kept = self._hider.filter(info, earned, present)
        if present.any():
            for key, values in arrived.items():
                kept[key] = values.copy()
                kept[key][~present] = None if values.dtype == object else 0
                kept[f"_{key}"] = present.copy()
        return kept


class DelayedReward(LateVectorWrapper):
    """Holds back each reward of a vector env by a random number of steps, as `wrappers.DelayedReward` does.

    A step in which an env only resets does not count as a round: it earns nothing, and no delay runs down.

    Args:
        env: Any vector env with scalar rewards, in any autoreset mode.
        delay: The distribution of the delay, or a list with one for each action.
        on_end: `"flush"`, `"drop"` or `"carry"` the rewards in flight when an episode ends. The default is that of
            `wrappers.DelayedReward`.
        mode: `"anonymous"`, `"aggregated"` or `"attributed"`, which says what `info` shows of the arrivals.
        stated_delay: The distribution of the delay that agents are told; by default the true one.
        unit: `"step"`; or `"episode"`, to delay each episode's whole return by a number of that env's own episodes.
    """

    def __init__(
        self,
        env: VectorEnv,
        delay: DelaySpecs,
        on_end: str | None = None,
        mode: str = "anonymous",
        stated_delay: DelaySpecs | None = None,
        unit: str = "step",
    ) -> None:
        super().__init__(env)
        self._start_delaying(env, delay, on_end, mode, stated_delay, unit)


class BaggedReward(LateVectorWrapper):
    """Pays the rewards of each env in a vector env as one sum for several steps, as `wrappers.BaggedReward` does.

    Each env counts its own steps. A step in which it only resets does not count.

    Args:
        env: Any vector env with scalar rewards, in any autoreset mode.
        every: The number of steps in a bag, counted from the start of each episode. With None, the whole return is
            paid in the episode's last step.
        mode: `"anonymous"` to list each paid bag in `info`, or `"aggregated"` for the reward alone.
    """

    def __init__(self, env: VectorEnv, every: int | None = None, mode: str = "anonymous") -> None:
        super().__init__(env)
        self._start(env, DelayModel.in_bags(every, mode))
