"""What the reader of a result must know in order not to misread it."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np

from readnext.durations import HOUR, SECOND, Duration
from readnext.errors import UserError
from readnext.evaluation import metrics
from readnext.evaluation.predictions import OfficialRequests, Predictions
from readnext.evaluation.request_log import DEPTH, RequestLog
from readnext.recommenders.base import Chain


def on_log(log: RequestLog) -> Iterator[str]:
    if not any(log.is_scored):
        yield "No known reader went on to another article within 30 minutes, so there is no hit rate."
    if (step := int(np.gcd.reduce(np.diff(log.time)))) >= HOUR:
        yield (
            f"The times are only exact to {Duration(step)}, which hides visits and the order of views: "
            "these figures mean little. Export the time of day too."
        )


def on_recommenders(scores: metrics.Scores, chains: Mapping[str, Chain]) -> Iterator[str]:
    for row in scores.recommenders:
        if (own := row.metrics["own_slots"]) and not own.value and row.recommender in chains:
            yield f"{row.recommender} filled no slot itself, so its figures are its fallbacks'. " + (
                f"It needs a log with {need}."
                if (need := chains[row.recommender][0][1].needs)
                else "It may need a longer log, or offer ids that are not the log's own strings."
            )


def on_file(name: str, file: Predictions, log: RequestLog, official: OfficialRequests) -> list[str]:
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
    if missing := log.outcomes[name].missing:
        if not file.matched:
            raise UserError(f"no line of {name} ({span}) has the time, user and item of a scored request")
        notes.append(f"{name} ({span}) has no line for {missing:,} scored requests, which count as misses.")
    if file.longest < DEPTH:
        notes.append(f"The lists of {name} end at rank {file.longest}, and so does its NDCG@20.")
    return notes


def format_time(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}"
