"""Running one replicate of an episodic agent in one of seqtask's MDPs, with all of a plan's episodes in one call."""

from typing import NamedTuple

import numpy as np

from agents.core.episodic_agent import EpisodicAgent, follower_of
from agents.core.plan_follower import PlanArrays, choose_action, choose_plan
from agents.shared.experience import Episodes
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


class _Steps(NamedTuple):
    """Room for the steps of some episodes. It holds the true rewards, so an agent gets only copies of its parts."""

    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    outcomes: Floats  # [step][outcome]
    returns: Floats  # [episode]
    plans: Ints  # [episode]: the one that it followed


@kernel
def _play(world: MDPWorld, walker: Walker, plans: PlanArrays, out: _Steps, episodes: int) -> int:
    """Play so many `episodes` under `plans`, and write their steps to `out`."""
    states = world.start.size
    step = 0
    for episode in range(episodes):
        out.plans[episode] = choose_plan(plans)
        state = begin(world, walker)
        total = 0.0
        for first in range(0, plans.policies.shape[0], states):
            action = choose_action(plans, first + state)
            out.states[step] = state
            out.actions[step] = action
            state = move(world, walker, action)
            out.next_states[step] = state
            out.rewards[step] = walker.record[0]
            for outcome in range(out.outcomes.shape[1]):
                out.outcomes[step, outcome] = walker.record[1 + outcome]
            total += walker.record[0]
            step += 1
        out.returns[episode] = total
    return 0


@kernel
def _send_returns(
    exchange: Handle, queue: DelayQueue, record: Floats, totals: Floats, arrivals: Floats, first: int
) -> int:
    """Send each return in `totals` from the `first` on, and replace it by the sum of what arrives in its episode.

    Return the index of the next episode, as soon as the delay line has to be prepared again.
    """
    for episode in range(first, totals.size):
        record[0, 0] = totals[episode]
        is_ready = call(exchange, SEND + DELIVER)
        totals[episode] = queue.totals[0, 0]
        arrivals[episode] = queue.counters[ARRIVED]
        if not is_ready:
            return episode + 1
    return totals.size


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
        room = min(follower.most_batched, rounds)
        indices = np.zeros((3, room * stages), np.int64)
        outcomes = np.zeros((room * stages, env.schedule.problem.n_outcomes))
        self._steps = _Steps(
            indices[0],
            indices[1],
            np.zeros(room * stages),
            indices[2],
            outcomes,
            np.zeros(room),
            np.zeros(room, np.int64),
        )
        self._stage_of_step = np.tile(np.arange(stages), room)
        self._linked_to: tuple[int, PlanArrays] | None = None
        self._pulls = np.zeros((1, follower.task.n_actions))
        self._logs: list[Log] = []
        self._clock = 0
        self.task_index = env.schedule.index_at(0)
        self.regret = np.zeros(1)
        self.reward = np.zeros(1)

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
            follower.enter(self._schedule.index_at(self._clock))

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
            self._regrets = np.zeros(plans.weights.size)
            self._scoring = scorer_of(problem, task).linked(plans.policies, self._regrets)
        self._playing.run(count)
        self._regrets[:] = 0.0
        self._scoring.run(len(plans.policies))
        self.regret[0] += count * plans.weights.dot(self._regrets)

    def _episodes(self, count: int) -> Episodes:
        """Record the episodes just played, and return what the agent may see of them."""
        size = count * self._stages
        steps = self._steps
        stages = self._stage_of_step[:size].copy()
        totals, arrivals = steps.returns[:count].copy(), np.ones(count)
        if self._line is not None:
            self._delay(totals, arrivals)
        episodes = Episodes(
            stages=stages,
            states=steps.states[:size].copy(),
            actions=steps.actions[:size].copy(),
            rewards=steps.rewards[:size].copy()
            if self._line is None
            else np.zeros(size),  # it is spread later
            next_states=steps.next_states[:size].copy(),
            terminated=stages == self._stages - 1,
            lengths=np.full(count, self._stages),
            totals=totals,
            arrivals=arrivals,
        )
        self.reward[0] += totals.sum()
        if self._feed is not None:
            self._feed.add(episodes, steps.outcomes[:size])
        if self._keeps.pulls:
            self._pulls[0] += np.bincount(episodes.actions, minlength=self._pulls.size)
        if self._keeps.log:
            self._logs.append(self._log_of(episodes))
        return episodes

    def _delay(self, totals: Floats, arrivals: Floats) -> None:
        """Replace each episode's return in `totals` by what arrives in it, and write how many returns that is."""
        line = self._line
        assert line is not None
        done = 0
        while done < totals.size:
            line.prepare()
            arrays = line.linked, line.queue, line.records, totals, arrivals
            done = Linked(_send_returns, *arrays, work=self._work).run(done)
        if line.model.mode == "aggregated":
            arrivals[:] = np.nan

    def _log_of(self, episodes: Episodes) -> Log:
        states, size = self._follower.mdp.states, len(episodes.states)
        contexts = episodes.stages * states + episodes.states
        numbers = np.arange(size) // self._stages
        task = self._schedule.tasks[0]
        return Log(
            contexts=contexts,
            actions=episodes.actions,
            probabilities=self._follower.arrays.policies[contexts, :, self._steps.plans[numbers]],
            outcomes=self._steps.outcomes[:size].copy(),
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
