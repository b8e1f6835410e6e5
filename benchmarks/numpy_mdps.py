"""PSRL and UCBVI as a researcher would write them in NumPy, with each episode stepped for all replicates at once.

A plan made in episode k stands for ⌈k / 100⌉ episodes, as ours does, and is scored exactly, once. Only the first
task's reward is drawn, and nothing but cumulative regret is measured.
"""

import numpy as np


def _greedy_actions(rewards, transitions, stages, random, most=np.inf):
    """Backward induction for every replicate. It returns the actions `[stage][replicate][state]`, with random ties."""
    replicates, states, actions = rewards.shape
    rows = transitions.reshape(replicates, states * actions, states)
    plan = np.empty((stages, replicates, states), int)
    values = np.zeros((replicates, states))
    jitter = 1e-12 * random.random(rewards.shape)
    for stage in reversed(range(stages)):
        q = np.minimum(rewards + (rows @ values[..., None]).reshape(rewards.shape), most * (stages - stage))
        plan[stage] = (q + jitter).argmax(axis=2)
        values = np.take_along_axis(q, plan[stage, ..., None], axis=2)[..., 0]
    return plan


def _returns(plan, means, transitions):
    """The exact return from state 0 of each replicate's `plan`."""
    values = np.zeros(plan.shape[1:])
    for actions in plan[::-1]:
        q = means + np.tensordot(values, transitions, (1, 2))
        values = np.take_along_axis(q, actions[..., None], axis=2)[..., 0]
    return values[:, 0]


def _run(make_plan, means, transitions, stages, episodes, replicates):
    random = np.random.default_rng(0)
    states, actions = means.shape
    best = np.zeros(states)
    for _ in range(stages):
        best = (means + transitions @ best).max(axis=1)
    thresholds = transitions.cumsum(axis=2)
    lanes = np.arange(replicates)
    moves = np.zeros((replicates, states, actions, states))
    totals = np.zeros((replicates, states, actions))
    regret = np.zeros(replicates)
    done = 0
    while done < episodes:
        plan = make_plan(moves, totals, stages, done + 1, random)
        length = min(done // 100 + 1, episodes - done)
        regret += length * (best[0] - _returns(plan, means, transitions))
        for _ in range(length):
            state = np.zeros(replicates, int)
            for choices, (paying, moving) in zip(plan, random.random((stages, 2, replicates)), strict=True):
                action = choices[lanes, state]
                following = (moving[:, None] < thresholds[state, action]).argmax(axis=1)
                totals[lanes, state, action] += paying < means[state, action]
                moves[lanes, state, action, following] += 1
                state = following
        done += length
    return regret


def psrl(*problem):
    def make_plan(moves, totals, stages, episode, random):
        weights = moves.sum(axis=3) + 1
        rewards = random.normal((totals + 0.5) / weights, 0.5 / np.sqrt(weights))
        draws = random.standard_gamma(moves + 1 / moves.shape[3])
        return _greedy_actions(rewards, draws / draws.sum(axis=3, keepdims=True), stages, random)

    return _run(make_plan, *problem)


def ucbvi(*problem):
    def make_plan(moves, totals, stages, episode, random):
        visits = moves.sum(axis=3)
        tried = np.maximum(visits, 1)
        rewards = np.where(visits > 0, totals / tried + np.sqrt(np.log(episode + 1) / (2 * tried)), np.inf)
        return _greedy_actions(rewards, moves / tried[..., None], stages, random, most=1.0)

    return _run(make_plan, *problem)
