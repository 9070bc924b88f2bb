"""Whether the system is healthy. It is the one page that needs neither store to answer."""

import time
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Column, Table, columns_of
from readnext.analytics.reports.traffic import TABLES
from readnext.dashboard.charts import lines_of, time_chart
from readnext.dashboard.login import check_health
from readnext.dashboard.monitor import MAX_DEGRADED, NO_MONGODB, SLOW_SECONDS, Problems, problems_of
from readnext.dashboard.page import Page
from readnext.durations import MINUTE, SECOND
from readnext.errors import summary
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.dashboard import Incidents
from readnext.storage.mongo.disks import WARNING_DAYS, Disk

_RECENT = 15 * MINUTE
_ONGOING = 15 * SECOND


class HealthPage(Page):
    path, title, order = "/health", "Health", 40
    _has_rollups = True

    def template_values(self) -> dict[str, Any]:
        found = check_health(self.stores, self.config)
        problems = problems_of(found) | self.settings["monitor"].lasting
        values: dict[str, Any] = {"query": None, "tables": [], "incidents": None, "recovered": None}
        if NO_MONGODB not in problems:
            try:
                values |= self._of_rollups(self.metrics_query()) | self._history(problems)
            except OUTAGES:
                problems[NO_MONGODB] = ()
        self._has_rollups = NO_MONGODB not in problems
        if found:
            values["tables"] += [self._lists(found), *([_members(found)] if self.sees_all else [])]
        texts = [text for problem in problems.items() if (text := self._describe(*problem))]
        return values | {"found": found, "problems": texts, "disk": _disk_tile(found.disks if found else [])}

    def _describe(self, problem: str, publishers: Sequence[str]) -> str | None:
        """None if it concerns only publishers that this account does not see."""
        own = [id or "(none)" for id in publishers if self.account.sees(id)]
        return f"{problem}, at publisher {summary(own)}" if own else None if publishers else problem

    def _history(self, problems: Problems) -> dict[str, Any]:
        now = time.time() * SECOND
        rows: list[dict[str, Any]] = [
            {"began": each.began, "problem": text}
            | {
                "ended": None
                if each.problem in problems and now - each.last_seen < _ONGOING
                else each.last_seen
            }
            for each in Incidents(self.stores.mongo).latest_first()
            if (text := self._describe(each.problem, each.publishers))
        ]
        columns = [Column("problem", "Problem"), *columns_of("time", began="Began", ended="Ended")]
        return {
            "incidents": Table(
                "incidents", "Incidents", columns, rows, "None in the last 90 days.", shown=10
            ),
            "recovered": next((row for row in rows if abs(now - (row["ended"] or 0)) < _RECENT), None),
        }

    def layout_values(self) -> dict[str, Any] | None:
        return super().layout_values() if self._has_rollups else None

    def _of_rollups(self, query: MetricsQuery) -> dict[str, Any]:
        lines = lines_of(query.sums("time"), fallback_share="With fallback", degraded_share="Degraded")
        return {
            "query": query,
            "totals": (totals := query.totals()),
            "shares": time_chart(query, "shares", "Share of replies", "rate", lines),
            "is_degraded": (totals["degraded_share"] or 0) > MAX_DEGRADED,
            "download": TABLES["time"](query) if self.param("csv") else None,
            "tables": [TABLES["serving"](query), TABLES["filler"](query)],
        }

    def _lists(self, found: health.Health) -> Table:
        own = [each for each in found.lists if self.publisher in (None, each.publisher)]
        own = [each for each in own if self.account.sees(each.publisher)]
        own.sort(key=lambda each: max(each.age, each.lag) <= SLOW_SECONDS)
        rows = [structs.asdict(each) | {"publisher": each.publisher or "(none)"} for each in own]
        columns = columns_of("text", publisher="Publisher", owner="List")
        columns += columns_of("seconds", age="Age", lag="Behind by")
        note = "Age is the time since its worker last published. Behind by is the longest wait of a message."
        return Table(
            "lists", "Lists", columns, rows, "Lists appear with a publisher's first message.", note, 100
        )


def _disk_tile(disks: list[Disk]) -> tuple[str, str, bool] | None:
    """Of the one that will be full first: the value, the detail, and whether it needs attention."""
    if not disks:
        return None
    disk = min(disks, key=lambda each: (each.days_left is None, each.days_left, each.free))
    if disk.days_left is None:
        return "–" if disk.growth is None else "Not expected", disk.state, False
    return disk.time_left, disk.state, disk.is_full_within(WARNING_DAYS)


def _members(found: health.Health) -> Table:
    counts = {"accepted": "Accepted", "refused": "Refused", "shed": "Shed", "spool_files": "Spool files"}
    rows = [
        (dict.fromkeys(counts, 0) | member.figures if member.role == "gateway" else {})
        | {"role": member.role, "duties": ", ".join(member.duties)}
        | {"process": f"{member.host}:{member.pid}"}
        for member in found.members
    ]
    columns = columns_of("text", role="Role", duties="Duties", process="Process")
    return Table("members", "Processes", columns + columns_of("count", **counts), rows, shown=100)
