"""The dashboard's figures, on the command line."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, From, Until, load_settings, open_stores, read_span
from readnext.cli.output import print_json, print_table, remark
from readnext.durations import NEVER
from readnext.errors import UserError, unknown

if TYPE_CHECKING:
    from readnext.analytics.reports.tables import Table
    from readnext.settings import Settings
    from readnext.storage.mongo.metrics import MetricsStore
    from readnext.storage.stores import Stores

commands = typer.Typer()

Recompute = Annotated[
    bool, typer.Option("--recompute", help="Count afresh from the archive, leaving the stored figures alone.")
]
_BY = (
    "recommender, publisher, placement, time, hour, weekday, device, region, category, widget, slot, "
    "filler, transition, article, serving or error."
)


@commands.command()
def report(
    folder: Dir = None,
    config: Config = None,
    by: Annotated[str, typer.Option(help=_BY)] = "recommender",
    publisher: Annotated[str | None, typer.Option(help="Only this publisher.")] = None,
    recommender: Annotated[str | None, typer.Option(help="Only this recommender.")] = None,
    placement: Annotated[str | None, typer.Option(help="Only this placement.")] = None,
    start: From = None,
    end: Until = None,
    recompute: Recompute = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show requests, clicks and CTR. Times are widened to whole hours."""

    from readnext.analytics.reports.metrics_query import MetricsQuery
    from readnext.analytics.reports.traffic import QUOTA_NOTE, TABLES

    if by not in TABLES:
        raise unknown("breakdown", by, TABLES)
    if as_json and as_csv:
        raise UserError("give --json or --csv, not both")
    span = read_span(start, end)
    first, last = span[0] or 0, span[1] or NEVER
    settings = load_settings(folder, config)
    with open_stores(settings) as stores, current_figures(stores, settings, publisher, recompute) as figures:
        publishers = [publisher] if publisher else [id for id in figures.progress() if id]
        reading = MetricsQuery(figures, publishers, first, last, recommender, placement=placement)
        table, totals = TABLES[by](reading), reading.totals()
    if as_json:
        print_json(table.records())
    elif as_csv:
        sys.stdout.write(table.csv())
    else:
        print_figures(table._replace(empty="There are no figures for this choice."))
    requests, clicks = totals["set_aside_requests"], totals["set_aside_clicks"]
    if (requests or clicks) and QUOTA_NOTE not in table.note:
        remark(f"Set aside: {requests:,} requests and {clicks:,} clicks. {QUOTA_NOTE}")


@contextmanager
def current_figures(
    stores: "Stores", settings: "Settings", publisher: str | None, recompute: bool
) -> Iterator["MetricsStore"]:
    from readnext.operations.draining import drain_spool
    from readnext.storage.mongo.experiments import ExperimentStore
    from readnext.storage.mongo.metrics import MetricsStore
    from readnext.workers import recount

    for id in ExperimentStore(stores.mongo).simulated():
        if publisher in (None, id):
            print(f"The traffic of publisher {id} is simulated.", file=sys.stderr)
    drain_spool(stores, settings)
    if recompute:
        with recount.recounted(stores, settings, publisher) as figures:
            yield figures
        return
    if not recount.catch_up(stores, settings, publisher):
        print("The figures are behind the feed: see `readnext status`.", file=sys.stderr)
    yield MetricsStore(stores.mongo, redis=stores.redis)


def print_figures(table: "Table") -> None:
    from readnext.analytics.reports.tables import show

    if not table.rows:
        print(table.empty)
        return
    rows = ([show(row.get(column.key), column.kind) for column in table.columns] for row in table.rows)
    print_table([f"{c.label} (UTC)" if c.kind == "time" else c.label for c in table.columns], rows)
    if table.note:
        print(table.note)
