"""GET /metrics, for Prometheus: the whole system's metrics, whichever dashboard is asked."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from math import inf
from typing import Any, cast

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.rollups import BUCKETS, LATENCY_MS
from readnext.dashboard.login import AuthenticatedHandler, check_health
from readnext.durations import NEVER
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.metrics import MetricsStore

_ROLES = ("nginx", "gateway", "worker", "dashboard")
_GATEWAY_COUNTERS = {"accepted", "refused", "shed", "replies", "degraded"}
_COUNTERS = {
    "requests": ("requests", "Replies that count as shown."),
    "clicks": ("clicks", "Clicks credited to our replies."),
    "set_aside_requests": ("set_aside_requests", "Requests over their address's allowance."),
    "set_aside_clicks": ("set_aside_clicks", "Clicks over their address's allowance."),
    "with_fallback": ("fallback_replies", "Replies in which a fallback filled a slot."),
}

# A late impression takes a request back, and Prometheus would take any fall for a restart.
_highest: dict[tuple[str, ...], int] = {}


class PrometheusHandler(AuthenticatedHandler):
    async def get(self) -> None:
        self.set_header("Content-Type", CONTENT_TYPE_LATEST)
        self.finish(await asyncio.to_thread(generate_latest, self))

    def collect(self) -> Iterator[Metric]:
        """An account for some publishers gets only the samples that name one of them."""
        for family in self._families():
            family.samples = [s for s in family.samples if self.account.sees(s.labels.get("publisher", ""))]
            if family.samples or self.sees_all:
                yield family

    def _families(self) -> Iterator[Metric]:
        found = check_health(self.stores, self.config)
        is_up = {"redis": found is not None and not found.lost_shards, "mongodb": False}
        if found:
            yield from _of_health(found)
            fill = found.backlog / 1e6 / self.config.max_backlog_mb
            yield _gauge("backlog_ratio", "The unarchived share of max_backlog_mb.", [], {(): fill})
        if found is None or found.archived is not None:
            with suppress(*OUTAGES):
                yield from _of_rollups(MetricsStore(self.stores.mongo))
                is_up["mongodb"] = True
        yield _gauge("store_up", "Whether the store answers.", ["store"], {(k,): v for k, v in is_up.items()})


def _family(kind: Any, name: str, help: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = kind(f"readnext_{name}", help, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return cast(Metric, family)


_gauge = partial(_family, GaugeMetricFamily)
_counter = partial(_family, CounterMetricFamily)


def _of_health(found: health.Health) -> Iterator[Metric]:
    roles = dict.fromkeys(((role,) for role in _ROLES), 0) | Counter((m.role,) for m in found.members)
    yield _gauge("members", "Running processes.", ["role"], roles)
    duties = Counter((duty,) for m in found.members if m.role == "worker" for duty in m.duties)
    yield _gauge("workers", "Running workers that have the duty.", ["duty"], duties)
    yield _gauge("archive_lag_seconds", "The oldest unarchived message's wait.", [], {(): found.archive_lag})
    if found.archived is not None:
        yield _gauge("archived_messages", "Messages and replies in the archive.", [], {(): found.archived})
        yield _gauge("unreadable_messages", "Stream entries set aside.", [], {(): found.unreadable})
    free = {(disk.shard,): disk.free for disk in found.disks}
    yield _gauge("disk_free_bytes", "On MongoDB's disk.", ["shard"], free)
    days = {(disk.shard,): inf if disk.days_left is None else disk.days_left for disk in found.disks}
    yield _gauge("disk_days_left", "Until MongoDB's disk is full, at the present rate.", ["shard"], days)
    for field, help in (
        ("age", "Time since its worker last published."),
        ("lag", "Its oldest unseen message's wait."),
    ):
        seconds = {(each.publisher, each.owner): getattr(each, field) for each in found.lists}
        yield _gauge(f"list_{field}_seconds", help, ["publisher", "list"], seconds)
    weights = {(each.publisher, each.owner): each.sampling for each in found.lists}
    yield _gauge("list_sampling", "It learns from one reader in this many.", ["publisher", "list"], weights)
    missing = dict.fromkeys(found.missing, 1)
    yield _gauge("list_missing", "It should be there, and is not.", ["publisher", "list"], missing)
    yield _gauge("publishers_turned_away", "Their partitions are full.", [], {(): len(found.turned_away)})
    gateways = [member for member in found.members if member.role == "gateway"]
    proxied = {(member.name,): member.proxy is not None for member in gateways}
    yield _gauge("untrusted_proxy", "Whether a proxy hides the readers' addresses.", ["gateway"], proxied)
    for key in sorted(_GATEWAY_COUNTERS.union(*(member.figures for member in gateways))):
        values = {(member.name,): member.figures.get(key, 0) for member in gateways}
        if key.startswith("spool_"):
            yield _gauge(key, "Waiting in the gateway's spool.", ["gateway"], values)
        else:
            yield _counter(f"gateway_{key}", "Since the gateway started.", ["gateway"], values)


def _of_rollups(metrics: MetricsStore) -> Iterator[Metric]:
    query = MetricsQuery(metrics, list(metrics.progress()), 0, NEVER)
    labels = ["publisher", "recommender"]
    rows = {(row["publisher"], row["recommender"]): row for row in query.sums(*labels) if row["replies"]}
    for column, (name, help) in _COUNTERS.items():
        for key, row in rows.items():
            _highest[name, *key] = max(row[column], _highest.get((name, *key), 0))
        yield _counter(name, help, labels, {key: _highest[name, *key] for key in rows})
    latency = HistogramMetricFamily("readnext_reply_seconds", "Time in the gateway.", labels=labels)
    limits = [*(str(limit / 1000) for limit in LATENCY_MS[:-1]), "+Inf"]
    for key, row in rows.items():
        seen = accumulate(row[name] for name in BUCKETS)
        latency.add_metric(key, list(zip(limits, seen, strict=True)), row["latency_us"] / 1e6)
    yield latency
    errors = {(code,): count for code, count in metrics.error_counts().items()}
    yield _counter("error_notifications", "The platform's complaints.", ["code"], errors)
