from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from readnext.cli.options import From, Until, read_time

commands = typer.Typer()
study = typer.Typer(help="Rerun the experiments behind a recommender's figures.", no_args_is_help=True)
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
def stories(
    data: Annotated[
        Path, typer.Argument(help="Reuters-21578, as JSON lines of id, date, title, text and topics.")
    ],
) -> None:
    """Group near-duplicates into stories: precision and recall on model-labelled pairs."""
    from readnext.lab.studies import stories

    _show([stories.study(data)])


@study.command()
def neighbours(
    data: Annotated[Path, typer.Argument(help="Reuters-21578 as JSON lines, or 10kGNAD as CSV.")],
    recommenders: Annotated[list[str], typer.Argument(help="Such as related and content.")],
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Of the articles.")] = None,
    characters: Annotated[int, typer.Option(min=1, metavar="N", help="Of each text.")] = 250,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use only so many articles.")] = None,
) -> None:
    """Score and time content recommenders by how many of the six nearest share a section or topic."""
    from readnext.lab.studies import neighbours

    _show([neighbours.study(data, recommenders, language, characters, sample)])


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


@study.command()
def anonymous(
    data: Annotated[Path, typer.Argument(help="An ORP log or Globo's files, of one publisher.")],
    start: From = None,
    end: Until = None,
) -> None:
    """Start a system, and compare adaptive's hit rate through the API with and without readers' ids."""
    from readnext.lab.studies import anonymous

    _show([anonymous.study(data, read_time(start), read_time(end))])


@study.command()
def small_sites(data: Log, start: From = None, end: Until = None) -> None:
    """Compare adaptive with tuned counting on one reader in 100 and in 500. Only scoring waits for --from."""
    from readnext.lab.studies import small_sites

    _show([small_sites.study(data, read_time(start), read_time(end))])


@study.command()
def clicks(
    recommender: Annotated[list[str], typer.Argument(help="Each as NAME[:key=value].")],
) -> None:
    """Let each recommender serve simulated readers, and count the clicks that it earns."""
    from readnext.lab.studies import clicks

    _show([clicks.study(recommender)])


@study.command()
def serving(
    data: Annotated[Path, typer.Argument(help="An ORP log or Globo's files, of one publisher.")],
    start: From = None,
    end: Until = None,
) -> None:
    """Start a system, and compare adaptive's hit rate through NGINX with its hit rate offline."""
    from readnext.lab.studies import serving

    _show([serving.study(data, read_time(start), read_time(end))])


def _show(tables: Iterable[object]) -> None:
    for table in tables:
        print(table, flush=True)
