"""What the single, vector and Stable-Baselines3 forms of `InferredReward` share: when to fit, and what to pay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.delays.delay_model import Lateness
from seqtask_envs.model.relabelling import PAID, RECORD, SCORE, VERSION
from seqtask_envs.model.stacks import StackInfo
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.atomic_files import PathLike
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Layer, Observation, Space, layers
from wrappers.reward_fit.features import NUMBERS
from wrappers.reward_fit.fit import RewardFit, fit_rewards
from wrappers.reward_fit.held_out import HeldOutCheck
from wrappers.reward_fit.history import History, Step
from wrappers.reward_fit.inputs import FeatureFunction, StepInputs
from wrappers.reward_fit.remainder import Advances
from wrappers.reward_fit.storage import read_fit, write_fit

WINDOW = 50_000
FIRST_FIT = 600
_GROWTH = 10**0.1 - 1  # ten fits for each tenfold of steps, until the window is full
_FEW_ROUNDS = 20  # up to so many bags or episodes, each tells so much that it brings a fit at once
_MOST_STEPS = 250_000
_MOST_NUMBERS = 100_000_000  # in the window
_ARRIVED, _WITH_REMAINDER = -2, -1  # the columns of a step's record that follow its inputs


def kind_of_lateness(stack: StackInfo) -> Lateness:
    """Return the one kind of lateness that stands for all the delays and bags in `stack`."""
    if stack.lateness is None:
        raise InputError("the envs differ in their kinds of delay or bag, so they cannot share one fit")
    kinds = [kind for kind in stack.lateness if not kind.instant]
    if not kinds:
        raise InputError(
            "InferredReward found nothing late inside it: it goes outside a delay or a bag, as in "
            "InferredReward(DelayedReward(env, delay)) or InferredReward(BaggedReward(env))"
        )
    stack.require_single_steps("InferredReward")
    if len(kinds) == 1 and kinds[0].unit != "step":
        kind = kinds[0]._replace(on_end="carry") if kinds[0].unit == "episode" else kinds[0]
    else:  # delays add up, and waiting in a bag is then taken for one more delay
        on_end = next(end for end in ("carry", "drop", "flush") if any(kind.on_end == end for kind in kinds))
        kind = kinds[0]._replace(unit="step", on_end=on_end, every=None)
    counted = all(
        each.mode != "aggregated" and (each.instant or each.unit == kind.unit) for each in stack.lateness
    )
    return kind._replace(mode="anonymous" if counted else "aggregated")


def require_steady_rewards(env: Layer) -> None:
    """Raise `InputError` if a wrapper between `env`'s outside and its delay keeps changing what a reward is worth."""
    for layer in layers(env):
        if vars(layer).get("delay_model") is not None:
            return
        if isinstance(
            layer, InferenceMixin | gym.wrappers.NormalizeReward | gym.wrappers.vector.NormalizeReward
        ):
            raise InputError(
                f"{type(layer).__name__} keeps changing what the rewards that arrive are worth, so they cannot be "
                "fitted through it. Put InferredReward directly around the delay, once, and any normalising outside it"
            )


@dataclass
class _TaskFit:
    """What is known of one task's reward. `checked` and `due` count that task's steps."""

    history: History | None = None
    fit: RewardFit | None = None
    check: HeldOutCheck = field(default_factory=HeldOutCheck)
    checked: int = 0
    due: int = FIRST_FIT

    @property
    def fit_in_use(self) -> RewardFit | None:
        """The latest fit, if it has passed its check."""
        return self.fit if self.check.passed else None


@dataclass
class _Progress:
    """Where one env stands: the steps of its episode so far, its last task, and whether rewards may be in flight."""

    in_episode: int = 0
    task: int = 0
    continues: bool = False
    advances: Advances = field(default_factory=Advances)


class InferenceMixin:
    """The part of `InferredReward` that is the same for one env and for many.

    Attributes:
        reward_version: A number that rises whenever `relabel` may answer differently.
    """

    def _start_inferring(
        self, spaces: tuple[Space, Space], count: int, features: FeatureFunction | None, window: int
    ) -> None:
        self._window = checks.integer("window", window, FIRST_FIT, _MOST_STEPS)
        self._inputs = StepInputs(*spaces, features)
        self._check_size()
        self._progress = [_Progress() for _ in range(count)]
        self._task = 0
        self._fits = {0: _TaskFit()}
        self.reward_version = 0

    def _check_size(self) -> None:
        checks.size("window: the steps kept", self._window * (self._inputs.width or 1), _MOST_NUMBERS)

    def _inspect(self, stack: StackInfo) -> None:
        """Find the kind of lateness inside, and what may be read from `info`."""
        self._kind = kind_of_lateness(stack)
        self._has_tasks = "task" in stack.keys

    def _note_reset(self, env: int, seeded: bool) -> None:
        """Note that the env with the index `env` starts an episode. If it was `seeded`, nothing is in flight."""
        progress = self._progress[env]
        progress.in_episode = 0
        progress.continues &= self._kind.on_end == "carry" and not seeded

    def _infer(self, steps: dict[int, tuple[Floats, float, bool, Info]]) -> tuple[Floats, list[Info]]:
        """Take a step of some envs, and return the reward and the new entries of `info` for each.

        `steps` maps each env's index to the step's inputs, what arrived, whether it ended an episode, and its `info`.
        """
        taken, endings = [], []
        for env, (inputs, arrived, ended, info) in steps.items():
            task = int(info.get("task", 0)) if self._has_tasks else 0
            taken.append(
                Step(inputs, checks.reward("the env's reward", arrived), info.get("arrivals", ()), ended)
            )
            endings.append(self._record(env, task, taken[-1]))
        envs = [self._progress[env] for env in steps]
        tasks = [progress.task for progress in envs]
        if tasks and self._task not in tasks:
            self._task = tasks[0]
            self.reward_version += 1
        records = [np.append(step.inputs, [step.arrived, step.arrived]) for step in taken]
        rewards = np.array([step.arrived for step in taken])
        for task in set(tasks):
            self._refit_if_due(self._fits[task])
            fit = self._fits[task].fit_in_use
            chosen = [place for place, own in enumerate(tasks) if own == task]
            if fit is None:
                for place in chosen:
                    envs[place].advances = Advances()
                continue
            predictions = fit.predict(np.array([taken[place].inputs for place in chosen]))
            # Where each step's reward is counted, the luck in how many arrive is no part of the remainder.
            worth = fit.mean * (self._kind.unit == "step" and self._kind.mode != "aggregated")
            for place, predicted in zip(chosen, predictions.tolist(), strict=True):
                expected = envs[place].advances.settle(predicted - worth, fit.lags, *endings[place])
                records[place][_WITH_REMAINDER] += predicted - expected - worth * len(taken[place].arrivals)
                rewards[place] = records[place][_WITH_REMAINDER] if fit.pays_remainder else predicted
        shared = {VERSION: self.reward_version, SCORE: self.held_out_score or 0.0}
        return rewards, [
            {"arrived_reward": float(record[_ARRIVED]), PAID: reward, RECORD: record, **shared}
            for record, reward in zip(records, rewards.tolist(), strict=True)
        ]

    def _record(self, env: int, task: int, step: Step) -> tuple[bool, bool]:
        """Add the `step` of `env` to the history of its `task`, and return what `History.add` does."""
        known = self._fits.get(task) or self._fits.setdefault(task, _TaskFit())
        if known.history is None:
            self._check_size()
            known.history = History(self._kind, self._window, step.inputs.size)
        progress = self._progress[env]
        if task != progress.task:
            known.history.interrupt(env)
        ending = known.history.add(env, step, progress.in_episode, progress.continues)
        advances = progress.advances if progress.continues and task == progress.task else Advances()
        self._progress[env] = _Progress(progress.in_episode + 1, task, True, advances)
        if ending[0] and known.history.closed <= _FEW_ROUNDS:
            known.due = FIRST_FIT
        if step.ended:
            self._note_reset(env, seeded=False)
        return ending

    def _refit_if_due(self, known: _TaskFit) -> None:
        """Check the last fit on what has arrived since, and then fit again, each time that the steps have grown."""
        history = known.history
        if history is None or history.total < known.due:
            return
        known.due = history.total + math.ceil(_GROWTH * len(history))
        found = history.rounds(since=known.checked)
        if found is None:
            return
        inputs, rounds, new = found
        known.checked = history.total
        fit = known.fit
        if fit is not None:
            known.check.update(fit, inputs, rounds, new)
        # A loaded fit that passes is kept until there are as many steps as it was made from.
        if fit is None or not known.check.passed or len(history) >= min(fit.steps, self._window):
            known.fit = fit_rewards(inputs, rounds, self._inputs.layout, fit.lags if fit else None)
            known.check.cross_validate(inputs, rounds, self._inputs.layout)
        self.reward_version += 1

    @property
    def _present(self) -> _TaskFit:
        return self._fits[self._task]

    def _latest_fit(self) -> RewardFit:
        if self._present.fit is None:
            raise InputError(
                f"there is no fit yet: the first is made after {FIRST_FIT} steps, once a reward could have arrived"
            )
        return self._present.fit

    @property
    def is_inferring(self) -> bool:
        """Whether the fit has passed its check, so that `step` returns inferred rewards and not what arrived."""
        return self._present.check.passed

    @property
    def held_out_score(self) -> float | None:
        """How well fits have lately predicted arrivals that they were not fitted to; None before the first such check.

        It is the share of a constant reward's squared error that they removed: 1 is perfect, and 0 or less is useless.
        A random delay or a noisy reward keeps it below 1 even if the fit is exact.
        """
        return self._present.check.score

    def predict(
        self,
        observations: Observation,
        actions: Action,
        next_observations: Observation,
        terminated: ArrayLike | None = None,
    ) -> Floats:
        """Return the latest fit's reward for each of a batch of steps, whether or not that fit has passed its check.

        Args:
            observations: The observation that each step began with, as this wrapper returns them.
            actions: The action of each step, as this wrapper takes them.
            next_observations: The observation that each step led to.
            terminated: Whether each step terminated its episode; by default none did. `Discrete` observations need no
                flags, since the fit knows which states terminate.
        """
        return self._latest_fit().predict(
            self._inputs.rows(observations, actions, next_observations, terminated)
        )

    def relabel(self, records: Sequence[Floats] | Floats) -> Floats:
        """Return the rewards that `step` would now give to earlier steps, for a replay buffer.

        Args:
            records: Each step's `info["reward_record"]`, which holds what its reward is inferred from.
        """
        table = np.asarray(records, np.float64)
        if table.ndim != 2 or table.shape[1] - 2 != self._inputs.width:
            raise InputError(
                f'records must be rows of info["{RECORD}"] from this env, not of shape {table.shape}'
            )
        fit = self._present.fit_in_use
        if fit is None or fit.pays_remainder:
            return table[:, _WITH_REMAINDER if fit else _ARRIVED].copy()
        return fit.predict(table[:, :_ARRIVED])

    def save_fit(self, path: PathLike) -> None:
        """Write the latest fit and the result of its check to the file `path`. The window's steps are not saved."""
        write_fit(path, self._latest_fit(), self._present.check, self._task)

    def load_fit(self, path: PathLike) -> None:
        """Use the fit that `save_fit` wrote to `path`, for an env with the same spaces and the same `features`.

        If it had passed its check, its rewards are used at once. It is checked on new arrivals like any other. Under a
        `TaskSwitch`, it serves only the task under which it was saved.
        """
        fit, check, task = read_fit(path)
        width = NUMBERS + fit.features.scale.size
        if fit.features.layout != self._inputs.layout or self._inputs.width not in (None, width):
            raise InputError(
                f"{path} holds a fit for other spaces, or for other features, than this wrapper has"
            )
        self._inputs.width = width
        known = self._fits.setdefault(task, _TaskFit())
        if all(
            each.history is None for each in self._fits.values()
        ):  # no step has shown the task in force yet
            self._task = task
        known.fit, known.check = fit, check
        known.checked = known.history.total if known.history else 0
        self.reward_version += 1
