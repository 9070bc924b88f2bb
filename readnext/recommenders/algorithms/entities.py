"""The 2014 system's recommenders by named entities, with local models in place of its web services."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta, field

from readnext.catalogue.entry import Entry
from readnext.recommenders.algorithms.content import Content
from readnext.recommenders.text import transformers
from readnext.recommenders.text.neighbours import Counts
from readnext.recommenders.text.tokenizer import is_english, language_of, terms, text_of

TAGGER = "Davlan/distilbert-base-multilingual-cased-ner-hrl"
TRANSLATOR = "Helsinki-NLP/opus-mt-mul-en"
_MAX_CHARACTERS = 2000


class ContentEntities(Content, frozen=True):
    """The articles that name the same people, places and organisations as the current one."""

    tagger: str = field(default_factory=lambda: os.environ.get("READNEXT_TAGGER") or TAGGER)

    analyses_per_batch = 8

    def prepare(self) -> None:
        transformers.check_installed("the content-entities recommenders need")

    def count_terms(self, entries: Sequence[Entry], language: str | None) -> Iterable[Counts]:
        for entry in entries:
            yield self._count(text_of(entry)[:_MAX_CHARACTERS], language_of(entry, language))

    def _count(self, text: str, language: str | None) -> Counter[str]:
        counts: Counter[str] = Counter()
        for start, end in transformers.find_entities(text, self.tagger):
            # The whole name and its parts, so that "Merkel" meets "Angela Merkel".
            parts = terms(text[start:end], language) or [text[start:end].casefold()]
            counts.update(dict.fromkeys([" ".join(parts), *parts], 1))
            counts.update(self._context(text[:start], text[end:]))
        return counts

    def _context(self, before: str, after: str) -> list[str]:
        return []


class ContentEntitiesEnglish(ContentEntities, frozen=True):
    """Articles that name the same entities as the current one, once both are translated into English."""

    translator: str = field(default_factory=lambda: os.environ.get("READNEXT_TRANSLATOR") or TRANSLATOR)

    analyses_per_batch = 4

    def _count(self, text: str, language: str | None) -> Counter[str]:
        if not is_english(text, language):
            text = transformers.to_english(text, self.translator)
        return super()._count(text, "en")


class ContentEntitiesContext(ContentEntitiesEnglish, frozen=True):
    """Articles alike in their entities and the words around them, once translated into English."""

    words: Annotated[int, Meta(ge=1, le=100)] = 5
    """On each side of an entity."""

    def _context(self, before: str, after: str) -> list[str]:
        return terms(" ".join(before.split()[-self.words :] + after.split()[: self.words]), "en")
