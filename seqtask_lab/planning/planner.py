"""How much should I explore?"""

from dataclasses import replace
from typing import Unpack

import pandas as pd

from seqtask_envs import theory
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.contexts import Names
from seqtask_lab.data.keywords import Reading
from seqtask_lab.data.reading import LogSource
from seqtask_lab.inference.findings import shared_fields
from seqtask_lab.inference.log_checks.case import Case
from seqtask_lab.inference.log_checks.catalogue import check_names, verify
from seqtask_lab.planning.designs import Design, check_design
from seqtask_lab.planning.pilot_log import PolicyClasses, pilot_notes, read_pilot
from seqtask_lab.planning.plan import Plan
from seqtask_lab.planning.search import FLOOR, MIXTURE, Search, Trial
from seqtask_lab.planning.worlds import Guess, Worlds
from seqtask_lab.support import files, pages

MAX_HORIZON = 10_000_000
_NO_WORSE = 1.005
_FEW_WORLDS = 200


def plan(
    log: LogSource | None = None,
    *,
    horizon: int,
    deploy_horizon: int,
    gap: float | None = None,
    sigma: float | None = None,
    action: str | None = None,
    reward: str | None = None,
    context: Names = None,
    next_reward: Names = None,
    next_context: PolicyClasses = None,
    seed: int = 0,
    algorithm: str = "ucb",
    batch: int = 1,
    delay: int = 0,
    report: files.PathLike | None = None,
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
        algorithm: `"ucb"`, or `"thompson"` for `ClippedThompson`.
        batch: The rounds between the agent's updates.
        delay: The rounds until an outcome returns, with its id. The next policy waits for all of them.

    The other arguments are those of `evaluate`.

    Example:
        >>> plan(horizon=200, deploy_horizon=100_000, gap=0.25, sigma=0.5).worth_exploring
        True
    """
    horizon = checks.integer("horizon", horizon, 2, MAX_HORIZON)
    deploy_horizon = checks.integer("deploy_horizon", deploy_horizon)
    seed = checks.integer("seed", seed, 0, 2**64)
    design = check_design(algorithm, batch, delay, horizon)
    pages.check_path(report, log)
    check_names(reading)
    if log is None:
        if (
            gap is None
            or sigma is None
            or any((action, reward, context, next_reward, next_context, *reading.values()))
        ):
            raise InputError("give either gap and sigma, or a pilot log with its action and reward")
        gap = checks.number("gap", checks.positive("gap", gap), 1e-50, 1e50)
        sigma = checks.number("sigma", checks.positive("sigma", sigma), 1e-50, 1e50)
        formula = min(theory.count_floor(gap, sigma, deploy_horizon), horizon // 2)
        found = _searched(Guess(gap, sigma), design, horizon, deploy_horizon, seed, formula)
    elif gap is not None or sigma is not None:
        raise InputError("a pilot log needs action and reward, and replaces gap and sigma")
    else:
        pilot = read_pilot(
            log,
            action=action,
            reward=reward,
            context=context,
            next_reward=next_reward,
            next_context=next_context,
            reading=reading,
        )
        worlds = pilot.worlds(horizon, seed)
        assumed = verify(Case(pilot.log, is_weighted=worlds.is_weighted))
        found = Plan(horizon=horizon, deploy_horizon=deploy_horizon, algorithm=algorithm)
        if pilot.log.has_design:
            found = _searched(worlds, design, horizon, deploy_horizon, seed)
            found.warnings.extend(pilot_notes(pilot.log))
        found = replace(
            found, **shared_fields(pilot.log, [*assumed, *found.assumptions], warnings=found.warnings)
        )
    if report is not None:
        pages.save(found, report)
    return found


def _searched(
    worlds: Worlds, design: Design, horizon: int, deploy_horizon: int, seed: int, formula: int | None = None
) -> Plan:
    """Simulate the design on the worlds. `formula` is the least count that theory gives, if the worlds are a guess."""
    basis = (
        "There are two actions. The next reward has the same noise, and the gap that is hardest to detect."
    )
    if formula is None:
        basis = f"Results are averaged over the pilot's uncertainty, under the worst of: {'; '.join(worlds.scenarios)}."
    warnings = []
    search = Search(worlds, design, horizon, deploy_horizon, seed)
    paper = theory.paper_alpha(horizon, deploy_horizon)
    cells = (worlds.groups.max() + 1) * worlds.actions
    mixture = search.best(
        MIXTURE, min(16 * cells / horizon, 0.03), 1.0, lambda alpha: float(f"{alpha:.3g}"), paper
    )
    floor = _best_floor(search, max(horizon // worlds.actions, 2), formula)
    plain = search.trials[MIXTURE, 0]
    if formula is None and search.replicates < _FEW_WORLDS:
        warnings.append(
            f"at this size only {search.replicates} worlds are simulated, so the figures are rough and their standard "
            "errors may be too small; see how far another --seed moves them"
        )
    return Plan(
        horizon=horizon,
        deploy_horizon=deploy_horizon,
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
            *design.in_words(worlds.sigma, worlds.binary),
            "The next policy is greedy in the plain means of the online phase alone.",
            "A unit of regret counts the same now and later.",
        ],
        warnings=warnings,
        algorithm=design.algorithm,
        floor=mixture.amount / worlds.actions if design.algorithm == "thompson" else None,
        chance_best=mixture.chance_best,
        ucb_chance_best=plain.chance_best,
        worth_exploring=mixture.amount > 0,
    )


def _best_floor(search: Search, most: int, formula: int | None) -> Trial:
    """The formula's floor is close, so only its neighbourhood is searched. Of floors that tie, it is not luck."""
    if formula is None:
        return search.best(FLOOR, min(16, most / 4), most, round)
    most = min(most, max(2 * formula, 2))
    best = search.best(FLOOR, most / 4, most, round, formula)
    own = search.trials[FLOOR, formula]
    return own if best.amount and own.objective <= _NO_WORSE * best.objective else best
