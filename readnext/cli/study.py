from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()
study = typer.Typer(help="Rerun the experiments of the papers behind a recommender.", no_args_is_help=True)
commands.add_typer(study, name="study")

Log = Annotated[Path, typer.Argument(metavar="DATA", help="Page views, in any form that `evaluate` reads.")]


@study.command()
def filtering(
    data: Annotated[Path, typer.Argument(help="JSON lines of date, title, text and topics.")],
) -> None:
    """Adaptive filtering of labelled stories: thresholds, feedback, profile sizes and sketches."""
    from readnext.lab.studies import filtering

    _show(filtering.study(data))


@study.command()
def cold_start(data: Log) -> None:
    """Rank articles whose views are hidden, for articles whose views are known."""
    from readnext.lab.studies import cold_start

    _show(cold_start.study(data))


@study.command()
def rectree(data: Log) -> None:
    """Build the tree: its time, its leaves and the share of readers that it places."""
    from readnext.lab.studies import rectree

    _show(rectree.study(data))


def _show(tables: Iterable[object]) -> None:
    for table in tables:
        print(table, flush=True)
