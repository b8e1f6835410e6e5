"""Random streams: SplitMix64 (Steele, Lea and Flood, 2014), one 64-bit word for each lane and purpose.

The n-th number of a stream is a hash of `word + n * STRIDE`. A block of lanes therefore draws on the
vector units, and a lane gets the same numbers whichever lanes run beside it.

Normal numbers come from the quantile function of Wichura (1988, algorithm AS 241), which is exact to rounding. Its
centre is a ratio of polynomials, which runs on the vector units. SciPy's cannot be called from a cached kernel.
"""

import math
from enum import IntEnum
from typing import TypeVar

import numpy as np

from seqtask_envs.jit import kernel
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints, Words

CENTRE = 0.425  # of the distance of a level from 1/2

_CENTRAL = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)  # fmt: skip
_NEAR = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)  # fmt: skip
_FAR = (
    (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
    (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0),
)  # fmt: skip


@kernel
def _polynomial(c: tuple[float, ...], x: float) -> float:
    return float(
        ((((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7]
    )


@kernel
def _ratio(coefficients: tuple[tuple[float, ...], tuple[float, ...]], x: float) -> float:
    return _polynomial(coefficients[0], x) / _polynomial(coefficients[1], x)


@kernel
def central_quantile(offset: float) -> float:
    """Return the standard normal quantile at 1/2 + `offset`, for an offset within `CENTRE`."""
    return offset * _ratio(_CENTRAL, CENTRE * CENTRE - offset * offset)


@kernel
def quantile(offset: float) -> float:
    """Return the standard normal quantile at 1/2 + `offset`."""
    if abs(offset) <= CENTRE:
        return central_quantile(offset)
    depth = math.sqrt(-math.log(0.5 - abs(offset)))
    return math.copysign(_ratio(_NEAR, depth - 1.6) if depth <= 5.0 else _ratio(_FAR, depth - 5.0), offset)


STRIDE = np.uint64(0x9E3779B97F4A7C15)
_BITS_OF_ONE = np.uint64(0x3FF << 52)  # few processors convert integers to floats on their vector units


Word = np.uint64
OneOrMany = TypeVar("OneOrMany", Word, Words)


class Purpose(IntEnum):
    """What a stream of random numbers is used for.

    One seed gives an unrelated stream for each purpose.
    """

    MIXING = 0  # the actions of an agent around a plain Python one, which may have the same seed
    CONTEXTS = 1
    OUTCOMES = 2
    ACTIONS = 3
    DELAYS = 4  # the last, since each further delay in a stack of wrappers takes the next number


@kernel
def mix(word: OneOrMany) -> OneOrMany:
    """Return SplitMix64's hash of a `word`, or of each of an array of words."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def uniform(word: Word) -> float:
    """Return the number in [0, 1) at the position `word` of a stream."""
    return float(np.uint64(mix(word) >> np.uint64(12) | _BITS_OF_ONE).view(np.float64)) - 1.0


@kernel
def fork(word: OneOrMany, label: int) -> OneOrMany:
    """Return a new stream that branches from the position `word`, with another for each `label`."""
    return mix(mix(word) + np.uint64(label + 1) * STRIDE)


@kernel
def normal(word: Word) -> float:
    """Return the standard normal number at the position `word` of a stream."""
    return quantile(_offset(word))


@kernel
def _offset(word: Word) -> float:
    """Return a uniform number strictly between −1/2 and 1/2."""
    return uniform(word) - 0.5 + 2.0**-53


@kernel
def normals(streams: Words, ahead: Word, out: Floats, tails: Ints) -> None:
    """Write to `out` a standard normal number from each of the random `streams`, at the offset `ahead`.

    The lanes in the tails are listed in `tails` and done apart, so that the rest need no branch.
    """
    for lane in range(out.size):
        offset = _offset(streams[lane] + ahead)
        out[lane] = central_quantile(offset) if abs(offset) <= CENTRE else math.inf
    count = np.uint64(0)
    for lane in range(out.size):
        tails[count] = lane
        count += np.uint64(out[lane] == math.inf)
    for lane in tails[:count]:
        out[lane] = normal(streams[lane] + ahead)


@kernel
def advance(streams: Words) -> None:
    """Move each of `streams` on by one number."""
    for lane in range(streams.size):
        streams[lane] += STRIDE


@kernel
def take_uniforms(streams: Words, out: Floats, steps: int) -> int:
    """Fill `out[step][lane]` with the next numbers of each stream."""
    for step in range(steps):
        offset = np.uint64(step) * STRIDE
        for lane in range(streams.size):
            out[step, lane] = uniform(streams[lane] + offset)
    for lane in range(streams.size):
        streams[lane] += np.uint64(steps) * STRIDE
    return steps


def uniforms(words: Words) -> Floats:
    """Return the uniform number in [0, 1) at each of the random streams' positions `words`, computed in NumPy."""
    return (mix(words) >> np.uint64(12) | _BITS_OF_ONE).view(np.float64) - 1.0


def seed_words(*seeds: int | None) -> Words:
    """Return a 64-bit word for each of `seeds`, with fresh entropy for None."""
    words = []
    for seed in seeds:
        value = None if seed is None else checks.integer("seed", seed, 0, 2**128)
        if value is None or value >= 2**64:
            value = int(np.random.SeedSequence(value).generate_state(1, np.uint64)[0])
        words.append(value)
    return np.array(words, dtype=np.uint64)


def open_streams(seeds: Words, purpose: int) -> Words:
    """Return the first position of each seed's stream for one `purpose`."""
    return np.asarray(mix(mix(seeds + STRIDE) + np.full(1, purpose, np.uint64) * STRIDE))


def replicate_seed(seed: int, replicate: int) -> int:
    """Return the seed of the one replicate with this index, in an experiment with this `seed`."""
    return int(replicate_seeds(seed, replicate, replicate + 1)[0])


def replicate_seeds(seed: int, first: int, stop: int) -> Words:
    """Return the seeds of an experiment's replicates from `first` up to `stop`, for their envs and agents.

    They are a permutation of the 32-bit numbers that `seed` selects, so all differ and every library accepts them.
    """
    words = np.arange(first, stop, dtype=np.uint32)
    for key in np.random.SeedSequence(seed).generate_state(3):
        words = (words + key) * np.uint32(0x9E3779B1)
        words ^= words >> np.uint32(16)
    return words.astype(np.uint64)
