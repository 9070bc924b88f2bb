"""Searches a recommender's settings on an earlier window, and scores the choice on a later one."""

import math
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from typing import Any

from msgspec import Struct, structs

from readnext.durations import SECOND, Duration
from readnext.errors import UserError, unknown
from readnext.evaluation import run
from readnext.evaluation.config import EvaluationConfig, read_time
from readnext.evaluation.metrics import COMPARED
from readnext.feed import sources
from readnext.feed.files import OnProgress
from readnext.feed.messages import PageMessage
from readnext.feed.tables import timestamps
from readnext.recommenders import registry
from readnext.recommenders.base import Recommender

METRIC = "hr@6"
TRIALS = 20

_EARLIER_SHARE = 0.7
_FACTORS = 1, 1 / 9, 1 / 3, 3, 9
_AT_ONCE = 10  # they share one pass over the log, and each holds a model in memory


class Search(Struct):
    recommender: Recommender
    values: Mapping[str, Sequence[Any]]
    """To try, by setting. If it is empty, numbers and durations are scaled and switches are flipped."""
    split: str | None = None
    metric: str = METRIC
    trials: int = TRIALS

    def __post_init__(self) -> None:
        if self.metric not in COMPARED:
            raise unknown("metric", self.metric, COMPARED)
        if self.trials < 2:
            raise UserError("tuning takes at least 2 trials, the first being the recommender as given")
        given = {key.replace("-", "_"): own for key, own in self.values.items()}
        self.values = given or dict(self._around_present_values())
        if not (self.values and all(self.values.values())):
            raise UserError(
                f"name the values to try for {self._name()}, as in --try SETTING=a,b,c. "
                f"Its settings: {', '.join(self.recommender.__struct_fields__) or 'none'}"
            )
        # A wrong value is refused now, and not after a long replay.
        self.values = {
            key: [getattr(self._with({key: value}), key) for value in own] for key, own in self.values.items()
        }

    def candidates(self) -> dict[str, Recommender]:
        """By spec: the recommender as given, then the whole grid, or a fixed random sample of it."""
        found = {registry.spec_of(self.recommender): self.recommender}
        size = math.prod(map(len, self.values.values()))
        random = Random(0)
        numbers = (
            range(size)
            if size <= 100 * self.trials
            else (random.randrange(size) for _ in range(100 * self.trials))
        )
        order = list(numbers)
        random.shuffle(order)
        for number in order:
            if len(found) == self.trials:
                break
            settings = {}
            for key, own in self.values.items():
                number, place = divmod(number, len(own))
                settings[key] = own[place]
            with suppress(UserError):  # values that do not go together
                found.setdefault(registry.spec_of(candidate := self._with(settings)), candidate)
        return found

    def _around_present_values(self) -> Iterator[tuple[str, list[Any]]]:
        for key, present in structs.asdict(self.recommender).items():
            near: list[Any] = []
            if type(present) is bool:
                near = [False, True]
            elif type(present) is float:
                near = [float(f"{present * factor:.3g}") for factor in _FACTORS]
            elif type(present) in (int, Duration) and key != "seed":
                near = [type(present)(max(round(present * factor), 1)) for factor in _FACTORS]
            if len(allowed := [value for value in dict.fromkeys(near) if self._allows(key, value)]) > 1:
                yield key, allowed

    def _allows(self, key: str, value: Any) -> bool:
        with suppress(UserError):
            self._with({key: value})
            return True
        return False

    def _with(self, settings: Mapping[str, Any]) -> Recommender:
        return registry.configure(
            type(self.recommender), structs.asdict(self.recommender) | dict(settings), self._name()
        )

    def _name(self) -> str:
        return re.split(r":\w+=", registry.spec_of(self.recommender))[0]


class Trial(Struct):
    recommender: str
    settings: dict[str, Any]
    score: float


class Tuning(Struct):
    split: str
    metric: str
    trials: list[Trial]
    """On the earlier window, best first. The recommender as given wins a tie."""
    result: run.Result
    """On the later window: the recommender as given, then the best."""


def tune(config: EvaluationConfig, search: Search, on_progress: OnProgress = lambda _: None) -> Tuning:
    candidates, split = search.candidates(), _split(config, search.split)
    names = list(candidates)
    groups = [names[start : start + _AT_ONCE] for start in range(0, len(names), _AT_ONCE)]

    def evaluate(step: int, recommenders: list[str], **window: str) -> run.Result:
        job = structs.replace(config, recommenders=recommenders, score=[], **window)
        return run.evaluate(
            job, None, lambda done: on_progress((step + done) / (len(groups) + 1)), candidates
        )

    trials = []
    for step, group in enumerate(groups):
        for row in evaluate(step, group, score_until=split).overall.recommenders:
            if not (score := row.metrics[search.metric]):
                raise UserError(f"nothing before {split} can be scored by {search.metric}")
            values = {key: getattr(candidates[row.recommender], key) for key in search.values}
            settings = {
                key: str(value) if type(value) is Duration else value for key, value in values.items()
            }
            trials.append(Trial(row.recommender, settings, score.value))
    trials.sort(key=lambda trial: -trial.score)
    result = evaluate(len(groups), [*dict.fromkeys((names[0], trials[0].recommender))], score_from=split)
    return Tuning(split, search.metric, trials, result)


def _split(config: EvaluationConfig, given: str | None) -> str:
    """A time with views to score on either side."""
    start, end = config.window()
    split = read_time("--split", given, timestamps.zone_named(config.zone()))
    times = array("q")
    for message in sources.read(config.data, config, lambda _: None):
        if isinstance(message, PageMessage) and message.is_view and start <= message.time < end:
            times.append(message.time)
    if not times:
        raise UserError("the log holds no views to score")
    split = times[int(len(times) * _EARLIER_SHARE)] if split is None else split
    if not times[0] < split <= times[-1]:
        raise UserError(
            f"the split, {_spell(split)}, must fall among the views, "
            f"which go from {_spell(times[0])} to {_spell(times[-1])}"
        )
    return _spell(split)


def _spell(time: int) -> str:
    moment = datetime.fromtimestamp(time / SECOND, UTC)
    return moment.isoformat(timespec="milliseconds" if time % SECOND else "seconds").replace("+00:00", "Z")
