import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from readnext.durations import Duration
from readnext.errors import UserError

commands = typer.Typer()


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=help, show_default=False)


Recommenders = Annotated[
    list[str] | None,
    _option(
        "--recommender -r", "NAME[:key=value]", "Repeat it to compare; the first is the baseline. Or `all`."
    ),
]
Sample = Annotated[
    float | None, _option("--sample", "SHARE", "Score only this share of the readers, as in 0.1.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]

# How to read a publisher's tables.
Articles = Annotated[Path | None, _option("--articles", "FILE", "A second table, of the articles.")]
Columns = Annotated[
    list[str] | None,
    _option(
        "--column",
        "ROLE=NAME",
        "A column of the views whose name is unusual. Roles: reader, article, time, publisher, title, text, "
        "categories, keywords, region and more. An empty name turns a role off.",
    ),
]
ArticleColumns = Annotated[
    list[str] | None,
    _option(
        "--article-column",
        "ROLE=NAME",
        "Likewise for the articles: article, published, title, text and more.",
    ),
]
PublisherId = Annotated[str, _option("--publisher", "ID", "For views that name no publisher. [default: 1]")]
Timezone = Annotated[
    str | None,
    _option(
        "--timezone",
        "ZONE",
        "The publisher's, and of times that name none. [default: UTC; Europe/Berlin for ORP]",
    ),
]
TimeFormat = Annotated[
    str | None, _option("--time-format", "FORMAT", "Of unusual times, as in '%d/%m/%Y %H:%M'.")
]
Encoding = Annotated[str, _option("--encoding", "NAME", "Of CSV and JSON tables. [default: utf-8]")]
SkipBadLines = Annotated[bool, typer.Option("--skip-bad-lines", help="Count unreadable lines and go on.")]


@commands.command()
def evaluate(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Files or folders: ORP logs, Globo's files, or views as CSV, JSON Lines or Parquet."
        ),
    ],
    recommender: Recommenders = None,
    score: Annotated[
        list[Path] | None,
        _option("--score", "FILE", "Predictions made elsewhere, in our format or NewsREEL's. Repeats."),
    ] = None,
    score_from: Annotated[str | None, _option("--score-from", "TIME", "Before this, only learn.")] = None,
    score_until: Annotated[str | None, _option("--score-until", "TIME", "Stop scoring at this time.")] = None,
    publish_every: Annotated[
        str,
        _option("--publish-every", "DURATION", "How often models publish, in message time. [default: 10s]"),
    ] = "10s",
    ctr_window: Annotated[
        str,
        _option(
            "--ctr-window", "DURATION", "How soon a view must follow to be a NewsREEL hit. [default: 6m]"
        ),
    ] = "6m",
    sample: Sample = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, _option("--html", "FILE", "Write a report with the metrics over time.")
    ] = None,
    predictions: Annotated[
        Path | None, _option("--predictions", "FILE", "Write a JSON line for each scored request.")
    ] = None,
    predictions_length: Annotated[
        int, typer.Option(min=1, max=20, metavar="N", help="Articles in each of those lines.")
    ] = 6,
    language: Annotated[str | None, _option("--language", "CODE", "The publisher's, as in de or zh.")] = None,
    max_age: Annotated[
        str | None, _option("--max-age", "DURATION", "Recommend nothing older, as in 3d.")
    ] = None,
    timezone: Timezone = None,
    articles: Articles = None,
    column: Columns = None,
    article_column: ArticleColumns = None,
    publisher: PublisherId = "1",
    time_format: TimeFormat = None,
    encoding: Encoding = "utf-8",
    skip_bad_lines: SkipBadLines = False,
) -> None:
    """Replay a log, and score what each recommender would have shown. Needs no servers."""
    from readnext.feed.logs import files_in
    from readnext.lab.evaluation import page, run, text
    from readnext.lab.evaluation.job import Job
    from readnext.lab.evaluation.replay import Output

    job = Job(
        data=data,
        recommenders=recommender or [],
        score=score or [],
        score_from=score_from,
        score_until=score_until,
        publish_every=Duration.parse(publish_every),
        ctr_window=Duration.parse(ctr_window),
        sample=1.0 if sample is None else sample,
        language=language,
        max_age=Duration.parse(max_age) if max_age else None,
        timezone=timezone,
        articles=articles,
        columns=by_role(column),
        article_columns=by_role(article_column),
        publisher=publisher,
        time_format=time_format,
        encoding=encoding,
        skip_bad_lines=skip_bad_lines,
    )
    if predictions and not recommender:
        raise UserError("--predictions writes what a --recommender chose, so name one")
    in_use = files_in([*data, *job.score, *filter(None, [articles])])
    with ExitStack() as stack:
        file = stack.enter_context(_writing(predictions, in_use)) if predictions else None
        output = Output(file, predictions_length) if file else None
        report = html and stack.enter_context(_writing(html, [*in_use, *filter(None, [predictions])]))
        with progress_bar("Replaying") as on_progress:
            result = run.evaluate(job, output, on_progress)
        if report:
            report.write(page.render(result).encode())
    print(text.to_json(result) if as_json else text.report(result))


@commands.command()
def compare(
    datasets: Annotated[
        Path, typer.Argument(help="A TOML file with a table of evaluate's options for each.")
    ],
    recommender: Recommenders = None,
    sample: Sample = None,
    as_json: AsJson = False,
) -> None:
    """Score every recommender on several data sets, and print one Markdown table."""
    from readnext.lab.evaluation import run, text
    from readnext.lab.evaluation.datasets import read

    overrides = {"recommenders": recommender or None, "sample": sample}
    results = {}
    for name, job in read(
        datasets, {key: value for key, value in overrides.items() if value is not None}
    ).items():
        with progress_bar(name) as on_progress:
            results[name] = run.evaluate(job, on_progress=on_progress)
        for note in results[name].notes:
            print(f"{name}: {note}", file=sys.stderr)
    print(text.to_json(results) if as_json else text.side_by_side(results))


def by_role(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise UserError(f"cannot read {pair!r}: write ROLE=NAME, as in reader=cookie")
    return {role.strip(): name for role, name in (pair.split("=", 1) for pair in pairs or ())}


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """On standard error, if that is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(escape(label), total=None)
        yield lambda done: progress.update(task, completed=done, total=1)


@contextmanager
def _writing(path: Path, in_use: Sequence[Path]) -> Iterator[IO[bytes]]:
    """Opens early, so that a bad path costs no replay, and replaces the old file only on success."""
    if path.resolve() in map(Path.resolve, in_use):
        raise UserError(f"will not write over {path}, which this command also uses")
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
