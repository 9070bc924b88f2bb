"""HTML, scripts and control characters in a feed's text."""

import html
import re

UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts that put no space between words, for a character class of `regex`."""

_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_ABSURD_ENTITY = re.compile(r"&#\d{10,}")  # html.unescape raises on thousands of digits
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]|\r(?!\n)")


def unescape(text: str) -> str:
    return html.unescape(_ABSURD_ENTITY.sub("", text))


def plain_text(marked_up: str, most: int) -> str:
    """The first `most` characters, less their HTML."""
    return unescape(_TAG.sub(" ", marked_up[:most])).strip()


def escape_controls(text: str) -> str:
    """Spells out what could steer a terminal, and keeps lines and tabs. JSON keeps its meaning."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def printable(text: str) -> str:
    """Someone else's text, made unable to steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
