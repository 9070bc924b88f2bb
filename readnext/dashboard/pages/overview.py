"""Which recommender earns the clicks, and how the traffic is served."""

from typing import Any

from readnext.analytics.reports.metrics_query import LIMIT_MS, MetricsQuery
from readnext.analytics.reports.phase_results import PhaseResults
from readnext.dashboard.charts import BLUE, RED, TEAL, ctr_lines, lines_of, over_time
from readnext.dashboard.page import Page
from readnext.durations import HOUR, NEVER, SECOND

_MAX_VERDICTS = 5


class Overview(Page):
    path, title, order = "/", "Overview", 10

    def look(self) -> dict[str, Any]:
        reading = self.reading()
        moments = reading.sums("time")
        errors = dict(reading.errors_over_time().iter_rows())
        counts = lines_of(moments, {"replies": "Replies", "clicks": "Clicks"}) | {"Errors": errors}
        first, last = self.extent or (0, 0)
        times = range(reading.start, reading.end, reading.step)
        # A step that traffic only partly covers would look like a slump.
        whole = [time for time in times if first < time < last - reading.step] or times
        traffic = {
            label: {time: values.get(time, 0) * SECOND / reading.step for time in whole}
            for label, values in counts.items()
        }
        by_recommender = ctr_lines(reading, "recommender")
        by_publisher = {f"Publisher {id}": line for id, line in ctr_lines(reading, "publisher").items()}
        latency = lines_of(moments, {"p50_ms": "Median", "p99_ms": "99th percentile"})
        hours = MetricsQuery(self.figures, [], reading.start, reading.end, step=HOUR)
        current = self.experiments.current(NEVER)
        running = [
            phase for phase in current if phase.variants and phase.opened and phase.publisher in self.chosen
        ]
        return {
            "reading": reading,
            "running": [PhaseResults(self.figures, phase) for phase in running[:_MAX_VERDICTS]],
            "totals": reading.totals() | {"errors": sum(errors.values())},
            "charts": [
                over_time(reading, "ctr", "CTR by recommender", "rate", by_recommender, csv="time"),
                over_time(reading, "ctr-publishers", "CTR by publisher", "rate", by_publisher, csv="time"),
                over_time(
                    reading, "traffic", "Traffic per second", "count", traffic, (BLUE, TEAL, RED), csv="time"
                ),
                over_time(
                    reading,
                    "latency",
                    "Time to reply",
                    "ms",
                    latency,
                    (TEAL, BLUE),
                    rule=LIMIT_MS,
                    csv="time",
                ),
            ],
            "tables": [reading.table("recommender"), reading.table("publisher"), hours.table("error")],
            "download": reading.table("time") if self.asked("csv") else None,
        }
