"""The Python API, which `readnext` exports. Nothing here needs a server."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl
from msgspec import structs

from readnext.evaluation import run, selection, tuning
from readnext.evaluation.api import arguments
from readnext.evaluation.api.arguments import AnyRecommender, Data, Options, Time
from readnext.evaluation.api.trained import TrainedRecommender
from readnext.evaluation.metrics import COMPARED, Estimate, Scores
from readnext.evaluation.reports import text_report
from readnext.feed.markup import printable
from readnext.recommenders.base import Recommender

__all__ = ["TrainedRecommender", "Tuned", "evaluate", "train", "tune"]


@dataclass(frozen=True)
class Tuned:
    best: Recommender
    trials: pl.DataFrame
    """Each trial's settings and score on the earlier window, best first."""
    results: pl.DataFrame
    """As from `evaluate`, on the later window: the recommender as it was given, then the best."""
    split: str


def evaluate(
    data: Data,
    recommenders: AnyRecommender | Sequence[AnyRecommender] = (),
    *,
    by_publisher: bool = False,
    quiet: bool = False,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Replays a log, and returns a row of metrics for each recommender. The first is the baseline.

    Unless `quiet`, it says on standard error what it understood of the data.
    """
    given = recommenders if isinstance(recommenders, list | tuple) else [recommenders]
    names, objects = arguments.named(given)  # type: ignore[arg-type]
    with arguments.configured(data, options) as config:
        result = run.evaluate(structs.replace(config, recommenders=names), objects=objects)
    _say([*result.input.lines(), *text_report.notes(result)], quiet)
    if not by_publisher:
        return _frame(result.overall)
    frames = (
        _frame(own).select(pl.lit(id).alias("publisher"), pl.all()) for id, own in result.publishers.items()
    )
    return pl.concat(frames)


def train(
    data: Data, recommender: AnyRecommender, *, quiet: bool = False, **options: Unpack[Options]
) -> TrainedRecommender:
    """Has a recommender learn from a whole log, so that it can be asked for lists."""
    [name], objects = arguments.named([recommender])
    with arguments.configured(data, options) as config:
        trained = TrainedRecommender(config, selection.chain_for(name, objects))
    _say(trained.input.lines(), quiet)
    return trained


def tune(
    data: Data,
    recommender: AnyRecommender,
    values: Mapping[str, Iterable[Any]] | None = None,
    *,
    split: Time | None = None,
    metric: str = tuning.METRIC,
    trials: int = tuning.TRIALS,
    quiet: bool = False,
    **options: Unpack[Options],
) -> Tuned:
    """Tries `values` for a recommender's settings before `split`, and scores the best from then on."""
    listed = {
        key: list(
            map(arguments.plain, [own] if isinstance(own, str) or not isinstance(own, Iterable) else own)
        )
        for key, own in (values or {}).items()
    }
    search = tuning.Search(arguments.to_object(recommender), listed, arguments.plain(split), metric, trials)
    with arguments.configured(data, options) as config:
        found = tuning.tune(config, search)
    _say([*found.result.input.lines(), *text_report.notes(found.result)], quiet)
    rows = [{"recommender": each.recommender, **each.settings, metric: each.score} for each in found.trials]
    tried = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    return Tuned(
        search.candidates()[found.trials[0].recommender], tried, _frame(found.result.overall), found.split
    )


def _say(lines: list[str], quiet: bool) -> None:
    if not quiet:
        print(*map(printable, lines), sep="\n", file=sys.stderr)


def _frame(scores: Scores) -> pl.DataFrame:
    def parts(name: str, estimate: Estimate | None) -> dict[str, float | None]:
        return {f"{name}_{part}": getattr(estimate, part, None) for part in ("low", "high")}

    rows = []
    for each in scores.recommenders:
        row = {name: estimate and estimate.value for name, estimate in each.metrics.items()}
        for name in COMPARED:
            difference = each.differences.get(name)
            row |= parts(name, each.metrics[name]) | {f"{name}_diff": difference and difference.value}
            row |= parts(f"{name}_diff", difference)
        rows.append(row)
    return pl.DataFrame(rows, dict.fromkeys(rows[0], pl.Float64)).select(
        pl.Series("recommender", [each.recommender for each in scores.recommenders]),
        pl.all(),
        scored_requests=pl.lit(scores.scored_requests, pl.Int64),
        readers=pl.lit(scores.readers, pl.Int64),
    )
