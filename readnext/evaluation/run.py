"""A whole evaluation: from its configuration to its result."""

from collections.abc import Mapping
from contextlib import closing

from msgspec import Struct, field

from readnext.errors import UserError
from readnext.evaluation import metrics, predictions, selection
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.predictions import OfficialRequests
from readnext.evaluation.replay import PredictionsOutput, Replay
from readnext.evaluation.reports import caveats
from readnext.feed import sources
from readnext.feed.files import BadLines, OnProgress, refuse
from readnext.feed.summary import InputSummary
from readnext.recommenders.base import Recommender


class Result(Struct, kw_only=True):
    version: int = 1
    config: EvaluationConfig = field(name="job")
    input: InputSummary
    views: int
    overall: metrics.Scores
    publishers: dict[str, metrics.Scores]
    skipped: dict[str, str]
    """Why `all` left a recommender out."""
    notes: list[str]


def evaluate(
    config: EvaluationConfig,
    output: PredictionsOutput | None = None,
    on_progress: OnProgress = lambda _: None,
    objects: Mapping[str, Recommender] | None = None,
) -> Result:
    notes: list[str] = []
    bad_lines = BadLines(notes.append, most=1)
    on_bad_line = bad_lines if config.skip_bad_lines else refuse
    config.window()  # a mistyped time is refused before any reading
    chains, skipped = selection.choose(config, notes, objects or {})
    files = {
        name: file for path in config.score for name, file in predictions.read(path, on_bad_line).items()
    }
    if not (chains or files):
        raise UserError("there is nothing to score: give --recommender NAME or --score FILE")
    official = OfficialRequests(file for file in files.values() if file.is_official)
    source = sources.load(config.data, config, on_bad_line, on_progress)
    with closing(source.messages(on_progress)) as messages:  # which completes the summary of an ORP log
        log = Replay(config, chains, files, output).run(official.merge_into(messages))
    if not log.time:
        raise UserError(
            "the log holds no request to score"
            + (" between --score-from and --score-until" if config.score_from or config.score_until else "")
        )
    for name, file in files.items():
        notes += caveats.on_file(name, file, log, official)
    if bad_lines.count:
        notes.append(f"Bad lines skipped: {bad_lines.count:,}.")
    overall = metrics.scores(log)
    notes += [*caveats.on_log(log), *caveats.on_recommenders(overall, chains)]
    alone = len(log.articles) == 1
    publishers = {name: overall if alone else metrics.scores(log, name) for name in sorted(log.publishers)}
    return Result(
        config=config,
        input=source.summary,
        views=log.views,
        overall=overall,
        publishers=publishers,
        skipped=skipped,
        notes=notes,
    )
