"""The lists, clicks and impressions that click attribution keeps. Snapshots store them by position."""

from collections.abc import Callable
from itertools import islice, takewhile
from typing import TypeVar

from msgspec import Struct

from readnext.analytics.address_quota import AddressQuota
from readnext.experiments.phases import INTERLEAVED

MAX_KEPT = 300_000
_STORED_NAMES = {"lists": "offers", "clicks": "claims", "impressions": "showings", "quotas": "allowances"}
T = TypeVar("T")


class Dimensions(Struct, array_like=True, frozen=True, gc=False):
    """What the metrics are broken down by."""

    recommender: str
    phase: int
    variant: str
    share: float
    device: str
    region: str
    widget: str
    category: str
    placement: str = ""

    @property
    def is_interleaved(self) -> bool:
        """A variant of a split may have this name too, but never all of the traffic."""
        return self.variant == INTERLEAVED and self.share == 1

    @property
    def owner(self) -> str:
        return owner_of(self.recommender, self.placement)


def owner_of(recommender: str, placement: str | None) -> str:
    """Whose rows of a rollup a reply counts in. In the default placement it is the recommender's name."""
    return f"{recommender}\0{placement}" if placement else recommender


class ServedList(Struct, array_like=True, gc=False):
    """A reply, as long as it can still earn a click."""

    time: int
    arrived: int
    id: str
    page: str
    reader: str | None
    context: Dimensions
    articles: tuple[str, ...]
    filled_by: tuple[str, ...]
    reports_shown: bool
    was_shown: bool | None = None
    clicks: int = 0
    counts: bool = False
    sender: str | None = None
    phase_sender: str | None = None
    is_set_aside: bool | None = None
    """Whether it is over its sender's quota. That is decided for good when it first counts."""
    teams: tuple[str, ...] = ()


class AttributedClick(Struct, array_like=True, gc=False, eq=False):
    """A click, and the list that it is attributed to so far."""

    time: int
    arrived: int
    page: str | None
    """None once its attribution is final, and kept only so that a resent copy is recognised."""
    is_known: bool
    article: str
    category: str
    reply: str | None
    list_id: str | None = None
    is_repeat: bool = True
    sender: str | None = None
    is_set_aside: bool = False


class Impression(Struct, array_like=True, gc=False):
    time: int
    arrived: int
    articles: tuple[str, ...]
    lookback: int
    is_matched: bool = False
    sender: str | None = None
    is_only_list: bool = True
    """ORP tells what a widget showed. The API tells of one list, on a page that may have others."""


class AttributionState(Struct, rename=_STORED_NAMES):
    """Each part is in order of arrival."""

    clock: int = 0
    swept: int = 0
    lists: dict[str, ServedList] = {}
    clicks: dict[str, AttributedClick] = {}
    impressions: dict[str, list[Impression]] = {}
    categories: dict[str, str] = {}
    quotas: dict[str, AddressQuota] = {}


def expired(kept: dict[str, T], has_expired: Callable[[T], bool], limit: int = MAX_KEPT) -> list[str]:
    """The oldest keys: those beyond the limit, and then those that have expired."""
    keys = iter(kept)
    return [*islice(keys, max(0, len(kept) - limit)), *takewhile(lambda key: has_expired(kept[key]), keys)]
