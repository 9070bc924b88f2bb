from typing import Annotated

import typer

from readnext.cli import input_table_options as tables
from readnext.cli.options import AsJson, option
from readnext.cli.output import progress_bar
from readnext.cli.researchers.evaluate import Language, MaxAge, PublishEvery, Sample, ScoreFrom, ScoreUntil
from readnext.durations import Duration
from readnext.errors import UserError

commands = typer.Typer()


@commands.command()
def tune(
    data: tables.Data,
    recommender: Annotated[
        str,
        option("--recommender -r", "NAME[:key=value]", "A name or module:Class, with any fixed settings."),
    ],
    tried: Annotated[
        list[str] | None,
        option("--try", "SETTING=A,B,C", "Repeats. [default: each number and duration, from 1/9 to 9 times]"),
    ] = None,
    split: Annotated[
        str | None,
        option("--split", "TIME", "Search before it, and report from it. [default: after 70% of the views]"),
    ] = None,
    metric: Annotated[str, typer.Option(metavar="NAME", help="hr@6, mrr@6, ndcg@20 or ctr.")] = "hr@6",
    trials: Annotated[int, typer.Option(metavar="N", help="Try at most this many.")] = 20,
    score_from: ScoreFrom = None,
    score_until: ScoreUntil = None,
    publish_every: PublishEvery = "10s",
    sample: Sample = None,
    as_json: AsJson = False,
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
    """Search a recommender's settings on the start of a log, and score the best on the rest."""
    from readnext.evaluation import tuning
    from readnext.evaluation.config import EvaluationConfig
    from readnext.evaluation.reports import text_report
    from readnext.recommenders import registry

    values: dict[str, list[str]] = {}
    for text in tried or ():
        key, _, listed = text.partition("=")
        if not listed:
            raise UserError(f"cannot read {text!r}: write SETTING=A,B,C, as in window=10m,1h,6h")
        values.setdefault(key.strip(), []).extend(map(str.strip, listed.split(",")))
    registry.import_class(recommender)
    search = tuning.Search(registry.create(recommender, prepare=False), values, split, metric, trials)
    config = EvaluationConfig(
        data=data,
        score_from=score_from,
        score_until=score_until,
        publish_every=Duration.parse(publish_every),
        sample=1.0 if sample is None else sample,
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
    with progress_bar("Tuning") as on_progress:
        found = tuning.tune(config, search, on_progress)
    print(text_report.to_json(found) if as_json else text_report.tuning_report(found))
