"""What a gateway knows of a publisher's articles, indexed so that no request has to search it."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal

from msgspec import Struct

from readnext.catalogue import cursors
from readnext.catalogue.aliases import Aliases
from readnext.catalogue.entry import Entry, is_known_by_address
from readnext.catalogue.filters import Clause, Filter, category_term, term
from readnext.catalogue.term_index import Key, TermIndex
from readnext.durations import NEVER
from readnext.feed import links, orp

NEWEST = "newest"
"""The name of the list that is the catalogue's own order, and needs no model."""

_MAX_VERSIONS = 10
_MAX_DEPARTED = 10_000

Need = Literal["an integer id", "a headline"] | None
"""What an article must have for a caller to be able to show it."""

# Terms of our own. They have no colon, so no filter can name them.
_EMBARGOED = "embargoed"
_HAVING: dict[Need, Filter] = {
    None: (),
    "an integer id": (Clause(frozenset({"an integer id"})),),
    "a headline": (Clause(frozenset({"a headline"})),),
}
_NOT_EMBARGOED = (Clause(frozenset({_EMBARGOED}), is_negated=True),)
_MAX_EXPANDED = 256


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
    terms: tuple[str, ...] = ()
    """What filters find it by, besides its categories."""
    original: str = ""
    """The first version of its story, if it is a later one."""

    def is_recommendable(self, now: int, max_age: int | None) -> bool:
        return self.embargo <= now < self.until and (max_age is None or now - self.born <= max_age)


def card_of(entry: Entry, is_article: bool, now: int, original: str) -> Card:
    if not is_article:
        return Card(entry.born, 0, unknown_at=entry.withdrawal.time if entry.withdrawal else 1)
    until = 0 if entry.is_withdrawn or entry.expiry <= now else min(entry.leaves_at, entry.expiry)
    card = Card(entry.born, until, (), entry.categories, embargo=entry.embargo)
    if update := entry.update:
        as_original = entry.id if entry.fingerprint else ""
        card.stories = tuple(filter(None, (links.normalise(update.url), as_original, original)))
        card.original = original
        card.aliases = tuple(sorted(entry.aliases))
        language = update.language.replace("_", "-")
        named = ("author", update.author), ("language", language), ("language", language.partition("-")[0])
        pairs = (*named, *entry.properties.items())
        card.terms = tuple(dict.fromkeys(term(name, value) for name, value in pairs if value != ""))
        # An export of views by address has every page of a site, and no reader is to be sent to just any.
        if entry.is_declared or not is_known_by_address(update):
            card.title, card.url, card.image = update.title, links.for_readers(update.url), update.image
    return card


class Cards(dict[str, Card]):
    """By article id. Change it only through `apply`."""

    def __init__(self) -> None:
        super().__init__()
        self._aliases, self._index = Aliases(), TermIndex()
        self.terms: Mapping[str, tuple[str, ...]] = self._index.terms
        """All the terms of each article that is not withdrawn."""
        self.categories: Counter[str] = Counter()
        """How many of those each has."""
        self._by_token: dict[str, str] = {}
        self._departed: deque[str] = deque()
        """The latest ids to go. Their tokens stay, since the article may go on under another id."""
        self._expanded: dict[int, tuple[Collection[str], set[str]]] = {}
        self._later_versions: dict[str, list[tuple[int, str]]] = {}
        """By original, the dates and ids of those not withdrawn, oldest first."""

    def apply(self, changes: Mapping[str, Card | None]) -> None:
        for id, card in changes.items():
            old = self.get(id)
            if card is not None:
                self[id] = card
                if old is None:
                    self._by_token[cursors.token_of(id)] = id
            elif old is not None:
                del self[id]
                self._depart(id)
            before, after = old.aliases if old else (), card.aliases if card else ()
            if before != after:
                self._aliases.remove(id, before)
                self._aliases.add(id, after)
                self._expanded.clear()
            if _indexed(old) != _indexed(card):
                self._reindex(id, old, card)
            if old and old.original and old.until:
                self._later_versions[old.original].remove((old.born, id))
                if not self._later_versions[old.original]:
                    del self._later_versions[old.original]
            if card and card.original and card.until:
                insort(self._later_versions.setdefault(card.original, []), (card.born, id))

    def resolve(self, name: str) -> str | None:
        """The id of the article that has this name. Of several, one that is not withdrawn."""
        if name in self:
            return name
        found = self._aliases.find(name)
        return next(filter(self.terms.__contains__, found), found[0]) if found else None

    def expand(self, names: Collection[str]) -> set[str]:
        """The names, and the id of every article that has one of them. Recent answers are kept."""
        if id(names) not in self._expanded:
            if len(self._expanded) >= _MAX_EXPANDED:
                self._expanded.clear()
            found = {each for name in names for each in (name, *self._aliases.find(name))}
            self._expanded[id(names)] = names, found
        return self._expanded[id(names)][1]

    def named_in(self, cursor: str) -> set[str]:
        ids = filter(None, map(self._by_token.get, cursors.tokens_in(cursor)))
        return set(filter(None, map(self.resolve, ids)))

    def newest(
        self, now: int, need: Need = None, filter: Filter = (), since: int = -NEVER, before: Key | None = None
    ) -> Iterator[str]:
        """The articles that are neither withdrawn nor under embargo, newest first."""
        filter, future = filter + _HAVING[need], (now + 1, "")
        if not self._index.reaches(now + 1) or (before is not None and before <= future):
            return self._index.search(filter, since, before)
        # A date may be ahead of the publisher's clock without being an embargo.
        ahead = self._index.search(filter + _NOT_EMBARGOED, now + 1, before)
        return chain(ahead, self._index.search(filter, since, future))

    def newest_versions_first(self, articles: Iterable[str]) -> Iterator[str]:
        """Each article, after the later versions of its story, so that the newest takes its place."""
        for id in articles:
            if (card := self.get(id)) and (versions := self._later_versions.get(card.original or id)):
                newest = reversed(versions[-_MAX_VERSIONS:])
                yield from (later for born, later in newest if (born, later) > (card.born, id))
            yield id

    @property
    def has_versions(self) -> bool:
        return bool(self._later_versions)

    def _depart(self, id: str) -> None:
        self._departed.append(id)
        if len(self._departed) > _MAX_DEPARTED and (first := self._departed.popleft()) not in self:
            self._by_token.pop(cursors.token_of(first), None)

    def _reindex(self, id: str, old: Card | None, new: Card | None) -> None:
        if old and old.until:
            self._index.remove(old.born, id)
            for category in old.categories:
                if (count := self.categories.pop(category)) > 1:
                    self.categories[category] = count - 1
        if new and new.until:
            traits = [need for need in _HAVING if need and has(need, id, new)] + [_EMBARGOED] * (
                new.embargo > 0
            )
            self._index.add(new.born, id, (*new.terms, *map(category_term, new.categories), *traits))
            self.categories.update(new.categories)


def has(need: Need, id: str, card: Card) -> bool:
    return need is None or (orp.can_name(id) if need == "an integer id" else bool(card.title))


def _indexed(card: Card | None) -> object:
    """All that the index knows of a card."""
    if not (card and card.until):
        return None
    return card.born, card.categories, card.terms, bool(card.title), card.embargo > 0
