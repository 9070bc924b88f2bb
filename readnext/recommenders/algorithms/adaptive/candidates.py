"""Gathers one request's candidates and their features from the published lists."""

from array import array
from collections.abc import Sequence
from itertools import filterfalse
from zlib import crc32

import numpy as np
from msgspec import Struct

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
_MAX_POOLS, _POOL_SIZE, _MAX_CONTEXTS = 64, 1024, 1000
_NO_RECORD, _NO_LINKS = bytes(ARTICLE.itemsize), bytes(LINKS.itemsize)

_Places = dict[str, int]
"""The names of records, each with its place in a pool."""


class Candidates(Struct, gc=False):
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


class _Pool:
    """The candidates that requests have had since the last publication, each summarised only once."""

    def __init__(self) -> None:
        self._articles = np.empty(_POOL_SIZE, ARTICLE)
        self._rows = np.empty(_POOL_SIZE, features.FEATURES)
        self._summaries = np.empty(_POOL_SIZE, features.SUMMARY)
        self._memory = self._articles.view(np.uint8).data
        self._site_bytes = b""
        self._known_slots: list[dict[str, int]] = []
        self._contexts: dict[tuple[str | None, ...], tuple[Array, str]] = {}

    def gather(
        self, page: PageMessage, history: History, lists: Lists, given: Sequence[str]
    ) -> Candidates | None:
        if self._site_bytes is not lists[SITE] or len(self._places) > _POOL_SIZE - MAX_CANDIDATES:
            self._refresh(lists)
        slots, local = self._context(page)
        if given:
            own = self._admit([RECORD + article for article in given], lists)
            names = [name for article in given if (name := RECORD + article) in own]
            places = array("H", map(own.__getitem__, names))
        else:
            own = self._others_in(NEIGHBOURS + (page.article or ""), lists) | self._others_in(local, lists)
            names, places = [*self._shared, *own], self._shared_places + array("H", [*own.values()])
            del names[MAX_CANDIDATES:]
        if not names:
            return None
        matrix = np.empty((len(names), features.WIDTH), np.float32)
        records, links, times = _read(page, history, lists)
        features.compute(
            matrix,
            places,
            self._site,
            self._articles,
            self._rows,
            self._summaries,
            lists[CONTEXTS],
            slots,
            records,
            links,
            times,
        )
        return Candidates(names, matrix)

    def _refresh(self, lists: Lists) -> None:
        self._site_bytes, self._site = lists[SITE], np.frombuffer(lists[SITE], ARTICLE)
        self._places: _Places = {}
        self._others: dict[str, _Places] = {}
        self._shared = self._admit([*lists[TOP], *lists[UNSEEN][:NEWEST]], lists)
        self._shared_places = array("H", [*self._shared.values()])
        if self._known_slots is not lists[SLOT_OF]:
            self._known_slots, self._contexts = lists[SLOT_OF], {}

    def _context(self, page: PageMessage) -> tuple[Array, str]:
        """Its slots, and the name of its region's list."""
        if (found := self._contexts.get(key := (page.region, page.device, page.os, page.referrer))) is None:
            slots = slots_of(context_of(page), self._known_slots)
            found = np.array(slots), f"{LOCAL}{slots[0]}"
            if len(self._contexts) < _MAX_CONTEXTS:
                self._contexts[key] = found
        return found

    def _others_in(self, name: str, lists: Lists) -> _Places:
        """Those of a list that are not every request's candidates anyway."""
        if (others := self._others.get(name)) is None:
            if name not in lists:
                return {}
            names = [*filterfalse(self._shared.__contains__, lists[name])]
            others = self._others[name] = self._admit(names, lists)
        return others

    def _admit(self, names: list[str], lists: Lists) -> _Places:
        """Some records are yet to be published, or have just been forgotten: those are left out."""
        places, start = self._places, len(self._places)
        if new := [name for name in dict.fromkeys(names) if name not in places and name in lists]:
            end = start + len(new)
            places.update(zip(new, range(start, end), strict=True))
            self._memory[start * ARTICLE.itemsize : end * ARTICLE.itemsize] = b"".join(
                map(lists.__getitem__, new)
            )
            features.summarise(
                self._site, self._articles[start:end], self._rows[start:end], self._summaries[start:end]
            )
        return {name: places[name] for name in names if name in places}


def _read(page: PageMessage, history: History, lists: Lists) -> tuple[bytes, bytes, "array[int]"]:
    """The records, links and times of the page and of what was read before it, latest first."""
    current, get = page.article or "", lists.get
    records, links = [get(RECORD + current, _NO_RECORD)], [get(LINKS_OF + current, _NO_LINKS)]
    times = [page.time]
    for article in reversed(history):
        if article != current:
            if len(records) == WINDOW:
                break
            records.append(get(RECORD + article, _NO_RECORD))
            times.append(history[article])
            if len(links) < _LINK_WINDOW:
                links.append(get(LINKS_OF + article, _NO_LINKS))
    return b"".join(records), b"".join(links), array("q", times)


_pools: dict[int, _Pool] = {}
"""By the identity of their lists."""


def gather(
    page: PageMessage, history: History, lists: Lists, without: str = "", given: Sequence[str] = ()
) -> Candidates | None:
    """`given` are at most MAX_CANDIDATES articles, to be ranked in place of our own."""
    if SITE not in lists:
        return None
    if (pool := _pools.get(id(lists))) is None:
        if len(_pools) > _MAX_POOLS:
            _pools.clear()
        pool = _pools[id(lists)] = _Pool()
    if (offered := pool.gather(page, history, lists, given)) and without:
        offered.features[:, without == features.GROUP_OF] = 0
    return offered
