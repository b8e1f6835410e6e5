"""One replicate in the Gymnasium loop, for any agent on any env."""

from typing import Any

import gymnasium as gym
import numpy as np

from agents.interface import probabilities_of
from agents.tallies import Tallies
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.log import Recorder
from seqtask_envs.regret import Scorer, policy_table
from seqtask_lab.simulation.compiled_run import Tick, is_transparent
from wrappers.stack import schedule_holder

MOST_GROUPS_ASKED = 16
_ROUNDS_PER_TICK = 256


class SteppedRun:
    """Regret is that of the agent's probabilities if it states them, and otherwise that of its actions.

    The probabilities are asked at every observation of a small bandit, and elsewhere only at the one seen.
    All three have the same mean. With an offline learner, the log is kept.
    """

    def __init__(self, env: gym.Env[Any, Any], agent: Any, learner: Any, seed: int, tick: Tick) -> None:
        self._env, self._agent, self._learner, self._tick = env, agent, learner, tick
        holder = schedule_holder(env)
        self._schedule = holder and holder.schedule
        self._asks = is_transparent(env)
        self._recorder = Recorder(self._schedule.tasks[0].n_actions) if learner else None
        self._observation = env.reset(seed=seed)[0]
        self._clock = self._until = 0
        self.regret, self.reward = np.zeros(1), np.zeros(1)

    def advance(self, stop: int) -> None:
        while self._clock < stop:
            rounds = min(stop - self._clock, _ROUNDS_PER_TICK)
            for _ in range(rounds):
                if self._schedule is None:
                    self._step()
                else:
                    self._round()
                self._clock += 1
            self._tick(rounds)

    def _step(self) -> tuple[Any, float, bool, dict[str, Any]]:
        action = self._agent.act(self._observation)
        self._observation, reward, terminated, truncated, info = self._env.step(action)
        self._agent.observe(self._observation, reward, terminated, truncated, info)
        self.reward[0] += reward
        if ended := terminated or truncated:
            self._observation = self._env.reset()[0]
        return action, float(reward), ended, info

    def _round(self) -> None:
        schedule = self._schedule
        if self._clock == self._until:
            self._scorer = Scorer(
                schedule.problem_at(self._clock), schedule.tasks[schedule.index_at(self._clock)]
            )
            self._until = schedule.next_change(self._clock)
        gaps, stages = self._scorer.gaps, schedule.problem.stages
        for _ in range(stages):
            chances = self._ask(self._observation) if self._asks else None
            regret = None
            if chances is not None and stages == 1 and len(gaps) <= MOST_GROUPS_ASKED:
                rows = [
                    chances if group == self._observation else self._ask(group) for group in range(len(gaps))
                ]
                regret = self._scorer.weights @ (np.array(rows) * gaps).sum(axis=1)
            action, reward, ended, info = self._step()
            if ended and self._clock + 1 < schedule.rounds:
                raise InputError("a wrapper ended the episode before the horizon, so regret cannot be scored")
            if regret is None:
                row = gaps[self._scorer.task.groups[info["context"]]]
                regret = row[info["action"]] if chances is None else chances @ row
            self.regret[0] += regret
            if self._recorder is not None:
                self._recorder.add(0, action, chances, reward, info)

    def _ask(self, observation: int) -> Floats | None:
        chances, actions = probabilities_of(self._agent, observation), self._scorer.task.n_actions
        if chances is None or (chances.shape == (actions,) and abs(chances.sum() - 1) < 1e-6):
            return chances
        return checks.distribution("the agent's probabilities", chances, "action", length=actions)

    def fitted(self) -> tuple[Floats, Tallies | None]:
        assert self._recorder is not None
        later = self._env.get_wrapper_attr("tasks")[-1]
        self._learner.fit(self._recorder.log(), later)
        return policy_table(self._learner, later)[None], getattr(self._learner, "_fitted", None)
