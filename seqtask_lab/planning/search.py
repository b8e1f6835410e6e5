"""Trying amounts of exploration in the compiled simulator, and homing in on the best."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from agents import UCB, CountFloor, MixedExploration, SampleMeanLearner
from seqtask_envs.arrays import Floats
from seqtask_envs.problem import Problem
from seqtask_envs.schedule import Schedule
from seqtask_envs.streams import replicate_seeds
from seqtask_lab.experiments.chunks import cores
from seqtask_lab.planning.worlds import Worlds
from seqtask_lab.simulation.compiled_run import CompiledRun, Course

MIXTURE, FLOOR = "uniform mixture", "count floor"
_STEPS_PER_CANDIDATE = 12_000_000
_MOST_REPLICATES, _FEWEST_REPLICATES = 1024, 4
_COARSE_POINTS, _REFINEMENTS = 6, 3


class Trial(NamedTuple):
    """One amount of exploration, scored under the scenario that is worst for it."""

    scheme: str
    amount: float
    cumulative_regret: float
    simple_regret: float
    objective: float
    se: float
    scenario: str


class Search:
    """Every candidate meets the same worlds and the same luck, so their differences are sharper than `se`."""

    def __init__(self, worlds: Worlds, horizon: int, deploy_horizon: int, seed: int) -> None:
        self._worlds, self._horizon, self._later = worlds, horizon, deploy_horizon
        count, cells = len(worlds.means), (worlds.groups.max() + 1) * worlds.means.shape[-1]
        affordable = _STEPS_PER_CANDIDATE // (horizon * count * max(cells // 4, 1))
        self.replicates = int(np.clip(affordable, _FEWEST_REPLICATES, _MOST_REPLICATES // count))
        self._seeds = replicate_seeds(seed, 0, count * self.replicates).reshape(count, -1)
        self._courses = [self._course(means) for means in worlds.means]
        self.trials: dict[tuple[str, float], Trial] = {}

    def _course(self, means: Floats) -> Course:
        problem = Problem(means[..., None], self._worlds.weights, "gaussian", self._worlds.sigma)
        task = problem.task({"policy_class": self._worlds.groups.tolist()})
        return Course(Schedule(problem, (task,), (0,), self._horizon, self._horizon))

    def _try(self, scheme: str, amount: float) -> Trial:
        regrets, counts = [], []
        for course, seeds in zip(self._courses, self._seeds, strict=True):
            task = course.schedule.tasks[0]
            base = UCB(task, scale=2 * self._worlds.sigma)  # UCB1's bonus is made for a noise of 1/2
            agent = MixedExploration(base, amount) if scheme == MIXTURE else CountFloor(base, int(amount))
            run = CompiledRun(course, agent, SampleMeanLearner(task), seeds, lambda steps: None)
            run.advance(self._horizon)
            regrets.append(run.regret)
            counts.append(run.tallies.counts)
        simple = self._worlds.simple_regret(np.array(counts))
        worst = int(simple.mean(axis=(1, 2)).argmax())
        objectives = np.array(regrets) + self._later * simple[worst]
        units = objectives.mean(axis=1) if len(objectives) > 1 else objectives[0]
        means = float(np.mean(regrets)), float(simple[worst].mean()), float(objectives.mean())
        return Trial(
            scheme,
            amount,
            *means,
            float(units.std(ddof=1) / np.sqrt(units.size)),
            self._worlds.scenarios[worst],
        )

    def run(self, scheme: str, amounts: Iterable[float]) -> None:
        new = [amount for amount in dict.fromkeys(amounts) if (scheme, amount) not in self.trials]
        pool = ThreadPoolExecutor(cores())
        try:
            self.trials |= {
                (t.scheme, t.amount): t for t in pool.map(lambda amount: self._try(scheme, amount), new)
            }
        finally:
            pool.shutdown(cancel_futures=True)

    def best(
        self, scheme: str, least: float, most: float, tidy: Callable[[float], float], *also: float
    ) -> Trial:
        """A geometric grid from `least` to `most` with 0, and then finer steps around its best point."""
        self.run(scheme, [tidy(0), *also, *map(tidy, np.geomspace(least, most, _COARSE_POINTS))])
        step = (most / least) ** (1 / (_COARSE_POINTS - 1))
        for _ in range(_REFINEMENTS):
            step, centre = step**0.5, self._leader(scheme).amount or least
            self.run(scheme, [tidy(centre / step), tidy(min(centre * step, most))])
        return self._leader(scheme)

    def _leader(self, scheme: str) -> Trial:
        return min(
            (t for t in self.trials.values() if t.scheme == scheme), key=lambda t: (t.objective, t.amount)
        )
