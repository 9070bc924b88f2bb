"""An article's headline and opening words in about 200 bytes: enough to tell a near-duplicate."""

import re
import struct
import unicodedata
from collections.abc import Set
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import regex

from readnext.feed.markup import UNSPACED, plain_text, unescape
from readnext.feed.messages import Article

_HEADLINE_WORDS, _TEXT_WORDS, _LEAD_WORDS = 30, 100, 20
_MAX_CHARACTERS = 4000
_LONG_TEXT = 40
"""In words. Shorter texts can be one form filled in twice, as with two firms' dividends."""

_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(rf"(?V1)[{_LETTER}--[{UNSPACED}]]+|{_LETTER}")
_words = partial(_WORD.findall, concurrent=False)
_WIRE_LABELS = re.compile(r"^(?:\W{0,3}(?:update|wrapup|corrected|refile|rpt)\b ?\d{0,2}\b)+", re.IGNORECASE)


class Fingerprint(NamedTuple):
    """A 16-bit hash of each word, in order. It is stored, so the way to make it must not change."""

    headline: bytes
    text: bytes

    def index_keys(self) -> set[int]:
        """Near-duplicates very probably share one: the least hashes of its triples of words (MinHash)."""
        text = self.text
        triples = [crc32(text[at : at + 6]) for at in range(0, max(len(text) - 5, 1), 2)]
        return {*sorted(triples)[:4], *sorted(triples[:_LEAD_WORDS])[:2], crc32(self.headline)}


def fingerprint_of(update: Article) -> Fingerprint | None:
    """None without text, since a headline alone does not tell a story."""
    if not (text := update.text and _hashes(plain_text(update.text, _MAX_CHARACTERS), _TEXT_WORDS)):
        return None
    # A headline is no HTML: wires put a firm's name in angle brackets.
    headline = _WIRE_LABELS.sub("", unescape(update.title[:_MAX_CHARACTERS]))
    return Fingerprint(_hashes(headline, _HEADLINE_WORDS), text)


def are_near_duplicates(one: Fingerprint, other: Fingerprint) -> bool:
    """The less the headlines agree, the more the texts must."""
    headlines = _words_in(one.headline), _words_in(other.headline)
    is_long = min(len(one.text), len(other.text)) >= 2 * _LONG_TEXT
    if not (is_long or all(headlines)):
        return False
    agreement = _overlap(*headlines)
    if headlines[0] and headlines[0] == headlines[1]:
        needed = 0.5
    elif agreement == 1:
        needed = 0.6 if is_long else 0.95
    elif is_long and agreement >= 0.4 and not (_has_own_subject(one, other) and _has_own_subject(other, one)):
        needed = 0.7
    else:
        return False
    return _overlap(_pairs(one.text), _pairs(other.text)) >= needed


def _has_own_subject(one: Fingerprint, other: Fingerprint) -> bool:
    """Whether its headline and text both have a word, such as a firm's name, that the other never uses."""
    return not _words_in(one.headline) & _words_in(one.text) <= _words_in(other.headline + other.text)


def _words_in(hashes: bytes) -> set[int]:
    return set(memoryview(hashes).cast("H"))


def _hashes(text: str, most: int) -> bytes:
    words = _words(unicodedata.normalize("NFKC", text).casefold())[:most]
    return struct.pack(f"<{len(words)}H", *(crc32(word.encode()) & 0xFFFF for word in words))


def _pairs(text: bytes) -> set[tuple[int, int]]:
    return set(pairwise((0, *memoryview(text).cast("H"))))


def _overlap(one: Set[object], other: Set[object]) -> float:
    """The share of the smaller set that is in the larger, so that a version may add to the text."""
    return len(one & other) / min(len(one), len(other)) if one and other else 1
