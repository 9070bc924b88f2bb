"""What a gateway knows of a publisher's articles, indexed so that no request has to search it."""

import heapq
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Literal, NamedTuple

from msgspec import Struct
from sortedcontainers import SortedList

from readnext.catalogue.aliases import Aliases
from readnext.catalogue.entry import Entry, is_known_by_address
from readnext.feed import links, orp

NEWEST = "newest"
"""The name of the list that is the catalogue's own order, and needs no model."""

Need = Literal["an integer id", "a headline"] | None
"""What an article must have for a caller to be able to show it."""


class Card(Struct, array_like=True, gc=False):
    """Stored by position: add a field only at the end."""

    born: int
    until: int
    """When it stops being recommendable; 0 if it is withdrawn, has expired or is no article."""
    stories: tuple[str, ...] = ()
    """Two articles that share one of these are the same story."""
    categories: tuple[str, ...] = ()
    title: str = ""
    url: str = ""
    image: str = ""
    embargo: int = 0
    aliases: tuple[str, ...] = ()
    unknown_at: int = 0
    """If there is no such article, the stamp of the latest attempt to withdraw it, or else 1."""

    def is_recommendable(self, now: int, max_age: int | None) -> bool:
        return self.embargo <= now < self.until and (max_age is None or now - self.born <= max_age)


def card_of(entry: Entry, is_article: bool, now: int) -> Card:
    if not is_article:
        return Card(entry.born, 0, unknown_at=entry.withdrawal.time if entry.withdrawal else 1)
    until = 0 if entry.is_withdrawn or entry.expiry <= now else min(entry.leaves_at, entry.expiry)
    card = Card(entry.born, until, (), entry.categories, embargo=entry.embargo)
    if update := entry.update:
        headline = " ".join(unicodedata.normalize("NFC", update.title).casefold().split())
        card.stories = tuple(filter(None, (links.normalise(update.url), headline)))
        card.aliases = tuple(sorted(entry.aliases))
        # An export of views by address has every page of a site, and no reader is to be sent to just any.
        if entry.is_declared or not is_known_by_address(update):
            card.title, card.url, card.image = update.title, update.url, update.image
    return card


class _Traits(NamedTuple):
    has_integer_id: bool
    has_headline: bool
    has_embargo: bool


class Cards(dict[str, Card]):
    """By article id. Change it only through `apply`."""

    def __init__(self) -> None:
        super().__init__()
        self._aliases = Aliases()
        self._by_date: dict[str | None, dict[_Traits, SortedList[tuple[int, str]]]] = {}
        """By category: None for all articles, and "" for those that have none."""
        self.main_categories: dict[str, None] = {}
        """Every article is in one of these, the largest of its own. A feed's tags are far more."""
        self._expanded: tuple[Collection[str], set[str]] | None = None

    def apply(self, changes: Mapping[str, Card | None]) -> None:
        for id, card in changes.items():
            old = self.get(id)
            if card is None:
                self.pop(id, None)
            else:
                self[id] = card
            before, after = old.aliases if old else (), card.aliases if card else ()
            if before != after:
                self._aliases.remove(id, before)
                self._aliases.add(id, after)
                self._expanded = None
            if (old_keys := _index_keys(id, old)) != (new_keys := _index_keys(id, card)):
                self._reindex(id, old_keys, new_keys)

    def resolve(self, name: str) -> str | None:
        """The id of the article that has this name."""
        return name if name in self else next(iter(self._aliases.find(name)), None)

    def expand(self, names: Collection[str]) -> set[str]:
        """The names, and the id of every article that has one of them. The last answer is kept."""
        if self._expanded is None or self._expanded[0] is not names:
            self._expanded = names, {id for name in names for id in (name, *self._aliases.find(name))}
        return self._expanded[1]

    @property
    def categories(self) -> Iterator[str]:
        """Of the articles that are not withdrawn; "" if one has none."""
        return (category for category in self._by_date if category is not None)

    def count(self, category: str) -> int:
        return sum(map(len, self._by_date.get(category, {}).values()))

    def newest(self, now: int, category: str | None = None, need: Need = None) -> Iterator[str]:
        """The articles that are neither withdrawn nor under embargo, newest first."""
        runs: list[Iterable[tuple[int, str]]] = [
            dated.irange(maximum=(now + 1, ""), reverse=True) if traits.has_embargo else reversed(dated)
            for traits, dated in self._by_date.get(category, {}).items()
            if need is None or (traits.has_integer_id if need == "an integer id" else traits.has_headline)
        ]
        return map(itemgetter(1), runs[0] if len(runs) == 1 else heapq.merge(*runs, reverse=True))

    def _reindex(self, id: str, before: set["_IndexKey"], after: set["_IndexKey"]) -> None:
        for category, traits, born in before - after:
            by_traits = self._by_date[category]
            by_traits[traits].remove((born, id))
            if not by_traits[traits]:
                del by_traits[traits]
            if not by_traits:
                del self._by_date[category]
                if category is not None:
                    self.main_categories.pop(category, None)
        for category, traits, born in after - before:
            by_traits = self._by_date.setdefault(category, {})
            if traits not in by_traits:
                by_traits[traits] = SortedList()
            by_traits[traits].add((born, id))
        if categories := sorted(category for category, _, _ in after if category is not None):
            self.main_categories[max(categories, key=self.count)] = None


_IndexKey = tuple[str | None, _Traits, int]


def has(need: Need, id: str, card: Card) -> bool:
    return need is None or (orp.can_name(id) if need == "an integer id" else bool(card.title))


def _index_keys(id: str, card: Card | None) -> set[_IndexKey]:
    if not (card and card.until):
        return set()
    traits = _Traits(orp.can_name(id), bool(card.title), card.embargo > 0)
    return {(category, traits, card.born) for category in (None, *(card.categories or ("",)))}
