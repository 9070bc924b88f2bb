"""From a request log to metrics, with 95% intervals in which the reader is the unit."""

from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from readnext.durations import DAY, HOUR, MINUTE
from readnext.evaluation import variety
from readnext.evaluation.request_log import SLOTS, RequestLog

HEADINGS = {
    "hr@6": "HR@6",
    "mrr@6": "MRR@6",
    "ndcg@20": "NDCG@20",
    "ctr": "NewsREEL CTR",
    "coverage": "Coverage",
    "own_slots": "Own slots",
    "own_lists": "Own lists",
}
COMPARED = ("hr@6", "mrr@6", "ndcg@20", "ctr")

_Z = 1.959964
_STEPS = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)
_MAX_PERIODS = 100

Values = NDArray[Any]


class Estimate(Struct):
    value: float
    low: float | None = None
    high: float | None = None


class RecommenderScores(Struct):
    """One recommender's metrics. A metric that does not apply is None."""

    recommender: str
    metrics: dict[str, Estimate | None]
    differences: dict[str, Estimate | None]
    """From the first recommender, on the same requests."""
    over_time: dict[str, list[float | None]]


class TopTwo(Struct):
    best: str
    runner_up: str
    margin: Estimate
    """In HR@6."""


class Scores(Struct):
    """Of one publisher, or of all."""

    scored_requests: int
    ctr_requests: int
    readers: int
    articles: int
    periods: list[int]
    """When each period of `over_time` begins."""
    scored_over_time: list[int]
    recommenders: list[RecommenderScores]
    top_two: TopTwo | None = field(name="lead")


class _Ratio:
    """A sum over requests divided by another, and each reader's influence on it (the delta method)."""

    def __init__(self, gains: Values, readers: Values, weights: Values) -> None:
        total = weights.sum()
        self.value = float(gains.sum() / total)
        self.influences = (np.bincount(readers, gains, len(weights)) - self.value * weights) / total
        self.readers = int(np.count_nonzero(weights))

    def estimate(self) -> Estimate:
        return self._around(self.value, self.influences, floor=0)

    def minus(self, other: "_Ratio") -> Estimate:
        return self._around(self.value - other.value, self.influences - other.influences, floor=-1)

    def _around(self, value: float, influences: Values, floor: float) -> Estimate:
        if self.readers < 2:
            return Estimate(value)
        margin = _Z * float(np.sqrt(np.square(influences).sum() * self.readers / (self.readers - 1)))
        return Estimate(value, max(value - margin, floor), min(value + margin, 1.0))


def scores(log: RequestLog, publisher: str | None = None) -> Scores:
    publishers = [publisher] if publisher else list(log.articles)
    rows = np.array(log.publisher) == log.publishers[publisher] if publisher else np.full(len(log.time), True)
    was_asked = np.array(log.was_asked, bool)
    answered, asked = rows[was_asked], was_asked[rows]
    is_scored, is_request = np.array(log.is_scored)[rows], np.array(log.is_request)[rows]
    readers = np.unique(np.array(log.reader)[rows], return_inverse=True)[1]
    starts, periods = _periods(np.array(log.time)[rows])
    # Denominators, by reader and by period: slots for the CTR, and scored requests for the rest.
    by_scored, by_slots = (
        (np.bincount(readers, weights), np.bincount(periods, weights))
        for weights in (is_scored, is_request * SLOTS)
    )
    readers, periods = readers[asked], periods[asked]
    catalogues = {name: log.articles[name] for name in publishers}
    articles = sum(map(len, catalogues.values()))

    results: list[RecommenderScores] = []
    baseline: dict[str, _Ratio] = {}
    hit_rates: dict[str, _Ratio] = {}
    for name, outcomes in log.outcomes.items():
        result = RecommenderScores(
            name, dict.fromkeys(HEADINGS | variety.HEADINGS), dict.fromkeys(COMPARED if results else ()), {}
        )
        table = np.frombuffer(outcomes.rows, np.uint8).reshape(-1, 3)[answered]
        for metric, gains in _gains(table, outcomes.is_served).items():
            by_reader, by_period = by_slots if metric == "ctr" else by_scored
            if not by_reader.any():
                continue
            ratio = _Ratio(gains, readers, by_reader)
            result.metrics[metric] = ratio.estimate()
            sums = zip(np.bincount(periods, gains, len(starts)).tolist(), by_period.tolist(), strict=True)
            result.over_time[metric] = [gain / weight if weight else None for gain, weight in sums]
            if metric in result.differences:
                result.differences[metric] = ratio.minus(baseline[metric])
            baseline.setdefault(metric, ratio)
            if metric == "hr@6":
                hit_rates[name] = ratio
        if is_scored.any() and articles:
            exposures = [(outcomes.exposure[name], catalogues[name]) for name in publishers]
            shown = sum(len(exposure.slots.keys() & views.keys()) for exposure, views in exposures)
            result.metrics["coverage"] = Estimate(shown / articles)
            result.metrics |= {name: Estimate(value) for name, value in variety.measure(exposures).items()}
        results.append(result)
    return Scores(
        scored_requests=int(is_scored.sum()),
        ctr_requests=int(is_request.sum()),
        readers=int(np.count_nonzero(by_scored[0])),
        articles=articles,
        periods=starts,
        scored_over_time=by_scored[1].astype(int).tolist(),
        recommenders=results,
        top_two=_top_two(hit_rates),
    )


def _top_two(hit_rates: dict[str, _Ratio]) -> TopTwo | None:
    names = sorted(hit_rates, key=lambda name: -hit_rates[name].value)[:2]
    return TopTwo(names[0], names[1], hit_rates[names[0]].minus(hit_rates[names[1]])) if names[1:] else None


def _gains(table: Values, is_served: bool) -> dict[str, Values]:
    rank, hits, own = table.T.astype(np.float64)
    rank[rank == 0] = np.inf
    gains = {
        "hr@6": rank <= SLOTS,
        "mrr@6": (rank <= SLOTS) / rank,
        "ndcg@20": 1 / np.log2(rank + 1),
        "ctr": hits,
    }
    return gains | {"own_slots": own / SLOTS, "own_lists": own == SLOTS} if is_served else gains


def _periods(times: Values) -> tuple[list[int], Values]:
    """When each period begins, and each time's period."""
    first, last = int(times.min()), int(times.max())
    step = next((step for step in _STEPS if last - first < step * _MAX_PERIODS), last - first)
    return list(range(first // step * step, last + 1, step)), times // step - first // step
