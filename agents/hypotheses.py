"""What both forms of ST2C share: a hypothesis in a finite class, and a histogram of arrivals."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from agents.driver import KernelAgent, need_arrivals
from agents.kernels import Turn, play_choice
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_envs.compiled import kernel
from seqtask_envs.models import ModelClass
from seqtask_envs.streams import STRIDE, mix, uniform
from seqtask_envs.task import Source, Task, tasks_of
from seqtask_envs.theory.informativeness import cross_informativeness

_MARGIN = 1e-6


class Belief(NamedTuple):
    log_laws: Floats  # [decision][model][bin]
    decisions: Ints  # [decision][context]
    decision_of: Ints  # [model]
    edges: Floats
    bound: float  # c: one arrival moves a log-likelihood ratio by at most this
    last_stage: int  # the first context of a round's last step
    rounds: Floats  # [1]
    hypothesis: Ints  # [lane]
    moves: Ints  # [context][lane]: the hypothesis's decision
    histogram: Floats  # [bin][lane]
    slack: Floats  # [lane]: a lower bound on the distance to the threshold; no test is needed above 0


@kernel
def follow(belief: Belief, group: int, out: Floats) -> None:
    play_choice(belief.moves[group], out)


@kernel
def absorb(belief: Belief, turn: Turn) -> bool:
    """Bin the arrivals. Returns whether this step ends a round, which in an MDP is an episode."""
    if turn.groups[0] < belief.last_stage:
        return False
    belief.rounds[0] += 1
    for arrival in range(turn.arrived[0]):
        lane, place = np.uint64(turn.arrival_lanes[arrival]), np.uint64(0)
        for edge in range(belief.edges.size):
            place += np.uint64(turn.arrival_rewards[arrival] > belief.edges[edge])
        belief.histogram[place, lane] += 1
        belief.slack[lane] -= belief.bound + _MARGIN
    return True


@kernel
def log_ratio(belief: Belief, lane: int, model: int) -> float:
    """The evidence for `model` against the hypothesis, as if every arrival came from its decision."""
    own = belief.hypothesis[lane]
    logs, total = belief.log_laws[belief.decision_of[own]], 0.0
    for place in range(logs.shape[1]):
        total += belief.histogram[place, lane] * (logs[model, place] - logs[own, place])
    return total


@kernel
def adopt(belief: Belief, lane: int, model: int) -> None:
    belief.hypothesis[lane] = model
    for context in range(belief.moves.shape[0]):
        belief.moves[context, lane] = belief.decisions[belief.decision_of[model], context]


@kernel
def count_arrivals(belief: Belief, lane: int) -> float:
    total = 0.0
    for place in range(belief.histogram.shape[0]):
        total += belief.histogram[place, lane]
    return total


def class_of(name: str, task: Task, models: Any) -> ModelClass:
    """The task's model class, or the given one."""
    if models is None:
        models = task.models
    if models is None:
        raise InputError(f"{name} needs a finite model class: use an env that has one, or pass models=...")
    if not isinstance(models, ModelClass):
        models = ModelClass(models, None, "gaussian" if task.sigma else "bernoulli", task.sigma or 0.5)
    if models.means.shape[1:] != (task.n_groups, task.n_actions):
        raise InputError(
            f"models must cover the {task.n_groups} observations and {task.n_actions} actions of the task"
        )
    assert isinstance(models, ModelClass)
    return models


class HypothesisAgent(KernelAgent):
    """Plays the decision that is best under one model of a finite class, until a test rejects it.

    Args:
        start: The index of the first hypothesis; by default a random one.
        models: A `ModelClass` or means `[model][action]`, if the task has none.
    """

    def __init__(
        self, env: Source, start: int | None = None, seed: int | None = None, models: Any = None
    ) -> None:
        name, tasks = type(self).__name__, tasks_of(env)[0]
        self._models = family = class_of(name, tasks[0], models)
        for task in tasks:
            need_arrivals(name, task)
            if not (task.allowed.all() and task.same_reward_and_groups(tasks[0])):
                raise InputError(
                    f"{name} needs every action allowed, and one reward and policy class throughout"
                )
        self._first = None if start is None else checks.index("start", start, len(family))
        self._possible = family.laws.max(axis=(0, 1)) > 0
        kappa, truth, hypothesis = cross_informativeness(family)
        if kappa == 0:
            warnings.warn(
                f"kappa = 0: if model {truth} is true, the rewards of model {hypothesis}'s decision look just "
                f"as model {hypothesis} predicts, so {name} may never leave it. `seqtask audit` says more.",
                stacklevel=2,
            )
        super().__init__(env, seed)

    def _belief(self, lanes: int) -> Belief:
        family = self._models
        hypothesis = (uniform(mix(self._streams) - STRIDE) * len(family)).astype(np.int64)
        if self._first is not None:
            hypothesis[:] = self._first
        return Belief(
            np.ascontiguousarray(family.log_laws.swapaxes(0, 1)),
            family.decisions,
            family.decision_of,
            family.edges,
            family.log_ratio_bound,
            family.means.shape[1] - len(family.weights),
            np.zeros(1),
            hypothesis,
            np.ascontiguousarray(family.decisions[family.decision_of[hypothesis]].T),
            np.zeros((family.edges.size + 1, lanes)),
            np.zeros(lanes),
        )

    @property
    def hypothesis(self) -> int:
        """The index of the model that the agent now holds."""
        return int(self._state.belief.hypothesis[0])

    def _check(self, arrivals: Any) -> None:
        if self._models.noise == "bernoulli":
            for reward in arrivals:
                if not (
                    reward % 1 == 0 and 0 <= reward < self._possible.size and self._possible[int(reward)]
                ):
                    raise InputError(f"the arrival {reward:g} is impossible under every model of the class")
