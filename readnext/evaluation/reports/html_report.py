"""A result as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterator
from importlib.resources import files
from math import ceil, floor, log10

from jinja2 import Environment, StrictUndefined
from msgspec import Struct

from readnext.evaluation.metrics import COMPARED, HEADINGS, Scores
from readnext.evaluation.reports import text_report
from readnext.evaluation.reports.caveats import format_time
from readnext.evaluation.run import Result

# The plot's edges, in a drawing of 520 by 240.
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 505, 10, 215


class _Point(Struct):
    x: float
    y: float
    label: str
    is_joined: bool
    """False after a period that is left out."""


class _Chart(Struct):
    title: str
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    lines: list[list[_Point]]


def render(result: Result) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(result=result, text=text_report, charts=_charts, left=_LEFT, right=_RIGHT)


def _charts(scores: Scores) -> list[_Chart]:
    drawn = (*COMPARED, "own_slots", "own_lists")
    return [
        _chart(scores, name) for name in drawn if any(name in row.over_time for row in scores.recommenders)
    ]


def _chart(scores: Scores, metric: str) -> _Chart:
    counts = scores.scored_over_time
    is_busy = [count >= max(counts) / 100 for count in counts]  # a handful of requests would set the scale
    series = [
        [value if is_busy[at] else None for at, value in enumerate(row.over_time.get(metric, []))]
        for row in scores.recommenders
    ]
    highest = max(value or 0 for values in series for value in values) or 1
    unit = 10.0 ** floor(log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if highest / (unit * factor) <= 5)
    steps, last = ceil(highest / step), len(scores.periods) - 1
    dates = [format_time(time)[:16].replace("T", " ") for time in scores.periods]

    def x(period: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (period / last if last else 0.5), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / (steps * step), 1)

    def points(values: list[float | None]) -> Iterator[_Point]:
        for at, value in enumerate(values):
            if value is not None:
                label = f"{dates[at]}: {text_report.format_value(metric, value)}"
                yield _Point(x(at), y(value), label, at > 0 and values[at - 1] is not None)

    is_share = metric == "ctr" or metric not in COMPARED
    levels = [
        (y(n * step), f"{n * step * 100:.3g}%" if is_share else f"{n * step:.3g}") for n in range(steps + 1)
    ]
    ticks = [(x(at), dates[at]) for at in sorted({0, last // 2, last})]
    return _Chart(HEADINGS[metric], levels, ticks, [list(points(values)) for values in series])
