"""Which recommender earns the clicks, and how the traffic is served."""

from collections import Counter
from typing import Any

from readnext.analytics.reports.metrics_query import LIMIT_MS
from readnext.analytics.reports.phase_results import PhaseResults
from readnext.analytics.reports.tables import Table
from readnext.analytics.reports.traffic import TABLES, recommender_totals
from readnext.dashboard.charts import BLUE, RED, TEAL, ctr_chart, lines_of, time_chart
from readnext.dashboard.page import Page
from readnext.durations import NEVER

_MAX_VERDICTS = 5
_MAX_ROWS = 100
_PARTIAL = "The first and last points may cover less time."


class OverviewPage(Page):
    path, title, order = "/", "Overview", 10

    def template_values(self) -> dict[str, Any]:
        query = self.metrics_query()
        steps = query.sums("time")
        errors = dict(query.errors_over_time().iter_rows()) if self.sees_all else {}
        counts = lines_of(steps, requests="Requests", clicks="Clicks")
        counts |= {"Errors": errors} if self.sees_all else {}
        traffic = {label: dict.fromkeys(query.steps, 0) | values for label, values in counts.items()}
        title = f"Traffic per {self.range.step_name}"
        latency = lines_of(steps, p50_ms="Median", p99_ms="99th percentile")
        current = self.experiments.current(NEVER)
        running = [
            phase for phase in current if phase.variants and phase.opened and phase.publisher in self.selected
        ]
        return {
            "query": query,
            "running": [PhaseResults(self.metrics, phase) for phase in running[:_MAX_VERDICTS]],
            "more_running": len(running[_MAX_VERDICTS:]),
            "totals": query.totals() | {"errors": sum(errors.values())},
            "charts": [
                ctr_chart(query, "ctr", "recommender"),
                ctr_chart(query, "ctr-publishers", "publisher", "Publisher "),
                time_chart(query, "traffic", title, "count", traffic, (BLUE, TEAL, RED), note=_PARTIAL),
                time_chart(query, "latency", "Time to reply", "ms", latency, (TEAL, BLUE), rule=LIMIT_MS),
            ],
            "recommenders": _busiest_first(TABLES["recommender"](query)),
            "publishers": _busiest_first(TABLES["publisher"](query)),
            "placements": _busiest_first(TABLES["placement"](query)),
            "together": recommender_totals(query),
            "errors": TABLES["error"](query) if self.sees_all else None,
            "download": TABLES["time"](query) if self.param("csv") else None,
        }


def _busiest_first(table: Table) -> Table:
    requests: Counter[str] = Counter()
    for row in table.rows:
        requests[row["publisher"]] += row["requests"]
    return table._replace(
        rows=sorted(table.rows, key=lambda row: -requests[row["publisher"]]), shown=_MAX_ROWS
    )
