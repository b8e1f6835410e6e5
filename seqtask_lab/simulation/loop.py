"""The compiled loop: an agent's kernels, the env's dynamics and the delay queue, over a block of lanes."""

from typing import Any, NamedTuple

import numpy as np

from agents.kernels import Turn, fill, policy, sample, update
from agents.tallies import Tallies, add_plain, add_weighted, note_action
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.compiled import entry, kernel
from seqtask_envs.delays.wheel import ARRIVED, Draws, Wheel, clear_arrivals, deliver, has_room, send
from seqtask_envs.dynamics import Lanes, World, draw_contexts, draw_outcomes
from seqtask_envs.streams import advance
from seqtask_lab.simulation.linking import call_at


class Meter(NamedTuple):
    """Adds up regret and reward. It holds the truth, so no agent's kernel receives it."""

    weights: Floats  # [group]; in an MDP, the law of the first state
    gaps: Floats  # [group][action]
    transitions: Floats  # [context][action][next state]; empty in a bandit
    visits: Floats  # [context][lane], in an MDP
    chances: Floats  # [action][lane]
    regret: Floats  # [lane]
    reward: Floats  # [lane]


class Keeper(NamedTuple):
    """Feeds an offline learner's tallies."""

    tallies: Tallies
    reward_weights: Floats  # of the later task; empty if there is no learner
    chances: Floats  # [lane][action]: the law of the action just taken
    rewards: Floats  # [arrival]


class Post(NamedTuple):
    separate: bool  # whether the agent sees each arrival, and not only their sum
    wheel: Wheel
    draws: Draws


@kernel
def copy(source: Ints, target: Ints) -> None:
    for lane in range(target.size):
        target[lane] = source[lane]


@kernel
def add(source: Floats, target: Floats) -> None:
    for lane in range(target.size):
        target[lane] += source[lane]


@kernel
def charge(meter: Meter, group: int) -> None:
    """Add P(group) Σ_a π(a) gap(a). In an MDP, also pass the group's probability on to the next stage."""
    chances, regret, states = meter.chances, meter.regret, meter.weights.size
    if meter.transitions.size == 0:
        for action in range(chances.shape[0]):
            cost = meter.weights[group] * meter.gaps[group, action]
            for lane in range(regret.size):
                regret[lane] += cost * chances[action, lane]
        return
    visits, following = meter.visits[group], (group // states + 1) * states
    if group < states:
        fill(visits, meter.weights[group])
    for action in range(chances.shape[0]):
        for lane in range(regret.size):
            regret[lane] += visits[lane] * chances[action, lane] * meter.gaps[group, action]
        for state in range(states if following < meter.visits.shape[0] else 0):
            move, later = meter.transitions[group, action, state], meter.visits[following + state]
            for lane in range(regret.size):
                later[lane] += visits[lane] * chances[action, lane] * move
    fill(visits, 0.0)


@kernel
def note_chances(keeper: Keeper, groups: Ints, group: int, chances: Floats) -> None:
    if keeper.tallies.weighted or keeper.tallies.augmented:
        for lane in range(groups.size):
            if groups[lane] == group:
                for action in range(chances.shape[0]):
                    keeper.chances[lane, action] = chances[action, lane]


@kernel
def keep(keeper: Keeper, lanes: Lanes, count: int, owners: Ints, records: Floats) -> None:
    """Tally the first `count` records, which arrived at the lanes `owners`."""
    tallies, rewards = keeper.tallies, keeper.rewards[:count]
    for lane in range(lanes.actions.size if tallies.settle else 0):
        note_action(tallies, lane, lanes.actions[lane])
    fill(rewards, 0.0)
    for outcome in range(keeper.reward_weights.size):
        weight, values = keeper.reward_weights[outcome], records[1 + outcome]
        for arrival in range(count):
            rewards[arrival] += weight * values[arrival]
    for lane in range(count if tallies.weighted or tallies.augmented else 0):  # never under delay
        action, chances = lanes.actions[lane], keeper.chances[lane]
        add_weighted(tallies, lane, lanes.contexts[lane], action, rewards[lane], chances[action], chances)
    for arrival in range(count):
        owner = np.uint64(owners[arrival])
        add_plain(tallies, owner, lanes.contexts[owner], lanes.actions[owner], rewards[arrival])


@kernel
def carry(post: Post, turn: Turn, lanes: Lanes, ends_round: bool) -> None:
    """Send this round's records and take in what is due. Attributed records end with their origin."""
    wheel, last = post.wheel, lanes.record.shape[0] - 1
    if not ends_round:
        clear_arrivals(wheel)
        turn.arrived[0] *= not post.separate
        return
    if turn.origins.size:
        for lane in range(turn.actions.size):
            lanes.record[last - 1, lane], lanes.record[last, lane] = turn.groups[lane], turn.actions[lane]
    send(wheel, post.draws, lanes.actions, lanes.record)
    deliver(wheel)
    if post.separate:
        turn.arrived[0] = wheel.counters[ARRIVED]
    if turn.origins.size:
        for arrival in range(wheel.counters[ARRIVED]):
            turn.origins[arrival, 0] = wheel.arrivals[last - 1, arrival]
            turn.origins[arrival, 1] = wheel.arrivals[last, arrival]


@entry
def choose(turn: Turn, meter: Meter, keeper: Keeper, group: int) -> bool:
    """Act on the probabilities in `meter.chances`, in the lanes that observe `group`."""
    sample(turn, group, meter.chances)
    charge(meter, group)
    note_chances(keeper, turn.groups, group, meter.chances)
    return True


@entry
def respond(
    world: World, lanes: Lanes, post: Post | None, turn: Turn, meter: Meter, keeper: Keeper, stage: int
) -> bool:
    """All that lies between an agent's choice and its update. Returns whether another round would fit."""
    advance(turn.streams)
    draw_outcomes(world, lanes, stage)
    draw_contexts(world, lanes, (stage + 1) % world.stages)
    count, owners, records, room = lanes.actions.size, turn.arrival_lanes, lanes.record, True
    if post is not None:
        carry(post, turn, lanes, stage == world.stages - 1)
        wheel = post.wheel
        count, owners, records, room = (
            wheel.counters[ARRIVED],
            wheel.arrival_lanes,
            wheel.arrivals,
            has_room(wheel),
        )
    add(turn.rewards, meter.reward)
    if keeper.reward_weights.size:
        keep(keeper, lanes, count, owners, records)
    return room


@entry
def simulate(
    state: Any,
    world: World,
    lanes: Lanes,
    post: Post | None,
    turn: Turn,
    meter: Meter,
    keeper: Keeper,
    choose_at: Any,
    respond_at: Any,
    rounds: int,
) -> int:
    """Run up to `rounds` rounds. Returns how many ran, which is fewer if the delay queue needs more room.

    This is compiled for each kind of agent. `choose` and `respond` are compiled once, and called by address.
    """
    width, room = meter.weights.size, True
    for done in range(rounds):
        for stage in range(world.stages):
            copy(lanes.observations, turn.groups)
            for group in range(stage * width, (stage + 1) * width):
                policy(state, turn, group, meter.chances)
                call_at(choose_at, (turn, meter, keeper, group))
            room = call_at(respond_at, (world, lanes, post, turn, meter, keeper, stage))
            update(state, turn)
        if not room:
            return done + 1
    return rounds
