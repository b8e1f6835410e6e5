"""An online agent joined to an offline learner (Xu, Zhang and Murphy, 2024, Definition 4)."""

import warnings
from typing import Any

import numpy as np

from agents.driver import KernelAgent, need_arrivals
from agents.interface import OBSERVED_FIRST, Agent, policy_of, probabilities_of
from agents.offline import OfflineLearner
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.log import Log, Recorder
from seqtask_envs.streams import seed_words
from seqtask_envs.task import Task, TaskSpec


class TwoPhaseAgent:
    """Runs `online` and keeps its log. When the env's last task begins, fits `offline` and follows it.

    If an episode ends before that, as in `TwoTaskOnline-v0`, `offline` is fitted then. The next episode
    goes back to `online`, and the log goes on growing. An unseeded `offline` takes its seed from `online`.
    """

    reads_action = True

    def __init__(self, online: Agent, offline: Any) -> None:
        if not isinstance(online, Agent):
            raise InputError(f"online must be an agent with act and observe, not {checks.brief(online)}")
        if not (isinstance(offline, Agent) and hasattr(offline, "fit")):
            raise InputError(
                f"offline must be a learner with fit, act and observe, not {checks.brief(offline)}"
            )
        self.online = online
        self.offline: Any = offline
        known = [agent for agent in (online, offline) if isinstance(agent, KernelAgent)]
        if not known:
            raise InputError("online or offline must be a bundled agent, so that the task is known")
        self._later: Task = known[-1]._tasks[-1]
        self.task: Task = known[0]._tasks[0]
        announced = max(getattr(offline, "_position", 0), *(len(agent._tasks) - 1 for agent in known))
        self._last_index = announced or 1  # if neither was told of a later task, the first change brings it
        need_arrivals("TwoPhaseAgent", self._later)
        if isinstance(offline, OfflineLearner):
            if offline._weighted or offline._augmented:
                offline._accept(self._later.feedback != "immediate", getattr(online, "_exact", True))
            if offline._seed is None and known[0]._seed is not None:
                offline._begin(seed_words(known[0]._seed + 2**64))
        self._recorder = Recorder(self._later.n_actions)
        self.deployed = self._held = self._ended = self._fitted = self._only_groups = False
        self._acted: tuple[Any, int, Floats | None] | None = None

    @property
    def log(self) -> Log:
        """The steps of the online phase."""
        return self._recorder.log()

    def deploy(self, task: Task | TaskSpec | None = None) -> None:
        """Fit `offline` now, and follow it from here on."""
        later = self._later if task is None else self._later.amend(task)
        if self._only_groups:
            self._need_no_finer(later)
        self._fit(later if task is None else task)
        self.deployed = self._held = True

    def _fit(self, task: Task | TaskSpec) -> None:
        self.offline.fit(self.log, task)
        self._fitted = True

    def _need_no_finer(self, later: Task) -> None:
        if np.unique([self.task.groups, later.groups], axis=1).shape[1] > self.task.n_groups:
            raise InputError(
                'the later task tells apart contexts that the observation does not, so pass info={"context": ...} '
                "to every observe"
            )

    def _context(self, seen: Any, info: dict[str, Any]) -> Any:
        """What to log if `info` has no context: the observation, or any context of the group that it names."""
        if "context" in info or self._later.n_contexts == 1:
            return 0
        if self.task.n_groups == self.task.n_contexts:
            return seen
        self._need_no_finer(self._later)
        self._only_groups = True
        return np.argmax(self.task.groups == (seen if self.task.n_groups > 1 else 0))

    @property
    def _deploys_next(self) -> bool:
        return self._held if self._ended else self.deployed

    def _under(self, index: int) -> Any:
        """The agent to score under a task."""
        if self._fitted and (self._held or index == self._last_index):
            return self.offline
        return self.online._under(index) if isinstance(self.online, KernelAgent) else self.online

    def probabilities(self, observation: Any) -> Floats | None:
        return probabilities_of(self.offline if self._deploys_next else self.online, observation)

    def policy(self) -> Floats | None:
        """The policy of the phase that is running; after an episode, the one that was learnt."""
        return policy_of(self.offline if self.deployed or self._ended else self.online)

    def act(self, observation: Any) -> int:
        self.deployed, self._ended = self._deploys_next, False
        agent = self.offline if self.deployed else self.online
        chances = None if self.deployed else probabilities_of(agent, observation)
        action = checks.index("action", agent.act(observation), self._later.n_actions)
        self._acted = observation, action, chances
        return action

    def observe(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: dict[str, Any] | None = None,
    ) -> None:
        if self._acted is None:
            raise InputError(OBSERVED_FIRST)
        (seen, action, chances), info = self._acted, info or {}
        ended, coming = terminated or truncated, info.get("next_task", 0)
        deploying = coming == self._last_index
        if self.deployed:
            self.offline.observe(observation, reward, terminated, truncated, info)
        else:
            context = self._context(seen, info)
            self.online.observe(observation, reward, terminated, truncated, info)
            self._recorder.add(context, action, chances, reward, info)
            if info.get("task") == self._last_index and not self._fitted:
                warnings.warn(
                    "the last task began with no online phase, so there is no log to learn from", stacklevel=2
                )
            if deploying or ended:
                self._fit(self._later)
        self._acted = None
        if ended:
            self._recorder.end_episode()
        self._ended = ended and not deploying
        self.deployed = self._held or deploying or (self.deployed and ended)
        if (
            not deploying
            and isinstance(self.online, KernelAgent)
            and self.online._index != coming < len(self.online._tasks)
        ):
            self.online.set_task(coming)
