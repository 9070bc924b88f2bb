"""What every format says of an article."""

from msgspec import Struct

MAX_ENTRIES = 1000
MAX_TEXT = 5000


class Entry(Struct, kw_only=True):
    """As the feed wrote it: links may be relative, and dates are text."""

    link: str
    title: str
    guid: str = ""
    proxy_link: str = ""
    text: str = ""
    images: list[str] = []
    """Best first."""
    dates: tuple[str, ...] = ()
    """Of publication, then of the last edit."""
    categories: list[str] = []
    author: str = ""
    language: str = ""
