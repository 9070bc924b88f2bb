"""A cursor names every article of the pages so far, so that any gateway can go on while the lists change."""

from base64 import urlsafe_b64encode
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b

MAX_PAGED = 1000
"""How many articles a cursor can name."""
_LENGTH = 8
MAX_CURSOR_LENGTH = MAX_PAGED * _LENGTH
SYNTAX = f"([A-Za-z0-9_-]{{{_LENGTH}}})*"


def token_of(article: str) -> str:
    return urlsafe_b64encode(blake2b(article.encode(), digest_size=_LENGTH * 6 // 8).digest()).decode()


_listed_token = lru_cache(maxsize=20_000)(token_of)


def extended(cursor: str, articles: Sequence[str]) -> str | None:
    """None if it would be too long."""
    cursor += "".join(map(_listed_token, articles))
    return cursor if len(cursor) <= MAX_CURSOR_LENGTH else None


def tokens_in(cursor: str) -> Iterator[str]:
    return (cursor[at : at + _LENGTH] for at in range(0, len(cursor), _LENGTH))
