"""Why a recommender ranks an article where it does."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from msgspec import Struct

from readnext.recommenders.base import Lists, Query


class Reasons(Struct):
    chance: float | None = None
    """That this article is read next, if one of the candidates is."""
    gains: dict[str, float] = {}
    """What each group of features adds to the log odds, against the average candidate."""
    remark: str = ""


@runtime_checkable
class Reasoning(Protocol):
    """A recommender that can say why."""

    def reasons(self, query: Query, lists: Lists) -> Mapping[str, Reasons]: ...
