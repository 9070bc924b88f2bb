"""The articles most recently published or read, as vectors to compare one vector with."""

import sys
from collections.abc import Mapping
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec import Struct, field

from readnext.catalogue.entry import Entry
from readnext.recommenders.base import Batch
from readnext.recommenders.language_models.models import Background
from readnext.recommenders.text.inverted_index import Floats, InvertedIndex, best_rows
from readnext.recommenders.text.tokenizer import terms, text_of


class CandidatePool(Struct, dict=True):
    """Each time it has grown by a quarter it is cut to size and reweighted, on its own word counts."""

    capacity: int
    language: str | None = None
    background: Background = field(default_factory=Background)
    index: InvertedIndex[str] = field(default_factory=InvertedIndex)
    ids: list[str] = []
    rows: dict[str, int] = {}
    is_live: bytearray = bytearray()
    """For each row, whether it is the current version of a recommendable article."""
    rebuild_at: int = 0
    revision: int = 0
    """Rises whenever an article comes or goes."""

    def admits(self, entry: Entry) -> bool:
        return True

    def vector(self, entry: Entry, words: list[str]) -> Mapping[str, float]:
        raise NotImplementedError

    def words(self, entry: Entry) -> list[str]:
        if entry.id not in self._words:
            text = text_of(entry)
            self._words[entry.id] = list(map(sys.intern, terms(text, self.language))) if text else []
        return self._words[entry.id]

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        """Of the pool's articles, since a long tail of views has it rebuilt often. It is not saved."""
        return {}

    def update(self, batch: Batch) -> list[str]:
        """Indexes what was changed or viewed. Returns the articles that have left."""
        entries, allowed = batch.catalogue.entries, batch.catalogue.recommendable
        viewed = (view.article for view in batch.views)
        arrivals = {article: entries[article] for article in viewed if article not in self.rows}
        if not (arrivals or batch.changed or batch.dropped):
            return []
        self.language = batch.publisher.language
        outdated = batch.dropped + [entry.id for entry in batch.changed]
        for article in outdated:
            self._words.pop(article, None)
        stale = [article for article in outdated if article in self.rows]
        for article in stale:
            self.is_live[self.rows.pop(article)] = False
        arrivals |= {entry.id: entry for entry in batch.changed if entry.id in allowed}
        admitted = list(filter(self.admits, arrivals.values()))
        self.revision += bool(stale or admitted)
        if len(self.ids) + len(admitted) > self.rebuild_at:
            stale += self.rows
            admitted += [entries[article] for article in self.rows]
            admitted = sorted(admitted, key=lambda entry: entry.last_seen)[-self.capacity :]
            self.background, self.index = Background(), InvertedIndex()
            self.ids, self.rows, self.is_live = [], {}, bytearray()
            self.rebuild_at = len(admitted) * 5 // 4
        texts = [self.words(entry) for entry in admitted]
        for words in filter(None, texts):
            self.background.add(words)
        for entry, words in zip(admitted, texts, strict=True):
            self.rows[entry.id] = len(self.ids)
            self.ids.append(entry.id)
            self.is_live.append(entry.id in allowed)
            self.index.add(self.vector(entry, words).items())
        for article in chain(stale, arrivals):
            if article not in self.rows:
                self._words.pop(article, None)
        return [article for article in stale if article not in self.rows]

    def best(self, scores: Floats, length: int) -> dict[str, float]:
        """The recommendable articles with the highest of these scores, best first."""
        rows = best_rows(np.where(np.frombuffer(self.is_live, bool), scores, -np.inf), length)
        return dict(zip(map(self.ids.__getitem__, rows), scores[rows].tolist(), strict=True))
