"""Gathers one request's candidates and their features from the published lists."""

from itertools import compress, islice
from typing import NamedTuple
from zlib import crc32

import numpy as np

from readnext.feed.messages import PageMessage
from readnext.recommenders import Lists
from readnext.recommenders.algorithms.adaptive import features
from readnext.recommenders.algorithms.adaptive.network import MAX_CANDIDATES
from readnext.recommenders.algorithms.adaptive.records import ARTICLE, CONTEXT_SLOTS, LINKS, TRAIL, Array
from readnext.recommenders.readers import History

# The names of the lists. Those that end in a colon are followed by an article's id or a context's slot.
SITE, CONTEXTS, SLOT_OF, RANKER, TOP, UNSEEN = "site", "contexts", "slots", "ranker", "top", "unseen"
RECORD, LINKS_OF, NEAR, LOCAL = "a:", "l:", "n:", "local:"

FIRST_SLOTS = (0, CONTEXT_SLOTS[0], CONTEXT_SLOTS[0] + CONTEXT_SLOTS[1])
_LINKED_TRAIL = _NEWEST = 12
_NO_RECORD, _NO_LINKS = bytes(ARTICLE.itemsize), bytes(LINKS.itemsize)


class Slate(NamedTuple):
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


def gather(page: PageMessage, history: History, lists: Lists, without: str = "") -> Slate | None:
    if SITE not in lists:
        return None
    current, get = page.article or "", lists.get
    earlier = [article for article in islice(reversed(history), TRAIL) if article != current][: TRAIL - 1]
    trail = [current, *earlier]
    slots = slots_of(context_of(page), lists[SLOT_OF])
    offered = [
        *lists[TOP],
        *lists[UNSEEN][:_NEWEST],
        *get(NEAR + current, ()),
        *get(f"{LOCAL}{slots[0]}", ()),
    ]
    names = list(islice(dict.fromkeys(offered), MAX_CANDIDATES))
    if not all(found := list(map(get, names))):  # some are yet to be published, or have just been forgotten
        names = list(compress(names, found))
    if not names:
        return None
    records = [*(get(RECORD + article, _NO_RECORD) for article in trail), *filter(None, found)]
    links = [get(LINKS_OF + article, _NO_LINKS) for article in trail[:_LINKED_TRAIL]]
    rows = features.describe(
        np.frombuffer(lists[SITE], ARTICLE),
        lists[CONTEXTS],
        np.frombuffer(b"".join(records), ARTICLE),
        np.frombuffer(b"".join(links), LINKS),
        np.array([page.time, *map(history.__getitem__, earlier)]),
        np.array(slots),
    )
    if without:
        rows[:, without == features.GROUP_OF] = 0
    return Slate(names, rows)
