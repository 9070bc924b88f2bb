"""Decayed counts, and top lists that are cheap to keep current."""

from collections.abc import Container, Iterable, Mapping
from itertools import chain
from math import exp2, log2

from readnext.recommenders.base import LIST_LENGTH, Batch

Levels = dict[str, float]
"""Decayed counts as log2(count) + time / half-life.

In this form a count needs no touching as time passes, events may come in any order, and nothing overflows.
"""


def add_event(levels: Levels, key: str, halvings: float) -> None:
    """Counts one event at `halvings`, which is its time divided by the half-life."""
    level = levels.get(key)
    if level is None:
        levels[key] = halvings
    elif level > halvings:
        levels[key] = level + log2(1 + exp2(halvings - level))
    else:
        levels[key] = halvings + log2(1 + exp2(level - halvings))


def best(scores: Mapping[str, float], articles: Iterable[str], length: int = LIST_LENGTH) -> list[str]:
    return sorted(articles, key=scores.__getitem__, reverse=True)[:length]


def refresh_top(
    top: list[str],
    scores: Mapping[str, float],
    risen: Iterable[str],
    batch: Batch,
    members: Container[str] | None = None,
    length: int = LIST_LENGTH,
) -> list[str]:
    """The best recommendable articles, given the last such list and the articles whose scores rose.

    Only when an article has left a full list are all the scores looked at.
    """
    allowed = batch.catalogue.recommendable
    changed = [entry.id for entry in batch.changed]
    risen = chain(risen, changed)
    if batch.dropped or not allowed.issuperset(changed):
        kept = [article for article in top if article in allowed and article in scores]
        top, risen = kept, scores if len(kept) < len(top) == length else risen
    if members is not None:
        risen = filter(members.__contains__, risen)
    entrants = [article for article in risen if article in allowed and article in scores]
    return best(scores, dict.fromkeys(top + entrants), length) if entrants else top
