"""What the content recommenders share: for each article, a list of the articles most like it.

Similarity is TF-IDF in the form "lnc.ltc": IDF weighs only the article being read. A stored document
therefore depends on no other, and the index need not be rewritten as the catalogue changes.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from math import log
from typing import Annotated, ClassVar, NamedTuple, Self
from zlib import crc32

from msgspec import Meta, json, structs

from readnext import packing
from readnext.catalogue.catalogue import MAX_ARTICLES
from readnext.catalogue.entry import Entry
from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE
from readnext.recommenders.base import Batch, Changes, Lists, Model, Query, Recommender
from readnext.recommenders.text.index_sync import IndexSync
from readnext.recommenders.text.inverted_index import heaviest, unit
from readnext.text_index import IndexedArticle, Search, SearchUnavailable, TextIndex

_SEARCH_TERMS = 128
_DOCUMENT_TERMS = 1000
_REFRESH_AFTER = MINUTE

Counts = Mapping[str, float]
"""How often each term occurs in an article."""


class _NeighbourList(NamedTuple):
    articles: list[str]
    last_times: list[int] | None
    """Under an age limit, until when each may be recommended."""


class Neighbours(Recommender, frozen=True):
    """A subclass says what an article is made of, and may limit the age of those recommended."""

    neighbours: Annotated[int, Meta(ge=1, le=1000)] = 30

    analyses_per_batch: ClassVar[int] = MAX_ARTICLES
    memory = VISIT
    version = 3

    def source(self, entry: Entry) -> str:
        """All that `count_terms` depends on, which runs again only when this changes. Empty for nothing."""
        raise NotImplementedError

    def count_terms(self, entries: Sequence[Entry], language: str | None) -> Iterable[Counts]:
        raise NotImplementedError

    def time_of(self, entry: Entry) -> int:
        return entry.born

    @property
    def age_limit(self) -> int | None:
        """For how long after `time_of` an article may be recommended."""
        return None

    def model(self) -> Model:
        return NeighboursModel().bound_to(self)

    def recommend(self, query: Query, lists: Lists) -> Iterable[str]:
        packed = lists.get(query.request.article or "")
        if packed is None:
            return ()
        articles, last_times = packing.unpack(packed, _NeighbourList)
        if last_times is None:
            return articles
        return [id for id, last in zip(articles, last_times, strict=True) if query.request.time <= last]


class NeighboursModel(Model):
    """An article's list is made when it changes, when a similar one arrives, and when it is read while stale.

    Each batch does a bounded amount of that work, the latest need first, and leaves the rest queued.
    """

    language: str | None = ""
    """What the articles were analysed in. No publisher's is empty, so the first batch analyses all."""
    sources: dict[str, int] = {}
    """Checksums of the versions that were analysed."""
    documents: dict[str, IndexedArticle] = {}
    withheld: set[str] = set()
    """The documents that were not recommendable when they last changed."""
    frequencies: dict[int, int] = {}
    """How many documents have each term."""
    unanalysed: dict[str, None] = {}
    due: dict[str, int] = {}
    """Articles that need a new list; for one that others should learn of, the revision it came in."""
    listed: dict[str, tuple[int, int]] = {}
    """The revision and time of each article's list."""
    revision: int = 0
    """Rises with every change to the documents."""

    def bound_to(self, recommender: Neighbours) -> Self:
        # Not at the top, since gateways need no compiler, and not in a batch, which has a time limit.
        from readnext.recommenders.text.memory_index import MemoryIndex

        self._recommender, self._memory_index = recommender, MemoryIndex()
        self._sync: IndexSync | None = None
        self._changes: dict[str, bytes | None] = {}
        self._attempts = Counter[str]()
        return self

    @property
    def is_behind(self) -> bool:
        return bool(self.unanalysed or self.due)

    def load(self, state: bytes) -> Self:
        return super().load(state).bound_to(self._recommender)

    def learn(self, batch: Batch) -> Changes:
        sync = self._sync = self._sync or IndexSync(self._open_index(batch))
        for article in batch.dropped:
            self._forget(article, sync)
        self._catch_up(batch, sync)
        if sync.is_due() or self.due:
            try:
                if sync.flush(self.documents, batch.catalogue.recommendable):
                    self._renew_lists(batch, sync.index)
            except SearchUnavailable:  # the last lists stay published, and the work stays queued
                sync.forget()
        changes, self._changes = self._changes, {}
        return changes

    def _catch_up(self, batch: Batch, sync: IndexSync) -> None:
        self._queue_viewed(batch)
        self._queue_changed(batch, sync)
        if self.unanalysed:
            self._with_backoff("analysis", lambda: self._analyse(batch, sync))

    def _with_backoff(self, name: str, work: Callable[[], None]) -> None:
        """The work raises if a language model cannot be had. It is then tried ever more seldom."""
        self._attempts[name] += 1
        if self._attempts[name].bit_count() == 1:
            work()
            del self._attempts[name]

    def _search(self, searches: Mapping[str, Search], batch: Batch, index: TextIndex) -> dict[str, list[str]]:
        return dict(zip(searches, index.search(list(searches.values())), strict=True))

    def _open_index(self, batch: Batch) -> TextIndex:
        if batch.publisher.open_index is None:
            return self._memory_index
        settings = json.encode(structs.asdict(self._recommender), enc_hook=int).decode()
        return batch.publisher.open_index(f"{type(self._recommender).__name__} {settings}")

    def _queue_viewed(self, batch: Batch) -> None:
        if not (self.documents or self.unanalysed):
            return
        stale_before = batch.catalogue.now - _REFRESH_AFTER
        for view in batch.views + batch.repeats:
            if view.article in self.unanalysed:
                self.unanalysed[view.article] = self.unanalysed.pop(view.article)
            elif view.article in self.documents:
                revision, time = self.listed.get(view.article, (0, stale_before))
                if revision < self.revision and time <= stale_before:
                    self.due[view.article] = self.due.pop(view.article, 0)

    def _queue_changed(self, batch: Batch, sync: IndexSync) -> None:
        changed = batch.changed
        if self.language != batch.publisher.language:
            self.language, self.sources = batch.publisher.language, {}
            changed = list(batch.catalogue.entries.values())
        for entry in changed:
            if not (source := self._recommender.source(entry)):
                self._forget(entry.id, sync)
                continue
            if crc32(source.encode()) != self.sources.get(entry.id):
                self.unanalysed[entry.id] = self.unanalysed.pop(entry.id, None)
            # A change of document costs a search for each neighbour, and most changes are only of labels.
            if document := self.documents.get(entry.id):
                time = self._recommender.time_of(entry)
                is_withheld = entry.id not in batch.catalogue.recommendable
                if time != document.time or is_withheld != (entry.id in self.withheld):
                    self.documents[entry.id] = IndexedArticle(document.pairs, time)
                    self._mark_changed(entry.id, batch, sync)

    def _analyse(self, batch: Batch, sync: IndexSync) -> None:
        recommender = self._recommender
        latest = list(islice(reversed(self.unanalysed), recommender.analyses_per_batch))
        entries = [batch.catalogue.entries[id] for id in reversed(latest)]
        for entry, counts in zip(entries, recommender.count_terms(entries, self.language), strict=True):
            weights = _weigh(counts)
            self._forget(entry.id, sync, keep_list=bool(weights))
            self.sources[entry.id] = crc32(recommender.source(entry).encode())
            if weights:
                self.documents[entry.id] = IndexedArticle.of(weights, recommender.time_of(entry))
                for term in weights:
                    self.frequencies[term] = self.frequencies.get(term, 0) + 1
                self._mark_changed(entry.id, batch, sync)

    def _mark_changed(self, article: str, batch: Batch, sync: IndexSync) -> None:
        (self.withheld.discard if article in batch.catalogue.recommendable else self.withheld.add)(article)
        self.revision += 1
        self.due.pop(article, None)
        self.due[article] = self.revision
        sync.touch(article)

    def _forget(self, article: str, sync: IndexSync, keep_list: bool = False) -> None:
        for state in (self.sources, self.unanalysed, self.due):
            state.pop(article, None)
        self.withheld.discard(article)
        if article in self.listed and not keep_list:
            del self.listed[article]
            self._changes[article] = None
        if document := self.documents.pop(article, None):
            self.revision += 1
            sync.touch(article)
            for term in document.terms:
                if count := self.frequencies.pop(term) - 1:
                    self.frequencies[term] = count

    def _renew_lists(self, batch: Batch, index: TextIndex) -> None:
        now, age_limit = batch.catalogue.now, self._recommender.age_limit
        length, budget = self._recommender.neighbours, index.searches_per_batch
        since = None if age_limit is None else now - age_limit
        while articles := list(islice(reversed(self.due), max(budget, 0))):
            searches = {id: Search(self._search_weights(id), length + 1, since) for id in articles}
            arrivals = [id for id in articles if self.due[id] and id in batch.catalogue.recommendable]
            budget -= len(articles)
            if since is None:
                found = alike = self._search(searches, batch, index)
            else:  # old articles list new ones too
                arrivals = [id for id in arrivals if self.documents[id].time >= since]
                alike = self._search({id: searches[id]._replace(since=None) for id in arrivals}, batch, index)
                found = {id: own for id, own in alike.items() if self._are_all_since(own, since)}
                found |= self._search({i: searches[i] for i in articles if i not in found}, batch, index)
                budget -= len(arrivals)
            revisions = {id: self.due.pop(id) for id in articles}
            for id in articles:
                self.listed[id] = self.revision, now
                self._changes[id] = self._pack([other for other in found[id] if other != id][:length])
            for id in arrivals:
                for other in reversed(alike[id]):
                    if other in self.listed and self.listed[other][0] < revisions[id]:
                        self.due.setdefault(other, 0)

    def _are_all_since(self, articles: list[str], since: int) -> bool:
        return all(id in self.documents and self.documents[id].time >= since for id in articles)

    def _search_weights(self, article: str) -> dict[int, float]:
        document, total = self.documents[article], len(self.documents) + 1
        weights = {
            term: weight * (1 + log(total / (frequency + 1)))
            for term, weight in zip(document.terms, document.weights.tolist(), strict=True)
            if (frequency := self.frequencies[term]) > 1
        }
        return heaviest(weights, _SEARCH_TERMS)

    def _pack(self, articles: list[str]) -> bytes | None:
        """As bytes, a catalogue's worth of lists takes far less memory in every gateway."""
        articles = [id for id in articles if id in self.documents]
        age_limit = self._recommender.age_limit
        last_times = None if age_limit is None else [self.documents[id].time + age_limit for id in articles]
        return packing.pack(_NeighbourList(articles, last_times)) if articles else None


def _weigh(counts: Counts) -> dict[int, float]:
    """Dampens the counts, numbers the terms and scales the whole to length one."""
    weights = {
        crc32(term.encode()): 1 + log(count) if count > 1 else count
        for term, count in counts.items()
        if 1e-9 < count < 1e15  # a feed's own counts may be zero, or not numbers at all
    }
    return unit(heaviest(weights, _DOCUMENT_TERMS))
