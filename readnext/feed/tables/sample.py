"""Judges a table's columns by values from all over a batch."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from readnext.errors import UserError, summary
from readnext.feed.tables import cells, roles, shapes, timestamps
from readnext.feed.tables.formats.batch import Batch
from readnext.feed.tables.roles import is_among

TELLING = 50
"""Views from which a pattern is hardly chance."""
_SAMPLED = 1000
_MANY = 10  # fewer visits may be one person's, and fewer IP addresses a site's servers
_PAGE_VIEW = frozenset(("pageview", "pageviews", "pageviewed", "pageload", "pv", "view", "articleview")) | {
    "pagedisplay",
    "mpwebpageview",
    "amplitudepageviewed",
}  # Piano, Mixpanel and Amplitude
_READ = frozenset(("read", "articleread", "viewed", "articleviewed", "viewarticle", "viewitem"))
_VAGUE_EVENT = ("action", "type")  # which may as well hold an article's type
_RECORD = re.compile(r"""\{\s*["']""")
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}(?![\d.])|[\da-fA-F]{4}:[\da-fA-F]*:[\da-fA-F:]+")
_PRIVATE_ADDRESS = re.compile(r"(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.|::1$")


class Sample:
    def __init__(self, batch: Batch, time_format: str | None) -> None:
        self._batch, self._time_format = batch, time_format
        self._rows: Sequence[int] = range(len(batch.numbers))
        self.values = cache(self._values)

    def _values(self, name: str) -> list[str]:
        """Those that are not missing. A list stands for its first item."""
        some = self._batch.column(name).gather(list(self._rows[:: len(self._rows) // _SAMPLED + 1]))
        firsts = (next(iter(cells.to_items(cell)), "") for cell in some)
        return [cell for cell in firsts if not cells.is_missing(cell) and cell not in cells.NO_READER]

    def _filled(self, name: str) -> float:
        """Many sites give 0 to all who are not logged in."""
        filled = sum(cell not in ("0", "0.0") for cell in self.values(name))
        return filled / len(self._rows[:: len(self._rows) // _SAMPLED + 1])

    def _is_uniform(self, name: str) -> bool:
        counts = Counter(self.values(name))
        return counts.total() >= 30 and 2 * max(counts.values()) > counts.total()

    def mostly(self, name: str, test: Callable[[str], object]) -> bool:
        values = self.values(name)[:: len(self.values(name)) // 50 + 1]
        return 2 * sum(bool(test(cell)) for cell in values) >= len(values) > 0

    def holds_times(self, name: str) -> bool:
        return self.mostly(name, lambda cell: timestamps.is_time(cell, self._time_format))

    def holds_days(self, name: str | None) -> bool:
        return bool(name and self.mostly(name, re.compile(r"\d{8}$|\d+[./-]\d+[./-]\d+$").match))

    def holds_events(self, name: str) -> bool:
        """Whether it has page views among other values, as Plausible's `name` does."""
        some = self._batch.column(name).gather_every(len(self._rows) // _SAMPLED + 1).unique()
        events = {cells.to_event(cell[:50]) for cell in some} - {""} if len(some) <= 50 else set()
        return len(events) > 1 and not events.isdisjoint(("pageview", "pageviewed", "pagedisplay"))

    def is_private(self, name: str) -> bool:
        return self.mostly(name, _PRIVATE_ADDRESS.match)

    def client(self, named: str, others: list[str]) -> str:
        """Of the columns with IP addresses, the clients' has the most: proxies and servers are few."""

        def addresses(name: str) -> int:
            found = filter(None, map(_IP_ADDRESS.match, self.values(name)))
            # Chrome's version looks like an address, as in 120.0.0.0.
            return len({address[0] for address in found if not address[0].endswith(".0.0.0")})

        others = [n for n in others if "version" not in n.lower() and self._filled(n) >= 0.5]
        others = [n for n in others if addresses(n) >= _MANY and not self.is_private(n)]
        return max([named, *others], key=addresses)

    def narrow(self, event: str, page_views: frozenset[str]) -> None:
        """From now on only page views are looked at: other events fill other columns."""
        is_view = cache(lambda cell: not page_views.isdisjoint(map(cells.to_event, cells.to_items(cell))))
        self._rows = [at for at, cell in enumerate(self._batch.column(event)) if is_view(cell)] or self._rows
        self.values.cache_clear()

    def best(self, role: str, names: list[str], is_from_shape: bool) -> str | None:
        if role == "reader" or (role == "article" and is_from_shape):
            return self._fullest(names, is_from_shape)
        if role == "time":
            # Text that is no time is kept as a last resort, for the error that says how to read it.
            clocks = (name for name in names if self.mostly(name, timestamps.CLOCK_ONLY.match))
            texts = (name for name in names if self.mostly(name, timestamps.may_be_date))
            names = [*filter(self.holds_times, names)] or [*clocks] or [*texts]
        elif role == "status":
            names = [
                name
                for name in names
                if self.mostly(name, re.compile(r"[1-5]\d\d(\.0| [A-Z][A-Za-z ]+)?$").match)
            ]
        elif role == "method":
            names = [
                name for name in names if self.mostly(name, lambda c: cells.HTTP_METHOD.match(c.upper()))
            ]
        elif role == "previous":
            is_id = (name for name in names if is_from_shape or is_among(name, roles.PREVIOUS_ARTICLE))
            names = [*is_id, *(name for name in names if any(map(cells.is_address, self.values(name))))]
        elif role == "event" and not is_from_shape:
            names = [
                n
                for n in names
                if not is_among(n, " ".join(_VAGUE_EVENT)) or self._events(n).keys() & _PAGE_VIEW
            ]
            names.sort(key=lambda name: self._events(name).keys().isdisjoint(_PAGE_VIEW))
        # A record is no value, though its fields may be.
        names = [n for n in names if role == "keywords" or not self.mostly(n, _RECORD.match)]
        return next(filter(self.values, names), next(iter(names), None))

    def without_view_ids(self, names: list[str]) -> list[str]:
        """Some tools number each view in `page_id`. It never comes twice, while the pages' addresses do."""

        def distinct(name: str) -> float:
            column = self._batch.column(name).gather(list(self._rows))
            column = column.filter(column != "")
            return column.n_unique() / len(column) if len(column) >= TELLING else 0

        pages = [name for name in names[1:] if self.mostly(name, cells.is_address)]
        if pages and distinct(names[0]) == 1 and 0 < distinct(pages[0]) <= 0.5:
            return [name for name in names if distinct(name) < 1]
        return names

    def _fullest(self, names: list[str], are_equals: bool) -> str | None:
        """A person outranks a visit, and a visit an IP address, unless the column is mostly empty."""
        names = [name for name in names if not self.mostly(name, _RECORD.match)]
        # One value on most rows is a placeholder or an account, if another column tells those people apart.
        filled = [name for name in names if self._filled(name) >= 0.5]
        people = [name for name in filled if is_among(name, roles.PERSON)]
        telling = [name for name in filled if name in people or len({*self.values(name)}) >= _MANY]
        if not all(map(self._is_uniform, telling)):
            names = [name for name in names if name not in people or not self._is_uniform(name)]
        ranks = (roles.PERSON, roles.VISIT, roles.IP_ADDRESS)
        for own in [names] if are_equals else ([n for n in names if is_among(n, rank)] for rank in ranks):
            fullest = max(map(self._filled, own), default=0)
            if fullest >= 0.5:
                return next(name for name in own if self._filled(name) >= 0.9 * fullest)
        return max(names, key=self._filled, default=None)

    def _events(self, name: str) -> dict[str, str]:
        """A spelling of each, commonest first."""
        return {cells.to_event(cell): cell for cell, _ in Counter(self._batch.column(name)).most_common(1000)}

    def page_views(self, name: str, shape: shapes.Shape) -> frozenset[str]:
        if shape.page_view and is_among(name, shape.columns["event"]):
            return frozenset([cells.to_event(shape.page_view)])
        events = self._events(name)
        if not _PAGE_VIEW.isdisjoint(events):
            return _PAGE_VIEW
        # Some tools name only the other events, and "read" may be one of those.
        if not _READ.isdisjoint(events):
            if next(iter(events)):
                return _READ
        elif "" in events or len(events) == 1:
            return _PAGE_VIEW | {"" if "" in events else next(iter(events))}
        choices = summary([repr(event[:30]) for event in events.values()], 10)
        raise UserError(
            f"cannot tell which of the events {choices} is a page view: "
            f"say so with --where {name}=VALUE, or count them all with --column event="
        )
