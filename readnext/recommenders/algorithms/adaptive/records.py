"""What is known of an article, in fixed-size records that are published as they lie in memory."""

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
"""An article's key is its row, plus this number for each earlier tenant of the row."""

HALF_LIVES = np.array([1, 6, 36, 216, 1296], np.float64) * MINUTE
_DECAYS = (-1 / HALF_LIVES).astype(float32)
PACES = len(HALF_LIVES)
CONTEXT_PACES = (1, 3)
LINK_PACES = (1, 2, 4)

CONTEXT_SLOTS = (32, 16, 16)
"""How many regions, devices and referrers are told apart."""
SLOTS = sum(CONTEXT_SLOTS)
TERM_STARTS = (0, 24, 32, 36)
"""Where an article's words, keywords and categories lie among its terms."""
TERM_HASHES = 16_384
DIMENSIONS = 32
LINKED = 40
TRAIL = 32
"""How many of a reader's latest articles are looked at."""

ARTICLE = np.dtype(
    [
        ("stamp", np.int64),  # the time to which the counts have faded
        ("born", np.int64),
        ("key", np.int32),
        ("total", float32),
        ("views", float32, PACES),
        ("onward", float32, PACES),  # views that continued a visit
        ("spent", float32),  # onward views by readers who had already read this article
        ("contexts", float32, (len(CONTEXT_PACES), SLOTS)),
        ("habits", float32, 2),  # its readers' mean lengths of history and of visit, in logs
        ("appeal", float32, DIMENSIONS),  # its vector as a candidate,
        ("as_current", float32, DIMENSIONS),  # as the page being read,
        ("as_read", float32, DIMENSIONS),  # and in a history
        ("strain", float32, 3),  # the recent squared gradients of those three
        ("audience", float32, DIMENSIONS),  # the mean of its readers' vectors
        ("terms", np.uint16, TERM_STARTS[-1]),
        ("weights", float32, TERM_STARTS[-1]),
    ],
    align=True,
)

AFTER, BESIDE = range(2)
LINKS = np.dtype(
    [
        ("stamp", np.int64),
        ("keys", np.int32, (2, LINKED)),  # of the articles read just AFTER it, and BESIDE it in a history
        ("counts", float32, (2, len(LINK_PACES), LINKED)),
        ("totals", float32, (2, len(LINK_PACES))),
    ],
    align=True,
)

F = TypeVar("F", bound=Callable[..., Any])

# Unless calls are inlined, code that was just compiled rounds differently from the same code once cached.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True}


def compiled(function: F) -> F:
    """The cache does not notice a change in another file: after an edit, delete this `__pycache__`."""
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def inner(function: F) -> F:
    """For what only compiled code calls, which compiles faster without an entrance for Python."""
    return register_jitable(**_OPTIONS)(function)


@inner
def log2(number: float | float32) -> float32:
    """Within 0.01, from the bits of a positive float. A request takes thousands of logarithms."""
    bits = float32(number).view(np.int32)
    mantissa = float32(bits & 0x7FFFFF) * float32(2.0**-23)
    bend = float32(0.346) * mantissa * (float32(1) - mantissa)
    return float32(float32(bits) * float32(2.0**-23) - float32(127) + bend)


@inner
def fading(elapsed: int, factors: Array) -> None:
    """What is left of a count after this long, at each half-life."""
    for pace in range(PACES):
        factors[pace] = np.exp2(max(float32(max(elapsed, 0)) * _DECAYS[pace], float32(-60)))


@inner
def dot(left: Array, right: Array) -> float32:
    total = float32(0)
    for at in range(len(left)):  # a constant length would get the loop unrolled, and not vectorised
        total += left[at] * right[at]
    return total
