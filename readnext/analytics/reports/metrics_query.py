"""Sums the rollups of some publishers over a range of time."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import polars as pl

from readnext.analytics.columnar import ColumnarRollup
from readnext.analytics.reports.tables import ratio, with_ctr
from readnext.analytics.rollups import BUCKETS, COLUMNS, LATENCY_MS, SPAN_OF_GRAIN
from readnext.durations import DAY, HOUR
from readnext.feed.messages import DEFAULT_PLACEMENT

LIMIT_MS = 100
_OWNER = "recommender", "placement"

Row = dict[str, Any]


class RollupSource(Protocol):
    def read(
        self, table: str, publishers: Sequence[str], span: int, start: int, end: int
    ) -> Iterator[tuple[str, ColumnarRollup]]: ...
    def of_phase(self, publisher: str, number: int) -> ColumnarRollup: ...
    def headlines(self, articles: Sequence[tuple[str, str]]) -> list[str]: ...


class MetricsQuery:
    def __init__(
        self,
        metrics: RollupSource,
        publishers: Sequence[str],
        start: int,
        end: int,
        recommender: str | None = None,
        steps: Sequence[int] = (),
        placement: str | None = None,
    ) -> None:
        """The range grows to whole hours, by which breakdowns are kept, so that all figures cover one time.

        `steps` are the times at which traffic is divided. Without them, it is by the hour.
        """
        self.metrics, self.publishers, self.steps = metrics, publishers, steps
        self.start, self.end = start // HOUR * HOUR, -(-end // HOUR) * HOUR
        self.recommender, self.placement = recommender, placement
        self.only = {key: name for key, name in zip(_OWNER, (recommender, placement), strict=True) if name}

    @cached_property
    def unfiltered(self) -> pl.DataFrame:
        """Traffic by publisher, placement, recommender and time, whichever was asked for."""
        return self._traffic(self.publishers)

    @cached_property
    def traffic(self) -> pl.DataFrame:
        return self.unfiltered.filter(**self.only) if self.only else self.unfiltered

    @cached_property
    def placements(self) -> list[str]:
        """Those with traffic, whichever was asked for; none if that is only the default one."""
        names = {*self.unfiltered["placement"].unique(), self.placement or ""} - {""}
        return sorted(names) if self.placement or names - {DEFAULT_PLACEMENT} else []

    def errors_over_time(self) -> pl.DataFrame:
        """The platform's notifications name no publisher."""
        return self._traffic([""]).group_by("time").agg(pl.sum("errors"))

    def totals(self) -> Row:
        return with_rates(self.traffic.select(COLUMNS["traffic"]).sum().row(0, named=True))

    def sums(self, *keys: str) -> list[Row]:
        summed = self.traffic.group_by(keys).agg(pl.sum(*COLUMNS["traffic"])).sort(keys)
        return list(map(with_rates, summed.iter_rows(named=True)))

    def breakdown(self, table: str, *keys: str) -> pl.DataFrame:
        """Whole days come from daily rollups, and only the hours around them from hourly ones."""
        first = min(-(-self.start // DAY) * DAY, self.end)
        last = max(self.end // DAY * DAY, first)
        ranges = (HOUR, self.start, first), (DAY, first, last), (HOUR, last, self.end)
        publishers = [""] if table == "error" else self.publishers
        is_wanted = self._is_wanted if self.only and table != "error" else None
        lengths, values, counts = [], [], [np.empty((0, len(COLUMNS[table])))]
        for each in ranges:
            for publisher, rollup in self.metrics.read(table, publishers, *each):
                lengths.append((publishers.index(publisher), len(rollup.all_values)))
                values += rollup.all_values
                counts.append(rollup.by_value(is_wanted))
        whose = pl.Series("publisher", publishers, pl.String).gather(
            np.repeat(*np.reshape(lengths, (-1, 2)).T.astype(int))
        )
        frame = pl.DataFrame(
            [whose, pl.Series("value", values, pl.String), *_numbers(table, np.concatenate(counts))]
        )
        summed = frame.group_by(*keys, "value").agg(pl.sum(*COLUMNS[table]))
        return summed.filter(pl.sum_horizontal(COLUMNS[table]) > 0)

    def _is_wanted(self, owner: str) -> bool:
        return self.only.items() <= dict(zip(_OWNER, _parts(owner), strict=True)).items()

    def _traffic(self, publishers: Sequence[str]) -> pl.DataFrame:
        grains = (grain for grain in SPAN_OF_GRAIN if not any(step % grain for step in self.steps))
        span = SPAN_OF_GRAIN[max(grains)]
        found = list(self.metrics.read("traffic", publishers, span, self.start - span + 1, self.end))
        time = pl.col("value").cast(pl.Int64, strict=False)
        names = [
            (id, *_parts(owner), value)
            for id, rollup in found
            for owner, value in zip(rollup.owners, rollup.values, strict=True)
        ]
        counts = np.concatenate(
            [np.empty((0, len(COLUMNS["traffic"]))), *(rollup.counts for _, rollup in found)]
        )
        texts = dict.fromkeys(("publisher", *_OWNER, "value"), pl.String)
        frame = pl.DataFrame(names, texts, orient="row").hstack(_numbers("traffic", counts))
        frame = frame.with_columns(time=time).filter(time.is_between(self.start, self.end, closed="left"))
        if not self.steps:
            return frame
        at = np.searchsorted(self.steps[1:], frame["time"].to_numpy(), side="right")
        return frame.with_columns(time=pl.Series(self.steps, dtype=pl.Int64).gather(at))


@lru_cache(maxsize=4096)
def _parts(owner: str) -> tuple[str, str]:
    """What is no recommender's, such as a click on another's list, is no placement's either."""
    recommender, _, placement = owner.partition("\0")
    return recommender, placement or (recommender and DEFAULT_PLACEMENT)


def _numbers(table: str, counts: np.ndarray) -> list[pl.Series]:
    return list(map(pl.Series, COLUMNS[table], counts.T.astype(np.int64, order="C")))


def with_rates(row: Row) -> Row:
    row = with_ctr(row)
    if "replies" in row:
        buckets = [row[name] for name in BUCKETS]
        row |= {
            "p50_ms": _quantile(buckets, 0.5),
            "p99_ms": _quantile(buckets, 0.99),
            "late": sum(buckets[LATENCY_MS.index(LIMIT_MS) + 1 :]),
            "fallback_share": ratio(row["with_fallback"], row["replies"]),
            "degraded_share": ratio(row["degraded"], row["replies"]),
        }
    return row


def _quantile(buckets: Sequence[int], share: float) -> float | None:
    """Interpolated within its bucket."""
    rank = share * sum(buckets)
    lows = (0, *LATENCY_MS[:-1])
    for low, high, inside, seen in zip(lows, LATENCY_MS, buckets, accumulate(buckets), strict=True):
        if inside and seen >= rank:
            return low if high == LATENCY_MS[-1] else high - (high - low) * (seen - rank) / inside
    return None
