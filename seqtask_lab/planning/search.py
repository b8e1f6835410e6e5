"""Trying amounts of exploration in the compiled simulator, and homing in on the best."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from agents import UCB, CountFloor, MixedExploration, SampleMeanLearner
from seqtask_envs.arrays import sum_groups
from seqtask_envs.problem import Problem
from seqtask_envs.schedule import Schedule
from seqtask_envs.streams import replicate_seeds
from seqtask_lab.planning.worlds import Worlds
from seqtask_lab.simulation.compiled_run import CompiledRun, Course
from seqtask_lab.threads import Stopper, cores

MIXTURE, FLOOR = "uniform mixture", "count floor"
_STEPS_PER_CANDIDATE = 12_000_000
_MOST_REPLICATES, _FEWEST_REPLICATES = 504, 16
_FEW_CELLS = 200
_COARSEST_STEP, _FINEST_STEP = 4.5, 1.25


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
        cells = (worlds.groups.max() + 1) * worlds.actions
        affordable = worlds.effort * _STEPS_PER_CANDIDATE // (horizon * max(cells // 4, 1))
        most = _MOST_REPLICATES * (worlds.effort if worlds.actions * len(worlds.weights) <= _FEW_CELLS else 1)
        self.replicates = count = int(np.clip(affordable // 8 * 8, _FEWEST_REPLICATES, most))
        self._seeds, self._means = replicate_seeds(seed, 0, count), worlds.means(count)
        problem = Problem(self._means[0][..., None], worlds.weights, "gaussian", worlds.sigma)
        self._task = problem.task({"policy_class": worlds.groups.tolist()})
        self._course = Course(Schedule(problem, (self._task,), (0,), horizon, horizon))
        weights = worlds.weights[:, None]
        values = sum_groups(weights * self._means, worlds.groups) / sum_groups(weights, worlds.groups)
        self._gaps = (values.max(axis=-1, keepdims=True) - values)[:, worlds.groups]
        self.trials: dict[tuple[str, float], Trial] = {}
        self._stopper = Stopper()

    def _try(self, scheme: str, amount: float) -> Trial:
        base = UCB(self._task, scale=2 * self._worlds.sigma)  # UCB1's bonus is made for a noise of 1/2
        alpha, floor = (amount, 0) if scheme == MIXTURE else (0, int(amount))
        agent = MixedExploration(CountFloor(base, floor), alpha)  # one kind of agent, so one compilation
        run = CompiledRun(self._course, agent, SampleMeanLearner(self._task), self._seeds, self._stopper.heed)
        run.vary(self._means)
        run.advance(self._horizon)
        now, simple = (
            (run.tallies.counts * self._gaps).sum(axis=(1, 2)),
            self._worlds.simple_regret(run.tallies.counts),
        )
        worst = int(simple.mean(axis=1).argmax())
        objectives = now + self._later * simple[worst]
        figures = (
            now.mean(),
            simple[worst].mean(),
            objectives.mean(),
            objectives.std(ddof=1) / np.sqrt(now.size),
        )
        return Trial._make((scheme, amount, *map(float, figures), self._worlds.scenarios[worst]))

    def run(self, scheme: str, amounts: Iterable[float]) -> None:
        new = [amount for amount in dict.fromkeys(amounts) if (scheme, amount) not in self.trials]
        with self._stopper.pool(cores()) as pool:
            self.trials |= {
                (scheme, t.amount): t for t in pool.map(functools.partial(self._try, scheme), new)
            }

    def best(
        self, scheme: str, least: float, most: float, tidy: Callable[[float], float], *also: float
    ) -> Trial:
        """A geometric grid from `least` to `most` with 0, and then finer steps around its best point."""
        steps = math.ceil(math.log(most / least, _COARSEST_STEP))
        self.run(scheme, [tidy(0), *also, *map(tidy, np.geomspace(least, most, steps + 1))])
        step = (most / least) ** (1 / steps)
        while step > _FINEST_STEP:
            step, centre = step**0.5, self._leader(scheme).amount or least
            self.run(scheme, [tidy(centre / step), tidy(min(centre * step, most))])
        leader, plain = self._leader(scheme), self.trials[scheme, 0]
        gain = self._later * (plain.simple_regret - leader.simple_regret)
        return leader if gain > 0 else plain  # exploring that saves nothing later can lead only by luck

    def _leader(self, scheme: str) -> Trial:
        return min(
            (t for t in self.trials.values() if t.scheme == scheme), key=lambda t: (t.objective, t.amount)
        )
