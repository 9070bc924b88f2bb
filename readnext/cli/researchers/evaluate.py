"""Commands that score recommenders on a log."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from readnext.cli import input_table_options as tables
from readnext.cli.options import AsJson, option
from readnext.cli.output import progress_bar, remark, writing
from readnext.durations import Duration
from readnext.errors import UserError

commands = typer.Typer()


Recommenders = Annotated[
    list[str] | None,
    option(
        "--recommender -r",
        "NAME[:key=value]",
        "A name, module:Class or `all`. Repeat it to compare; the first is the baseline.",
    ),
]
Sample = Annotated[
    float | None, option("--sample", "SHARE", "Score only this share of the readers, as in 0.1.")
]
ScoreFrom = Annotated[str | None, option("--score-from", "TIME", "Before this, only learn.")]
ScoreUntil = Annotated[str | None, option("--score-until", "TIME", "Stop scoring at this time.")]
PublishEvery = Annotated[
    str,
    option("--publish-every", "DURATION", "How often models publish, in message time. [default: 10s]"),
]
Language = Annotated[str | None, option("--language", "CODE", "The publisher's, as in de or zh.")]
MaxAge = Annotated[str | None, option("--max-age", "DURATION", "Recommend nothing older, as in 3d.")]


@commands.command()
def evaluate(
    data: tables.Data,
    recommender: Recommenders = None,
    score: Annotated[
        list[Path] | None,
        option("--score", "FILE", "Predictions made elsewhere, in our format or NewsREEL's. Repeats."),
    ] = None,
    score_from: ScoreFrom = None,
    score_until: ScoreUntil = None,
    publish_every: PublishEvery = "10s",
    ctr_window: Annotated[
        str,
        option("--ctr-window", "DURATION", "How soon a view must follow to be a NewsREEL hit. [default: 6m]"),
    ] = "6m",
    sample: Sample = None,
    anonymous: Annotated[
        float | None,
        option("--anonymous", "SHARE", "Hide this share of the readers' ids, and give only `previous`."),
    ] = None,
    diversity: Annotated[
        list[float] | None,
        option("--diversity", "LEVEL", "Also score each recommender at this placement setting. Repeats."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, option("--html", "FILE", "Write a report with the metrics over time.")
    ] = None,
    predictions: Annotated[
        Path | None, option("--predictions", "FILE", "Write a JSON line for each scored request.")
    ] = None,
    predictions_length: Annotated[
        int, typer.Option(min=1, max=20, metavar="N", help="Articles in each of those lines.")
    ] = 6,
    language: Language = None,
    max_age: MaxAge = None,
    timezone: tables.Timezone = None,
    articles: tables.Articles = None,
    column: tables.Columns = None,
    article_column: tables.ArticleColumns = None,
    where: tables.Where = None,
    publisher: tables.PublisherId = "1",
    time_format: tables.TimeFormat = None,
    encoding: tables.Encoding = "utf-8",
    skip_bad_lines: tables.SkipBadLines = False,
) -> None:
    """Replay a log, and score what each recommender would have shown. Needs no servers."""
    from readnext.evaluation import run
    from readnext.evaluation.config import EvaluationConfig
    from readnext.evaluation.replay import PredictionsOutput
    from readnext.evaluation.reports import html_report, text_report

    job = EvaluationConfig(
        data=data,
        recommenders=recommender or [],
        score=score or [],
        score_from=score_from,
        score_until=score_until,
        publish_every=Duration.parse(publish_every),
        ctr_window=Duration.parse(ctr_window),
        sample=1.0 if sample is None else sample,
        anonymous=anonymous or 0.0,
        diversity=diversity or [],
        language=language,
        max_age=Duration.parse(max_age) if max_age else None,
        timezone=timezone,
        articles=articles,
        columns=tables.by_role(column),
        article_columns=tables.by_role(article_column),
        where=where or [],
        publisher=publisher,
        time_format=time_format,
        encoding=encoding,
        skip_bad_lines=skip_bad_lines,
    )
    if predictions and not recommender:
        raise UserError("--predictions writes what a --recommender chose, so name one")
    if html and predictions and html.resolve() == predictions.resolve():
        raise UserError("--html and --predictions need a file each")
    inputs = [*data, *job.score, *filter(None, [articles])]
    with ExitStack() as stack:
        file = stack.enter_context(writing(predictions, inputs)) if predictions else None
        output = PredictionsOutput(file, predictions_length) if file else None
        report = html and stack.enter_context(writing(html, inputs))
        with progress_bar("Replaying") as on_progress:
            result = run.evaluate(job, output, on_progress)
        if report:
            report.write(html_report.render(result).encode())
    print(text_report.to_json(result) if as_json else text_report.report(result))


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
    from readnext.evaluation import run
    from readnext.evaluation.datasets import read
    from readnext.evaluation.reports import text_report

    overrides = {"recommenders": recommender or None, "sample": sample}
    results = {}
    for name, job in read(
        datasets, {key: value for key, value in overrides.items() if value is not None}
    ).items():
        with progress_bar(name) as on_progress:
            results[name] = run.evaluate(job, on_progress=on_progress)
        for note in results[name].notes:
            remark(f"{name}: {note}")
    print(text_report.to_json(results) if as_json else text_report.side_by_side(results))
