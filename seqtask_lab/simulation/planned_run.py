"""Running one replicate of an episodic agent in one of seqtask's MDPs, with all of a plan's episodes in one call."""

from typing import NamedTuple

import numpy as np

from agents.core.episodic_agent import EpisodicAgent, follower_of
from agents.core.plan_follower import PlanArrays, choose_action, choose_plan
from agents.shared.experience import Episodes
from seqtask_envs.engine.delay_line import DelayLine
from seqtask_envs.engine.delay_queue import ARRIVED, DELIVER, SEND, DelayQueue
from seqtask_envs.engine.mdp_dynamics import MDPWorld, Walker, begin, make_mdp_world, make_walker, move
from seqtask_envs.engine.mdp_env import MDPEnv, line_for_returns
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.jit import Handle, Linked, call, kernel
from seqtask_envs.model.log import Log
from seqtask_envs.scoring.regret import scorer_of
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_lab.simulation.recording import CountFeed
from seqtask_lab.simulation.run import Keeps, Tick

_FED_TOGETHER = (
    4096  # steps that gather before the offline learner counts them, since each call has a fixed cost
)


class _Steps(NamedTuple):
    """Room for the steps of some episodes. It holds the true rewards, so an agent gets only copies of its parts."""

    episodes: Episodes
    outcomes: Floats  # [outcome][step]
    plans: Ints  # [episode]: the one that it followed
    filled: Ints  # [1]: how many episodes it holds
    earned: Floats  # [1]: the sum of all the returns so far


def _make_steps(room: int, stages: int, outcomes: int) -> _Steps:
    """Return `_Steps` with `room` for so many episodes, in which what is the same in all episodes is filled in."""
    stage_of_step = np.tile(np.arange(stages), room)
    episodes = Episodes(
        stages=stage_of_step,
        states=np.zeros_like(stage_of_step),
        actions=np.zeros_like(stage_of_step),
        rewards=np.zeros(room * stages),
        next_states=np.zeros_like(stage_of_step),
        terminated=stage_of_step == stages - 1,
        lengths=np.full(room, stages),
        totals=np.zeros(room),
        arrivals=np.ones(room),
    )
    plans, filled = np.zeros(room, np.int64), np.zeros(1, np.int64)
    return _Steps(episodes, np.zeros((outcomes, room * stages)), plans, filled, np.zeros(1))


@kernel
def _play(world: MDPWorld, walker: Walker, plans: PlanArrays, out: _Steps, episodes: int) -> int:
    """Play so many `episodes` under `plans`, and append their steps to `out`."""
    states = world.start.size
    played = out.episodes
    stages = plans.policies.shape[0] // states
    step = np.uint64(out.filled[0] * stages)
    for episode in range(out.filled[0], out.filled[0] + episodes):
        out.plans[episode] = choose_plan(plans)
        state = begin(world, walker)
        total = 0.0
        for stage in range(stages):
            action = choose_action(plans, stage * states + state)
            played.states[step] = state
            played.actions[step] = action
            state = move(world, walker, action)
            played.next_states[step] = state
            played.rewards[step] = walker.record[0]
            for outcome in range(out.outcomes.shape[0]):
                out.outcomes[outcome, step] = walker.record[1 + outcome]
            total += walker.record[0]
            step += np.uint64(1)
        played.totals[episode] = total
        out.earned[0] += total
    out.filled[0] += episodes
    return 0


@kernel
def _add_regret(scoring: Handle, plans: PlanArrays, regrets: Floats, total: Floats, episodes: int) -> int:
    """Add to `total` the regret of so many `episodes` under `plans`. `scoring` adds that of each plan to `regrets`."""
    call(scoring, plans.policies.shape[0])
    for plan in range(regrets.size):
        total[0] += episodes * plans.weights[plan] * regrets[plan]
        regrets[plan] = 0.0
    return 0


@kernel
def _send_returns(exchange: Handle, queue: DelayQueue, record: Floats, steps: _Steps, first: int) -> int:
    """Send the return of each episode in `steps` from the `first` on, and replace it by the sum of what arrives.

    Return the index of the next episode, as soon as the delay line has to be prepared again.
    """
    played = steps.episodes
    for episode in range(first, steps.filled[0]):
        record[0, 0] = played.totals[episode]
        is_ready = call(exchange, SEND + DELIVER)
        played.totals[episode] = queue.totals[0, 0]
        played.arrivals[episode] = queue.counters[ARRIVED]
        if not is_ready:
            return episode + 1
    return int(steps.filled[0])


class PlannedRun:
    """A `Run` of one replicate, which gives what the Gymnasium loop would with the same seed.

    Args:
        env: The MDP, of which only the schedule and the delay are read.
        agent: An agent that `follower_of` accepts.
        seed: Seeds the env.
        feed: Counts the steps for the offline learner, if there is one that needs no log.
        rounds: The most episodes that will be run.
        tick: Is told of the episodes done.
        keeps: Whether to keep the pulls and the log. A log cannot be kept under delay.

    Attributes:
        task_index: The index of the last episode's task.
    """

    def __init__(
        self,
        env: MDPEnv,
        agent: EpisodicAgent,
        seed: int,
        feed: CountFeed | None,
        rounds: int,
        tick: Tick,
        keeps: Keeps,
    ) -> None:
        follower = follower_of(agent)
        assert follower is not None
        self.agent = agent
        self._follower = follower
        self._schedule = env.schedule
        self._feed = feed
        self._tick = tick
        self._keeps = keeps
        self._stages = stages = follower.mdp.stages
        seeds = seed_words(seed)
        self._walker = make_walker(seeds, env.schedule.problem.n_outcomes)
        self._line = None if env.delay_model is None else line_for_returns(env.delay_model, seeds)
        self._work = 30 * rounds * stages
        room = min(follower.most_batched + _FED_TOGETHER // stages, rounds)
        self._steps = _make_steps(room, stages, env.schedule.problem.n_outcomes)
        self._linked_to: tuple[int, PlanArrays] | None = None
        self._queue: DelayQueue | None = None  # the one that the sending kernel is linked to
        self._pulls = np.zeros((1, follower.task.n_actions))
        self._logs: list[Log] = []
        self._clock = 0
        self.task_index = env.schedule.index_at(0)
        self.regret = np.zeros(1)
        self.reward = self._steps.earned if self._line is None else np.zeros(1)

    def advance(self, stop: int) -> None:
        """Run to the end of episode `stop`."""
        follower = self._follower
        while self._clock < stop:
            self.task_index = self._schedule.index_at(self._clock)
            until = min(stop, self._schedule.next_change(self._clock))
            while self._clock < until:
                follower.plans()
                count = min(follower.room, until - self._clock)
                self._play_and_score(count)
                follower.take(self._episodes(count))
                self._clock += count
                self._tick(count)
                if self._steps.filled[0] * self._stages > _FED_TOGETHER:
                    self._empty()
            follower.enter(self._schedule.index_at(self._clock))
        self._empty()

    def _play_and_score(self, count: int) -> None:
        """Play so many episodes under the agent's plans, and add their regret."""
        plans = self._follower.arrays
        if (
            self._linked_to is None
            or self._linked_to[0] != self.task_index
            or self._linked_to[1] is not plans
        ):
            self._linked_to = self.task_index, plans
            problem, task = self._schedule.problem, self._schedule.tasks[self.task_index]
            self._playing = Linked(
                _play, make_mdp_world(problem, task), self._walker, plans, self._steps, work=self._work
            )
            regrets = np.zeros(plans.weights.size)
            scoring = scorer_of(problem, task).linked(plans.policies, regrets)
            self._scoring = Linked(_add_regret, scoring, plans, regrets, self.regret, work=self._work)
        self._playing.run(count)
        self._scoring.run(count)

    def _latest(self, count: int) -> Episodes:
        """Return a copy of the latest `count` episodes."""
        stop = self._steps.filled.item()
        whole, each = slice(stop - count, stop), slice((stop - count) * self._stages, stop * self._stages)
        played = self._steps.episodes
        return Episodes(
            played.stages[each].copy(),
            played.states[each].copy(),
            played.actions[each].copy(),
            played.rewards[each].copy(),
            played.next_states[each].copy(),
            played.terminated[each].copy(),
            played.lengths[whole].copy(),
            played.totals[whole].copy(),
            played.arrivals[whole].copy(),
        )

    def _episodes(self, count: int) -> Episodes:
        """Record the episodes just played, and return what the agent may see of them."""
        if self._line is None:
            episodes = self._latest(count)
        else:
            self._delay(self._line, count)
            episodes = self._latest(count)
            episodes.rewards[:] = 0.0  # what arrives is spread over them later
            if self._line.model.mode == "aggregated":
                episodes.arrivals[:] = np.nan
            self.reward[0] += episodes.totals.sum()
        if self._keeps.pulls:
            self._pulls[0] += np.bincount(episodes.actions, minlength=self._pulls.size)
        if self._keeps.log:
            self._logs.append(self._log_of(episodes))
        return episodes

    def _empty(self) -> None:
        """Have the offline learner count the episodes that have gathered, and make room for more."""
        steps = self._steps
        count = steps.filled.item()
        size = count * self._stages
        if self._feed is not None:
            parts = [each[:size] for each in steps.episodes[:6]] + [
                each[:count] for each in steps.episodes[6:]
            ]
            self._feed.add(Episodes._make(parts), steps.outcomes[:, :size].T)
        steps.filled[0] = 0

    def _delay(self, line: DelayLine, count: int) -> None:
        """Replace the returns of the latest `count` episodes by what arrives in them, through the delay `line`."""
        stop = self._steps.filled.item()
        done = stop - count
        while done < stop:
            line.prepare()
            if line.queue is not self._queue:
                self._queue = line.queue
                arrays = line.linked, line.queue, line.records, self._steps
                self._sending = Linked(_send_returns, *arrays, work=self._work)
            done = self._sending.run(done)

    def _log_of(self, episodes: Episodes) -> Log:
        states, size = self._follower.mdp.states, len(episodes.states)
        contexts = episodes.stages * states + episodes.states
        numbers = np.arange(size) // self._stages
        first = self._steps.filled.item() - len(episodes.lengths)
        task = self._schedule.tasks[0]
        return Log(
            contexts=contexts,
            actions=episodes.actions,
            probabilities=self._follower.arrays.policies[contexts, :, self._steps.plans[first + numbers]],
            outcomes=self._steps.outcomes.T[first * self._stages :][:size].copy(),
            rewards=episodes.rewards.copy(),
            tasks=np.full(size, self.task_index),
            episodes=numbers,
            observations=contexts,
            next_observations=np.minimum(episodes.stages + 1, self._stages - 1) * states
            + episodes.next_states,
            terminated=episodes.terminated,
            truncated=np.zeros(size, bool),
            reward_range=task.reward_range if task.sigma is None else None,
        )

    def pulls(self) -> Floats:
        """Return how often each action has been played, as `[1][action]`."""
        return self._pulls.copy()

    def log(self, lane: int) -> Log:
        """Return the log so far. The only `lane` is 0."""
        return Log.join(self._logs)
