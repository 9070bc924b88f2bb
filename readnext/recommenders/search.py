"""The interface to text search, whether in process or on a server."""

from typing import Protocol


class TextIndex(Protocol):
    pass
