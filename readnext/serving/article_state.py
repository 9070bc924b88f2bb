"""Whether an article may be recommended to anyone, and if not, why."""

from typing import Literal

from readnext.catalogue.cards import Cards, card_of
from readnext.catalogue.entry import Entry
from readnext.serving.editorial import Rules

State = Literal["withdrawn", "expired", "scheduled", "inactive", "too-old", "blocked", "recommendable"]


def state_of(entry: Entry, time: int, rules: Rules, cards: Cards, *max_ages: int | None) -> State:
    """The first that holds."""
    card = card_of(entry, True, time, "")
    if entry.is_withdrawn:
        return "withdrawn"
    if entry.expiry <= time:
        return "expired"
    if time < entry.embargo:
        return "scheduled"
    if not card.is_recommendable(time, None):
        return "inactive"
    if not all(card.is_recommendable(time, age) for age in (rules.max_age.get(""), *max_ages)):
        return "too-old"
    return "blocked" if rules.blocks(entry.id, entry.categories, cards) else "recommendable"
