"""A publisher's editorial rules, in the form that a reply consults."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import filterfalse
from typing import Literal

from msgspec import Struct, convert

from readnext.catalogue.cards import Cards
from readnext.catalogue.filters import Clause, Filter, category_term, passes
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
    placement: str = ""
    """The only one that it is for. A rule without one is for all."""


class Rules(Struct, frozen=True, omit_defaults=True, rename="kebab", dict=True):
    """For each kind of rule, the values by subject. Pins keep their order."""

    pin: dict[str, int] = {}
    block_article: dict[str, int] = {}
    block_category: dict[str, int] = {}
    max_age: dict[str, int] = {}
    cap: dict[str, int] = {}
    placements: dict[str, "Rules"] = {}
    """What holds besides in single placements."""

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> "Rules":
        places: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        for rule in rules:
            places[rule.placement][rule.kind][rule.subject] = rule.value
        return convert({**places.pop("", {}), "placements": places}, cls)

    def at(self, placement: str) -> "Rules":
        """All that hold there."""
        return self._merged.get(placement, self) if self.placements else self

    def blocks(self, article: str, categories: Iterable[str], cards: Cards) -> bool:
        is_open = self.blocked_terms.isdisjoint(map(category_term, categories))
        return not is_open or article in cards.expand(self.block_article)

    @cached_property
    def _merged(self) -> dict[str, "Rules"]:
        return {
            name: Rules(
                own.pin | self.pin | {id: max(end, self.pin.get(id, 0)) for id, end in own.pin.items()},
                self.block_article | own.block_article if own.block_article else self.block_article,
                self.block_category | own.block_category,
                _lowest(*self.max_age.items(), *own.max_age.items()),
                _lowest(*self.cap.items(), *own.cap.items()),
            )
            for name, own in self.placements.items()
        }

    @cached_property
    def blocked_terms(self) -> frozenset[str]:
        return frozenset(map(category_term, self.block_category))

    @cached_property
    def caps_by_term(self) -> dict[str, int]:
        return _lowest(*((name and category_term(name), most) for name, most in self.cap.items()))


def _lowest(*pairs: tuple[str, int]) -> dict[str, int]:
    return dict(sorted(pairs, reverse=True))


NO_RULES = Rules()


class RuleFilter:
    """Applies the rules and the filters, the request's own among them, to one reply."""

    def __init__(self, rules: Rules, filter: Filter, request: Request, cards: Cards) -> None:
        self.pins = [article for article, end in rules.pin.items() if request.time < end]
        self._terms, self._exclude = cards.terms, set(request.exclude)
        self._blocked, self._blocked_terms = cards.expand(rules.block_article), rules.blocked_terms
        self._caps = {} if request.category else rules.caps_by_term  # a list of one category has none
        if request.category:
            filter = (*filter, Clause(frozenset({category_term(request.category)})))
        self.filter = self._asked = filter
        """What an article must pass now. It is replaced whenever a category reaches its cap."""
        if self._blocked_terms:
            self.filter += (Clause(self._blocked_terms, is_negated=True),)
        self._open = self.filter
        self._taken: dict[str, int] = {}
        self._full: set[str] = set()

    def without_blocked(self, articles: Iterable[str]) -> Iterator[str]:
        """Much quicker than a `rejection` of each of thousands."""
        return filterfalse(self._exclude.__contains__, filterfalse(self._blocked.__contains__, articles))

    def without_filtered(self, articles: Iterable[str]) -> Iterable[str]:
        """Likewise. It lets through the names that it does not know, which may be former ids."""
        for clause in self._asked:
            articles = _passing(clause, self._terms.get, articles)
        return articles

    def rejection(self, article: str) -> str | None:
        if article in self._blocked:
            return "blocked by an editor"
        if article in self._exclude:
            return "excluded by the request"
        terms = self._terms[article]
        if not passes(self._asked, terms):
            return "does not pass the filter"
        if not self._blocked_terms.isdisjoint(terms):
            return "its category is blocked"
        if not self._full.isdisjoint(terms):
            return "its category has reached its cap"
        return None

    def take(self, categories: tuple[str, ...]) -> None:
        """Counts a listed article towards the caps. The category that a filter demands has none."""
        for term in set(map(category_term, categories)) if self._caps else ():
            taken = self._taken[term] = self._taken.get(term, 0) + 1
            if (
                taken == self._caps.get(term, self._caps.get(""))
                and Clause(frozenset({term})) not in self._asked
            ):
                self._full.add(term)
                self.filter = (*self._open, Clause(frozenset(self._full), is_negated=True))


def _passing(
    clause: Clause, terms_of: Callable[[str], tuple[str, ...] | None], articles: Iterable[str]
) -> Iterator[str]:
    lacks, is_negated = clause.terms.isdisjoint, clause.is_negated
    return (id for id in articles if (terms := terms_of(id)) is None or lacks(terms) == is_negated)
