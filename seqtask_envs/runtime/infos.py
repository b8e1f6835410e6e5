"""What a step puts in `info`, for one env and for a vector of them.

Arrivals are sorted tuples, whose order says nothing and which survive batching.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from seqtask_envs.runtime.engine import Engine
from seqtask_envs.support.arrays import Floats, Ints, Objects
from seqtask_envs.support.spaces import WHOLE_OBSERVATION, Info

ORIGIN_FIELDS = 4  # an attributed record ends with the step, observation, action and task that earned it

Reward = TypeVar("Reward", covariant=True)


class Part(NamedTuple):
    """Where one key of `info` lies in a record: in one field, or in several that make a tuple."""

    key: str
    fields: int | slice
    whole: bool = False


@functools.cache
def parts_of(mode: str, outcomes: int = 0, columns: int = 0) -> tuple[Part, ...]:
    """The keys that list arrivals, for records with this many outcomes after the reward, and then origin's features."""
    parts = [] if mode == "aggregated" else [Part("arrivals", 0)]
    if parts and outcomes:
        parts.append(Part("arrived_outcomes", slice(1, 1 + outcomes)))
    if mode == "attributed":
        parts.append(Part("origins", slice(-ORIGIN_FIELDS, -1), whole=True))
        parts.append(Part("origin_tasks", -1, whole=True))
    if columns:
        parts.append(Part("origin_features", slice(-ORIGIN_FIELDS - columns, -ORIGIN_FIELDS)))
    return tuple(parts)


class Form(Protocol, Generic[Reward]):
    """How values with a lane axis are handed out."""

    def each(self, values: Ints) -> object: ...

    def same(self, value: int) -> object: ...

    def rows(self, values: Floats) -> Floats: ...

    def prompt(self, record: Floats) -> tuple[Reward, Floats]:
        """The reward and the outcome vector."""

    def late(self, lanes: Ints, records: Floats, parts: Sequence[Part]) -> tuple[Reward, Info]:
        """The sum of the arrivals, and the entry of each part."""


def describe_arrivals(
    form: Form[Reward], lanes: Ints, records: Floats, parts: Sequence[Part]
) -> tuple[Reward, Info]:
    reward, info = form.late(lanes, records, parts)
    return reward, info if parts else {"aggregated": form.same(True)}


def take_step(engine: Engine, form: Form[Reward], cut: bool) -> tuple[Reward, bool, Info]:
    """Play the engine's actions. Returns the reward, whether the horizon is reached, and `info`.

    `cut` says that a time limit ends the episode with this step, whether or not the horizon does.
    """
    task = engine.index
    over = engine.step()
    info = {
        "context": form.each(engine.lanes.contexts),
        "action": form.each(engine.lanes.actions),
        "task": form.same(task),
        "next_task": form.same(engine.first_index if over or cut else engine.index),
    }
    if engine.problem.population is not None:
        info[WHOLE_OBSERVATION] = form.rows(engine.problem.population.features[engine.lanes.contexts])
    if engine.delay is None:
        reward, info["outcome"] = form.prompt(engine.lanes.record)
        return reward, over, info
    parts = parts_of(engine.delay.mode, engine.fields - 1)
    ending = over or (cut and engine.delay.on_end == "flush")
    reward, arrived = describe_arrivals(form, *engine.arrivals(ending), parts)
    return reward, over, info | arrived


class OneEnv:
    """Python numbers and tuples."""

    each: Callable[[Ints], object] = staticmethod(np.ndarray.item)

    def same(self, value: int) -> int:
        return value

    def rows(self, values: Floats) -> Floats:
        return np.asarray(values[0])

    def prompt(self, record: Floats) -> tuple[float, Floats]:
        return record.item(0), record[1:, 0].copy()

    def late(self, lanes: Ints, records: Floats, parts: Sequence[Part]) -> tuple[float, Info]:
        rows = sorted(records.T.tolist())
        info: Info = {}
        for key, fields, whole in parts:
            kind = int if whole else float
            if isinstance(fields, int):
                info[key] = tuple([kind(row[fields]) for row in rows])
            else:
                info[key] = tuple([tuple(map(kind, row[fields])) for row in rows])
        return math.fsum([row[0] for row in rows]), info


class ManyEnvs:
    """An array with an entry for each env. Tuples go in an array of objects."""

    def __init__(self, count: int) -> None:
        self._count = count

    def each(self, values: Ints) -> Ints:
        return values.copy()

    def same(self, value: int) -> Ints:
        return np.full(self._count, value)

    def rows(self, values: Floats) -> Floats:
        return values

    def prompt(self, record: Floats) -> tuple[Floats, Floats]:
        return record[0], record[1:].T.copy()

    def late(self, lanes: Ints, records: Floats, parts: Sequence[Part]) -> tuple[Floats, Info]:
        order = np.lexsort((*records[::-1], lanes)) if len(records) > 1 else np.argsort(lanes)
        sizes = np.bincount(lanes, minlength=self._count)
        starts = sizes.cumsum() - sizes
        rewards = np.zeros(self._count)
        info = {part.key: np.empty(self._count, object) for part in parts}
        for column in info.values():
            column.fill(())
        # Envs with equally many arrivals make one table.
        for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
            envs = np.flatnonzero(sizes == size)
            table = records[:, order[starts[envs] + np.arange(size)[:, None]]]  # [field][arrival][env]
            if len(records) == 1:
                table.sort(axis=1)
            rewards[envs] = table[0].sum(axis=0) if size < 3 else list(map(math.fsum, table[0].T.tolist()))
            for key, fields, whole in parts:
                info[key][envs] = _nested_tuples(table[fields].astype(np.int64) if whole else table[fields])
        return rewards, info


def _nested_tuples(table: Floats | Ints) -> Objects:
    """A tuple of arrivals for each env, from `[arrival][env]` or `[field][arrival][env]`."""
    rows = table.tolist() if table.ndim == 2 else [_nested_tuples(fields) for fields in table.swapaxes(0, 1)]
    return np.fromiter(zip(*rows, strict=True), object, table.shape[-1])
