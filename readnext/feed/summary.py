"""What was understood of a log, for its owner to check before trusting any result."""

from collections import Counter
from collections.abc import Generator, Iterable
from datetime import UTC, datetime

from msgspec import Struct, field

from readnext.durations import SECOND
from readnext.feed.messages import Article, Message, PageMessage

_LAST_DATE = 253_402_300_799  # of the year 9999


class InputSummary(Struct):
    formats: list[str] = []
    columns: dict[str, list[str]] = {}
    """By role. Files may differ in what they call one."""
    article_columns: dict[str, list[str]] = {}
    properties: list[str] = []
    """The other columns of the articles."""
    first: int | None = None
    last: int | None = None
    views: int = 0
    readers: int = 0
    unknown_reader_views: int = 0
    articles: int = 0
    """Those that were viewed."""
    listed_articles: int = 0
    left_out: dict[str, int] = field(default_factory=Counter)
    """Rows, by reason."""
    notes: list[str] = []

    def counting(self, messages: Iterable[Message]) -> Generator[Message]:
        """For a log that is not held in memory: counts its messages, which are in order, as they pass."""
        readers, viewed, listed = set(), set(), set()
        try:
            for message in messages:
                if isinstance(message, Article):
                    listed.add((message.publisher, message.id))
                elif isinstance(message, PageMessage) and message.is_view and message.article:
                    self.first, self.last = self.first or message.time, message.time
                    self.views += 1
                    viewed.add((message.publisher, message.article))
                    if message.reader is None:
                        self.unknown_reader_views += 1
                    else:
                        readers.add(hash((message.publisher, message.reader)))
                yield message
        finally:
            self.readers, self.articles, self.listed_articles = len(readers), len(viewed), len(listed)

    def lines(self) -> list[str]:
        left_out = (f"{count:,} {reason}" for reason, count in self.left_out.items() if count)
        facts = {
            "Format": ", ".join(self.formats),
            "Columns": _by_role(self.columns),
            "Article columns": _by_role(self.article_columns),
            "Properties": ", ".join(self.properties),
            "Time span": f"{_date(self.first)} to {_date(self.last)} UTC" if self.views else "",
            "Views": f"{self.views:,}, of which {self.unknown_reader_views:,} by unknown readers",
            "Readers": f"{self.readers:,}",
            "Articles": f"{self.articles:,} viewed"
            + (f", {self.listed_articles:,} listed" if self.listed_articles else ""),
            "Left out": "; ".join(left_out) or "nothing",
        }
        return [f"{name}: {fact}" for name, fact in facts.items() if fact] + [
            f"Note: {note}" for note in self.notes
        ]


def _by_role(columns: dict[str, list[str]]) -> str:
    return ", ".join(f"{role}={' or '.join(names)}" for role, names in columns.items())


def _date(time: int | None) -> str:
    return f"{datetime.fromtimestamp(min((time or 0) // SECOND, _LAST_DATE), UTC):%F %T}"
