"""Turns text into the terms that articles are compared by."""

import unicodedata
from collections.abc import Callable
from functools import lru_cache, partial

import regex
import Stemmer
import stopwords

from readnext.catalogue.entry import Entry
from readnext.feed.markup import UNSPACED, plain_text

MAX_CHARACTERS = 20_000
"""Text past this length is not read."""

_LETTER = r"[\p{L}\p{M}\p{N}]"
_SPACED_LETTER = rf"[{_LETTER}--[{UNSPACED}]]"
_TOKEN = regex.compile(rf"(?V1)({_SPACED_LETTER}{{2,}})|([{_LETTER}&&[{UNSPACED}]]+)")
# Otherwise it gives up the interpreter's lock at every word, and queues for it behind the other models.
_tokens = partial(_TOKEN.findall, concurrent=False)
_LONGEST_WORD = 60
_GUESSED = ("en", "de", "fr", "es", "pt", "it", "nl", "ru")


def text_of(entry: Entry) -> str:
    """An article's kicker, headline and teaser as plain text. Empty if the feed never sent them."""
    if (update := entry.update) is None:
        return ""
    return plain_text("\n".join(filter(None, (update.kicker, update.title, update.text))), MAX_CHARACTERS)


def language_of(entry: Entry, publishers: str | None) -> str | None:
    """The publisher's language if it has set one, else the one that the feed gives for the article."""
    return publishers or (entry.update and entry.update.language) or None


def is_english(text: str, language: str | None) -> bool:
    """With no language set, whether English stop words outnumber any other language's."""
    if language:
        return _code(language) == "en"
    words = {word for word, _ in _tokens(text.casefold())}
    english, *others = (len(words & _stop_words(code)) for code in _GUESSED)
    return english > max(others)


def terms(text: str, language: str | None) -> list[str]:
    """Stems of all but the stop words, then overlapping pairs of characters for scripts without spaces."""
    plain = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold().replace("\N{SOFT HYPHEN}", "")
    tokens = _tokens(plain)
    words = [word for word, _ in tokens if 0 < len(word) <= _LONGEST_WORD]
    code = _code(language) if language else None
    skipped = _stop_words(code) if code else _likely_stop_words(set(words))
    stem = _stemmer(code)
    pairs = [run[at : at + 2] for _, run in tokens if run for at in range(max(len(run) - 1, 1))]
    return [stem(word) for word in words if word not in skipped] + pairs


def _code(language: str) -> str:
    return language.lower().replace("_", "-").partition("-")[0]


@lru_cache(maxsize=64)
def _stop_words(language: str) -> frozenset[str]:
    listed = " ".join(stopwords.safe_get_stopwords(language)).casefold()
    return frozenset(word for word, _ in _tokens(listed))


def _likely_stop_words(words: set[str]) -> set[str]:
    """English gets the benefit of the doubt, since "war" and "die" are stop words in German."""
    english, *others = (words & _stop_words(language) for language in _GUESSED)
    likeliest = max(others, key=len)
    return likeliest if len(likeliest) > len(english) + 1 else english


@lru_cache(maxsize=64)
def _stemmer(language: str | None) -> Callable[[str], str]:
    # A headline is too short to tell its language, and a word must have one stem wherever it stands.
    # So with no language set, every word loses its English endings and then its German ones.
    try:
        stemmers = [Stemmer.Stemmer(code, 0) for code in ([language] if language else ["en", "de"])]
    except (KeyError, UnicodeError):  # no stemmer goes by that name
        stemmers = []

    @lru_cache(maxsize=100_000)
    def stem(word: str) -> str:
        for stemmer in stemmers:
            word = stemmer.stemWord(word)
        return word

    return stem
