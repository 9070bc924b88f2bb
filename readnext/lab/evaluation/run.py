"""A whole evaluation: from a job to its result."""

from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
from msgspec import Struct

from readnext.durations import HOUR, SECOND, Duration
from readnext.errors import UserError
from readnext.feed import sources
from readnext.feed.files import BadLines, OnProgress, refuse
from readnext.feed.messages import Article, Click, Message, PageMessage
from readnext.lab.evaluation import metrics, predictions
from readnext.lab.evaluation.job import ALL, Job
from readnext.lab.evaluation.predictions import OfficialRequests, Predictions
from readnext.lab.evaluation.replay import Output, Replay
from readnext.lab.evaluation.tally import DEPTH, Tally
from readnext.recommenders import registry
from readnext.recommenders.reply import Chain

NOT_INSTALLED = "not installed"


class Result(Struct, kw_only=True):
    version: int = 1
    job: Job
    views: int
    overall: metrics.Scores
    publishers: dict[str, metrics.Scores]
    skipped: dict[str, str]
    """Why `all` left a recommender out."""
    notes: list[str]


def evaluate(job: Job, output: Output | None = None, on_progress: OnProgress = lambda _: None) -> Result:
    notes: list[str] = []
    bad_lines = BadLines(notes.append, most=1)
    on_bad_line = bad_lines if job.skip_bad_lines else refuse
    job.window()  # a mistyped time is refused before any reading
    chains, skipped = _contenders(job, notes)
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
        notes += _notes_on(name, file, tally, official)
    if not any(tally.is_scored):
        notes.append("No known reader went on to another article within 30 minutes, so there is no hit rate.")
    if bad_lines.count:
        notes.append(f"Bad lines skipped: {bad_lines.count:,}.")
    if (step := int(np.gcd.reduce(np.diff(tally.time)))) >= HOUR:
        notes.append(
            f"The times are only exact to {Duration(step)}, which hides visits and the order of views: "
            "these figures mean little. Export the time of day too."
        )
    overall = metrics.scores(tally)
    alone = len(tally.articles) == 1
    publishers = {
        name: overall if alone else metrics.scores(tally, name) for name in sorted(tally.publishers)
    }
    return Result(
        job=job, views=tally.views, overall=overall, publishers=publishers, skipped=skipped, notes=notes
    )


def format_time(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _contenders(job: Job, notes: list[str]) -> tuple[dict[str, Chain], dict[str, str]]:
    """The chains to run, and the reasons why `all` leaves the others out."""
    specs = [spec for given in job.recommenders for spec in (registry.names() if given == ALL else [given])]
    chains = {spec: registry.chain_for(spec) for spec in job.recommenders if spec != ALL}
    needs, skipped = {spec: chain[0][1].needs for spec, chain in chains.items()}, {}
    for name in specs:
        try:
            needs[name] = needs[name] if name in chains else registry.find(name).needs
        except UserError as error:
            skipped[name] = NOT_INSTALLED
            notes.append(f"{name}: {error}")
    lacking = _lacking(job, set(needs.values()) - {""})
    for spec, need in needs.items():
        if need in lacking and spec in chains:
            notes.append(f"The log has no {need}, which {spec} needs: its fallbacks fill its lists.")
        elif need in lacking:
            skipped[spec] = f"no {need}"
        elif spec not in chains:
            try:
                chains[spec] = registry.chain_for(spec)
            except UserError as error:
                skipped[spec] = NOT_INSTALLED
                notes.append(f"{spec}: {error}")
    return {spec: chains[spec] for spec in specs if spec in chains}, skipped


def _lacking(job: Job, needs: set[str]) -> set[str]:
    """Those of the inputs that the log never gives."""
    for message in sources.read(job.data, job, lambda _: None) if needs else ():
        if isinstance(message, Article):
            if message.title or message.text:
                needs.discard("text")
        elif isinstance(message, PageMessage):
            if message.region:
                needs.discard("regions")
            if isinstance(message, Click):
                needs.discard("clicks")
        else:
            continue
        if message.keywords:
            needs.discard("keywords")
        if message.categories:
            needs.discard("categories")
        if not needs:
            break
    return needs


def _notes_on(name: str, file: Predictions, tally: Tally, official: OfficialRequests) -> list[str]:
    notes, times = [], [key[0] for key in file.lists]
    span = f"{format_time(min(times))} to {format_time(max(times))}"
    if file.is_official and not official.found_in_log:
        notes.append(
            f"No line of {name} ({span}) is a request of the log: do their times and publishers agree?"
        )
    if file.is_official and official.unanswered:
        notes.append(
            f"{name} ({span}) skips {official.unanswered:,} of the log's requests. "
            "As in the official evaluator, only its own lines count."
        )
    if missing := tally.answers[name].missing:
        if not file.matched:
            raise UserError(f"no line of {name} ({span}) has the time, user and item of a scored request")
        notes.append(f"{name} ({span}) has no line for {missing:,} scored requests, which count as misses.")
    if file.longest < DEPTH:
        notes.append(f"The lists of {name} end at rank {file.longest}, and so does its NDCG@20.")
    return notes
