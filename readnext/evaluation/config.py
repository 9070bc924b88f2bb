"""What to evaluate, on which data. The command's options and a data set's table in TOML both fill this."""

from datetime import tzinfo
from pathlib import Path

from readnext.durations import MINUTE, NEVER, Duration
from readnext.errors import UserError
from readnext.feed import sources
from readnext.feed.tables import timestamps
from readnext.feed.tables.layout import Layout
from readnext.recommenders.learner import PUBLISH_EVERY

ALL = "all"
"""In place of a recommender's name: every one that is installed and has the input it needs."""


class EvaluationConfig(Layout, kw_only=True, forbid_unknown_fields=True):
    data: list[Path]
    recommenders: list[str] = []
    score: list[Path] = []
    score_from: str | None = None
    score_until: str | None = None
    publish_every: Duration = Duration(PUBLISH_EVERY)
    ctr_window: Duration = Duration(6 * MINUTE)
    sample: float = 1.0
    anonymous: float = 0.0
    diversity: list[float] = []
    language: str | None = None
    max_age: Duration | None = None
    skip_bad_lines: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.sample <= 1:
            raise UserError("the sample is a share of the readers, above 0 and up to 1")
        if not 0 <= self.anonymous <= 1:
            raise UserError("--anonymous is a share of the readers, from 0 to 1")
        if not all(0 <= level <= 1 for level in self.diversity):
            raise UserError("--diversity is from 0 to 1")
        if self.language and not (len(self.language) == 2 and self.language.isalpha()):
            raise UserError(f"the language is a two-letter code such as de or en, not {self.language!r}")

    def zone(self) -> str:
        return timestamps.zone_named(sources.timezone(self.data, self)).key

    def window(self) -> tuple[int, int]:
        """Requests are scored from the first time, up to but not at the second."""
        zone = timestamps.zone_named(self.zone())
        start = read_time("--score-from", self.score_from, zone) or 0
        end = read_time("--score-until", self.score_until, zone)
        if end is not None and end <= start:
            raise UserError("--score-until must be later than --score-from")
        return start, end or NEVER


def read_time(option: str, text: str | None, zone: tzinfo) -> int | None:
    try:
        return timestamps.to_time(text or "", zone)
    except UserError:
        raise UserError(f"{option} takes a time such as 2024-03-31T18:45:00Z, not {text!r}") from None
