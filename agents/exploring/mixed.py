"""Uniform exploration mixed into any agent (Xu, Zhang and Murphy, 2024, Theorem 2).

    π(a) = (1 − α_t) · base(a) + α_t / K,    α_t = min(1, alpha · t^(−decay)) up to round `until`

The base agent learns from the exploring rounds too.
"""

from typing import NamedTuple

import numpy as np

from agents.core import Query, State, Step
from agents.core.bridge import PythonState
from agents.core.compiled_agent import AgentWrapper
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import Agent, choose_by_arguments, source_of_tasks
from agents.core.kernels import count_allowed
from agents.episodic.fixed_plans import as_episodic
from agents.episodic.mixing import MixedEpisodes, MixedSteps
from agents.exploring.turn_taking import TurnTaking
from agents.shared.exploration_rate import Alpha, ExplorationRate, decayed
from agents.standard.fixed import Uniform
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, has_indexed_actions
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats


class Decay(NamedTuple):
    """The exploration rate α as it decays over the rounds, with `choose` and `learn` so that it runs as a `State`."""

    alpha: Floats  # [1]
    rounds: Floats  # [1]
    first: Floats  # [1]: α before any decay
    power: float
    until: float

    def choose(self, query: Query, out: Floats) -> None:
        """Set `alpha` to that of the coming round. `query` and `out` are not used."""
        self.alpha[0] = decayed(self.first[0], self.rounds[0] + 1.0, self.power, self.until)

    def learn(self, step: Step) -> None:
        """Count the round of `step`."""
        self.rounds[0] += 1


class CalledDecay(PythonState):
    """An exploration `rate` under `task` that the user's Python function gives for each round, around a `decay`."""

    def __init__(self, rate: ExplorationRate, task: Task, decay: Decay) -> None:
        self._rate = rate
        self._task = task
        self._decay = decay

    def choose(self, query: Query, out: Floats) -> None:
        """Set `alpha` from the function's value at the coming round. `query` and `out` are not used."""
        self._decay.first[0] = self._rate.undecayed(self._task, int(self._decay.rounds[0]) + 1)
        self._decay.choose(query, out)

    def learn(self, step: Step) -> None:
        """Count the round of `step`."""
        self._decay.learn(step)


class MixedState(NamedTuple):
    """The state of `MixedExploration`: the wrapped agent's state, and the schedule of the exploration rate α."""

    base: State
    decay: State
    alpha: Floats  # [1]

    def choose(self, query: Query, out: Floats) -> None:
        """Write to `out` the mixture of the base's probabilities and uniform ones."""
        self.decay.choose(query, out)
        self.base.choose(query, out)
        alpha = self.alpha[0]
        shares = query.scratch[0]
        count_allowed(query.allowed, shares)
        for lane in range(shares.size):
            shares[lane] = alpha / shares[lane]
        for action in range(out.shape[0]):
            for lane in range(shares.size):
                extra = shares[lane] if query.allowed[action, lane] else 0.0
                out[action, lane] = (1.0 - alpha) * out[action, lane] + extra

    def learn(self, step: Step) -> None:
        """Count the round, and pass `step` on to the base."""
        self.decay.learn(step)
        self.base.learn(step)


class MixedExploration(AgentWrapper):
    """Plays uniformly with the probability α, and otherwise follows `base`.

    By step, the logged propensity is that of the mixture, whichever part acted. By episode, it is that of the part
    whose episode it is. Around an `EpisodicAgent`, or by episode, a round is an episode. It takes any
    action space that `Uniform` takes, but states probabilities only for `Discrete` actions from 0.

    Args:
        base: The agent to go around: a bundled one or your own.
        alpha: A number; `"paper"` for the three-regime rule of Xu, Zhang and Murphy (2024); or a function of the round,
            which counts from 1.
        seed: Seeds the actions. By default it is the base's seed.
        per: Whether each `"step"` is uniform with the probability α, or each whole `"episode"`.
        decay: With it, α in round t is min(1, alpha · t^(−decay)), and `alpha` may exceed 1.
        until: The last round that explores. By default every round does.
        env: An env or a `Task`. It is needed only if `base` is a plain Python agent without a `task` or `env`
            attribute.

    Example:
        >>> from agents import FixedPolicy
        >>> MixedExploration(FixedPolicy(Task(n_actions=2), 0), alpha=0.5).probabilities(0).tolist()
        [0.75, 0.25]
    """

    def __init__(
        self,
        base: Agent,
        alpha: Alpha = 0.1,
        seed: int | None = None,
        *,
        per: str = "step",
        decay: float = 0.0,
        until: int | None = None,
        env: Source | None = None,
    ) -> None:
        checks.choice("per", per, ("step",))  # a subclass gets no other implementation
        self._rate = ExplorationRate(alpha, decay, until)
        super().__init__(base, seed, env)

    def start(self, task: Task, replicates: int) -> MixedState:
        """Return the schedule of α around the base's state for `task`, with one lane for each of the `replicates`."""
        rate = self._rate
        decay = Decay(
            alpha=np.zeros(1), rounds=np.zeros(1), first=np.zeros(1), power=rate.power, until=rate.until
        )
        if callable(rate.alpha):
            return MixedState(self.base_state, CalledDecay(rate, task, decay), decay.alpha)
        decay.first[0] = rate.undecayed(task, 1)
        return MixedState(self.base_state, decay, decay.alpha)


def _other_form(
    base: Agent, alpha: Alpha, seed: int | None, per: str, decay: float, until: int | None, env: Source | None
) -> Agent | None:
    """Return what `MixedExploration` is with these arguments, if its rounds are episodes or its actions not indices."""
    rate = ExplorationRate(alpha, decay, until)
    checks.choice("per", per, ("step", "episode"))
    source = source_of_tasks(base, env)
    if not has_indexed_actions(source):
        return TurnTaking(base, Uniform, rate, seed, source, per)
    if per == "step":
        return MixedSteps(base, rate, seed) if isinstance(base, EpisodicAgent) and as_episodic(base) else None
    if planning := as_episodic(base):
        return MixedEpisodes(planning, rate, seed)
    return TurnTaking(base, Uniform, rate, seed, source)


choose_by_arguments(MixedExploration, _other_form)
