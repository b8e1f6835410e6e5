"""Running one replicate on one of seqtask's envs in the Gymnasium loop, and scoring its regret."""

from functools import partial

import numpy as np

from agents.core.episodic_agent import follower_of
from agents.core.interface import method_of
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.jit import Linked
from seqtask_envs.model.recorder import Recorder
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.scoring.regret import DRAWN, add_regret_of_answers, scorer_of
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation
from seqtask_lab.simulation.compiled_run import is_transparent
from seqtask_lab.simulation.run import PLAYED, scores_all_groups
from seqtask_lab.simulation.stepped_run import Replicate, SteppedRun
from wrappers.core.stack import own_env

_MOST_WAITING = 1 << 16  # probabilities that are yet to be scored


class ScoredRun(SteppedRun):
    """A `SteppedRun` on one of seqtask's envs, where a round is an episode if the env is an MDP.

    Regret is that of the agent's plans or probabilities if it states them, and otherwise that of its actions.

    Args:
        replicate: The env, the agent, and what to keep.
        later: The task under which the log will be scored.
        scoring: `"all"`, `"drawn"` or None, as in `scores_all_groups`; or `PLAYED`, to score only actions and plans.
    """

    def __init__(self, replicate: Replicate, later: Task, scoring: str | None) -> None:
        env, agent = replicate.env, replicate.agent
        own = own_env(env)
        assert own is not None
        self._schedule = own.schedule
        self._scoring = scoring
        self._mdp = own if isinstance(own, MDPEnv) else None
        # Another library's wrapper may change what an action or observation means.
        self._probabilities = method_of(agent, "probabilities") if is_transparent(env) else None
        self._follower = follower_of(agent) if is_transparent(env) else None
        self._scored_plans: tuple[Plans | None, float] = None, 0.0
        self._until = 0
        # Answers that are yet to be scored, with each one's context and group
        self._answers: list[list[float]] = []
        self._contexts: list[int] = []
        self._groups: list[int] = []
        describe_stack(env).require_single_steps("the experiment")
        # The log is in the env's own terms, whatever a wrapper makes of them.
        space = later.observation_space if later.n_features or self._mdp else None
        new_recorder = partial(Recorder, later.n_actions, space=space)
        super().__init__(replicate, new_recorder, guarded=not is_transparent(env))

    def _play(self, rounds: int) -> None:
        super()._play(rounds)
        self._score_answers()

    def _score_answers(self) -> None:
        """Add the regret of the probabilities that have been collected, all in one call."""
        if self._answers:
            contexts = np.array(self._contexts)[:, None].copy()
            policies = np.array(self._answers)[..., None].copy()
            Linked(
                add_regret_of_answers,
                self._totals,
                policies,
                contexts,
                np.array(self._groups),
                work=4 * policies.size,
            ).run(0)
            self._answers = []
            self._contexts = []
            self._groups = []

    def _enter(self, schedule: Schedule) -> None:
        self._score_answers()
        task = schedule.tasks[schedule.index_at(self._clock)]
        self._scorer = scorer = scorer_of(schedule.problem_at(self._clock), task)
        self._width = scorer.weights.size if scores_all_groups(self._scoring, task) else 0
        self._features = scorer.features if scorer.features.size else None
        self._n_actions = task.n_actions
        self._n_contexts = scorer.groups.size
        self._totals = scorer.totals(self.regret)
        self._until = schedule.next_change(self._clock)

    def _play_round(self) -> None:
        schedule = self._schedule
        if self._clock == self._until:
            self._enter(schedule)
        stages = schedule.problem.stages
        is_planned = self._score_plans()
        is_believed = not is_planned and self._scoring != PLAYED
        for stage in range(stages):
            probabilities = self._ask(self._observation) if self._records or is_believed else None
            scored = is_planned or (probabilities is not None and self._score_groups(stage, probabilities))
            action, reward, sequel, info = self._step()
            is_last = stage + 1 == stages if self._mdp else self._clock + 1 >= schedule.rounds
            if (sequel.terminated or sequel.truncated) and not is_last:
                raise InputError("a wrapper ended the episode before the horizon, so regret cannot be scored")
            if probabilities is not None and probabilities[action] == 0:
                raise InputError(
                    f"{type(self.agent).__name__} played action {action}, to which its `probabilities` gave no "
                    "chance; if `act` was changed, change that too, or have it return None"
                )
            if len(self._answers) * self._n_actions > _MOST_WAITING:
                self._score_answers()
            if not scored:
                self._score_drawn(probabilities if is_believed else None, info)
            if self._records and self._mdp:
                own_sequel = sequel._replace(observation=self._mdp.observation)
                self._recorder.add(0, action, probabilities, reward, info, info.get("context"), own_sequel)
            elif self._records:
                self._recorder.add(0, action, probabilities, reward, info)
            self._go_on(sequel, info)

    def _score_plans(self) -> bool:
        """Add the coming episode's regret if the agent plans it whole, and return whether it does."""
        if self._follower is None:
            return False
        plans = self._follower.plans()
        if plans is not self._scored_plans[0]:
            self._scored_plans = plans, self._scorer.regret_of(plans)
        self.regret[0] += self._scored_plans[1]
        return True

    def _ask(self, observation: Observation) -> list[float] | None:
        if self._probabilities is None or (answer := self._probabilities(observation)) is None:
            return None
        probabilities = np.asarray(answer, np.float64)
        values: list[float] = probabilities.tolist()
        if probabilities.shape == (self._n_actions,) and abs(sum(values) - 1) < 1e-6 and min(values) >= 0:
            return values
        checked = checks.distribution(
            "the agent's probabilities", probabilities, "action", length=self._n_actions
        )
        return list(checked.tolist())

    def _score_groups(self, stage: int, seen: list[float]) -> bool:
        """Collect the agent's probabilities for every group of a `stage`, and return whether it had them all."""
        groups = range(stage * self._width, (stage + 1) * self._width)
        answers = []
        for group in groups:
            if self._features is not None:
                answer = self._ask(self._features[group].copy())
            else:
                answer = seen if group == self._observation else self._ask(group)
            if answer is None:
                return False
            answers.append(answer)
        self._answers += answers
        self._contexts += [0] * self._width
        self._groups += groups
        return self._width > 0

    def _score_drawn(self, probabilities: list[float] | None, info: Info) -> None:
        """Collect the `probabilities` at the context that `info` names, or else the action that was played."""
        if "context" not in info or "action" not in info:
            raise InputError(
                'a wrapper has removed info["context"] or info["action"], so regret cannot be scored'
            )
        self._contexts.append(checks.index('info["context"]', info["context"], self._n_contexts))
        if probabilities is None:
            probabilities = [0.0] * self._n_actions
            probabilities[checks.index('info["action"]', info["action"], self._n_actions)] = 1.0
        self._answers.append(probabilities)
        self._groups.append(DRAWN)
