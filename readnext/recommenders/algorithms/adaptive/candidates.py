"""Gathers one request's candidates and their features from the published lists."""

from collections.abc import Sequence
from itertools import filterfalse, islice
from typing import NamedTuple
from zlib import crc32

import numpy as np

from readnext.catalogue.history import History
from readnext.feed.messages import PageMessage
from readnext.recommenders import Lists
from readnext.recommenders.algorithms.adaptive import features
from readnext.recommenders.algorithms.adaptive.ranker.network import MAX_CANDIDATES
from readnext.recommenders.algorithms.adaptive.records import ARTICLE, CONTEXT_SLOTS, LINKS, WINDOW, Array

# The names of the lists. Those that end in a colon are followed by an article's id or a context's slot.
SITE, CONTEXTS, SLOT_OF, RANKER = "site", "contexts", "slots", "ranker"
TOP, UNSEEN, LOTTERY = "top", "unseen", "lottery"
RECORD, LINKS_OF, NEIGHBOURS, LOCAL = "a:", "l:", "n:", "local:"

FIRST_SLOTS = (0, CONTEXT_SLOTS[0], CONTEXT_SLOTS[0] + CONTEXT_SLOTS[1])
NEWEST = 12
"""How many articles without views are candidates."""
_LINK_WINDOW = 12
_MAX_SHARED, _MAX_CONTEXTS = 64, 1000
_NO_RECORD, _NO_LINKS = bytes(ARTICLE.itemsize), bytes(LINKS.itemsize)


class Candidates(NamedTuple):
    names: list[str]
    """Of the candidates' records."""
    features: Array


def article_of(name: str) -> str:
    return name.removeprefix(RECORD)


def context_of(message: PageMessage) -> tuple[str, str, str]:
    return message.region or "", f"{message.device} {message.os}", message.referrer or ""


def slots_of(context: tuple[str, ...], known: list[dict[str, int]]) -> list[int]:
    """The first values of each field to be seen get a slot each, and later ones share by hash."""
    return [
        slots[value] if value in slots else first + crc32(value.encode()) % size
        for value, slots, first, size in zip(context, known, FIRST_SLOTS, CONTEXT_SLOTS, strict=True)
    ]


class _SharedCandidates:
    """The candidates that all requests share until the next publication, with room behind them for more."""

    def __init__(self, lists: Lists) -> None:
        self.site_bytes = lists[SITE]
        self.site = np.frombuffer(self.site_bytes, ARTICLE)
        # Some records are yet to be published, or have just been forgotten.
        offered = dict.fromkeys([*lists[TOP], *lists[UNSEEN][:NEWEST]])
        self.names = list(filter(lists.__contains__, offered))
        self._offers = offered.__contains__
        room = bytes((MAX_CANDIDATES - len(self.names)) * ARTICLE.itemsize)
        self._memory = bytearray().join([*map(lists.__getitem__, self.names), room])
        self._records = np.frombuffer(self._memory, ARTICLE)
        self._known_slots = lists[SLOT_OF]
        self._contexts: dict[tuple[str, ...], tuple[Array, str]] = {}

    def context(self, page: PageMessage) -> tuple[Array, str]:
        """Its slots, and the name of its region's list."""
        if (found := self._contexts.get(context := context_of(page))) is None:
            slots = slots_of(context, self._known_slots)
            found = np.array(slots), f"{LOCAL}{slots[0]}"
            if len(self._contexts) < _MAX_CONTEXTS:
                self._contexts[context] = found
        return found

    def extended_with(self, others: list[str], lists: Lists) -> tuple[list[str], Array]:
        """The records hold until the next call."""
        new = filter(lists.__contains__, filterfalse(self._offers, dict.fromkeys(others)))
        added = list(islice(new, MAX_CANDIDATES - len(self.names)))
        start, records = len(self.names) * ARTICLE.itemsize, b"".join(map(lists.__getitem__, added))
        self._memory[start : start + len(records)] = records
        return self.names + added, self._records[: len(self.names) + len(added)]


_shared: dict[int, _SharedCandidates] = {}
"""By the identity of their lists."""


def _shared_in(lists: Lists) -> _SharedCandidates:
    shared = _shared.get(id(lists))
    if shared is None or shared.site_bytes is not lists[SITE]:
        if len(_shared) > _MAX_SHARED:
            _shared.clear()
        shared = _shared[id(lists)] = _SharedCandidates(lists)
    return shared


def _records_of(articles: Sequence[str], lists: Lists) -> tuple[list[str], Array]:
    names = [name for article in articles if (name := RECORD + article) in lists]
    return names, np.frombuffer(bytearray().join(map(lists.__getitem__, names)), ARTICLE)


def gather(
    page: PageMessage, history: History, lists: Lists, without: str = "", given: Sequence[str] = ()
) -> Candidates | None:
    """`given` are at most MAX_CANDIDATES articles, to be ranked in place of our own."""
    if SITE not in lists:
        return None
    shared, current, get = _shared_in(lists), page.article or "", lists.get
    slots, local = shared.context(page)
    own = [*get(NEIGHBOURS + current, ()), *get(local, ())]
    names, candidates = _records_of(given, lists) if given else shared.extended_with(own, lists)
    if not names:
        return None
    earlier = [id for id in islice(reversed(history), WINDOW) if id != current][: WINDOW - 1]
    sequence = [current, *earlier]
    rows = features.compute(
        shared.site,
        lists[CONTEXTS],
        candidates,
        np.frombuffer(b"".join([get(RECORD + article, _NO_RECORD) for article in sequence]), ARTICLE),
        np.frombuffer(b"".join([get(LINKS_OF + id, _NO_LINKS) for id in sequence[:_LINK_WINDOW]]), LINKS),
        np.array([page.time, *map(history.__getitem__, earlier)]),
        slots,
    )
    if without:
        rows[:, without == features.GROUP_OF] = 0
    return Candidates(names, rows)
