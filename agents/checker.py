"""A check that any agent's author can run against the interface."""

import copy
import inspect
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from agents.interface import Agent, probabilities_of
from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.task import Task, tasks_of


def brief_task(env: gym.Env[Any, Any]) -> Task:
    """The env's tasks as one `Task`, from which an agent can be built and cannot peek."""
    tasks, index = tasks_of(env)
    if index:  # an env that opens with a later task never returns to an earlier one
        return tasks[index]
    return tasks[0].replace(following=tasks[1:])


def takes_seed(make: Callable[..., Any]) -> bool:
    return "seed" in inspect.signature(make).parameters


def check_agent(make: Callable[..., Any], env: gym.Env[Any, Any] | None = None, steps: int = 300) -> None:
    """Raise `AssertionError`, with the reason, unless agents from `make` meet the interface.

    Args:
        make: A class or function, called as experiments call it: with a `Task`, and with `seed` if it has
            that parameter.
        env: By default a short `TwoTaskBandit-v0`, and then a `DelayedBandit-v0`.
        steps: How many steps to run.

    It checks that actions are in range, that probabilities are a law and match the actions, that a seed fixes
    the actions, and that a pickled agent continues exactly.
    """
    if isinstance(make, Agent) and not isinstance(make, type):
        raise InputError("check_agent takes the agent's class, or a function that builds one, not an agent")
    steps = checks.integer("steps", steps, 2)
    envs = [gym.make("TwoTaskBandit-v0", horizon=100), gym.make("DelayedBandit-v0")] if env is None else [env]
    for each in envs:
        _check_on(make, each, steps)


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise AssertionError(reason)


def _check_on(make: Callable[..., Any], env: gym.Env[Any, Any], steps: int) -> None:
    env.reset(seed=0)
    task = brief_task(env)  # taken once, since in mid-episode the env may be at a later task

    def build() -> Any:
        return make(task, **({"seed": 0} if takes_seed(make) else {}))

    agent = build()
    _require(isinstance(agent, Agent), f"{type(agent).__name__} needs the methods act and observe")
    first, observation = _play(agent, env, env.reset(seed=0)[0], steps // 2)
    try:
        twin, twin_env = pickle.loads(pickle.dumps(agent)), copy.deepcopy(env)
    except Exception as error:
        raise AssertionError(f"the agent cannot be pickled: {error}") from error
    second = _play(agent, env, observation, steps // 2)[0]
    same = _play(twin, twin_env, observation, steps // 2)[0] == second
    if takes_seed(make):
        again = _play(build(), env, env.reset(seed=0)[0], steps // 2)[0]
        _require(again == first, "two agents with one seed acted differently; draw only from the seed")
    _require(same, "a pickled agent did not continue as the original did; keep its generator in the agent")


def _play(agent: Any, env: gym.Env[Any, Any], observation: Any, steps: int) -> tuple[list[int], Any]:
    n_actions, actions = tasks_of(env)[0][0].n_actions, []
    surplus, variance = np.zeros(n_actions), np.zeros(n_actions)
    for _ in range(steps):
        chances = probabilities_of(agent, observation)
        try:
            action = checks.index("the action", agent.act(observation), n_actions)
            if chances is not None:
                checks.distribution("probabilities", chances, "action", length=n_actions)
        except InputError as error:
            raise AssertionError(str(error)) from error
        if chances is not None:
            _require(chances[action] > 0, f"action {action} was taken, but its stated probability is 0")
            surplus += (np.arange(n_actions) == action) - chances
            variance += chances * (1 - chances)
        observation, reward, terminated, truncated, info = env.step(action)
        agent.observe(observation, reward, terminated, truncated, info)
        if terminated or truncated:
            observation = env.reset()[0]
        actions.append(action)
    _require(
        (np.abs(surplus) <= 5 * np.sqrt(variance) + 3).all(), "the actions do not follow the probabilities"
    )
    return actions, observation
