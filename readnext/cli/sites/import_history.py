import gc
from collections import deque
from typing import Annotated

import typer

from readnext.cli import input_table_options as tables
from readnext.cli.options import Config, Dir, load_settings, new_or_old
from readnext.cli.output import progress_bar, remark
from readnext.feed.markup import printable

commands = typer.Typer()


@commands.command("import")
def import_history(
    data: tables.Data,
    folder: Dir = None,
    config: Config = None,
    publisher: tables.PublisherId = "1",
    articles: tables.Articles = None,
    column: tables.Columns = None,
    article_column: tables.ArticleColumns = None,
    where: tables.Where = None,
    timezone: tables.Timezone = None,
    time_format: tables.TimeFormat = None,
    encoding: tables.Encoding = "utf-8",
    skip_bad_lines: tables.SkipBadLines = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what was understood, and stop.")] = False,
) -> None:
    """Load past articles and views, so that a site starts warm. Loading them again changes nothing."""
    from readnext.feed import sources
    from readnext.feed.files import BadLines, refuse
    from readnext.feed.tables.layout import Layout
    from readnext.local.stores import opened
    from readnext.operations.importing import Importer

    layout = Layout(
        articles=articles,
        columns=tables.by_role(column),
        article_columns=tables.by_role(article_column),
        where=where or [],
        publisher=publisher,
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
    )
    gc.set_threshold(1_000_000)  # or the collector walks each batch of rows again and again
    settings = load_settings(folder, config)
    with progress_bar("Reading") as on_progress:
        log = sources.load(data, layout, BadLines(remark) if skip_bad_lines else refuse, on_progress)
        if dry_run and log.is_streamed:
            deque(log.messages(on_progress), maxlen=0)
    if dry_run or not log.is_streamed:
        _print_lines(log.summary.lines())
    if dry_run:
        print("Nothing was imported: this is a dry run")
        return
    with opened(new_or_old(settings), create=True) as stores, progress_bar("Importing") as on_progress:
        counts = Importer(stores, settings.retention).run(log.messages(on_progress))
    if log.is_streamed:
        _print_lines(log.summary.lines())
    whose = f" for {', '.join(counts.publishers)}" if counts.publishers else ""
    print(f"Imported {counts.views:,} views and {counts.articles:,} articles{whose}")
    notes = {
        "were there already": counts.repeated,
        "were left out, as they are dated in the future: check --timezone": counts.in_future,
        "were left out, as their readers have asked to be forgotten": counts.erased,
        "were left out, as they are older than the setting `retention`": counts.past_retention,
        "lines could not be read": log.summary.left_out["unreadable"],
    }
    for note, number in notes.items():
        if number:
            print(f"{number:,} {note}")
    if counts.views or counts.articles:
        print("The models learn from them while readnext runs: `readnext status` shows how far they are")
    if counts.is_stale:
        print("All of it is over 30 days old: an article is recommended only once it is viewed or sent again")


def _print_lines(lines: list[str]) -> None:
    print(*map(printable, lines), sep="\n", flush=True)
