"""The track `mdp-switch`: finite MDPs whose later task may be best served where the first one never leads."""

from functools import partial
from itertools import pairwise

import numpy as np

from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track
from seqtask_lab.benchmarking.tracks import parts

EPISODES = 2048
DEPLOYMENT = 24 * EPISODES


def _fork(
    random: np.random.Generator, split: str, depth: int = 3, later_gap: float = 0.07, slip: float = 0.0
) -> Instance:
    """Draw an MDP in which the first move chooses one of two corridors, and a wrong move after it ends in a ditch.

    Only the step from a corridor's end, or from the ditch, pays anything, and it leads to a sink. The first task
    gets about 0.9 at the home end, and about 0.1 at the far end and in the ditch. For the later task, a fair coin
    chooses whether the home end or one action at the far end pays `later_gap` more than the ditch. The ends
    otherwise pay that much less, so neither end is worth more than uniform play unless there are data on it.

    Args:
        random: The source of the draws.
        split: The name of the split, which makes no difference to the family.
        depth: The number of moves from the start to either end.
        later_gap: How far each end's later reward lies from the ditch's.
        slip: The probability that the right move in a corridor also ends in the ditch.
    """
    states = 2 * depth + 3
    home, far, ditch, sink = depth, 2 * depth, states - 2, states - 1
    transitions = np.zeros((states, 2, states))
    for side, end in enumerate((home, far)):
        corridor = range(end - depth + 1, end + 1)
        transitions[0, side, corridor[0]] = 1
        for state, following in pairwise(corridor):
            transitions[state, 0, [following, ditch]] = 1 - slip, slip
            transitions[state, 1, ditch] = 1
    transitions[[home, far, ditch, sink], :, sink] = 1

    first, later = np.zeros((2, states, 2))
    first[[home, far, ditch]] = parts.jittered(random, [0.9, 0.1, 0.1])[:, None]
    level = parts.later_level(random)
    later[ditch] = level
    later[[home, far]] = level - later_gap
    later[(far, 0) if random.integers(2) else home] = level + later_gap

    tables = {
        "transitions": transitions,
        "means": np.stack([first, later], axis=-1),
        "start": np.eye(states)[0],
    }
    return Instance(
        parts.with_shuffled_states(random, {"id": "TwoTaskMDP-v0", "stages": depth + 1, **tables})
    )


_problem = partial(BenchmarkProblem, horizon=EPISODES, deployment=DEPLOYMENT)

TRACK = Track(
    "mdp-switch",
    "Finite MDPs whose reward changes: the later task may be best served in states that the first gives no cause to "
    "visit.",
    (
        _problem(
            "mdp-switch-base",
            "Two corridors are 3 moves deep, and a wrong move ends in a ditch. One end pays well now. In a deployment "
            "24 times as long, either end may pay 0.07 more than the ditch, and the other as much less.",
            _fork,
        ),
        _problem(
            "mdp-switch-shallow",
            "The corridors are 2 moves deep in place of 3, so uniform play reaches each end in 1 episode of 4.",
            partial(_fork, depth=2),
        ),
        _problem(
            "mdp-switch-deep",
            "The corridors are 7 moves deep in place of 3, so uniform play reaches each end in 1 episode of 128.",
            partial(_fork, depth=7),
        ),
        _problem(
            "mdp-switch-slippery",
            "The right move along a corridor ends in the ditch 20% of the time, in place of never.",
            partial(_fork, slip=0.2),
        ),
        _problem(
            "mdp-switch-small-gap",
            "The later gap is 0.04 in place of 0.07. It takes more visits to find, and is worth less.",
            partial(_fork, later_gap=0.04),
        ),
        _problem(
            "mdp-switch-long-deployment",
            "The deployment is 96 times as long as the online phase, in place of 24, so heavy exploration pays.",
            _fork,
            deployment=96 * EPISODES,
        ),
        _problem(
            "mdp-switch-short-deployment",
            "The deployment is only half as long as the online phase, so it is best to ignore the later task.",
            _fork,
            deployment=EPISODES // 2,
        ),
    ),
    replicates=48,
)
