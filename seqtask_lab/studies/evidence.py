"""What a study's claims are written with: its results as estimates, and the form of a claim."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqtask_envs.arrays import Floats
from seqtask_lab.experiments.result import Result

MARGIN = 3  # standard errors by which a difference must show


class Claim(NamedTuple):
    """`remark` explains a claim that is known not to hold as printed, and is shown if it does not."""

    claim: str
    expected: str
    measured: str
    holds: bool
    figure: str = "regret"
    remark: str = ""


class Estimate(NamedTuple):
    mean: float
    se: float

    def __str__(self) -> str:
        mean = f"{self.mean:,.0f}" if abs(self.mean) >= 1000 else f"{round(self.mean, 12):.3g}"
        return f"{mean} ± {round(self.se, 12):.2g}" if self.se < 99 else f"{mean} ± {self.se:,.0f}"

    def above(self, level: float) -> bool:
        return bool(self.mean - MARGIN * self.se > level)

    def below(self, level: float) -> bool:
        return bool(self.mean + MARGIN * self.se < level)

    def within(self, low: float, high: float) -> bool:
        return bool(low <= self.mean <= high)


def estimate(function: Callable[..., Any], *samples: Floats) -> Estimate:
    """A function of the samples' means, with a jackknife error. Samples are paired by replicate."""
    count = len(samples[0])
    with np.errstate(all="ignore"):
        value = function(*(sample.mean() for sample in samples))
        others = function(*((sample.sum() - sample) / (count - 1) for sample in samples))
        return Estimate(float(value), float(np.std(others) * np.sqrt(count - 1)))


def mean(sample: Floats) -> Estimate:
    return estimate(lambda value: value, sample)


def ratio(top: Floats, bottom: Floats) -> Estimate:
    return estimate(np.divide, top, bottom)


def slope(xs: Sequence[Any], ys: Sequence[Floats]) -> Estimate:
    """Of log y against log x, by least squares. An x is a number or a sample."""

    def fit(*means: Any) -> Any:
        x, y = np.log(means[: len(xs)]), np.log(means[len(xs) :])
        return ((x - x.mean(axis=0)) * y).sum(axis=0) / ((x - x.mean(axis=0)) ** 2).sum(axis=0)

    return estimate(fit, *(np.zeros(len(ys[0])) + x for x in xs), *ys)


def listed(estimates: dict[Any, Any]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in estimates.items())


class Evidence:
    """A result's replicates. A keyword selects on the column that ends with it: `case`, `alpha`, `horizon`."""

    def __init__(self, result: Result) -> None:
        self._rows = result.replicates

    def _column(self, ending: str) -> str:
        return str(next(name for name in self._rows if name.split(".")[-1] == ending))

    def levels(self, ending: str) -> list[Any]:
        return list(dict.fromkeys(self._rows[self._column(ending)].tolist()))

    def table(self, metric: str, agent: str, **where: Any) -> dict[int, Floats]:
        """The replicates at each step."""
        chosen = (self._rows["metric"] == metric) & (self._rows["agent"] == agent)
        for ending, value in where.items():
            chosen &= self._rows[self._column(ending)] == value
        return {step: rows.to_numpy() for step, rows in self._rows[chosen].groupby("step")["value"]}

    def __call__(self, metric: str, agent: str, step: int | None = None, **where: Any) -> Floats:
        """The replicates at one step; by default the last."""
        table = self.table(metric, agent, **where)
        return table[max(table) if step is None else step]

    def late_regret(self, agent: str, **where: Any) -> Floats:
        """Each replicate's regret per round between the last two checkpoints."""
        (start, before), (stop, after) = list(self.table("cumulative_regret", agent, **where).items())[-2:]
        return (after - before) / (stop - start)
