"""Articles' sentence embeddings: the publisher's own vectors, or else a language model's.

Any model can keep one `Embeddings` among its fields, call `learn` and `embed` with each batch, and ask for
`similarities`. The models in one process share the language model's work.
"""

import os
from itertools import islice
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from readnext.catalogue.entry import Entry
from readnext.feed import vectors
from readnext.recommenders.base import Batch
from readnext.recommenders.text import transformers
from readnext.recommenders.text.tokenizer import text_of

EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_EMBEDDED_PER_BATCH = 16
_MAX_CHARACTERS = 1000
_CENTRE_PRIOR = 20
"""So many articles' worth of doubt in the mean: centred on their own, two articles would be opposites."""

Vectors = NDArray[np.float32]


def default_embedder() -> str:
    """Empty for none."""
    return os.environ.get("READNEXT_EMBEDDER", EMBEDDER if transformers.is_installed() else "")


class Space(Struct, dict=True):
    """Vectors that can be compared, since they have one source and length."""

    ids: list[str] = []
    rows: dict[str, int] = {}
    matrix: bytearray = bytearray()

    def add(self, id: str, vector: Vectors) -> None:
        self.rows[id] = len(self.ids)
        self.ids.append(id)
        self.matrix += vector.tobytes()

    def remove(self, id: str) -> None:
        """The last row takes its place."""
        width, row, last = len(self.matrix) // len(self.ids), self.rows.pop(id), self.ids.pop()
        if last != id:
            self.ids[row], self.rows[last] = last, row
            self.matrix[row * width : (row + 1) * width] = self.matrix[-width:]
        del self.matrix[-width:]

    def similarities(self, ids: list[str]) -> Vectors:
        """For each of these, its cosine with every row, less what all the site's articles have in common."""
        matrix, centre = self._with_centre()
        # The rows have length one, which spares making a centred copy of them.
        lengths = np.sqrt(np.maximum(1 - 2 * (matrix @ centre) + centre @ centre, 1e-6))
        rows = [self.rows[id] for id in ids]
        centred = (matrix[rows] - centre) / lengths[rows, None]
        cosines: Vectors = (centred @ matrix.T - (centred @ centre)[:, None]) / lengths
        return cosines

    def centred(self, ids: list[str]) -> Vectors:
        """Their vectors, less what all the site's articles have in common."""
        matrix, centre = self._with_centre()
        return matrix[[self.rows[id] for id in ids]] - centre

    def _with_centre(self) -> tuple[Vectors, Vectors]:
        matrix = np.frombuffer(self.matrix, np.float32).reshape(len(self.ids), -1)
        return matrix, matrix.sum(axis=0) / (len(matrix) + _CENTRE_PRIOR)


class Embeddings(Struct):
    embedder: str = ""
    spaces: dict[str, Space] = {}
    versions: dict[str, tuple[int, str]] = {}
    """For each article that has a vector, the checksum of what that came from, and its space."""
    waiting: dict[str, None] = {}
    """For the language model, the most urgent last."""

    def space_of(self, id: str) -> Space | None:
        return self.spaces[self.versions[id][1]] if id in self.versions else None

    def learn(self, batch: Batch, embedder: str) -> list[str]:
        """Takes in the publisher's vectors and queues the other new versions. Returns those changed."""
        entries, changed = batch.changed, []
        if embedder != self.embedder:
            self.embedder, self.spaces, self.versions, self.waiting = embedder, {}, {}, {}
            entries = list(batch.catalogue.entries.values())
        for id in batch.dropped:
            self._forget(id)
        for entry in entries:
            if entry.id in self.versions and self.versions[entry.id][0] == crc32(self._source(entry)):
                self.waiting.pop(entry.id, None)
            elif (sent := vectors.unpack(entry.update.vector if entry.update else b"")) is not None:
                self._store(entry, f"sent {len(sent)}", np.array(sent, np.float32))
                changed.append(entry.id)
            elif embedder and text_of(entry):  # the last version's vector serves until then
                self.waiting[entry.id] = self.waiting.pop(entry.id, None)
            elif entry.id in self.versions:
                self._forget(entry.id)
                changed.append(entry.id)
        for view in batch.views if self.waiting else ():
            if view.article in self.waiting:
                self.waiting[view.article] = self.waiting.pop(view.article)
        return changed

    def embed(self, batch: Batch) -> list[str]:
        """Embeds a few of those waiting, and returns them. Raises UserError if the model cannot be had."""
        entries = [batch.catalogue.entries[id] for id in islice(reversed(self.waiting), _EMBEDDED_PER_BATCH)]
        embedded = [transformers.embed(text_of(entry)[:_MAX_CHARACTERS], self.embedder) for entry in entries]
        for entry, vector in zip(entries, embedded, strict=True):
            self._store(entry, "embedded", vector)
        return [entry.id for entry in entries]

    def _source(self, entry: Entry) -> bytes:
        return (entry.update and entry.update.vector) or text_of(entry)[:_MAX_CHARACTERS].encode()

    def _store(self, entry: Entry, space: str, vector: Vectors) -> None:
        self._forget(entry.id)
        self.versions[entry.id] = crc32(self._source(entry)), space
        self.spaces.setdefault(space, Space()).add(entry.id, vector / np.linalg.norm(vector))

    def _forget(self, id: str) -> None:
        self.waiting.pop(id, None)
        if id in self.versions:
            name = self.versions.pop(id)[1]
            self.spaces[name].remove(id)
            if not self.spaces[name].ids:
                del self.spaces[name]
