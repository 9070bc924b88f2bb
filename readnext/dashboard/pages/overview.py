"""Which recommender earns the clicks, and how the traffic is served."""

from typing import Any

from readnext.analytics.reports.metrics_query import LIMIT_MS
from readnext.analytics.reports.phase_results import PhaseResults
from readnext.analytics.reports.traffic import TABLES
from readnext.dashboard.charts import BLUE, RED, TEAL, ctr_lines, lines_of, time_chart
from readnext.dashboard.page import Page
from readnext.durations import NEVER, SECOND

_MAX_VERDICTS = 5


class OverviewPage(Page):
    path, title, order = "/", "Overview", 10

    def template_values(self) -> dict[str, Any]:
        query = self.metrics_query()
        steps = query.sums("time")
        errors = dict(query.errors_over_time().iter_rows())
        counts = lines_of(steps, replies="Replies", clicks="Clicks") | {"Errors": errors}
        first, last = self.extent or (0, 0)
        times = range(query.start, query.end, query.step)
        # A step that traffic only partly covers would look like a slump.
        whole = [time for time in times if first < time < last - query.step] or times
        traffic = {
            label: {time: values.get(time, 0) * SECOND / query.step for time in whole}
            for label, values in counts.items()
        }
        by_recommender = ctr_lines(query, "recommender")
        by_publisher = {f"Publisher {id}": line for id, line in ctr_lines(query, "publisher").items()}
        latency = lines_of(steps, p50_ms="Median", p99_ms="99th percentile")
        error_codes = TABLES["error"](query.hourly())
        current = self.experiments.current(NEVER)
        running = [
            phase for phase in current if phase.variants and phase.opened and phase.publisher in self.selected
        ]
        return {
            "query": query,
            "running": [PhaseResults(self.metrics, phase) for phase in running[:_MAX_VERDICTS]],
            "totals": query.totals() | {"errors": sum(errors.values())},
            "charts": [
                time_chart(query, "ctr", "CTR by recommender", "rate", by_recommender),
                time_chart(query, "ctr-publishers", "CTR by publisher", "rate", by_publisher),
                time_chart(query, "traffic", "Traffic per second", "count", traffic, (BLUE, TEAL, RED)),
                time_chart(query, "latency", "Time to reply", "ms", latency, (TEAL, BLUE), rule=LIMIT_MS),
            ],
            "tables": [TABLES["recommender"](query), TABLES["publisher"](query), error_codes],
            "placements": TABLES["placement"](query),
            "download": TABLES["time"](query) if self.param("csv") else None,
        }
