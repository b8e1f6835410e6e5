"""How much should I explore?"""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from seqtask_envs import checks, theory
from seqtask_envs.arrays import Ints
from seqtask_envs.checks import InputError
from seqtask_lab.data import diagnostics, notes
from seqtask_lab.data.contexts import names_of
from seqtask_lab.data.observations import Observations, Reading, open_log, read_observations
from seqtask_lab.planning.search import FLOOR, MIXTURE, Search
from seqtask_lab.planning.worlds import Guess, Pilot, Scenario, Worlds

MAX_HORIZON, MAX_PILOT_WORK, MAX_PILOT_CELLS, MAX_SCENARIOS = 10_000_000, 100_000_000, 2_000, 32
_NO_WORSE = 1.005
_THIN, _FEW_WORLDS = 10, 200


@dataclass(frozen=True)
class Plan:
    """Two ways to explore on top of UCB; use either. An objective is CR + T' · SR, in units of reward.

    Attributes:
        alpha: The share of rounds to play uniformly.
        objective: With `alpha`; `objective_se` is its standard error.
        min_pulls: Or, the least count for each action, in each context that the present policy tells apart.
        floor_objective: With `min_pulls`.
        paper_alpha: The three-regime rule of Xu, Zhang and Murphy (2024), which gives `paper_objective`.
        ucb_objective: With no added exploration.
        price_now: The regret that `alpha` adds in the online phase.
        gain_later: The regret that it saves in the deployment.
        sigma: The reward's standard deviation. The simulated agent is `UCB(scale=2 * sigma)`.
        frontier: Every amount that was tried.
    """

    alpha: float
    objective: float
    objective_se: float
    min_pulls: int
    floor_objective: float
    paper_alpha: float
    paper_objective: float
    ucb_objective: float
    price_now: float
    gain_later: float
    sigma: float
    frontier: pd.DataFrame
    assumptions: list[str]
    warnings: list[str]

    def figure(self) -> Any:
        """The frontier, as a Matplotlib figure."""
        from seqtask_lab.planning.figure import frontier_figure

        return frontier_figure(self.frontier, self.alpha, self.min_pulls, self.paper_alpha)


def plan(
    log: Any = None,
    *,
    horizon: int,
    deploy_horizon: int,
    gap: float | None = None,
    sigma: float | None = None,
    action: str | None = None,
    reward: str | None = None,
    context: str | list[str] | None = None,
    next_reward: str | list[str] | None = None,
    next_context: list[Any] | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Plan:
    """Choose how much to explore, from `gap` and `sigma` or from a pilot `log`.

    Args:
        horizon: The rounds of the online phase, T.
        deploy_horizon: The rounds in which the next policy will be used, T'.
        gap: A guess of the difference between two actions' mean rewards now.
        sigma: A guess of the reward's standard deviation.
        context: The columns that the present policy uses.
        next_reward: The rewards that might come next; by default the present one.
        next_context: The policy classes that might come next, each a column or a list of columns.

    The other arguments are those of `evaluate`.
    """
    horizon = checks.integer("horizon", horizon, 2, MAX_HORIZON)
    deploy_horizon, seed = (
        checks.integer("deploy_horizon", deploy_horizon),
        checks.integer("seed", seed, 0, 2**64),
    )
    worlds: Worlds
    suggested = []
    with notes.collected() as said:
        if log is None:
            if (
                gap is None
                or sigma is None
                or any((action, reward, context, next_reward, next_context, *reading.values()))
            ):
                raise InputError("give either gap and sigma, or a pilot log with its action and reward")
            gap, sigma = (
                checks.number("gap", checks.positive("gap", gap), 1e-50, 1e50),
                checks.positive("sigma", sigma),
            )
            worlds = Guess(gap, checks.number("sigma", sigma, 1e-50, 1e50))
            suggested.append(min(theory.count_floor(gap, sigma, deploy_horizon), horizon // 2))
            basis = "There are two actions. The next reward has the same noise, and the gap that is hardest to detect."
        elif gap is not None or sigma is not None or action is None or reward is None:
            raise InputError("a pilot log needs action and reward, and replaces gap and sigma")
        else:
            worlds = _pilot(log, action, reward, context, next_reward, next_context, horizon, seed, reading)
            basis = (
                "Results are averaged over the pilot's uncertainty, under the worst of: "
                + "; ".join(worlds.scenarios)
                + "."
            )
    search, paper = Search(worlds, horizon, deploy_horizon, seed), theory.paper_alpha(horizon, deploy_horizon)
    cells = (worlds.groups.max() + 1) * worlds.actions
    mixture = search.best(
        MIXTURE, min(16 * cells / horizon, 0.03), 1.0, lambda alpha: float(f"{alpha:.3g}"), paper
    )
    most = max(horizon // worlds.actions, 2)
    if suggested:  # the formula is close, so only its neighbourhood is searched
        most = min(most, max(2 * suggested[0], 2))
    floor = search.best(FLOOR, most / 4 if suggested else min(16, most / 4), most, round, *suggested)
    if suggested and search.trials[FLOOR, suggested[0]].objective <= _NO_WORSE * floor.objective:
        floor = search.trials[
            FLOOR, suggested[0]
        ]  # of floors that do equally well, the formula's is not luck
    plain = search.trials[MIXTURE, 0]
    if log is not None and search.replicates < _FEW_WORLDS:
        said.append(
            f"at this size only {search.replicates} worlds are simulated, so the figures are rough and their standard "
            "errors may be too small; see how far another --seed moves them"
        )
    return Plan(
        alpha=mixture.amount,
        objective=mixture.objective,
        objective_se=mixture.se,
        min_pulls=int(floor.amount),
        floor_objective=floor.objective,
        paper_alpha=paper,
        paper_objective=search.trials[MIXTURE, paper].objective,
        ucb_objective=plain.objective,
        price_now=mixture.cumulative_regret - plain.cumulative_regret,
        gain_later=deploy_horizon * (plain.simple_regret - mixture.simple_regret),
        sigma=worlds.sigma,
        frontier=pd.DataFrame(sorted(search.trials.values(), key=lambda t: (t.scheme == FLOOR, t.amount))),
        assumptions=[
            basis,
            f"The agent is UCB with scale = 2σ = {2 * worlds.sigma:.3g}. Noise is Gaussian, with no delay or drift.",
            "The next policy is greedy in the plain means of the online phase alone.",
        ],
        warnings=said,
    )


def _pilot(
    log: Any,
    action: str,
    reward: str,
    context: Any,
    rewards: Any,
    classes: Any,
    horizon: int,
    seed: int,
    reading: Reading,
) -> Pilot:
    present, later = names_of("context", context), names_of("next_reward", rewards) or [reward]
    classes = [classes] if isinstance(classes, str) else classes or [present]
    classes = [names_of("next_context", columns) for columns in classes]
    checks.size("next rewards × next policy classes", len(later) * len(classes), MAX_SCENARIOS)
    names, texts = (
        list(dict.fromkeys(itertools.chain(present, *classes))),
        list(dict.fromkeys([reward, *later])),
    )
    data = read_observations(open_log(log, [*names, action, *texts], reading), names, action, texts, reading)
    if data.shape[1] < 2:
        raise InputError(
            f"the pilot has only one action, {data.action_labels[0]!r}, so there is nothing to explore"
        )
    diagnostics.confounded(data)
    groups = _groups(data, present)
    checks.size("a plan's contexts × actions", data.shape[0] * data.shape[1], MAX_PILOT_CELLS)
    if (work := horizon * int(groups.max() + 1) * data.shape[1]) > MAX_PILOT_WORK:
        raise InputError(
            f"horizon × present contexts × actions is {work:,}, and the limit with a pilot is {MAX_PILOT_WORK:,}; "
            "use fewer contexts, or plan from gap and sigma"
        )
    if thin := [data.describe(*cell) for cell in np.argwhere(data.sums() < _THIN)]:
        warnings.warn(f"the pilot has fewer than {_THIN} rows for {notes.some(thin)}", stacklevel=2)
    scenarios = [
        Scenario(f"{text} by {', '.join(columns) or 'no context'}", texts.index(text), _groups(data, columns))
        for text, columns in itertools.product(later, classes)
    ]
    return Pilot(data, groups, scenarios, seed)


def _groups(data: Observations, columns: list[str]) -> Ints:
    places, seen = [data.context_names.index(name) for name in columns], dict[tuple[str, ...], int]()
    return np.array(
        [seen.setdefault(tuple(labels[i] for i in places), len(seen)) for labels in data.context_labels]
    )
