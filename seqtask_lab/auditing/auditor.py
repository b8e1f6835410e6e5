"""`audit`, which says whether regret can stay bounded under unknown delays, and its result `Audit`."""

import contextlib
import math
from dataclasses import dataclass, field, replace

import gymnasium as gym
import numpy as np

from agents import LagPSRL, LagThompson
from seqtask_envs import theory
from seqtask_envs.delays import ByReward, Delay
from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.model_class import ModelClass
from seqtask_envs.model.problem import Problem
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env
from seqtask_envs.support.warnings import collect_warnings
from seqtask_envs.theory.informativeness import MAX_COMPARISONS
from seqtask_lab.experiments import schema
from seqtask_lab.experiments.bounds import (
    contains_true_model,
    graves_lai_constant,
    is_stationary,
    true_model_index,
)
from seqtask_lab.experiments.building import build_env
from seqtask_lab.experiments.schema import Setting, expand
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.support import pages
from seqtask_lab.support.wording import number
from wrappers.core.stack import delay_layers, own_env

_RESTART_ALPHA = 0.01
_SMALL_TOLERANCE = 0.05
_LAG_THOMPSON = (
    "LagThompson needs no model class, and learns from the timing of arrivals. It assumes one delay distribution "
    "for all actions, contexts and rewards, and no bound on its regret is proved."
)
_LAG_PSRL = (
    "LagPSRL needs no model class, and learns from the timing of arrivals. It assumes one delay distribution for all "
    "episodes, and no bound on its regret is proved."
)
_DEEP_RL = 'Without a model class, a general agent such as PPO (kind = "sb3") runs here, with no bound on its regret.'


@dataclass(frozen=True)
class Audit(pages.Displayed):
    """The result of `audit`: whether regret can stay bounded whatever the delays, under every model in the class.

    A quantity that does not apply to the problem is None.

    Attributes:
        verdict: The answer in words. It starts with "yes", "no" or "unproven".
        delay_proof: Whether the verdict is "yes".
        graves_lai: The true model's Graves-Lai constant C. Even with rewards paired to their actions, a consistent
            agent's regret is at least C ln n.
        kappa: The cross-informativeness κ: the least KL divergence between the anonymous rewards that arrive and those
            that a hypothesis predicts, over the truths under which its decision is wrong.
        span_condition: For a linear problem, whether every model's optimal features span the space (Kang and Kumar,
            2024, Theorems 5.1 and 5.5).
        span_eigenvalue: The least eigenvalue behind the span condition, which holds if this is positive.
        hardest_pair: The indices of the truth and the wrong hypothesis that attain κ.
        unique_optima: Whether each model has exactly one best decision.
        least_divergence: The least KL divergence between any two models on any decision.
        log_ratio_bound: The largest log-likelihood ratio that one arrival can have, c.
        penalty_weight: The weight λ of the contamination penalty in the test of `ST2C`.
        first_switch: Roughly the round in which `ST2C` leaves the hardest wrong hypothesis.
        st2c_rounds: Roughly the round by which it has made a second switch, which one run in a hundred waits for.
        restarting_rounds: Roughly the most rounds that `RestartingST2C` spends on one wrong hypothesis.
        advice: Sentences on which agent to use, or on what to change in the problem.
        warnings: Caveats to the verdict.
        setting: The name of the experiment's case or sweep point that was audited.
        settings: For a file with cases or a sweep, each one's audit. The other attributes then describe the hardest.
        tolerance: How far the truth may lie from the class, in total variation; see `theory.tolerance`.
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
    tolerance: float | None = None

    def _page(self) -> pages.Page:
        verdicts = [f"{each.setting}: {each.verdict.split(':')[0]}." for each in self.settings]
        return pages.Page(
            title="Is bounded regret possible, whatever the delays?",
            answer=self.verdict[0].upper() + self.verdict[1:],
            details=[f"That is for the hardest setting, {self.setting}.", *verdicts] if verdicts else [],
            figure=None,
            table=[("Quantity", "Value"), *quantities(self)],
            advice=self.advice,
            warnings=self.warnings,
            assumptions=(),
        )


def quantities(found: Audit) -> list[tuple[str, str]]:
    """Return the name and the formatted value of each quantity that applies to the audit `found`, for a table."""
    span = None
    if found.span_condition is not None:
        span = f"{'holds' if found.span_condition else 'fails'} (eigenvalue {number(found.span_eigenvalue)})"
    pair = None if found.hardest_pair is None else "truth {}, hypothesis {}".format(*found.hardest_pair)
    facts = {
        "Graves-Lai constant": found.graves_lai,
        "cross-informativeness, kappa": found.kappa,
        "tolerance of a truth outside the class": found.tolerance,
        "span condition": span,
        "hardest pair": pair,
        "rounds to ST2C's first switch, roughly": found.first_switch,
        "rounds to its second, roughly": found.st2c_rounds,
        "rounds for RestartingST2C to reject a model, roughly": found.restarting_rounds,
    }
    return [
        (name, value if isinstance(value, str) else number(value))
        for name, value in facts.items()
        if value is not None
    ]


def audit(problem: Env | schema.Source) -> Audit:
    """Say whether a problem's regret can stay bounded when rewards arrive anonymously, after an unknown delay.

    Args:
        problem: An env, or an experiment whose env is to be audited: a file, a study's name or a dict. The experiment
            needs no agents.

    Returns:
        The verdict with its quantities and advice. With cases or a sweep, it is that of the hardest setting.

    Example:
        >>> audit({"env": {"id": "StructuredBandit-v0", "models": [[0.7, 0.4], [0.3, 0.6]]}}).delay_proof
        True
    """
    if isinstance(problem, gym.Env):
        return _audit_env(problem)
    experiment, file = schema.load(problem)
    if experiment.prior is not None:
        raise InputError(
            "prior: an audit needs one problem, and this draws one for each replicate; leave it out"
        )
    user_files = UserFiles(file)
    audits = {}
    for setting in expand(experiment):
        name = _setting_name(setting)
        if name not in audits:
            env = build_env(setting.env, setting.wrappers, user_files)
            audits[name] = replace(_audit_env(env), setting=name)
    hardest = min(audits.values(), key=lambda each: (each.delay_proof, each.kappa))
    return replace(hardest, settings=list(audits.values())) if len(audits) > 1 else hardest


def _setting_name(setting: Setting) -> str:
    """Name a `setting` by its case and its swept values, leaving out those that change only the agents."""
    labels = {key: value for key, value in setting.labels.items() if not key.startswith("agents.")}
    return ", ".join(str(value) if key == "case" else f"{key} = {value}" for key, value in labels.items())


def _audit_env(env: Env) -> Audit:
    """Compute the quantities of one `env`, and add the verdict that they support."""
    if (holder := own_env(env)) is None:
        raise InputError("env: an audit needs a seqtask env, whose problem is known")
    schedule = holder.schedule
    task = schedule.tasks[0]
    constant = graves_lai_constant(schedule)
    fallback = _advice_without_a_class(env)
    if task.models is None:
        is_linear = task.features is not None or task.n_features > 0 or task.mdp is not None
        return (
            _verdict_without_a_finite_class(
                fallback, task.features is not None and not isinstance(holder, MDPEnv)
            )
            if is_linear
            else _verdict_on_unrelated_actions(constant, fallback)
        )
    if not is_stationary(schedule) or task.weights is None or task.weights.tolist() != [1]:
        raise InputError(
            "env: an audit needs one task and one outcome distribution throughout, with every action allowed"
        )
    family = task.models
    kappa, truth, hypothesis = theory.cross_informativeness(task.models)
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
        tolerance=theory.tolerance(family)
        if len(family) ** 2 * family.laws.shape[-1] <= MAX_COMPARISONS
        else None,
    )
    if truth is None or hypothesis is None:
        return facts
    facts = replace(facts, hardest_pair=(truth, hypothesis))
    if kappa == 0:
        return _verdict_on_zero_kappa(facts, family, truth, hypothesis, true_model_index(schedule), fallback)
    delays = [layer.delay_model for layer in delay_layers(env)]
    facts = _verdict_on_positive_kappa(facts, family, delays, schedule.online_rounds)
    return (
        facts
        if contains_true_model(schedule)
        else _verdict_on_outside_truth(facts, family, schedule.problem, fallback)
    )


def _advice_without_a_class(env: Env) -> str:
    """Return advice that names an agent which needs no model class and can run on `env`."""
    for make, advice in ((LagThompson, _LAG_THOMPSON), (LagPSRL, _LAG_PSRL)):
        with contextlib.suppress(InputError), collect_warnings():
            make(env)
            return advice
    return _DEEP_RL


def _verdict_on_unrelated_actions(constant: float | None, fallback: str) -> Audit:
    """Return the audit of a bandit with no structure, from its Graves-Lai `constant` and the `fallback` advice."""
    growth = f"at least like {constant:.4g} ln n" if constant else "without bound on some instances"
    return Audit(
        verdict="no: the actions are unrelated, so only playing one says anything about it. Regret grows "
        f"{growth} even without delay, and a slightly wrong delay model can make it linear.",
        delay_proof=False,
        graves_lai=constant,
        kappa=0.0,
        advice=[
            "If you know how the actions' means are tied together, list the possibilities as the models of "
            "StructuredBandit-v0 or LinearContextualBandit-v0, and audit that.",
            "Otherwise keep each reward's origin, or use BlockIMED, which needs no delay model and survives loss "
            "that does not depend on the reward.",
            fallback,
        ],
    )


def _verdict_without_a_finite_class(fallback: str, takes_thetas: bool) -> Audit:
    """Return the audit of an MDP, or a problem with features, that has no finite class; `takes_thetas` if it could."""
    listing = ["If you can list the values that θ may have, give them as the env's thetas, and audit that."]
    return Audit(
        verdict="no: there is no finite model class for ST2C to test, and another θ always lies arbitrarily near.",
        delay_proof=False,
        graves_lai=None,
        kappa=0.0,
        advice=[*listing, fallback] if takes_thetas else [fallback],
    )


def _verdict_on_zero_kappa(
    facts: Audit, family: ModelClass, truth: int, hypothesis: int, stated_truth: int, fallback: str
) -> Audit:
    """Add the verdict to `facts` where κ = 0: under `truth`, the anonymous rewards look as `hypothesis` predicts."""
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
            "in the bins). Change the context weights, or have each reward carry its context."
        )
    else:
        context, action = np.unravel_index(differences.argmax(), differences.shape)
        place = f"action {action} in context {context}" if decision.size > 1 else f"action {action}"
        advice.append(
            f"They agree on everything that model {hypothesis} plays, and differ most on {place}. Keep exploring "
            "that, in long blocks, and accept growing regret; or record an outcome on which they differ."
        )
    if theory.graves_lai(family, stated_truth, anonymous=True) == 0:
        facts.warnings.append(
            f"under the stated truth, model {stated_truth}, the best decision confirms itself; the trouble is that a "
            "wrong one can too"
        )
    advice.append(fallback)
    return replace(facts, verdict=verdict, delay_proof=False, advice=advice)


def _verdict_on_positive_kappa(
    facts: Audit, family: ModelClass, delays: list[DelayModel], horizon: int
) -> Audit:
    """Add the verdict, the switching times and the warnings to `facts` where κ > 0, given the env's `delays`."""
    if any(model.bagged for model in delays):
        summed = (
            "unproven: κ > 0, but rewards arrive added up, in bags or returns, and ST2C needs them apart."
        )
        return replace(facts, verdict=summed, delay_proof=False, advice=["Have rewards arrive one by one."])
    used = [{model.true[action] for action in np.unique(family.decisions)} for model in delays]
    arriving = math.prod(1 - max(law.never for law in each) for each in used)
    first, factor = theory.st2c_switch_times(facts.kappa, family.penalty_weight)
    stale = sum(model.in_flight(horizon) for model in delays)
    needed = (math.log((len(family) - 1) / _RESTART_ALPHA) + 2 * family.log_ratio_bound * stale) / facts.kappa
    times = [rounds / arriving if arriving else math.inf for rounds in (first, first * factor, needed)]
    facts = replace(facts, first_switch=times[0], st2c_rounds=times[1], restarting_rounds=times[2])
    if horizon < times[1] < math.inf:
        rounds = f"{times[1]:,.0f}" if times[1] < 1e12 else f"{times[1]:.2g}"
        facts.warnings.append(f"the paper's ST2C may need {rounds} rounds, beyond the horizon of {horizon:,}")
    if facts.least_divergence == 0:
        facts.warnings.append(
            "two models look alike under some decision (Assumption 4.7 fails), so the paper's ST2C can be trapped by "
            "a tie; RestartingST2C cannot"
        )
    if facts.tolerance is not None and facts.tolerance < _SMALL_TOLERANCE:
        facts.warnings.append(
            f"the tolerance is only {facts.tolerance:.3g}: if the truth lies further than that from the class, regret "
            "can be linear, and a finer class tolerates less"
        )
    if 0 < arriving < 1:
        facts.warnings.append(
            f"up to {1 - arriving:.1%} of the rewards never arrive. RestartingST2C takes those to be still in flight, "
            "so each wrong hypothesis multiplies the time spent, and its rounds to reject a model are no bound"
        )
    if not facts.unique_optima:
        facts.warnings.append("some model has more than one best decision; the agents play the first")
    if verdict := _obstacle(family, delays, used, arriving):
        advice = (
            "Have rewards arrive one by one, with a delay that depends on neither the reward nor the context."
        )
        return replace(facts, verdict=verdict, delay_proof=False, advice=[advice])
    return replace(
        facts,
        verdict="yes: every wrong decision gives itself away in its own anonymous rewards (κ > 0), so regret can stay "
        "bounded under any delay that does not depend on the reward or the context, known or not.",
        advice=["Use RestartingST2C: it needs no delay model, and lacks the paper's ST2C's heavy tail."],
    )


def _verdict_on_outside_truth(facts: Audit, family: ModelClass, problem: Problem, fallback: str) -> Audit:
    """Revise the verdict in `facts` for a `problem` whose true means are not among the models of `family`."""
    bins = family.edges if family.noise == "gaussian" else None
    means = problem.means[None, ..., 0]
    truth = ModelClass(means, family.weights, family.noise, family.sigma or 0.5, bins, family.transitions)
    laws = np.array([truth.law(decision)[0] for decision in family.decisions])
    distances = np.abs(family.laws - laws).sum(axis=-1).max(axis=-1) / 2
    agrees = (family.decisions[family.decision_of] == truth.decisions[0]).all(axis=1)
    distance = distances[agrees].min(initial=math.inf)
    finding = f"the stated truth lies {distance:.3g} from the nearest model with its best decision"
    if not agrees.any():
        finding = "no model has the stated truth's best decision"
    if not facts.delay_proof or distance < (facts.tolerance or 0):
        return replace(facts, warnings=[*facts.warnings, finding])
    verdict = f"unproven: κ > 0, but {finding}, which is beyond the tolerance. Regret can then be linear."
    return replace(
        facts,
        verdict=verdict,
        delay_proof=False,
        advice=["Add models nearer to the truth, and audit again.", fallback],
    )


def _obstacle(
    family: ModelClass, delays: list[DelayModel], used: list[set[Delay]], arriving: float
) -> str | None:
    """Return a verdict that says why κ > 0 is not enough under these `delays`, or None if it is enough.

    `used` has, for each delay, the distributions of the actions that some model plays. `arriving` is the least share
    of those actions' rewards that ever arrive.
    """
    if arriving == 0:
        return "no: some action's rewards never arrive, so a hypothesis that plays it is never tested."
    if any(isinstance(law, ByReward) and law.low != law.high for laws in used for law in laws):
        return "unproven: κ > 0, but the delay depends on the reward, which biases what arrives."
    if family.means.shape[1] > 1 and any(len(laws) > 1 for laws in used):
        return "unproven: κ > 0, but the delay differs between actions, so contexts may not arrive in known shares."
    if any(model.mode == "aggregated" for model in delays):
        return "unproven: κ > 0, but only the sum of each round's rewards is seen, and ST2C needs them apart."
    return None
