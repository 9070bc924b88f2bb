"""What a reply needs to know of one publisher. Gateways, previews and offline evaluation fill it alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from readnext.catalogue.cards import Cards
from readnext.experiments.phases import Phase, Plan
from readnext.feed.messages import DEFAULT_PLACEMENT
from readnext.serving.editorial import NO_RULES, Rules
from readnext.serving.placements import Placement

Scope = Literal["write", "public"]


class KeyGrant(NamedTuple):
    """What an API key allows. Stored by position."""

    scope: Scope
    rate: int
    origins: list[str]


class Progress(NamedTuple):
    """How current a model is. Stored by position."""

    time: int
    """The message time up to which it has learned, rounded up to a minute so that it seldom changes."""
    weight: int
    """Above 1, it has lately learned from as few as one reader in this many."""


@dataclass(slots=True)
class PublisherState:
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each recommender's lists, by name."""
    progress: dict[str, Progress] = field(default_factory=dict)
    """By recommender."""
    cards: Cards = field(default_factory=Cards)
    api_keys: Mapping[str, KeyGrant] = field(default_factory=dict)
    """By the key's hash."""
    rules: Rules = NO_RULES
    plan: Plan | None = None
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """Those that are not in the settings."""

    def phase_at(self, placement: str | None) -> Phase | None:
        plan = self.plan.by_placement().get(placement or DEFAULT_PLACEMENT) if self.plan else None
        return plan.phase if plan else None

    def update_model(self, recommender: str, changes: Mapping[str, Any]) -> None:
        """None removes a list."""
        lists = self.models.setdefault(recommender, {})
        for name, value in changes.items():
            if value is None:
                lists.pop(name, None)
            else:
                lists[name] = value


EMPTY = PublisherState()
"""Of a publisher for which nothing is published. Never change it."""
