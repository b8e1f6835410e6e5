"""Experiments, studies, and work on logs. Each name loads on first use, so the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

from seqtask_lab.support.shadowing import refuse_shadows

if TYPE_CHECKING:
    from seqtask_lab.auditing.auditor import audit
    from seqtask_lab.auditing.findings import Audit
    from seqtask_lab.data.keywords import Reading
    from seqtask_lab.data.log_files import load_log, save_log
    from seqtask_lab.data.minari_export import export_minari
    from seqtask_lab.data.policies import save_policy
    from seqtask_lab.data.trial import simulated_series, simulated_trial
    from seqtask_lab.experiments.figure_options import FigureOptions
    from seqtask_lab.experiments.result import Result, load_result
    from seqtask_lab.experiments.runner import run
    from seqtask_lab.inference.evaluated import Evaluation
    from seqtask_lab.inference.evaluation import evaluate
    from seqtask_lab.inference.lag_findings import Effect, Lags
    from seqtask_lab.inference.lags import lags
    from seqtask_lab.inference.learned import Learned
    from seqtask_lab.inference.learning import learn
    from seqtask_lab.planning.plan import Plan
    from seqtask_lab.planning.planner import plan
    from seqtask_lab.report.reproduction import reproduce

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "Effect",
    "Evaluation",
    "FigureOptions",
    "Lags",
    "Learned",
    "Plan",
    "Reading",
    "Result",
    "audit",
    "evaluate",
    "export_minari",
    "lags",
    "learn",
    "load_log",
    "load_result",
    "plan",
    "reproduce",
    "run",
    "save_log",
    "save_policy",
    "simulated_series",
    "simulated_trial",
]

_EXPORTS = {
    "Audit": "auditing.findings",
    "Effect": "inference.lag_findings",
    "Evaluation": "inference.evaluated",
    "FigureOptions": "experiments.figure_options",
    "Lags": "inference.lag_findings",
    "Learned": "inference.learned",
    "Plan": "planning.plan",
    "Reading": "data.keywords",
    "Result": "experiments.result",
    "audit": "auditing.auditor",
    "evaluate": "inference.evaluation",
    "export_minari": "data.minari_export",
    "lags": "inference.lags",
    "simulated_series": "data.trial",
    "learn": "inference.learning",
    "load_log": "data.log_files",
    "load_result": "experiments.result",
    "plan": "planning.planner",
    "reproduce": "report.reproduction",
    "run": "experiments.runner",
    "save_log": "data.log_files",
    "save_policy": "data.policies",
    "simulated_trial": "data.trial",
}


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    refuse_shadows()
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
