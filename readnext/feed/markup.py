"""HTML entities in a feed's text."""

import html
import re

_ABSURD_ENTITY = re.compile(r"&#\d{10,}")  # html.unescape raises on thousands of digits


def unescape(text: str) -> str:
    return html.unescape(_ABSURD_ENTITY.sub("", text))
