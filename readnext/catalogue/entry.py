"""All that is known of one article, and how each update changes it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from readnext.catalogue.aliases import is_address
from readnext.catalogue.fingerprints import Fingerprint
from readnext.durations import DAY, HOUR, MINUTE, NEVER
from readnext.feed import links
from readnext.feed.messages import Article, Property

IDLE_LIMIT = 30 * DAY
"""An article with no view or update for this long is inactive."""

_MAX_ALIASES = 24
_BESIDE_HEADLINE = ("text", "kicker", "image", "author", "categories", "vector")
_OPTIONAL = (*_BESIDE_HEADLINE, "language", "keywords", "created_at")
_OWN = ("orp", "api")
_TRUST = {"page": 0, "import": 1, "rss": 2, "orp": 2, "api": 2}


class Entry(Struct, array_like=True, gc=False):
    """Stored by position: add a field only at the end."""

    id: str
    first_seen: int
    last_seen: int
    update: Article | None = None
    """The one that describes it: the latest from the most trusted source."""
    categories: tuple[str, ...] = ()
    keywords: dict[str, float] = {}
    last_viewed: int = 0
    viewed_as_withdrawn: bool = False
    review_at: int = NEVER
    aliases: tuple[str, ...] = ()
    feed_keys: tuple[str, ...] = ()
    id_rank: int = 0
    """The highest `id_rank` of the updates that gave it this id."""
    withdrawal: Article | None = None
    """The one in force."""
    own_update_at: int = 0
    """The stamp of the publisher's own latest update. A feed or an import cannot lift that one's dates."""
    own_embargo: int = 0
    own_expiry: int = NEVER
    properties: dict[str, Property] = {}
    """Kept apart from `update`, since a feed or ORP, which has no place for them, must not take them away."""
    properties_rank: tuple[int, int] = (0, 0)
    """The `_rank` of the update that gave them."""
    fingerprint: Fingerprint | None = None
    """Of `update`, whose text it outlives."""
    own_categories: tuple[str, ...] = ()

    @property
    def is_declared(self) -> bool:
        """Whether anyone has said that it is an article. Otherwise it is a page that was viewed."""
        return self.update is not None and self.update.source != "page"

    @property
    def is_withdrawn(self) -> bool:
        return self.withdrawal is not None or (self.viewed_as_withdrawn and not self.is_declared)

    @property
    def born(self) -> int:
        return (self.update and self.update.created_at) or self.first_seen

    @property
    def edited(self) -> int:
        """When it was last published or updated."""
        return _own_time(self.update) if self.update else self.first_seen

    @property
    def embargo(self) -> int:
        """When it may first be recommended; 0 unless it was dated in the future."""
        return max(self.own_embargo, embargo_of(self.update)) if self.update else 0

    @property
    def expiry(self) -> int:
        return min(self.own_expiry, self.update.expires_at or NEVER) if self.update else NEVER

    @property
    def liveness(self) -> tuple[bool, int]:
        """Orders the articles at one address, whatever the clock says."""
        return not self.is_withdrawn, self.expiry

    @property
    def leaves_at(self) -> int:
        # Rounded up to the hour, so that a card need not change with every view.
        return (max(self.last_seen, self.embargo) // HOUR + 1) * HOUR + IDLE_LIMIT

    def apply(self, update: Article, fingerprint: Fingerprint | None) -> None:
        if update.withdrawn:
            self._withdraw(update)
        elif update.source in _OWN:
            self._reinstate(update)
        if not (update.withdrawn and (self.is_declared or is_bare_withdrawal(update))):
            self._describe(update, fingerprint)

    def absorb(self, other: "Entry") -> None:
        """Takes over an entry that has turned out to be the same article."""
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        self.last_viewed = max(self.last_viewed, other.last_viewed)
        if other.withdrawal:
            self._withdraw(structs.replace(other.withdrawal, is_direct=False))
        if other.update:
            self._describe(structs.replace(other.update, is_direct=False), other.fingerprint)
        if other.properties_rank > self.properties_rank:
            self.properties, self.properties_rank = other.properties, other.properties_rank
        if other.is_declared:
            self.add_names((other.id, *other.aliases), other.feed_keys)

    def add_names(self, aliases: Iterable[str], feed_keys: Iterable[str]) -> None:
        self.aliases, self.feed_keys = _joined(self.aliases, aliases), _joined(self.feed_keys, feed_keys)

    def _withdraw(self, withdrawal: Article) -> None:
        """One that came directly is newer than all before it, whatever the clocks said."""
        latest = max(self.own_update_at, self.withdrawal.time if self.withdrawal else 0)
        if withdrawal.is_direct or withdrawal.time >= latest:
            self.withdrawal = without_text(withdrawal)

    def _reinstate(self, update: Article) -> None:
        if withdrawal := self.withdrawal:
            # A copy from a spool may be of the very update that the withdrawal followed.
            stamp = withdrawal.time if update.is_direct else max(withdrawal.time, self.own_update_at)
            is_stale = (
                update.updated_at and withdrawal.updated_at and _own_time(update) < _own_time(withdrawal)
            )
            if not (_clock_came_back(update, stamp) or (_is_later(update, stamp) and not is_stale)):
                return
            self.withdrawal = None
        if _is_later(update, self.own_update_at) or _clock_came_back(update, self.own_update_at):
            self.own_update_at = update.time

    def _describe(self, update: Article, fingerprint: Fingerprint | None) -> None:
        last = self.update or update
        is_newer = _rank(update) >= _rank(last) or _clock_came_back(update, last.time)
        if (update.properties or update.source == "api") and (
            is_newer or _rank(update) >= self.properties_rank
        ):
            self.properties, self.properties_rank = update.properties, _rank(update)
        if not is_newer:
            return
        if _is_headline_only(update, fingerprint) and self.is_declared:
            # Only an entry with a teaser has a fingerprint, and its source knows the article better.
            best, other = (last, update) if self.fingerprint else (update, last)
            update = structs.replace(update, **_filled(_BESIDE_HEADLINE, best, other))
            fingerprint = self.fingerprint
        if update.source == "rss" and (self.own_update_at or last.source in _OWN):
            # Rules and filters go by what the publisher sent, for which its feed may have no place.
            categories = tuple(dict.fromkeys((*self.own_categories, *update.categories)))
            update = structs.replace(update, **_filled(_OPTIONAL, update, last) | {"categories": categories})
            fingerprint = fingerprint or self.fingerprint
        self.update, self.fingerprint = update, fingerprint
        if update.source in _OWN:
            self.own_embargo, self.own_expiry = embargo_of(update), update.expires_at or NEVER
            self.own_categories = update.categories
        # It replaces the last update's labels, but not those that came with views, as ORP's do.
        if update.categories or last.categories:
            self.categories = update.categories
        if update.keywords or last.keywords:
            self.keywords = update.keywords


def live_first(entries: Iterable[Entry]) -> Entry | None:
    """Of the articles at one address, the one that it stands for: a site may republish under a new id."""
    return max(entries, key=lambda entry: entry.liveness, default=None)


def id_rank(update: Article) -> int:
    """Of two ids for one article, that of the higher rank is kept. From 2 up it is the publisher's own."""
    if update.source == "page" or is_bare_withdrawal(update):
        return 0
    if update.source == "import":
        return 0 if is_address(update.id) else 2
    return 1 if update.source == "rss" else 3


def is_bare_withdrawal(update: Article) -> bool:
    """Whether it only names an article, as a DELETE does."""
    return update.withdrawn and not update.title


def is_known_by_address(update: Article) -> bool:
    return is_address(update.id) or update.id == links.normalise(update.url)


def embargo_of(update: Article) -> int:
    # Older archives have no time of receipt, but that is the stamp of a poll and of a call to the API.
    received = update.received or (update.time if update.source in ("api", "rss") else 0)
    return update.created_at if update.created_at and 0 < received < update.created_at else 0


def without_text(update: Article) -> Article:
    return structs.replace(update, text="", kicker="", keywords={}, vector=b"")


def _rank(update: Article) -> tuple[int, int]:
    return _TRUST[update.source], _own_time(update)


def _filled(fields: Iterable[str], best: Article, other: Article) -> dict[str, Any]:
    return {name: getattr(best, name) or getattr(other, name) for name in fields}


def _is_headline_only(update: Article, fingerprint: Fingerprint | None) -> bool:
    """As a sitemap's entries are, which have no place for a teaser, an author or a guid."""
    return update.source == "rss" and not (fingerprint or update.author or update.aliases)


def _own_time(update: Article) -> int:
    # Capped, so that a date in the future, or in another time zone, cannot outrank later updates.
    return min(update.updated_at or update.time, update.time)


def _is_later(update: Article, stamp: int) -> bool:
    return update.time > stamp or (update.is_direct and update.time == stamp)


def _clock_came_back(update: Article, stamp: int) -> bool:
    """A direct update may have been overtaken by a moment. If by more, the other's stamp was wrong."""
    return update.is_direct and update.time < stamp - MINUTE


def _joined(held: tuple[str, ...], added: Iterable[str]) -> tuple[str, ...]:
    """Of too many, the first and the latest are kept."""
    names = tuple(dict.fromkeys((*held, *added)))
    half = _MAX_ALIASES // 2
    return names if len(names) <= _MAX_ALIASES else names[:half] + names[-half:]
