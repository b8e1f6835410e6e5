"""A check that any agent's author can run, to see that it meets the interface."""

import copy
import pickle
from collections.abc import Callable, Sequence

import gymnasium as gym
import numpy as np

from agents.core.buffers import AgentBuffers
from agents.core.driven_agent import block_states, states_for
from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import Agent, Maker, TaskAnnouncer, probabilities_of, seed_keyword
from agents.core.sampling_kernels import SEEN
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import as_one_task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, Observation


def check_agent(make: Maker, env: Env | None = None, steps: int = 300) -> None:
    """Check that an agent meets the interface, and raise `AssertionError` with the reason if it does not.

    Args:
        make: A class or function, called as experiments call it: with a `Task`, and with `seed` if it has
            that parameter.
        env: The env to run on. By default it is a short `TwoTaskBandit-v0`, and then a `DelayedBandit-v0`; for a
            subclass of `EpisodicAgent`, `TwoTaskMDP-v0` and `DelayedMDP-v0`.
        steps: How many steps to run.

    It checks that actions are in range, that probabilities are a distribution and match the actions, that a seed fixes
    the actions, and that a pickled agent continues exactly. For a `BatchAgent` or a `CompiledAgent` it also checks
    that `choose` changes no state, and that a replicate does not depend on those beside it.
    """
    if isinstance(make, Agent) and not isinstance(make, type):
        raise InputError("check_agent takes the agent's class, or a function that builds one, not an agent")
    steps = checks.integer("steps", steps, 2)
    if env is not None:
        envs = [env]
    elif isinstance(make, type) and issubclass(make, EpisodicAgent):
        envs = [gym.make("TwoTaskMDP-v0", horizon=20), gym.make("DelayedMDP-v0")]
    else:
        envs = [gym.make("TwoTaskBandit-v0", horizon=100), gym.make("DelayedBandit-v0")]
    for each in envs:
        _check_on(make, each, steps // 2)


class _Rollout:
    """An agent in the middle of its run on an env."""

    def __init__(self, agent: Agent, env: Env, task: Task) -> None:
        self.agent = agent
        self.env = env
        self.n_actions = task.n_actions
        self.observation: Observation = env.reset(seed=0)[0]
        self.announcer = TaskAnnouncer(agent, (task, *task.following))

    def play(self, steps: int) -> list[int]:
        """Play so many more `steps` and return the actions, after checking them against the stated probabilities."""
        actions = []
        surplus = np.zeros(self.n_actions)
        variance = np.zeros(self.n_actions)
        for _ in range(steps):
            try:
                probabilities = probabilities_of(self.agent, self.observation)
                action = checks.index("the action", self.agent.act(self.observation), self.n_actions)
                if probabilities is not None:
                    checks.distribution("probabilities", probabilities, "action", length=self.n_actions)
            except InputError as error:
                raise AssertionError(str(error)) from error
            if probabilities is not None:
                _require(
                    probabilities[action] > 0, f"action {action} was taken, but its stated probability is 0"
                )
                surplus += (np.arange(self.n_actions) == action) - probabilities
                variance += probabilities * (1 - probabilities)
            self._step(action)
            actions.append(action)
        _require(
            (np.abs(surplus) <= 5 * np.sqrt(variance) + 3).all(),
            "the actions do not follow the probabilities",
        )
        return actions

    def _step(self, action: int) -> None:
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        self.agent.observe(self.observation, float(reward), terminated, truncated, info)
        if terminated or truncated:
            self.observation, info = self.env.reset()
        self.announcer.announce(info.get("next_task", 0))


def _check_on(make: Maker, env: Env, steps: int) -> None:
    env.reset(seed=0)
    task = as_one_task(env)  # taken once, since in mid-episode the env may be at a later task
    seed = seed_keyword(make, 0)

    def build() -> Agent:
        agent = make(task, **seed)
        if not isinstance(agent, Agent):
            raise AssertionError(f"{type(agent).__name__} needs the methods act and observe")
        return agent

    rollout = _Rollout(build(), env, task)
    first = rollout.play(steps)
    twin = copy.copy(rollout)
    try:
        twin.agent, twin.announcer = pickle.loads(pickle.dumps((rollout.agent, rollout.announcer)))
    except Exception as error:
        raise AssertionError(f"the agent cannot be pickled: {error}") from error
    twin.env = copy.deepcopy(env)
    continues = rollout.play(steps) == twin.play(steps)
    if seed:
        again = _Rollout(build(), env, task).play(steps)
        _require(again == first, "two agents with one seed acted differently; draw only from the seed")
    _require(
        continues, "a pickled agent did not continue as the original did; keep its generator in the agent"
    )
    check_replicates(build, steps)


_SEEDS = (1, 2, 3)


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise AssertionError(reason)


def check_replicates(build: Callable[[], Agent], steps: int) -> None:
    """Raise `AssertionError` unless a replicate answers alike alone, beside others, and however often it is asked.

    The agents come from `build`, and learn from so many `steps` of simulated data.
    """
    if block_states(build()) is None:
        return
    try:
        together = _answers(build, _SEEDS, steps, questions=1)
        pestered = _answers(build, _SEEDS, steps, questions=2)
        alone = [_answers(build, [seed], steps, questions=1) for seed in _SEEDS]
    except InputError as error:
        raise AssertionError(f"with {len(_SEEDS)} replicates: {error}") from error
    _require(np.allclose(together, pestered), "asking twice changed the answers; choose must change no state")
    _require(
        np.allclose(together, np.concatenate(alone, axis=-1)),
        "a replicate's probabilities depend on the others beside it; give each its own state, and take random "
        "numbers only from its own stream",
    )


def _answers(build: Callable[[], Agent], seeds: Sequence[int], steps: int, questions: int) -> Floats:
    """Return an agent's answers `[step][action][lane]` on data that follow from each lane's seed."""
    states = states_for(build, seed_words(*seeds))
    task = states.task
    buffers = AgentBuffers(
        states.name, states.state, task, states.streams, np.zeros(len(seeds), np.int64), len(seeds)
    )
    decisions = buffers.decisions
    generators = [np.random.default_rng(seed) for seed in seeds]
    answers = []
    for _ in range(steps):
        for lane, generator in enumerate(generators):
            decisions.observations[lane] = generator.integers(task.n_groups)
            decisions.features[:, lane] = generator.random(len(decisions.features))
            buffers.feedback.rewards[lane] = buffers.feedback.arrivals.rewards[lane] = generator.choice(
                task.reward_range
            )
        for _ in range(questions):
            buffers.run(buffers.ask, SEEN)
        answers.append(decisions.answer.copy())
        buffers.run(buffers.draw, 0)
        if states.traits.exact and questions > 1:  # the streams have moved on, and nothing has been learnt
            buffers.run(buffers.ask, SEEN)
            _require(
                np.allclose(decisions.answer, answers[-1]),
                "choose depends on random numbers, so give the class traits = agents.core.Traits(exact=False)",
            )
        buffers.run(buffers.teach, len(seeds))
    return np.array(answers)
