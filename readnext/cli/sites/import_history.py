import gc

import typer

from readnext.cli import input_table_options as tables
from readnext.cli.options import Config, Dir, load_settings, new_or_old
from readnext.cli.output import progress_bar, remark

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
    timezone: tables.Timezone = None,
    time_format: tables.TimeFormat = None,
    encoding: tables.Encoding = "utf-8",
    skip_bad_lines: tables.SkipBadLines = False,
) -> None:
    """Load past articles and views, so that a site starts warm. Loading them again changes nothing."""
    from readnext.feed import sources
    from readnext.feed.files import BadLines, files_in, refuse
    from readnext.feed.tables.table_reader import Layout
    from readnext.local.stores import opened
    from readnext.operations.importing import Importer

    layout = Layout(
        articles=articles,
        columns=tables.by_role(column),
        article_columns=tables.by_role(article_column),
        publisher=publisher,
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
    )
    gc.set_threshold(1_000_000)  # or the collector walks the whole table again and again
    bad_lines = BadLines(remark)
    files_in(data)  # a wrong name fails before any server starts
    settings = new_or_old(load_settings(folder, config))
    with opened(settings, create=True) as stores, progress_bar("Importing") as on_progress:
        messages = sources.read(data, layout, bad_lines if skip_bad_lines else refuse, on_progress)
        counts = Importer(stores).run(messages)
    whose = f" for {', '.join(counts.publishers)}" if counts.publishers else ""
    print(f"Imported {counts.views:,} views and {counts.articles:,} articles{whose}")
    notes = {
        "were there already": counts.repeated,
        "were left out, as they are dated in the future: check --timezone": counts.in_future,
        "were left out, as their readers have asked to be forgotten": counts.erased,
        "lines could not be read": bad_lines.count,
    }
    for note, number in notes.items():
        if number:
            print(f"{number:,} {note}")
    if counts.views or counts.articles:
        print("The models learn from them while readnext runs: `readnext status` shows how far they are")
    if counts.is_stale:
        print("All of it is over 30 days old: an article is recommended only once it is viewed or sent again")
