"""Counts a page view: for its article, for its context, and as a link from what its reader read before."""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.records import (
    AFTER,
    BESIDE,
    CONTEXT_PACES,
    LINK_PACES,
    LINKED,
    MAX_ARTICLES,
    PACES,
    Array,
    Record,
    compiled,
    fading,
    inner,
    log2,
)

_BESIDE_REACH = 5
_NEGLIGIBLE = float32(1e-9)


@inner
def count_view(
    site: Record, articles: Array, links: Array, trail: Array, visit: int, slots: Array, time: int
) -> None:
    """`trail` holds the rows of the reader's articles, this one first; the first `visit` are this visit's."""
    factors = np.empty(PACES, float32)
    article = articles[trail[0]]
    for record, memory in ((article, 100), (site, 500)):
        _fade(record, time, factors)
        record.total += 1
        for pace in range(PACES):
            record.views[pace] += 1
            record.onward[pace] += visit > 1
        for slot in slots:
            for pace in range(len(CONTEXT_PACES)):
                record.contexts[pace, slot] += 1
        rate = 1 / min(record.total, memory)
        record.habits[0] += rate * (log2(len(trail)) - record.habits[0])
        record.habits[1] += rate * (2 * log2(visit) - record.habits[1])
    for back in range(1, len(trail)):
        row = trail[back]
        if row:
            if visit > 1:  # as of its own stamp, which is recent for any article that is still a candidate
                articles[row].spent += 1
            if visit > 1 and back == 1:
                _link(links[row], AFTER, article.key, time, factors)
            if back <= _BESIDE_REACH:
                _link(links[row], BESIDE, article.key, time, factors)
                _link(links[trail[0]], BESIDE, articles[row].key, time, factors)


@compiled
def heat(sites: Array, articles: Array, rows: Array, slot: int) -> Array:
    """The articles' shares of recent views: of all of them, or of those in one context slot."""
    site = sites[0]
    shares, factors = np.zeros(len(rows), float32), np.empty(PACES, float32)
    for at, row in enumerate(rows):
        article = articles[row]
        fading(site.stamp - article.stamp, factors)
        if slot >= 0:
            shares[at] = article.contexts[-1, slot] * factors[CONTEXT_PACES[-1]]
        else:
            for pace in range(1, PACES):
                shares[at] += article.views[pace] * factors[pace] / (site.views[pace] + 10)
    return shares


@compiled
def strongest(articles: Array, links: Array, row: int) -> Array:
    """The rows that one article links to, leaving out those that are too faint to matter."""
    rows, found, own = np.zeros(2 * LINKED, np.int64), 0, links[row]
    for kind, least in ((AFTER, 0.004), (BESIDE, 0.015)):
        for place in range(LINKED):
            key, share = own["keys"][kind, place], own.counts[kind, -1, place] / (own.totals[kind, -1] + 1)
            is_new = share > least
            for earlier in range(found * is_new):
                is_new &= rows[earlier] != key % MAX_ARTICLES
            if is_new and articles[key % MAX_ARTICLES].key == key:
                rows[found] = key % MAX_ARTICLES
                found += 1
    return rows[:found]


@inner
def _faded(count: float32, factor: float32) -> float32:
    # Left alone, counts would sink into the denormal numbers, on which arithmetic is very slow.
    return count * factor if count > _NEGLIGIBLE else float32(0)


@inner
def _fade_all(counts: Array, factor: float32) -> None:
    for at in range(len(counts)):
        counts[at] = _faded(counts[at], factor)


@inner
def _fade(record: Record, time: int, factors: Array) -> None:
    if time <= record.stamp:
        return
    fading(time - record.stamp, factors)
    record.stamp = time
    record.spent = _faded(record.spent, factors[2])
    for pace in range(PACES):
        record.views[pace] = _faded(record.views[pace], factors[pace])
        record.onward[pace] = _faded(record.onward[pace], factors[pace])
    for at, pace in enumerate(CONTEXT_PACES):
        _fade_all(record.contexts[at], factors[pace])


@inner
def _link(links: Record, kind: int, key: int, time: int, factors: Array) -> None:
    """Counts a link to an article, which if need be takes the place of the weakest."""
    keys, counts = links["keys"][kind], links.counts[kind]
    if time > links.stamp:
        fading(time - links.stamp, factors)
        links.stamp = time
        for either in range(2):
            for at, pace in enumerate(LINK_PACES):
                links.totals[either, at] = _faded(links.totals[either, at], factors[pace])
                _fade_all(links.counts[either, at], factors[pace])
    chosen = 0
    for place in range(LINKED):
        if keys[place] == key:
            chosen = place
            break
        if 32 * counts[1, place] + counts[2, place] < 32 * counts[1, chosen] + counts[2, chosen]:
            chosen = place
    is_known = keys[chosen] == key
    keys[chosen] = key
    for at in range(len(LINK_PACES)):
        counts[at, chosen] = counts[at, chosen] * is_known + 1
        links.totals[kind, at] += 1
