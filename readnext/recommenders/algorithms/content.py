"""The 2014 system's recommenders by headline and teaser, and by keywords."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from readnext.catalogue.entry import Entry
from readnext.durations import DAY, HOUR, Duration
from readnext.recommenders.text.neighbours import Counts, Neighbours
from readnext.recommenders.text.tokenizer import language_of, terms, text_of


class Content(Neighbours, frozen=True):
    """The articles whose headline and teaser are most like the current one's."""

    needs: ClassVar[str] = "text"

    def source(self, entry: Entry) -> str:
        text = text_of(entry)
        return text and f"{language_of(entry, None)} {text}"

    def count_terms(self, entries: Sequence[Entry], language: str | None) -> Iterable[Counts]:
        return (Counter(terms(text_of(entry), language_of(entry, language))) for entry in entries)


class ContentNew(Content, frozen=True):
    """Articles with like text, among those published in the last hour."""

    window: Duration = Duration(HOUR)

    @property
    def age_limit(self) -> int:
        return self.window


class ContentFresh(ContentNew, frozen=True):
    """Articles with like text, among those published or updated in the last 24 hours."""

    window: Duration = Duration(DAY)

    def time_of(self, entry: Entry) -> int:
        return entry.edited


class ContentKeywords(Neighbours, frozen=True):
    """The articles whose keywords, as the feed gives them, are most like the current one's."""

    needs: ClassVar[str] = "keywords"

    def source(self, entry: Entry) -> str:
        return repr(entry.keywords) if entry.keywords else ""

    def count_terms(self, entries: Sequence[Entry], language: str | None) -> Iterable[Counts]:
        return (entry.keywords for entry in entries)
