"""An article's words, keywords and categories, as a few hashed terms with weights."""

from collections.abc import Mapping
from math import hypot, log
from zlib import crc32

from msgspec import Struct

from readnext.catalogue.entry import Entry
from readnext.recommenders.algorithms.adaptive.records import TERM_HASHES, TERM_STARTS, Record
from readnext.recommenders.text import tokenizer

_MAX_CHARACTERS = 600
_MEMORY = 20_000


class HashedTerms(Struct):
    articles: float = 0
    articles_with: dict[int, float] = {}

    def write(self, record: Record, entry: Entry, language: str | None) -> None:
        opening = tokenizer.text_of(entry)[:_MAX_CHARACTERS]
        words = tokenizer.terms(opening, tokenizer.language_of(entry, language)) if opening else []
        if not (words or entry.keywords or entry.categories):
            return
        is_new = not record["weights"].any()
        record["weights"] = 0
        for kind, terms in enumerate((words, entry.keywords, entry.categories)):
            hashes = dict.fromkeys(crc32(term.encode(), kind) % TERM_HASHES for term in terms)
            idf = self._idf(hashes, is_new)
            start = TERM_STARTS[kind]
            kept = sorted(idf, key=idf.__getitem__, reverse=True)[: TERM_STARTS[kind + 1] - start]
            length = hypot(*map(idf.__getitem__, kept))
            record["terms"][start : start + len(kept)] = kept
            record["weights"][start : start + len(kept)] = [idf[term] / length for term in kept]
        self.articles += is_new
        if self.articles >= _MEMORY:
            self.articles /= 2
            self.articles_with = {term: count / 2 for term, count in self.articles_with.items()}

    def _idf(self, terms: Mapping[int, None], is_new: bool) -> dict[int, float]:
        counts = {term: self.articles_with.get(term, 0.0) + is_new for term in terms}
        self.articles_with |= counts
        return {term: log(1 + (self.articles + 1) / (count + 1)) for term, count in counts.items()}
