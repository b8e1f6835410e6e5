"""The rows that an agent keeps behind `act` and `observe`, so that each task can start from them."""

from agents.core.replay import Carrier
from agents.core.task_states import TaskStates
from seqtask_envs.model.info_keys import OWN_ENV
from seqtask_envs.model.recorder import Recorder
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import WHOLE_OBSERVATION, Info


class History:
    def __init__(self, states: TaskStates) -> None:
        task = states.tasks[0]
        reads_features = task.n_features and states.innermost.algorithm.traits.reads == "features"
        self._tasks = states.tasks
        self._recorder = Recorder(
            task.n_actions, OWN_ENV.without("action"), task.observation_space if reads_features else None
        )
        self._carrier = Carrier(states)
        self._needed = ["outcome"]
        if any(each.n_groups < each.n_contexts for each in states.tasks):
            self._needed.append("context")
        if reads_features and any(len(each.columns) < each.n_features for each in states.tasks):
            self._needed.append(WHOLE_OBSERVATION)

    def check(self, info: Info) -> None:
        for key in self._needed:
            if key not in info:
                raise InputError(f"a warm start scores each round again, so observe needs info[{key!r}]")
        if "context" in info and self._tasks[0].n_contexts > 1:
            checks.index('info["context"]', info["context"], self._tasks[0].n_contexts)

    def add(
        self,
        group: int,
        features: Floats | None,
        action: int,
        probabilities: Floats | None,
        reward: float,
        info: Info,
    ) -> None:
        self._recorder.add(group, action, probabilities, reward, info, features)

    def catch_up(self) -> None:
        self._carrier.catch_up(lambda: [self._recorder.log()])
