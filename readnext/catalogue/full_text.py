"""An article as `readnext filter` fetches it."""

from msgspec import Struct


class FullText(Struct):
    title: str
    url: str
    text: str
    """All the text that its sketch was made from, headline included."""
