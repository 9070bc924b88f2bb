"""An article's counts, embeddings and terms, in fixed-size records that are published as raw bytes."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy import float32

from readnext.durations import MINUTE

Array = np.ndarray
Record = Any
"""One element of a structured array, whose fields are attributes in compiled code."""

MAX_ARTICLES = 8192
"""An article's key is its row, plus this number for each article that had the row before."""

HALF_LIVES = np.array([1, 6, 36, 216, 1296], np.float64) * MINUTE
_DECAYS = (-1 / HALF_LIVES).astype(float32)
TIMESCALES = len(HALF_LIVES)
"""Views are counted at every half-life, in traffic time; the rest at those whose indexes follow."""
CONTEXT_SCALES = (1, 3)
LINK_SCALES = (1, 2, 4)
CLICK_SCALES = (2, 4)

CONTEXT_SLOTS = (32, 16, 16)
"""How many regions, devices and referrers are told apart."""
SLOTS = sum(CONTEXT_SLOTS)
TERM_STARTS = (0, 24, 32, 36)
"""Where an article's words, keywords and categories lie among its terms."""
TERM_HASHES = 16_384
DIMENSIONS = 32
MEANING_DIMENSIONS, MEANING_LENGTH = 64, 127
MAX_LINKS = 40
WINDOW = 32
"""How many of a reader's latest articles are looked at."""

ARTICLE = np.dtype(
    [
        ("stamp", np.int64),  # the traffic time to which the counts have decayed
        ("viewed", np.int64),  # that of its latest view
        ("born", np.int64),
        ("first_view", np.float64),  # how many views the site had had at its first,
        ("last_view", np.float64),  # and at its latest
        ("key", np.int32),
        ("total", float32),
        ("views", float32, TIMESCALES),
        ("onward", float32, TIMESCALES),  # views that continued a visit
        ("saturation", float32),  # onward views by readers who had already read this article
        ("exposure", float32, len(CLICK_SCALES)),  # showings in lists, each weighed by its slot
        ("clicks", float32, len(CLICK_SCALES)),
        ("contexts", float32, (len(CONTEXT_SCALES), SLOTS)),
        ("lengths_read", float32, 2),  # its readers' mean lengths of history and of visit, in logs
        ("as_candidate", float32, DIMENSIONS),  # its embedding as a candidate,
        ("as_current", float32, DIMENSIONS),  # as the page being read,
        ("as_read", float32, DIMENSIONS),  # and in a history
        ("accumulator", float32, 3),  # AdaGrad's sums of squared gradients, for those three
        ("audience", float32, DIMENSIONS),  # the mean of its readers' vectors
        ("terms", np.uint16, TERM_STARTS[-1]),
        ("weights", float32, TERM_STARTS[-1]),
        ("meaning", np.int8, MEANING_DIMENSIONS),  # its sentence embedding, of length MEANING_LENGTH
    ],
    align=True,
)

NEXT, CO_READ = range(2)
LINKS = np.dtype(
    [
        ("stamp", np.int64),
        ("keys", np.int32, (2, MAX_LINKS)),  # of the articles read NEXT, and CO_READ in a history
        ("counts", float32, (2, len(LINK_SCALES), MAX_LINKS)),
        ("totals", float32, (2, len(LINK_SCALES))),
    ],
    align=True,
)

F = TypeVar("F", bound=Callable[..., Any])

# Unless calls are inlined, code that was just compiled rounds differently from the same code once cached.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True}


def compiled(function: F) -> F:
    """The cache does not notice a change in another file: after an edit, delete this `__pycache__`."""
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """For what only compiled code calls, which compiles faster without a wrapper for Python."""
    return register_jitable(**_OPTIONS)(function)


@inlined
def spread(number: int) -> float:
    """From 0 to 1. Multiples of the golden ratio spread evenly, and leave no generator to be saved."""
    return number * 0.6180339887498949 % 1


@inlined
def log2(number: float | float32) -> float32:
    """Within 0.01, from the bits of a positive float. A request takes thousands of logarithms."""
    bits = float32(number).view(np.int32)
    mantissa = float32(bits & 0x7FFFFF) * float32(2.0**-23)
    bend = float32(0.346) * mantissa * (float32(1) - mantissa)
    return float32(float32(bits) * float32(2.0**-23) - float32(127) + bend)


@inlined
def log_count(count: float32) -> float32:
    return log2(float32(1) + count) / float32(2)


@inlined
def decay_factors(elapsed: int, factors: Array) -> None:
    """What is left of a count after this long, at each half-life."""
    for scale in range(TIMESCALES):
        factors[scale] = np.exp2(max(float32(max(elapsed, 0)) * _DECAYS[scale], float32(-60)))


@inlined
def dot(left: Array, right: Array) -> float32:
    total = float32(0)
    for at in range(len(left)):  # a constant length would get the loop unrolled, and not vectorised
        total += left[at] * float32(right[at])
    return total
