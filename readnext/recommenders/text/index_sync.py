"""Keeps a text index in step with a model's documents, through restarts, outages and wipes."""

from collections.abc import Container, Mapping
from itertools import islice

from readnext.text_index import IndexedArticle, TextIndex

_IDLE_BATCHES_PER_CHECK = 5


class IndexSync:
    def __init__(self, index: TextIndex) -> None:
        self.index = index
        self._indexed: set[str] | None = None  # unknown until the index has been read
        self._unsent: dict[str, None] = {}
        self._is_filling = False
        self._idle_batches = 0

    def touch(self, article: str) -> None:
        """Notes that the article's document has changed, or whether it is recommendable."""
        if self._indexed is not None:
            self._unsent[article] = None

    def is_due(self) -> bool:
        """Call once per batch. Now and then it is true for no reason, so that a wipe gets noticed."""
        self._idle_batches += 1
        return self._indexed is None or bool(self._unsent) or self._idle_batches >= _IDLE_BATCHES_PER_CHECK

    def flush(self, documents: Mapping[str, IndexedArticle], allowed: Container[str]) -> bool:
        """Sends one batch's worth of changes. True if the index now holds just the allowed documents."""
        self._idle_batches = 0
        if self._indexed is None or (not self._is_filling and self.index.count() != len(self._indexed)):
            self._indexed = self._compare(documents, allowed)
        ids = list(islice(self._unsent, self.index.writes_per_batch))
        wanted = {id: documents.get(id) if id in allowed else None for id in ids}
        if writes := {id: document for id, document in wanted.items() if document or id in self._indexed}:
            self.index.write(writes)
        for id, document in wanted.items():
            del self._unsent[id]
            (self._indexed.add if document else self._indexed.discard)(id)
        self._is_filling = bool(self._unsent)
        return not self._is_filling

    def forget(self) -> None:
        """After a failure there is no telling what the index holds."""
        self._indexed, self._unsent = None, {}

    def _compare(self, documents: Mapping[str, IndexedArticle], allowed: Container[str]) -> set[str]:
        indexed = self.index.checksums()
        wanted = {id: document.checksum for id, document in documents.items() if id in allowed}
        self._unsent = {id: None for id in indexed | wanted if indexed.get(id) != wanted.get(id)}
        return set(indexed)
