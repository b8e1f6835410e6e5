"""The offline learner that fits a scikit-learn regressor on features."""

import copy
from collections.abc import Mapping

from agents.offline.learner import FeatureLearner, Fit, warnings_of_unplayed_actions
from agents.offline.ridge import RidgeLearner
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.feature_policies import GreedyPolicy, Regressor, check_regressor, fit_regressors
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.checks import needing


class RegressionLearner(FeatureLearner):
    """Learns a policy over features that is greedy in a scikit-learn regressor, fitted for each action.

    An action without rows is predicted to earn the mean of all the rows.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
        model: A scikit-learn regressor, which is copied, or a dict with its class as `kind` and its keywords. The
            default is a random forest.
        seed: The seed of the random numbers that `act` uses, and of each `random_state` in `model` that is None.
    """

    def __init__(
        self, env: Source, model: Regressor | Mapping[str, object] | None = None, seed: int | None = None
    ) -> None:
        super().__init__(env, seed)
        self.model = regressor_of(model)

    def learn(self, data: Dataset, task: Task) -> Fit:
        """Fit a copy of the model on each action's rows of `data`, and return the greedy policy for `task`."""
        if not task.columns:
            return RidgeLearner(task).learn(data, task)
        model = seeded_copy(self.model, self.seed)
        features = data.checked_features(task)
        fitted = fit_regressors(
            model, features, list(task.columns), data.actions, data.rewards, task.n_actions
        )
        return Fit(GreedyPolicy(fitted, task.allowed[0]), warnings=warnings_of_unplayed_actions(data, task))


def seeded_copy(model: Regressor, seed: int | None) -> Regressor:
    """Return a copy of `model` in which each `random_state` that is None comes from `seed`, if there is one."""
    model = copy.deepcopy(model)
    if seed is not None and hasattr(model, "get_params") and hasattr(model, "set_params"):
        unseeded = [
            key for key, value in model.get_params().items() if key.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    return model


def regressor_of(model: object) -> Regressor:
    """Return the regressor that the argument `model` stands for: None, a dict or a regressor."""
    if model is None:
        with needing("sklearn"):
            from sklearn.ensemble import RandomForestRegressor
        model = RandomForestRegressor(50, min_samples_leaf=10)
    if isinstance(model, Mapping) and callable(model.get("kind")):
        keywords = dict(model)
        model = checks.call("model", keywords.pop("kind"), **keywords)
    return check_regressor(model)
