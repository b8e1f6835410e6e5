from . import delays as delays
from . import theory as theory
from .engine.base_env import BanditEnv as BanditEnv
from .engine.scored_env import ScoredEnv as ScoredEnv
from .engine.scored_env import unwrap as unwrap
from .model.log import Log as Log
from .model.model_class import ModelClass as ModelClass
from .model.task import Task as Task
from .scoring.finite_mdps import ExactScores as ExactScores
from .support.checks import InputError as InputError

ENVS: dict[str, str]
