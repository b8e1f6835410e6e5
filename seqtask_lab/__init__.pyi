# The package's exports. Type checkers read this file, and so does lazy_loader when the package is imported.

from .auditing.auditor import Audit as Audit
from .auditing.auditor import audit as audit
from .benchmarking.result import BenchmarkResult as BenchmarkResult
from .benchmarking.result import load_benchmark as load_benchmark
from .benchmarking.runner import benchmark as benchmark
from .data.labelled_log import Reading as Reading
from .data.log_files import load_log as load_log
from .data.log_files import save_log as save_log
from .data.minari_export import export_minari as export_minari
from .data.policies import save_policy as save_policy
from .data.sources import simulated_series as simulated_series
from .data.sources import simulated_trial as simulated_trial
from .experiments.figures import FigureOptions as FigureOptions
from .experiments.grid_figure import plot_grid as plot_grid
from .experiments.result import Result as Result
from .experiments.result import load_result as load_result
from .experiments.runner import run as run
from .inference.evaluation import Evaluation as Evaluation
from .inference.evaluation import evaluate as evaluate
from .inference.lags import Effect as Effect
from .inference.lags import Lags as Lags
from .inference.lags import lags as lags
from .inference.learning import Learned as Learned
from .inference.learning import learn as learn
from .planning.planner import Plan as Plan
from .planning.planner import plan as plan
from .studies.reproduction import reproduce as reproduce

__version__: str
