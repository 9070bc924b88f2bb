"""Whether the system is healthy. It is the one page that needs neither store to answer."""

from contextlib import suppress
from typing import Any

from msgspec import structs

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Table, columns_of
from readnext.analytics.reports.traffic import TABLES
from readnext.dashboard.charts import lines_of, time_chart
from readnext.dashboard.login import check_health
from readnext.dashboard.page import Page
from readnext.errors import summary
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.service_registry import proxy_warning

_SLOW_SECONDS = 10
_MAX_DEGRADED = 0.01
_DEGRADED = f"Over {_MAX_DEGRADED:.0%} of the replies in this range are degraded: Redis was late."
_DUTIES = ("archive", "catalogue", "models", "statistics")


class HealthPage(Page):
    path, title, order = "/health", "Health", 40
    _has_rollups = False

    def template_values(self) -> dict[str, Any]:
        found = check_health(self.stores, self.config)
        values: dict[str, Any] = {"query": None, "tables": []}
        if found is None or found.archived is not None:
            with suppress(*OUTAGES):
                values = self._of_rollups(self.metrics_query())
                self._has_rollups = True
        problems = [] if self._has_rollups else ["MongoDB does not answer."]
        if values.get("is_degraded"):
            problems.append(_DEGRADED)
        if found is None:
            return values | {"found": None, "problems": ["Redis does not answer.", *problems]}
        found.missing = [each for each in found.missing if self.account.sees(each[0])]
        found.turned_away = list(filter(self.account.sees, found.turned_away))
        values["tables"] += [self._lists(found), *([_members(found)] if self.sees_all else [])]
        return values | {"found": found, "problems": problems + _problems(found)}

    def layout_values(self) -> dict[str, Any] | None:
        return super().layout_values() if self._has_rollups else None

    def _of_rollups(self, query: MetricsQuery) -> dict[str, Any]:
        lines = lines_of(query.sums("time"), fallback_share="With fallback", degraded_share="Degraded")
        return {
            "query": query,
            "totals": (totals := query.totals()),
            "shares": time_chart(query, "shares", "Share of replies", "rate", lines),
            "is_degraded": (totals["degraded_share"] or 0) > _MAX_DEGRADED,
            "download": TABLES["time"](query) if self.param("csv") else None,
            "tables": [TABLES["serving"](query), TABLES["filler"](query)],
        }

    def _lists(self, found: health.Health) -> Table:
        own = [each for each in found.lists if self.publisher in (None, each.publisher)]
        own = [each for each in own if self.account.sees(each.publisher)]
        own.sort(key=lambda each: max(each.age, each.lag) <= _SLOW_SECONDS)
        rows = [structs.asdict(each) | {"publisher": each.publisher or "(none)"} for each in own]
        columns = columns_of("text", publisher="Publisher", owner="List")
        columns += columns_of("seconds", age="Age", lag="Behind by")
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
    columns = columns_of("text", role="Role", duties="Duties", process="Process")
    return Table("members", "Processes", columns + columns_of("count", **counts), rows, shown=100)


def _problems(found: health.Health) -> list[str]:
    running = {name for member in found.members for name in (member.role, *member.duties)}
    problems = [] if "gateway" in running else ["No gateway is running."]
    problems += [f"No worker has the duty “{duty}”." for duty in _DUTIES if duty not in running]
    if found.archive_lag > _SLOW_SECONDS:
        problems.append(f"The archive is {found.archive_lag:,.0f} s behind.")
    if slow := sum(max(each.age, each.lag) > _SLOW_SECONDS for each in found.lists):
        problems.append(f"Lists more than {_SLOW_SECONDS} s old or behind: {slow:,}.")
    if found.sampling:
        problems.append(f"Short of CPU, and learning from a sample of readers: {summary(found.sampling)}.")
    if missing := [f"{owner} of {publisher}" for publisher, owner in found.missing]:
        problems.append(f"Lists that are missing: {summary(missing)}.")
    if found.turned_away:
        problems.append(f"A publisher whose partition is full gets no lists: {summary(found.turned_away)}.")
    if warning := proxy_warning(found.members):
        problems.append(warning)
    return problems
