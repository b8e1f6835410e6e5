"""`Outcomes`: an outcome vector for any env, so that it can have a second task."""

import copy
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import replace

from numpy.typing import ArrayLike

from seqtask_envs.model.stacks import InfoWriter, StackInfo, only_resets_next
from seqtask_envs.scoring.published_models import PossibleSteps, outcomes_of_steps
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, index_count, layers
from wrappers.core.stack import Transition, Wrapper, delay_layers, own_env
from wrappers.task_switch import TaskSwitch

OutcomeFunction = Callable[[Observation, Action, Observation, float], ArrayLike]


class Outcomes(Wrapper, InfoWriter):
    """Puts an outcome vector in each step's `info["outcome"]`, from which a `TaskSwitch` outside makes its rewards.

    The env's own reward is left as it is. `RecordLog` keeps the outcomes, so a later task can score the log again.

    Args:
        env: Another library's env, with no delay and no `TaskSwitch` inside this wrapper.
        function: A function of `(observation, action, next_observation, reward)` that returns the same number of
            outcomes at every step; or its name, as `"module:function"`, which a saved spec or a file can hold.

    Example:
        >>> import gymnasium as gym
        >>> def two_goals(observation, action, next_observation, reward):
        ...     return reward, next_observation == 4
        >>> env = Outcomes(gym.make("FrozenLake-v1", is_slippery=False), two_goals)
        >>> observation, info = env.reset(seed=0)
        >>> env.step(1)[-1]["outcome"].tolist()
        [0.0, 1.0]
    """

    def __init__(self, env: Env, function: OutcomeFunction | str) -> None:
        super().__init__(env, function=function)
        if own_env(env) is not None:
            raise InputError(
                "Outcomes is for another library's env; a seqtask env draws its outcomes from its means"
            )
        if delay_layers(env) or any(isinstance(layer, TaskSwitch) for layer in layers(env)):
            raise InputError(
                "Outcomes must go inside any TaskSwitch and any delay, as in "
                "DelayedReward(TaskSwitch(Outcomes(env, function), ...), ...)"
            )
        self._function = _resolved(function)
        self._size: int | None = None
        self._observation: Observation = None

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what `info` holds outside this wrapper, given that it holds `inner` inside. For internal use.

        :meta private:
        """
        return replace(inner, keys=inner.keys | {"outcome"}, repeater="")

    def seqtask_rewrite(self, steps: PossibleSteps, index: int) -> PossibleSteps:
        """Return the possible `steps` of a finite env with their outcomes, whatever the task's `index`.

        :meta private:
        """
        trial = copy.copy(self)
        trial._function = copy.deepcopy(self._function)  # so that scoring leaves a callable object as it was
        return steps._replace(outcomes=outcomes_of_steps(trial._outcome, steps))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the env with `seed` and `options`."""
        self.look_outwards()
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = copy.deepcopy(observation)  # an env may write in its array again
        return observation, info

    def step(self, action: Action) -> Transition:
        """Play `action`, and return the step with its outcome vector in `info`."""
        if n_actions := index_count(self.action_space):
            action = checks.index("action", action, n_actions)
        self.count_step()
        only_resets = only_resets_next(self.env)
        taken = copy.copy(action)  # a wrapper may write in the array
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not only_resets:
            info = info | {"outcome": self._outcome(self._observation, taken, observation, reward)}  # type: ignore[arg-type]
        self._observation = copy.deepcopy(observation)
        return observation, reward, terminated, truncated, info  # type: ignore[return-value]

    def _outcome(
        self, observation: Observation, action: Action, following: Observation, reward: float
    ) -> Floats:
        """Call the user's function on one step, and check its answer."""
        answer = self._function(observation, action, following, reward)
        outcome = checks.rows("the answer of Outcomes' function", answer, "outcome")
        self._size = self._size or outcome.size
        if outcome.size != self._size:
            raise InputError(
                f"Outcomes' function gave {self._size} outcomes at first, and now gives {outcome.size}"
            )
        return outcome


def _resolved(function: object) -> OutcomeFunction:
    """Return the user's `function`, imported if it is given by name, once it is known to take a step."""
    if isinstance(function, str):
        try:
            function = pkgutil.resolve_name(function)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"function: {function!r} names no function, as module:function would ({error})"
            ) from None
    try:
        inspect.signature(function).bind(None, None, None, None)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(
            "function must take (observation, action, next_observation, reward) and return the outcomes, "
            f"not be {checks.brief(function)}"
        ) from None
    return function  # type: ignore[return-value]
