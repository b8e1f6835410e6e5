"""The part of `DelayedReward` and `BaggedReward` that holds rewards back, shared by the single and vector wrappers.

Rewards wait in a `DelayLine`. Bags and episodes' returns are first added up in `OpenBags`, and for them a round of that
line passes only when a bag closes, so that the line counts bags or episodes.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import gymnasium as gym
import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.delays.distribution import DelaySpecs
from seqtask_envs.engine.batching import are_given, let_arrivals_convert
from seqtask_envs.engine.delay_line import DelayLine
from seqtask_envs.engine.delay_queue import DELIVER, ORIGIN_FIELDS, SEND
from seqtask_envs.engine.infos import InfoFormat, Reward, describe_arrivals, parts_of
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.stacks import (
    DELAY_KEYS,
    InfoReader,
    InfoWriter,
    StackInfo,
    StepGuard,
    describe_stack,
    steps_taken,
)
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import (
    MAX_FEATURES,
    Discrete,
    Env,
    Info,
    Observation,
    VectorEnv,
    box_size,
    has_arrivals,
    index_count,
    layers,
    spaces_of,
)
from wrappers.core.bags import OpenBags, RewardRecords
from wrappers.core.reward_leaks import RewardHider
from wrappers.core.stack import delay_layers, own_env

_STEP, _OBSERVATION, _ACTION, _TASK = range(-ORIGIN_FIELDS, 0)  # after an origin's features, if it has any
_UNSEEN_DEPTH = 64  # for a delay around single envs' delays, which cannot be counted from outside
_ANONYMOUS = (
    "mode: rewards that an inner delay or bag has made anonymous cannot be attributed; set the inner delay to 0, or "
    "take the bag off"
)
NEEDS_SCALAR = "{} needs a scalar reward; put a TaskSwitch inside it to score a vector"
_PLAIN_WRAPPERS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
# An env is taken to pay only at the end once so many episodes have paid there, and none has paid earlier.
_MOST_FINAL_REWARDS = 10
_CANCELLED = (
    "this env's rewards have all come in the last step of an episode, and by default that step flushes the rewards in "
    'flight, so the delay holds nothing back. Pass on_end="carry" to let them arrive in later episodes, or '
    'on_end="flush" if you do mean that'
)


def records_of(total: float, info: Info) -> list[list[float]]:
    """Return what one env's step sends into the delay: its reward with its outcomes, or each inner arrival with its
    own.

    `total` is the step's reward, which has been checked, and `info` holds only seqtask's own entries.
    """
    if not has_arrivals(info):
        return [[total, *np.ravel(info.get("outcome", ())).tolist()]]
    arrivals = info["arrivals"]
    if not checks.add_up(arrivals, total):
        if len(arrivals) != 1:
            raise InputError(
                "a wrapper between two delays has changed the reward, so it is no longer the sum of the arrivals; "
                "put that wrapper inside both delays, or outside both"
            )
        arrivals = [total]
    outcomes = info.get("arrived_outcomes") or [()] * len(arrivals)
    return [[arrival, *outcome] for arrival, outcome in zip(arrivals, outcomes, strict=True)]


def _pays_only_at_the_end(env: Env | VectorEnv) -> bool:
    """Whether the env is known to pay only in an episode's last step.

    That is known of a wrapper that pays whole returns, and of an env with its model in `P`, such as FrozenLake.
    """
    if inner := describe_stack(env).lateness:
        return inner[0].only_at_ends
    *wrappers, bottom = layers(env)
    model = getattr(bottom, "P", None)
    if not isinstance(model, Mapping) or not all(
        isinstance(wrapper, _PLAIN_WRAPPERS) for wrapper in wrappers
    ):
        return False
    try:
        return all(
            ends or reward == 0
            for state in model.values()
            for moves in state.values()
            for _, _, reward, ends in moves
        )
    except (AttributeError, TypeError, ValueError):  # its `P` is something else
        return False


class DelayMixin(InfoWriter):
    """The part of `DelayedReward` and `BaggedReward` that is the same for one env and for a vector of them."""

    # While the default flush has held nothing back: how many rewards it has paid at once. Otherwise None.
    _flushed_at_once: int | None = None

    def _start_delaying(
        self,
        env: Env | VectorEnv,
        delay: DelaySpecs,
        on_end: str | None,
        mode: str,
        stated_delay: DelaySpecs | None,
        unit: str,
    ) -> None:
        """Check the arguments of `DelayedReward`, and start with their model."""
        if checks.choice("unit", unit, ("step", "episode")) == "episode":
            self._start(env, DelayModel.in_episodes(delay, stated_delay, on_end, mode))
            return
        if on_end is None:
            on_end = "flush"
            self._flushed_at_once = _MOST_FINAL_REWARDS if _pays_only_at_the_end(env) else 0
        n_actions = index_count(spaces_of(env)[1])
        self._start(env, DelayModel.make(delay, stated_delay, n_actions or None, on_end, mode))

    def _start(self, env: Env | VectorEnv, model: DelayModel) -> None:
        """Prepare to hold back the rewards of `env` as `model` says."""
        own = own_env(env)
        if own is not None and own.schedule.problem.stages > 1 and not isinstance(own, MDPEnv):
            raise InputError(
                f"LinearMDP-v0 counts its delay in episodes, so give it delay=... and not {type(self).__name__}"
            )
        inner = delay_layers(env)
        observation_space, action_space = spaces_of(env)
        self._n_actions = index_count(action_space)
        self._n_envs = 1 if isinstance(env, gym.Env) else env.num_envs
        self.set_delay_model(model)
        self.depth = len(inner)
        self._inspect(env)
        self._counted = isinstance(observation_space, Discrete)
        columns = box_size(observation_space)
        self._columns = columns if model.mode == "attributed" and columns <= MAX_FEATURES else 0
        self._origins = np.zeros((self._columns + ORIGIN_FIELDS, self._n_envs))
        self._seeds: Words | None = None
        self._generator: object = None

    def _inspect(self, env: Env | VectorEnv) -> None:
        """Find what may be read from the `info` of the env inside."""
        self._inner = stack = describe_stack(env)
        instant = all(kind.instant for kind in stack.lateness or ())
        if self.delay_model.mode == "attributed" and (stack.bagged or not instant):
            raise InputError(_ANONYMOUS)
        self._info = InfoReader(stack, type(self).__name__)
        self._guard = StepGuard(stack, type(self).__name__, partial(steps_taken, env))
        self._hider = RewardHider(stack.keys)

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return the description `inner` of the wrapped env's `info`, with the keys that this delay adds."""
        model = self.delay_model
        bagged = inner.bagged or model.bagged
        return StackInfo(
            inner.keys | DELAY_KEYS,
            hides_columns=inner.hides_columns,
            reward_range=None if bagged else inner.reward_range,
            bagged=bagged,
            lateness=None if inner.lateness is None else (model.lateness, *inner.lateness),
        )

    def set_delay_model(self, model: DelayModel) -> None:
        """Use the delay `model` from now on, and discard the rewards in flight."""
        self._require_effective_delay(model)
        self.delay_model = model
        self._discard_all()

    def _discard_all(self) -> None:
        self._line: DelayLine | None = None
        self._bags = OpenBags(self._n_envs, self.delay_model.every) if self.delay_model.bagged else None

    def _require_effective_delay(self, model: DelayModel) -> None:
        if (self._flushed_at_once or 0) >= _MOST_FINAL_REWARDS and model.holds_back:
            raise InputError(_CANCELLED)

    def _watch_default_flush(self, earned: Floats | float, ended: Bools | bool) -> None:
        """Raise `InputError` once it is clear that the default `on_end` pays every reward in the step that earns it."""
        if self._flushed_at_once is None:
            return
        paid = np.not_equal(earned, 0)
        if (paid & np.logical_not(ended)).any():
            self._flushed_at_once = None
        elif paid.any():
            self._flushed_at_once += 1
            self._require_effective_delay(self.delay_model)

    def _generator_is_assigned(self, generator: object) -> bool:
        """Whether the user has given the env another `np_random` since its last reset. Ask before resetting it."""
        return self._seeds is not None and generator is not self._generator

    def _reset_lanes(
        self,
        mask: Bools,
        seeds: Sequence[int | None],
        generator: object,
        assigned: bool,
        observations: Observation,
    ) -> None:
        """Start an episode in the envs of `mask`. Only `seeds` restart the delays, not one from a wrapper inside.

        `generator` is the env's `np_random`. At the first reset, or if the user has `assigned` it, envs without a
        seed get one from a child of it, which leaves its own draws untouched.
        """
        let_arrivals_convert()
        renewed = mask & are_given(seeds)
        if self._seeds is None or (assigned and not renewed.any()):
            renewed = np.ones(mask.size, bool)
            spawned = (
                generator.spawn(1)[0]
                if isinstance(generator, np.random.Generator)
                else np.random.default_rng()
            )
            spare = spawned.integers(2**63, size=mask.size, dtype=np.int64).tolist()
            seeds = [other if own is None else own for own, other in zip(seeds, spare, strict=True)]
        self._generator = generator
        words = seed_words(*(seeds[env] for env in np.flatnonzero(renewed).tolist()))
        if self._seeds is None or renewed.all():
            self._seeds = words
            self._discard_all()
        else:
            self._seeds[renewed] = words
            if self._bags is not None:
                self._bags.abandon(mask, renewed, self.may_be_cut)
        if self._line is not None:
            self._line.abandon(mask & ~renewed, self.may_be_cut)
            if renewed.any():
                self._line.reseed(renewed, words)
        self._origins[_STEP, renewed] = 0
        self._note(observations, mask)

    def _note(self, observations: Observation, opening: Bools | bool) -> None:
        """Keep what the next step's origins need. `opening` marks the envs in which an episode begins."""
        if self.delay_model.mode != "attributed":
            return
        if self.delay_model.on_end != "carry":
            self._origins[_STEP, opening] = 0
        self._origins[_OBSERVATION] = observations if self._counted else -1
        if self._columns:
            self._origins[: self._columns] = np.reshape(observations, (-1, self._columns)).T

    def _exchange(
        self,
        form: InfoFormat[Reward],
        batches: Sequence[RewardRecords],
        actions: Ints | int,
        tasks: Ints | int,
        ended: Bools | bool,
        idle: Bools | None = None,
        relayed: bool = False,
    ) -> tuple[Reward, Info]:
        """Send one round's rewards into the delay, and return the sum of what arrives and its entries of `info`.

        Args:
            form: Whether the results take the form of one env's or of a vector env's.
            batches: The rewards to send; several batches if an inner delay has delivered several at once.
            actions: The action that each env played.
            tasks: The index of each env's task.
            ended: The envs whose episode ends in this step.
            idle: The envs that only reset in this step, and for which no round passes.
            relayed: Whether the rewards are an inner delay's arrivals.
        """
        if self._line is None and batches:
            self._open(len(batches[0].records), relayed)
        if self._bags is not None:
            closing = self._bags.add(batches, ended, idle)
            if not closing.any():
                return self._no_arrivals(form)
            batches, actions, ended = self._bags.close(closing), 0, False
            idle = None if closing.all() else ~closing
        attributed = self.delay_model.mode == "attributed"
        if attributed:
            if len(batches) != 1 and not (idle is not None and idle.all()):
                raise InputError(_ANONYMOUS)
            self._origins[_ACTION] = actions if self._n_actions else -1
            self._origins[_TASK] = tasks
        line = self._line
        if line is None or (idle is not None and idle.all()):
            return self._no_arrivals(form)
        if idle is not None:
            line.pause(idle)
        line.actions[:] = actions
        for number, batch in enumerate(batches, 1):
            line.records[: self._record_size] = batch.sized(self._record_size)
            if attributed:
                line.records[self._record_size :] = self._origins
            if batch.absent is not None:
                line.skip(batch.absent, keep_draws=self._bags is not None)
            line.exchange(SEND + DELIVER if number == len(batches) else SEND)
        if not batches:
            line.exchange(DELIVER)
        reward, info = describe_arrivals(form, *line.arrivals(ended), self._parts)
        if attributed:
            info["own_step"] = form.each(self._origins[_STEP].astype(np.int64))
            self._origins[_STEP] += 1 if idle is None else ~idle
        return reward, info

    def _open(self, fields: int, relayed: bool) -> None:
        """Make the delay line, now that a record is known to have so many `fields`."""
        assert self._seeds is not None
        self._record_size = fields
        self._parts = parts_of(self.delay_model.mode, fields - 1, self._columns)
        width = fields + len(self._origins) if self.delay_model.mode == "attributed" else fields
        depth = _UNSEEN_DEPTH if relayed and not self.depth else self.depth
        actions = np.zeros(self._seeds.size, np.int64)
        self._line = DelayLine(
            self.delay_model, self._seeds, actions, np.zeros((width, actions.size)), width, depth
        )

    def _no_arrivals(self, form: InfoFormat[Reward]) -> tuple[Reward, Info]:
        parts = parts_of(self.delay_model.mode, 0, self._columns) if self._line is None else self._parts
        return describe_arrivals(form, np.zeros(0, np.int64), np.zeros((1, 0)), parts)

    @property
    def pending(self) -> int:
        """The number of rewards in flight. Since the last seeded reset, generated = delivered + pending + lost.

        In all these counts, a bag or an episode's return is one reward, from the step that first adds to it.
        """
        return (self._line.pending if self._line else 0) + (self._bags.pending if self._bags else 0)

    @property
    def lost(self) -> int:
        """The number of rewards that had an infinite delay, or were dropped at an episode's end."""
        return (self._line.lost if self._line else 0) + (self._bags.dropped if self._bags else 0)

    @property
    def dropped(self) -> int:
        """The number of lost rewards that were dropped at an episode's end."""
        return (self._line.dropped if self._line else 0) + (self._bags.dropped if self._bags else 0)

    @property
    def delivered(self) -> int:
        """The number of rewards that have arrived since the last seeded reset."""
        return self._line.delivered if self._line else 0
