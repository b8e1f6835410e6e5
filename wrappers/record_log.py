"""Records a run as a `Log`."""

from typing import Any

import gymnasium as gym

from seqtask_envs import checks
from seqtask_envs.log import Log, Recorder
from seqtask_envs.task import is_index, task_from_spaces
from wrappers.stack import Wrapper


class RecordLog(Wrapper):
    """Records every step, across episodes, as an agent outside it could see them.

    Probabilities are recorded if an agent was given to `watch`, or if `record_probabilities` was called before
    the step. Otherwise they are NaN.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._n_actions, self._indexed = task_from_spaces(env).n_actions, is_index(env.observation_space)
        self._recorder = Recorder(self._n_actions)
        self._agent: Any = None
        self._chances: Any = None
        self._seen: Any = None

    @property
    def log(self) -> Log:
        return self._recorder.log()

    def clear(self) -> None:
        self._recorder = Recorder(self._n_actions)

    def watch(self, agent: Any) -> None:
        """Ask `agent.probabilities(observation)` at each step, before the agent has learnt from it."""
        self._agent = agent

    def record_probabilities(self, probabilities: Any) -> None:
        """Give the law of the next step's action."""
        self._chances = checks.distribution("probabilities", probabilities, "action", length=self._n_actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._seen, info = self.env.reset(seed=seed, options=options)
        self._recorder.end_episode()
        return self._seen, info

    def step(self, action: Any) -> Any:
        action, chances = checks.index("action", action, self._n_actions), self._chances
        if chances is None and self._seen is not None and hasattr(self._agent, "probabilities"):
            chances = self._agent.probabilities(self._seen)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._recorder.add(self._seen if self._indexed else 0, action, chances, float(reward), info)
        self._seen, self._chances = observation, None
        return observation, reward, terminated, truncated, info
