"""Makes a background model from a corpus."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from readnext.errors import UserError
from readnext.feed.files import decompressing, files_in
from readnext.recommenders.language_models.filter_protocol import SharedBackground
from readnext.recommenders.language_models.models import Background
from readnext.recommenders.text.tokenizer import terms

MAX_TERMS = 200_000


class _CorpusLine(msgspec.Struct):
    text: str
    title: str = ""


def background_of(paths: Iterable[Path], language: str | None) -> SharedBackground:
    model = Background()
    for text in _texts(paths):
        if words := terms(text, language):
            model.add(words)
        if len(model.counts) > 2 * MAX_TERMS:
            _prune(model)
    if not model.tokens:
        raise UserError("the corpus has no words")
    _prune(model)
    return SharedBackground(1, language, model)


def _prune(model: Background) -> None:
    model.counts = dict(Counter(model.counts).most_common(MAX_TERMS))


def _texts(paths: Iterable[Path]) -> Iterator[str]:
    for file in files_in(paths):
        try:
            with decompressing(file) as content, io.TextIOWrapper(content, "utf-8-sig") as lines:
                for line in filter(str.strip, lines):
                    if {".jsonl", ".ndjson"}.isdisjoint(file.suffixes):
                        yield line
                    else:
                        article = msgspec.json.decode(line, type=_CorpusLine)
                        yield f"{article.title}\n{article.text}"
        except (UnicodeError, msgspec.DecodeError) as error:
            raise UserError(f"{file}: {error}") from None
