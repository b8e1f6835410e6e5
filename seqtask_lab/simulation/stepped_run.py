"""Running one replicate in the Gymnasium loop, which suits any agent and any env."""

import copy
from functools import partial

import numpy as np

from agents.core.episodic_agent import follower_of
from agents.core.interface import Agent, TaskAnnouncer, method_of
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.jit import Linked
from seqtask_envs.model.log import Log
from seqtask_envs.model.recorder import Recorder, StepResult
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.stacks import StackInfo, StepGuard, describe_stack, steps_taken
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.scoring.regret import DRAWN, add_regret_of_answers, scorer_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, Info, Observation, context_of
from seqtask_lab.simulation.compiled_run import is_transparent
from seqtask_lab.simulation.recording import CountFeed
from seqtask_lab.simulation.returns import Scorers
from seqtask_lab.simulation.run import Keeps, Tick, scores_all_groups
from wrappers.core.stack import own_env

_ROUNDS_PER_TICK = 256
_MOST_WAITING = 1 << 16  # probabilities that are yet to be scored


class SteppedRun:
    """A `Run` of one replicate in the Gymnasium loop.

    Regret is that of the agent's plans or probabilities if it states them, and otherwise that of its actions. On
    another library's MDP it is always that of the actions: the sum of V* − Q* over the steps, whose mean over an
    episode is that episode's regret.

    Args:
        env: The env, which this run resets and steps.
        task: The task that the agent was built from.
        agent: Any agent.
        later: The task under which the log will be scored.
        seed: Seeds the env.
        scoring: `"all"`, `"drawn"` or None, as in `scores_all_groups`.
        tick: Is told of the steps done.
        keeps: Whether to keep the pulls and the log.
        scorers: In a finite MDP whose model is known, the scorer of each task.
        feed: Counts the steps for the offline learner, if there is one that needs no log.

    Attributes:
        task_index: The index of the last step's task.
    """

    def __init__(
        self,
        env: Env,
        task: Task,
        agent: Agent,
        later: Task,
        seed: int,
        scoring: str | None,
        tick: Tick,
        keeps: Keeps,
        scorers: Scorers = (),
        feed: CountFeed | None = None,
    ) -> None:
        self._env = env
        self.agent = agent
        self._scorers = scorers
        self._feed = feed
        self._scoring = scoring
        self._tick = tick
        own = own_env(env)
        self._schedule = None if own is None else own.schedule
        # Another library's wrapper may change what an action or observation means.
        self._probabilities = method_of(agent, "probabilities") if is_transparent(env) else None
        self._follower = follower_of(agent) if is_transparent(env) else None
        self._scored_plans: tuple[Plans | None, float] = None, 0.0
        self._mdp = own if isinstance(own, MDPEnv) else None
        self._announcer = TaskAnnouncer(agent, (task, *task.following))
        self._has_tasks = bool(task.following or scorers[1:])
        self._stage = 0  # of another library's episode
        self._records = keeps.log or keeps.pulls or feed is not None
        stack = describe_stack(env)
        self._guard = StepGuard(
            stack if (own is not None or self._records) and not is_transparent(env) else StackInfo(),
            "the experiment",
            partial(steps_taken, env),
        )
        if own is not None:  # the log is in the env's own terms, whatever a wrapper makes of them
            stack.require_single_steps("the experiment")
            space = later.observation_space if later.n_features or self._mdp else None
            self._new_recorder = partial(Recorder, later.n_actions, space=space)
        else:  # only wrappers that are known to be harmless are believed about the action played
            stack = stack if scorers else stack.without("action")
            self._new_recorder = partial(Recorder, env.action_space, stack, env.observation_space)
        if self._records:
            self._recorder = self._new_recorder()
        self._observation, opening = env.reset(seed=seed)
        self.task_index = self._coming = opening.get("next_task", 0) if self._has_tasks else 0
        self._clock = 0
        self._until = 0
        self._received = 0.0
        # Answers that are yet to be scored, with each one's context and group
        self._answers: list[list[float]] = []
        self._contexts: list[int] = []
        self._groups: list[int] = []
        self.regret = np.zeros(1)
        self.reward = np.zeros(1)

    def advance(self, stop: int) -> None:
        """Run to the end of round `stop`. On another library's env, a round is a step."""
        while self._clock < stop:
            rounds = min(stop - self._clock, _ROUNDS_PER_TICK)
            for _ in range(rounds):
                self._announcer.announce(self._coming)
                self.task_index = self._coming
                if self._schedule is None:
                    self._foreign_step()
                else:
                    self._scored_round(self._schedule)
                self._clock += 1
            self._score_answers()
            if self._feed is not None:
                self._feed.add_log(self._recorder.log())
                self._recorder = self._new_recorder()
            self.reward[0] = self._received
            self._tick(rounds)

    def _step(self) -> tuple[int, float, StepResult, Info]:
        """Take one step, and return its action, its reward, what followed, and its `info`. It does not reset."""
        action = self.agent.act(self._observation)
        self._guard.before_step()
        self._observation, earned, terminated, truncated, info = self._env.step(action)
        self._guard.after_step()
        reward = checks.reward("the env's reward", earned)
        self.agent.observe(self._observation, reward, terminated, truncated, info)
        self._received += reward
        return action, reward, StepResult(self._observation, terminated, truncated), info

    def _go_on(self, sequel: StepResult, info: Info) -> None:
        """Reset the env if the step with this `sequel` and `info` ended an episode, and note the next step's task."""
        self._stage += 1
        if sequel.terminated or sequel.truncated:
            self._observation, info = self._env.reset()
            self._stage = 0
            if self._records:
                self._recorder.end_episode()
        if self._has_tasks:
            self._coming = info.get("next_task", 0)

    def _foreign_step(self) -> None:
        seen = (
            copy.deepcopy(self._observation) if self._records else self._observation
        )  # an env may write in it again
        action, reward, sequel, info = self._step()
        if self._scorers:
            scorer = self._scorers[self.task_index]
            self.regret[0] += scorer.gaps[self._stage * scorer.weights.size + seen, action]
        if self._records:
            context = context_of(self._env.observation_space, seen)
            self._recorder.add(context, action, None, reward, info, seen, sequel)
        self._go_on(sequel, info)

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

    def _scored_round(self, schedule: Schedule) -> None:
        if self._clock == self._until:
            self._enter(schedule)
        stages = schedule.problem.stages
        is_planned = self._score_plans()
        for stage in range(stages):
            probabilities = self._ask(self._observation) if self._records or not is_planned else None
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
                self._score_drawn(probabilities, info)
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

    def pulls(self) -> Floats:
        """Return how often each action has been played, as `[1][action]`."""
        log = self._recorder.log()
        return np.bincount(log.actions, minlength=log.probabilities.shape[1])[None].astype(np.float64)

    def log(self, lane: int) -> Log:
        """Return the log so far. The only `lane` is 0."""
        return self._recorder.log()
