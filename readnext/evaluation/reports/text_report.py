"""Results as tables: aligned for a terminal, and valid Markdown as they stand."""

from collections.abc import Iterator, Mapping

import msgspec
from rich.cells import cell_len

from readnext.evaluation import variety
from readnext.evaluation.metrics import COMPARED, HEADINGS, Estimate, Scores
from readnext.evaluation.run import Result
from readnext.evaluation.tuning import Tuning
from readnext.feed.markup import printable
from readnext.recommenders import registry

Table = list[list[str]]
"""Rows of cells, the headings first."""

_FORMATS = {"diversity": "{:.3f}", "novelty": "{:.2f} bits", "gini": "{:.4f}", "median_age": "{:.1f} h"}


def sections(result: Result) -> Iterator[tuple[str, Scores]]:
    if len(result.publishers) == 1:
        yield f"Publisher {next(iter(result.publishers))}", result.overall
        return
    yield "All publishers", result.overall
    yield from ((f"Publisher {name}", scores) for name, scores in result.publishers.items())


def sample_sizes(scores: Scores) -> str:
    return (
        f"{scores.scored_requests:,} scored requests by {scores.readers:,} readers, "
        f"{scores.ctr_requests:,} requests for the CTR, {scores.articles:,} articles"
    )


def metrics_table(scores: Scores) -> Table:
    return _table(scores, "Recommender", HEADINGS)


def variety_table(scores: Scores) -> Table:
    return _table(scores, "Variety", variety.HEADINGS)


def differences_table(scores: Scores) -> Table:
    """Empty if there is only one recommender."""
    first, *others = scores.recommenders
    rows = [[row.recommender, *(_difference(*pair) for pair in row.differences.items())] for row in others]
    headings = [f"Minus {first.recommender} [95% interval]", *map(HEADINGS.__getitem__, COMPARED)]
    return [headings, *rows] if rows else []


def verdict(scores: Scores) -> str:
    if not (top_two := scores.top_two):
        return ""
    margin = _difference("hr@6", top_two.margin)
    if top_two.margin.low is not None and top_two.margin.low > 0:
        return f"{top_two.best} has the best HR@6, ahead of {top_two.runner_up} by {margin}."
    return f"{top_two.best} and {top_two.runner_up} have the best HR@6, and are too close to call: {margin}."


def notes(result: Result) -> list[str]:
    left_out: dict[str, list[str]] = {}
    for name, reason in result.skipped.items():
        left_out.setdefault(reason, []).append(name)
    return [f"Left out ({reason}): {', '.join(names)}." for reason, names in left_out.items()] + result.notes


def report(result: Result) -> str:
    parts = ["\n".join(f"- {printable(line)}" for line in result.input.lines())]
    for title, scores in sections(result):
        tables = map(_markdown, (metrics_table(scores), differences_table(scores), variety_table(scores)))
        parts += [f"{printable(title)}: {sample_sizes(scores)}", *tables, printable(verdict(scores))]
    return "\n\n".join(filter(None, [*parts, "\n".join(map(printable, notes(result)))]))


def tuning_report(tuning: Tuning) -> str:
    metric, best = tuning.metric, tuning.trials[0].recommender
    trials = [[each.recommender, format_value(metric, each.score)] for each in tuning.trials]
    parts = (
        f"Searched before {tuning.split}:",
        _markdown([["Recommender", HEADINGS[metric]], *trials]),
        f"Chosen: {printable(best)}. Scored from {tuning.split} on:",
        report(tuning.result),
    )
    return "\n\n".join(parts)


def side_by_side(results: Mapping[str, Result]) -> str:
    """One row for each recommender, and a few columns for each data set."""
    metrics = ("hr@6", "ndcg@20", "coverage", "own_slots")
    cells: dict[str, dict[str, list[str]]] = {}
    for data, result in results.items():
        for row in result.overall.recommenders:
            cells.setdefault(row.recommender, {})[data] = [_cell(name, row.metrics[name]) for name in metrics]
        for name, reason in result.skipped.items():
            cells.setdefault(name, {})[data] = [reason] + [""] * (len(metrics) - 1)
    order = {name: place for place, name in enumerate(registry.names())}
    table = [["Recommender", *(f"{data} {HEADINGS[name]}" for data in results for name in metrics)]]
    for name in sorted(cells, key=lambda spec: order.get(spec.partition(":")[0], len(order))):
        table.append(
            [f"`{name}`", *(cell for data in results for cell in cells[name].get(data, [""] * len(metrics)))]
        )
    return _markdown(table)


def to_json(result: Result | Tuning | Mapping[str, Result]) -> str:
    return msgspec.json.format(msgspec.json.encode(result, enc_hook=str)).decode()


def format_value(metric: str, value: float, sign: str = "") -> str:
    if metric in COMPARED:
        return f"{value:{sign}.3%}" if metric == "ctr" else f"{value:{sign}.4f}"
    return _FORMATS.get(metric, "{:.1%}").format(value)


def _table(scores: Scores, title: str, headings: Mapping[str, str]) -> Table:
    rows = [
        [row.recommender, *(_cell(name, row.metrics[name]) for name in headings)]
        for row in scores.recommenders
    ]
    return [[title, *headings.values()], *rows]


def _cell(metric: str, estimate: Estimate | None) -> str:
    return format_value(metric, estimate.value) if estimate else "-"


def _difference(metric: str, estimate: Estimate | None) -> str:
    if not estimate:
        return "-"
    bounds = [
        format_value(metric, bound, "+") for bound in (estimate.low, estimate.high) if bound is not None
    ]
    return format_value(metric, estimate.value, "+") + (f" [{', '.join(bounds)}]" if bounds else "")


def _markdown(table: Table) -> str:
    if not table:
        return ""
    table = [[printable(cell).replace("|", "\\|") for cell in row] for row in table]
    widths = [max(3, *map(cell_len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append(" | ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    return "\n".join(f"| {line} |" for line in lines)
