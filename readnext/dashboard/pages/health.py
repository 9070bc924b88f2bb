"""Whether the system is well. It is the one page that needs neither store to answer."""

from contextlib import suppress
from typing import Any

from msgspec import structs

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Column, Table
from readnext.dashboard.charts import lines_of, over_time
from readnext.dashboard.page import Page
from readnext.errors import summary
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.service_registry import proxy_warning

_SLOW_SECONDS = 10
_MAX_DEGRADED = 0.01
_DUTIES = ("archive", "catalogue", "models", "statistics")


class Health(Page):
    path, title, order = "/health", "Health", 40
    _has_figures = False

    def look(self) -> dict[str, Any]:
        found = self.check_health()
        values: dict[str, Any] = {"reading": None, "tables": []}
        if found is None or found.archived is not None:
            with suppress(*OUTAGES):
                values = self._of_figures(self.reading())
                self._has_figures = True
        faults = [] if self._has_figures else ["MongoDB does not answer."]
        if values.get("is_degraded"):
            faults.append(
                f"Over {_MAX_DEGRADED:.0%} of the replies in this range are degraded: Redis was late."
            )
        if found is None:
            return values | {"found": None, "faults": ["Redis does not answer.", *faults]}
        values["tables"] += [self._lists(found), _members(found)]
        return values | {"found": found, "faults": faults + _faults(found)}

    def frame(self) -> dict[str, Any] | None:
        return super().frame() if self._has_figures else None

    def _of_figures(self, reading: MetricsQuery) -> dict[str, Any]:
        lines = lines_of(
            reading.sums("time"), {"fallback_share": "With fallback", "degraded_share": "Degraded"}
        )
        hours = MetricsQuery(self.figures, self.chosen, reading.start, reading.end, self.asked("recommender"))
        return {
            "reading": reading,
            "totals": (totals := reading.totals()),
            "shares": over_time(reading, "shares", "Share of replies", "rate", lines, csv="time"),
            "is_degraded": (totals["degraded_share"] or 0) > _MAX_DEGRADED,
            "download": reading.table("time") if self.asked("csv") else None,
            "tables": [reading.table("serving"), hours.table("filler")],
        }

    def _lists(self, found: health.Health) -> Table:
        own = [each for each in found.lists if self.publisher in (None, each.publisher)]
        own.sort(key=lambda each: max(each.age, each.lag) <= _SLOW_SECONDS)
        rows = [structs.asdict(each) | {"publisher": each.publisher or "(none)"} for each in own]
        columns = [
            Column("publisher", "Publisher"),
            Column("owner", "List"),
            Column("age", "Age", "seconds"),
            Column("lag", "Behind by", "seconds"),
        ]
        note = "Age is the time since its worker last published. Behind by is the longest wait of a message."
        return Table(
            "lists", "Lists", columns, rows, "Lists appear with a publisher's first message.", note, 100
        )


def _members(found: health.Health) -> Table:
    counts = {"accepted": "Accepted", "refused": "Refused", "shed": "Shed", "spool_files": "Spool files"}
    rows = [
        (dict.fromkeys(counts, 0) | member.figures if member.role == "gateway" else {})
        | {"role": member.role, "duties": ", ".join(member.duties)}
        | {"process": f"{member.host}:{member.pid}"}
        for member in found.members
    ]
    columns = [Column(key, key.capitalize()) for key in ("role", "duties", "process")]
    return Table(
        "members", "Processes", columns + [Column(*each, "count") for each in counts.items()], rows, shown=100
    )


def _faults(found: health.Health) -> list[str]:
    running = {name for member in found.members for name in (member.role, *member.duties)}
    faults = [] if "gateway" in running else ["No gateway is running."]
    faults += [f"No worker has the duty “{duty}”." for duty in _DUTIES if duty not in running]
    if found.archive_lag > _SLOW_SECONDS:
        faults.append(f"The archive is {found.archive_lag:,.0f} s behind.")
    if slow := sum(max(each.age, each.lag) > _SLOW_SECONDS for each in found.lists):
        faults.append(f"Lists more than {_SLOW_SECONDS} s old or behind: {slow:,}.")
    if missing := [f"{owner} of {publisher}" for publisher, owner in found.missing]:
        faults.append(f"Lists that are missing: {summary(missing)}.")
    if found.turned_away:
        faults.append(f"A publisher whose partition is full gets no lists: {summary(found.turned_away)}.")
    if warning := proxy_warning(found.members):
        faults.append(warning)
    return faults
