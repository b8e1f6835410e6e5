"""Auditing an env, or each setting of an experiment."""

from dataclasses import replace

import gymnasium as gym

from seqtask_envs import theory
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env
from seqtask_envs.theory.informativeness import MAX_COMPARISONS
from seqtask_lab.auditing import verdicts
from seqtask_lab.auditing.findings import Audit
from seqtask_lab.experiments import schema
from seqtask_lab.experiments.bounds import graves_lai_of, holds_truth, is_steady, truth_of
from seqtask_lab.experiments.building import build_env
from seqtask_lab.experiments.settings import Setting, expand
from seqtask_lab.experiments.user_code import UserFiles
from wrappers.core.stack import delay_layers, own_env


def audit(problem: Env | schema.Source) -> Audit:
    """Audit an env, or the env of an experiment: a file, a study's name or a dict. Agents are not needed.

    Example:
        >>> audit({"env": {"id": "StructuredBandit-v0", "models": [[0.7, 0.4], [0.3, 0.6]]}}).delay_proof
        True
    """
    if isinstance(problem, gym.Env):
        return _audit(problem)
    experiment, file = schema.load(problem)
    if experiment.prior is not None:
        raise InputError(
            "prior: an audit needs one problem, and this draws one for each replicate; leave it out"
        )
    user_files = UserFiles(file)
    audits = {}
    for setting in expand(experiment):
        name = _name(setting)
        if name not in audits:
            env = build_env(setting.env, setting.wrappers, user_files)
            audits[name] = replace(_audit(env), setting=name)
    hardest = min(audits.values(), key=lambda each: (each.delay_proof, each.kappa))
    return replace(hardest, settings=list(audits.values())) if len(audits) > 1 else hardest


def _name(setting: Setting) -> str:
    """From the labels that change the env."""
    labels = {key: value for key, value in setting.labels.items() if not key.startswith("agents.")}
    return ", ".join(str(value) if key == "case" else f"{key} = {value}" for key, value in labels.items())


def _audit(env: Env) -> Audit:
    if (holder := own_env(env)) is None:
        raise InputError("env: an audit needs a seqtask env, whose problem is known")
    schedule = holder.schedule
    task = schedule.tasks[0]
    constant = graves_lai_of(schedule)
    fallback = verdicts.without_a_class(env)
    if task.models is None:
        is_linear = task.features is not None or task.n_features > 0
        return (
            verdicts.classless(fallback, task.features is not None)
            if is_linear
            else verdicts.unstructured(constant, fallback)
        )
    if not is_steady(schedule) or task.weights is None or task.weights.tolist() != [1]:
        raise InputError(
            "env: an audit needs one task and one outcome law throughout, with every action allowed"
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
        return verdicts.blind(facts, family, truth, hypothesis, truth_of(schedule), fallback)
    delays = [layer.delay_model for layer in delay_layers(env)]
    facts = verdicts.informative(facts, family, delays, schedule.online_rounds)
    return (
        facts if holds_truth(schedule) else verdicts.misspecified(facts, family, schedule.problem, fallback)
    )
