"""Thompson sampling: a variant's share of the traffic is the chance that it is the best."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from readnext.durations import DAY

HALF_LIFE = DAY
WARM_UP = 20
"""Until there are this many clicks in all, the weights given at the start hold."""
_DRAWS = 4000


def evidence(share: float, requests: int, clicks: int) -> tuple[float, float, float]:
    """Inverse-propensity sums: the weights, their squares and the weighted clicks.

    They weigh the more, the smaller the variant's share was. Otherwise a variant that happened to have
    most of the traffic at a good time of day would look better than it is.
    """
    return requests / share, requests / share**2, clicks / share


def decayed_sum(ages: ArrayLike, amounts: ArrayLike) -> np.ndarray:
    """The sum of one variant's evidence, where the old counts less."""
    decay = 0.5 ** (np.asarray(ages, float)[:, None] / HALF_LIFE)
    total: np.ndarray = (np.reshape(amounts, (-1, 3)) * decay ** [1, 2, 1]).sum(0)
    return total


def shares(totals: ArrayLike, floor: float, first: Sequence[float]) -> list[float]:
    """From each variant's evidence. The same evidence always gives the same shares."""
    weights, squares, clicks = np.maximum(np.asarray(totals, float), 1e-12).T
    requests = weights**2 / squares  # the effective sample size
    hits = np.minimum(clicks / weights, 1) * requests
    chances = np.asarray(first)
    if hits.sum() >= WARM_UP:
        draws = np.random.default_rng(0).beta(1 + hits, 1 + requests - hits, (_DRAWS, len(first)))
        chances = np.bincount(draws.argmax(1), minlength=len(first)) / _DRAWS
    return [round(float(share), 4) for share in floor + (1 - floor * len(first)) * chances]
