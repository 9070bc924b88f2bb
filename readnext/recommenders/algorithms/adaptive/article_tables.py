"""The worker's tables: a record and links for each recent article, and what page views do to them."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice, pairwise, repeat

import numpy as np
from msgspec import Struct, field
from numpy import float32

from readnext.catalogue.history import Reading
from readnext.recommenders.algorithms.adaptive import candidates, counts, embeddings
from readnext.recommenders.algorithms.adaptive.features import visit_length
from readnext.recommenders.algorithms.adaptive.records import (
    ARTICLE,
    CONTEXT_SLOTS,
    DIMENSIONS,
    LINKS,
    MAX_ARTICLES,
    SLOTS,
    WINDOW,
    Array,
    compiled,
    spread,
)
from readnext.recommenders.algorithms.adaptive.traffic_time import TrafficClock

_RECENT_VIEWS = 1000


def _small_vectors(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype(float32)


_STARTING_VECTORS = _small_vectors(1, 1021, 2, DIMENSIONS)


def _as_bytes(table: Array, rows: list[int]) -> list[bytes]:
    memory, size = table.view(np.uint8).data, table.itemsize  # much faster to slice than the table
    return [bytes(memory[row * size : (row + 1) * size]) for row in rows]


class ArticleTables(Struct):
    """Row 0 stays blank, and stands for any article without a row."""

    site: Array = field(default_factory=lambda: np.zeros(1, ARTICLE))
    articles: Array = field(default_factory=lambda: np.zeros(1, ARTICLE))
    links: Array = field(default_factory=lambda: np.zeros(1, LINKS))
    contexts: Array = field(
        default_factory=lambda: np.pad(_small_vectors(0, SLOTS, DIMENSIONS), ((0, 0), (0, 1)))
    )
    """Each slot's vector, and then its AdaGrad accumulator."""
    slots: list[dict[str, int]] = field(default_factory=lambda: [{} for _ in CONTEXT_SLOTS])
    recent: Array = field(default_factory=lambda: np.zeros(_RECENT_VIEWS, np.int64))
    """The rows of the latest views."""
    views: int = 0
    clock: TrafficClock = field(default_factory=TrafficClock)
    rows: dict[str, int] = {}
    """Least recently used first."""
    names: list[str] = field(default_factory=lambda: [""])
    """What each row's record is published as."""
    free: list[int] = []

    def __post_init__(self) -> None:
        # A snapshot keeps an array's bytes, but not the names of its fields.
        self.site, self.articles = self.site.view(ARTICLE), self.articles.view(ARTICLE)
        self.links = self.links.view(LINKS)

    @property
    def is_full(self) -> bool:
        return len(self.rows) == MAX_ARTICLES - 1

    def allocate(self, article: str) -> None:
        if not self.free:
            size = len(self.names)
            self.articles, self.links = (np.pad(table, (0, size)) for table in (self.articles, self.links))
            self.articles["key"][size:] = range(size, 2 * size)
            self.names += [""] * size
            self.free += range(2 * size - 1, size - 1, -1)
        row = self.rows[article] = self.free.pop()
        self.names[row], record = candidates.RECORD + article, self.articles[row]
        record["first_view"] = record["last_view"] = self.site["last_view"][0]
        record["as_current"], record["as_read"] = _STARTING_VECTORS[record["key"] % len(_STARTING_VECTORS)]

    def release(self, article: str) -> None:
        row = self.rows.pop(article)
        key = int(self.articles["key"][row])
        self.articles[row] = self.links[row] = 0
        self.articles["key"][row] = (key + MAX_ARTICLES) % 2**31
        self.names[row] = ""
        self.free.append(row)

    def count(self, views: list[Reading], shares: list[float], weight: int) -> None:
        """Each view counts as its share of `weight` views."""
        get, sequences, times, ends, slots = self.rows.get, list[int](), list[int](), [0], list[int]()
        slots_of = cache(self._slots)  # a value keeps its slot, and a field that is full stays so
        for view in views:
            history = view.history or {view.article: view.time}
            sequences += map(get, islice(reversed(history), WINDOW + 1), repeat(0))
            times += islice(reversed(history.values()), WINDOW + 1)
            ends.append(len(sequences))
            slots += slots_of(candidates.context_of(view.message))
        stamps = [self.clock.tick(view.time, weight) for view in views]
        columns = (np.array(column, np.int64) for column in (sequences, times, ends, slots, stamps))
        tables = self.site, self.articles, self.links, self.contexts, self.recent
        _count(*tables, self.views, weight, np.array(shares, np.float64), *columns)
        self.views += len(views)

    def count_clicks(
        self, exposures: Mapping[str, float], clicks: Mapping[str, int], weight: int
    ) -> list[str]:
        """Returns the articles whose records have changed."""
        articles = [article for article in {**exposures, **clicks} if article in self.rows]
        rows = np.array([self.rows[article] for article in articles], np.int64)
        amounts = (
            np.array([weight * each.get(id, 0) for id in articles], float32) for each in (exposures, clicks)
        )
        counts.count_clicks(self.site, self.articles, rows, *amounts)
        return articles

    def most_popular(self, among: Array, length: int, slot: int = -1) -> Array:
        scores = counts.popularity(self.site, self.articles, among, slot)
        best = (-scores).argsort(kind="stable")[: min(length, np.count_nonzero(scores))]
        return among[best]

    def names_of(self, rows: Array) -> list[str]:
        return list(map(self.names.__getitem__, rows.tolist()))

    def published(self, rows: list[int]) -> Iterator[tuple[bytes, bytes, list[str]]]:
        """Each row's record, its links, and the articles most often read after it or with it."""
        linked, ends = counts.strongest_links(self.articles, self.links, np.array(rows, np.int64))
        names = self.names_of(linked)
        neighbours = (names[start:end] for start, end in pairwise(ends.tolist()))
        return zip(_as_bytes(self.articles, rows), _as_bytes(self.links, rows), neighbours, strict=True)

    def _slots(self, context: tuple[str, ...]) -> list[int]:
        for value, known, first, size in zip(
            context, self.slots, candidates.FIRST_SLOTS, CONTEXT_SLOTS, strict=True
        ):
            if value not in known and len(known) < size:
                known[value] = first + len(known)
        return candidates.slots_of(context, self.slots)


@compiled
def _count(
    sites: Array,
    articles: Array,
    links: Array,
    contexts: Array,
    recent: Array,
    counted: int,
    weight: int,
    shares: Array,
    sequences: Array,
    times: Array,
    ends: Array,
    slots: Array,
    stamps: Array,
) -> None:
    negatives, fields = np.empty(embeddings.NEGATIVES, np.int64), len(CONTEXT_SLOTS)
    for view in range(len(ends) - 1):
        start, end, number = ends[view], ends[view + 1], counted + view
        sequence, own_slots = sequences[start:end], slots[view * fields : (view + 1) * fields]
        if not sequence[0]:
            continue
        visit = visit_length(times[start:end])
        amount = weight * shares[view]
        counts.count_view(sites[0], articles, links, sequence, visit, own_slots, stamps[view], amount)
        recent[number % _RECENT_VIEWS] = sequence[0]
        if visit > 1 and spread(number) < shares[view]:
            for at in range(len(negatives)):  # a prime stride spreads them evenly over the recent views
                negatives[at] = recent[(number * len(negatives) + at) * 7919 % min(number + 1, _RECENT_VIEWS)]
            embeddings.learn_step(sites[0], articles, sequence, visit, contexts, own_slots, negatives)
