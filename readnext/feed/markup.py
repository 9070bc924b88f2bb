"""HTML entities and control characters in a feed's text."""

import html
import re

_ABSURD_ENTITY = re.compile(r"&#\d{10,}")  # html.unescape raises on thousands of digits


def unescape(text: str) -> str:
    return html.unescape(_ABSURD_ENTITY.sub("", text))


def printable(text: str) -> str:
    """Someone else's text, made unable to steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
