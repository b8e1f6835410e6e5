"""Will unknown delays break my problem?"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from seqtask_envs import theory
from seqtask_envs.checks import InputError
from seqtask_envs.delays import ByReward
from seqtask_envs.delays.line import DelayModel
from seqtask_envs.models import ModelClass
from seqtask_envs.schedule import Schedule
from seqtask_envs.theory.informativeness import MAX_COMPARISONS
from seqtask_lab.experiments import schema
from seqtask_lab.experiments.bounds import graves_lai_of, truth_of
from seqtask_lab.experiments.building import build_env
from seqtask_lab.experiments.settings import expand
from seqtask_lab.experiments.user_code import Surroundings
from wrappers.stack import delay_layers, schedule_holder

_RESTART_ALPHA = 0.01


@dataclass(frozen=True)
class Audit:
    """Whether regret can stay bounded whatever the delays, for every model in the class. None: does not apply.

    Attributes:
        verdict: The answer in words. It starts with "yes", "no" or "unproven"; `delay_proof` is true for "yes".
        graves_lai: The constant C of the true model, with rewards paired to their actions.
        kappa: The cross-informativeness of anonymous rewards, κ.
        span_condition: That of Theorems 5.1 and 5.5, for linear problems.
        hardest_pair: The truth and the wrong hypothesis that attain κ.
        first_switch: Roughly when the printed ST2C leaves that hypothesis.
        st2c_rounds: Roughly when it has made a second switch, which one run in a hundred waits for.
        restarting_rounds: Roughly the most that `RestartingST2C` spends on one wrong hypothesis.
        settings: For a file with cases or a sweep, each one's audit. The rest then describes the hardest.
    """

    verdict: str
    delay_proof: bool
    graves_lai: float | None
    kappa: float
    span_condition: bool | None = None
    span_eigenvalue: float | None = None
    hardest_pair: tuple[int, int] | None = None
    unique_optima: bool | None = None
    least_divergence: float | None = None
    log_ratio_bound: float | None = None
    penalty_weight: float | None = None
    first_switch: float | None = None
    st2c_rounds: float | None = None
    restarting_rounds: float | None = None
    advice: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    setting: str = ""
    settings: list["Audit"] = field(default_factory=list)


def audit(problem: Any) -> Audit:
    """Audit an env, or the env of an experiment: a file, a study's name or a dict. Agents are not needed."""
    if isinstance(problem, gym.Env):
        return _audit(problem)
    experiment, folder = schema.load(problem)
    audits = {}
    for setting in expand(experiment):
        labels = (
            str(v) if k == "case" else f"{k} = {v}"
            for k, v in setting.labels.items()
            if not k.startswith("agents.")
        )
        if (name := ", ".join(labels)) not in audits:
            audits[name] = replace(
                _audit(build_env(setting.env, setting.wrappers, Surroundings(folder))), setting=name
            )
    hardest = min(audits.values(), key=lambda each: (each.delay_proof, each.kappa))
    return replace(hardest, settings=list(audits.values())) if len(audits) > 1 else hardest


def _audit(env: gym.Env[Any, Any]) -> Audit:
    if (holder := schedule_holder(env)) is None:
        raise InputError("env: an audit needs a seqtask env, whose problem is known")
    schedule: Schedule = holder.schedule
    task, constant = schedule.tasks[0], graves_lai_of(schedule)
    if task.models is None:
        return _unstructured(constant)
    if constant is None:
        raise InputError(
            "env: an audit needs one task and one outcome law throughout, with every action allowed"
        )
    family, (kappa, truth, hypothesis) = task.models, theory.cross_informativeness(task.models)
    eigenvalue = None if task.features is None else theory.span_eigenvalue(family, task.features)
    small = len(family) ** 2 * len(family.decisions) <= MAX_COMPARISONS
    facts = Audit(
        verdict="yes: one decision is best under every model, so there is nothing to learn.",
        delay_proof=True,
        graves_lai=constant,
        kappa=kappa,
        span_condition=None if eigenvalue is None else eigenvalue > 0,
        span_eigenvalue=eigenvalue,
        unique_optima=bool(family.unique.all()),
        least_divergence=theory.least_divergence(family) if small else None,
        log_ratio_bound=family.log_ratio_bound,
        penalty_weight=family.penalty_weight,
    )
    if truth is None or hypothesis is None:
        return facts
    facts = replace(facts, hardest_pair=(truth, hypothesis))
    if kappa == 0:
        return _blind(facts, family, truth, hypothesis, truth_of(schedule))
    return _informative(
        facts, family, [layer.delay_model for layer in delay_layers(env)], schedule.online_rounds
    )


def _unstructured(constant: float | None) -> Audit:
    growth = f"at least like {constant:.4g} ln n" if constant else "without bound on some instances"
    return Audit(
        "no: the actions are unrelated, so only playing one says anything about it. Regret grows "
        f"{growth} even without delay, and a slightly wrong delay model can make it linear.",
        False,
        constant,
        0.0,
        advice=[
            "If you know how the actions' means are tied together, list the possibilities as the models of "
            "StructuredBandit-v0 or LinearContextualBandit-v0, and audit that.",
            "Otherwise keep each reward's origin, or use BlockIMED, which needs no delay model and survives loss "
            "that does not depend on the reward.",
        ],
    )


def _blind(facts: Audit, family: ModelClass, truth: int, hypothesis: int, stated_truth: int) -> Audit:
    decision = family.decisions[family.decision_of[hypothesis]]
    differences = np.abs(family.means[truth] - family.means[hypothesis])
    played = differences[np.arange(decision.size), decision].max() > 1e-12
    if played and decision.size == 1 and family.noise == "gaussian":
        means = " and ".join(f"{family.means[model, 0, decision[0]]:g}" for model in (truth, hypothesis))
        verdict = f"unproven: models {truth} and {hypothesis} differ on what is played, but the bins hide it (κ = 0)."
        return replace(
            facts, verdict=verdict, delay_proof=False, advice=[f"Set bins, with an edge between {means}."]
        )
    verdict = (
        f"no: if model {truth} is true and the agent holds model {hypothesis}, it loses "
        f"{family.gaps[truth, family.decision_of[hypothesis]]:.3g} each round, while the anonymous rewards look just "
        f"as model {hypothesis} predicts (κ = 0). ST2C then leaves it only by a false alarm."
    )
    if facts.span_condition:
        verdict += " The span condition holds, but it is not enough once rewards are anonymous."
    advice = [f"Rule out model {truth} or model {hypothesis} beforehand, if you can."]
    if played:
        advice.append(
            "The two models differ on what is played, and the difference is lost in the mixture over contexts (or "
            "in the bins). Change the context weights, or have each reward carry its context. An agent that reads the "
            "timing of arrivals might also succeed."
        )
    else:
        context, action = np.unravel_index(differences.argmax(), differences.shape)
        place = f"action {action}" + f" in context {context}" * (decision.size > 1)
        advice.append(
            f"They agree on everything that model {hypothesis} plays, and differ most on {place}. Keep exploring "
            "that, in long blocks, and accept growing regret; or record an outcome on which they differ."
        )
    if theory.graves_lai(family, stated_truth, anonymous=True) == 0:
        facts.warnings.append(
            f"under the stated truth, model {stated_truth}, the best decision confirms itself; the trouble is that a "
            "wrong one can too"
        )
    return replace(facts, verdict=verdict, delay_proof=False, advice=advice)


def _informative(facts: Audit, family: ModelClass, delays: list[DelayModel], horizon: int) -> Audit:
    used = [{model.true[action] for action in np.unique(family.decisions)} for model in delays]
    laws = {law for each in used for law in each}
    arriving = math.prod(1 - max(law.never for law in each) for each in used)
    first, factor = theory.st2c_switch_times(facts.kappa, family.penalty_weight)
    stale = sum(model.in_flight(horizon) for model in delays)
    needed = (math.log((len(family) - 1) / _RESTART_ALPHA) + 2 * family.log_ratio_bound * stale) / facts.kappa
    times = [rounds / arriving if arriving else math.inf for rounds in (first, first * factor, needed)]
    facts = replace(facts, first_switch=times[0], st2c_rounds=times[1], restarting_rounds=times[2])
    if horizon < times[1] < math.inf:
        rounds = f"{times[1]:,.0f}" if times[1] < 1e12 else f"{times[1]:.2g}"
        facts.warnings.append(f"the printed ST2C may need {rounds} rounds, beyond the horizon of {horizon:,}")
    if facts.least_divergence == 0:
        facts.warnings.append(
            "two models look alike under some decision (Assumption 4.7 fails), so the printed ST2C can be trapped by "
            "a tie; RestartingST2C cannot"
        )
    if not facts.unique_optima:
        facts.warnings.append("some model has more than one best decision; the agents play the first")
    obstacles = {
        "no: some action's rewards never arrive, so a hypothesis that plays it is never tested.": arriving
        == 0,
        "unproven: κ > 0, but the delay depends on the reward, which biases what arrives.": any(
            isinstance(law, ByReward) and law.low != law.high for law in laws
        ),
        "unproven: κ > 0, but the delay differs between actions, so contexts may not arrive in their known shares.": (
            family.means.shape[1] > 1 and any(len(each) > 1 for each in used)
        ),
        "unproven: κ > 0, but only the sum of each round's rewards is seen, and ST2C needs them apart.": any(
            model.mode == "aggregated" for model in delays
        ),
    }
    if verdict := next((text for text, found in obstacles.items() if found), None):
        advice = (
            "Have rewards arrive one by one, with a delay that depends on neither the reward nor the context."
        )
        return replace(facts, verdict=verdict, delay_proof=False, advice=[advice])
    return replace(
        facts,
        verdict="yes: every wrong decision gives itself away in its own anonymous rewards (κ > 0), so regret can stay "
        "bounded under any delay that does not depend on the reward or the context, known or not.",
        advice=["Use RestartingST2C: it needs no delay model, and lacks the printed ST2C's heavy tail."],
    )
