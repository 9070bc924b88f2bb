"""A publisher's editorial rules, in the form that a reply consults."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, Literal

from msgspec import Struct

from readnext.catalogue.cards import Cards
from readnext.feed.messages import Request

EDITORIAL = "_editorial"
"""The name under which a publisher's rules are published."""

WHOLE = "all"
"""They are published as one list, so that a gateway never holds half of a change."""

PINNED = "pinned"
"""Who filled a slot that holds a pinned article."""

Kind = Literal["pin", "block-article", "block-category", "max-age", "cap"]
ABOUT_ARTICLES = ("pin", "block-article")


class Rule(Struct, frozen=True):
    kind: Kind
    subject: str = ""
    """The article or category. A cap without one is for every category."""
    value: int = 0
    """When a pin ends, the maximum age, or how many a cap allows."""


def by_kind(rules: Iterable[Rule]) -> dict[str, dict[str, int]]:
    """The form in which rules are published. Pins keep their order."""
    kinds: dict[str, dict[str, int]] = {}
    for rule in rules:
        kinds.setdefault(rule.kind, {})[rule.subject] = rule.value
    return kinds


class CompiledRules:
    """Applies the rules, and the request's own conditions, to one reply."""

    def __init__(self, rules: Mapping[str, Any], request: Request, cards: Cards) -> None:
        self.pins = [article for article, end in rules.get("pin", {}).items() if request.time < end]
        self.max_age: int | None = rules.get("max-age", {}).get("")
        self._category, self._exclude = request.category, set(request.exclude)
        self._blocked = cards.expand(rules.get("block-article", ()))
        self._closed = rules.get("block-category", ())
        self._caps: Mapping[str, int] = rules.get("cap", {})
        self._taken: dict[str, int] = {}
        self._full: set[str] = set()

    @property
    def limits_categories(self) -> bool:
        return not self._category and bool(self._closed or self._caps)

    def without_unwanted(self, articles: Iterable[str]) -> Iterator[str]:
        """Much quicker than an `objection` to each of thousands."""
        return filterfalse(self._exclude.__contains__, filterfalse(self._blocked.__contains__, articles))

    def wants(self, category: str) -> bool:
        return self._category in (None, category) and not (category in self._closed or category in self._full)

    def objection(self, article: str, categories: tuple[str, ...]) -> str | None:
        if article in self._blocked:
            return "blocked by an editor"
        if article in self._exclude:
            return "excluded by the request"
        if self._category and self._category not in categories:
            return "not of the category asked for"
        for category in categories:
            if category in self._closed:
                return "its category is blocked"
            if category in self._full:
                return "its category has reached its cap"
        return None

    def take(self, categories: tuple[str, ...]) -> None:
        """Counts a listed article towards the caps. A list of one category has none."""
        if self._category or not self._caps:
            return
        for category in set(categories):
            taken = self._taken[category] = self._taken.get(category, 0) + 1
            if taken == self._caps.get(category, self._caps.get("")):
                self._full.add(category)
