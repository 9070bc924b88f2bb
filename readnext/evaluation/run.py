"""A whole evaluation: from a job to its result."""

from collections.abc import Iterable

from msgspec import Struct

from readnext.errors import UserError
from readnext.evaluation import metrics, predictions, selection
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.predictions import OfficialRequests
from readnext.evaluation.replay import Output, Replay
from readnext.evaluation.reports import caveats
from readnext.feed import sources
from readnext.feed.files import BadLines, OnProgress, refuse
from readnext.feed.messages import Message


class Result(Struct, kw_only=True):
    version: int = 1
    job: EvaluationConfig
    views: int
    overall: metrics.Scores
    publishers: dict[str, metrics.Scores]
    skipped: dict[str, str]
    """Why `all` left a recommender out."""
    notes: list[str]


def evaluate(
    job: EvaluationConfig, output: Output | None = None, on_progress: OnProgress = lambda _: None
) -> Result:
    notes: list[str] = []
    bad_lines = BadLines(notes.append, most=1)
    on_bad_line = bad_lines if job.skip_bad_lines else refuse
    job.window()  # a mistyped time is refused before any reading
    chains, skipped = selection.choose(job, notes)
    files = {name: file for path in job.score for name, file in predictions.read(path, on_bad_line).items()}
    if not (chains or files):
        raise UserError("there is nothing to score: give --recommender NAME or --score FILE")
    official = OfficialRequests(file for file in files.values() if file.is_official)
    messages: Iterable[Message] = sources.read(job.data, job, on_bad_line, on_progress)
    if any(file.is_official for file in files.values()):
        messages = official.among(messages)
    tally = Replay(job, chains, files, output).run(messages)
    if not tally.time:
        raise UserError(
            "the log holds no request to score"
            + (" between --score-from and --score-until" if job.score_from or job.score_until else "")
        )
    for name, file in files.items():
        notes += caveats.on_file(name, file, tally, official)
    if bad_lines.count:
        notes.append(f"Bad lines skipped: {bad_lines.count:,}.")
    overall = metrics.scores(tally)
    notes += [*caveats.on_log(tally), *caveats.on_recommenders(overall, chains)]
    alone = len(tally.articles) == 1
    publishers = {
        name: overall if alone else metrics.scores(tally, name) for name in sorted(tally.publishers)
    }
    return Result(
        job=job, views=tally.views, overall=overall, publishers=publishers, skipped=skipped, notes=notes
    )
