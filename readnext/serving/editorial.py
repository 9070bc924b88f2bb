"""A publisher's editorial rules, in the form that a reply consults."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import Literal

from msgspec import Struct, convert

from readnext.catalogue.cards import Cards
from readnext.feed.messages import Request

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


class Rules(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """For each kind of rule, the values by subject. Pins keep their order."""

    pin: dict[str, int] = {}
    block_article: dict[str, int] = {}
    block_category: dict[str, int] = {}
    max_age: dict[str, int] = {}
    cap: dict[str, int] = {}

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> "Rules":
        kinds: dict[str, dict[str, int]] = {}
        for rule in rules:
            kinds.setdefault(rule.kind, {})[rule.subject] = rule.value
        return convert(kinds, cls)


NO_RULES = Rules()


class RuleFilter:
    """Applies the rules, and the request's own conditions, to one reply."""

    def __init__(self, rules: Rules, request: Request, cards: Cards) -> None:
        self.pins = [article for article, end in rules.pin.items() if request.time < end]
        self.max_age = rules.max_age.get("")
        self._category, self._exclude = request.category, set(request.exclude)
        self._blocked = cards.expand(rules.block_article)
        self._blocked_categories, self._caps = rules.block_category, rules.cap
        self._taken: dict[str, int] = {}
        self._full: set[str] = set()

    @property
    def limits_categories(self) -> bool:
        return not self._category and bool(self._blocked_categories or self._caps)

    def without_blocked(self, articles: Iterable[str]) -> Iterator[str]:
        """Much quicker than a `rejection` of each of thousands."""
        return filterfalse(self._exclude.__contains__, filterfalse(self._blocked.__contains__, articles))

    def allows(self, category: str) -> bool:
        is_closed = category in self._blocked_categories or category in self._full
        return self._category in (None, category) and not is_closed

    def rejection(self, article: str, categories: tuple[str, ...]) -> str | None:
        if article in self._blocked:
            return "blocked by an editor"
        if article in self._exclude:
            return "excluded by the request"
        if self._category and self._category not in categories:
            return "not of the category asked for"
        for category in categories:
            if category in self._blocked_categories:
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
