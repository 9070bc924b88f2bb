"""Counts a page view: for its article, for its context, and as a link from what its reader read before."""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.records import (
    CLICK_SCALES,
    CO_READ,
    CONTEXT_SCALES,
    LINK_SCALES,
    MAX_ARTICLES,
    MAX_LINKS,
    NEXT,
    TIMESCALES,
    Array,
    Record,
    compiled,
    decay_factors,
    inlined,
    log2,
)

_CO_READ_WINDOW = 5
_ACROSS_VISITS = 0.5
"""What two articles count as co-read, if they were read in different visits."""
_NEGLIGIBLE = float32(1e-9)


@inlined
def count_view(
    site: Record,
    articles: Array,
    links: Array,
    sequence: Array,
    visit: int,
    slots: Array,
    time: int,
    weight: float,
) -> None:
    """`sequence` holds the reader's articles' rows, latest first; the first `visit` are this visit's."""
    factors = np.empty(TIMESCALES, float32)
    article = articles[sequence[0]]
    article.last_view = site.last_view = site.last_view + weight
    if not article.total:
        article.first_view = site.last_view
    for record, memory in ((article, 100), (site, 500)):
        _decay(record, time, factors)
        record.total += weight
        record.viewed = time
        for scale in range(TIMESCALES):
            record.views[scale] += weight
            record.onward[scale] += weight * (visit > 1)
        for slot in slots:
            for scale in range(len(CONTEXT_SCALES)):
                record.contexts[scale, slot] += weight
        rate = 1 / min(record.total / weight, memory)
        record.lengths_read[0] += rate * (log2(len(sequence)) - record.lengths_read[0])
        record.lengths_read[1] += rate * (2 * log2(visit) - record.lengths_read[1])
    for back in range(1, len(sequence)):
        row = sequence[back]
        if row:
            if visit > 1:  # as of its own stamp, which is recent for any article that is still a candidate
                articles[row].saturation += weight
            if visit > 1 and back == 1:
                _link(links[row], NEXT, article.key, time, weight, factors)
            if back <= _CO_READ_WINDOW:
                strength = weight * (1 if back < visit else _ACROSS_VISITS)
                _link(links[row], CO_READ, article.key, time, strength, factors)
                _link(links[sequence[0]], CO_READ, articles[row].key, time, strength, factors)


@compiled
def count_clicks(sites: Array, articles: Array, rows: Array, exposures: Array, clicks: Array) -> None:
    site, factors = sites[0], np.empty(TIMESCALES, float32)
    for at, row in enumerate(rows):
        for record in (articles[row], site):
            _decay(record, site.stamp, factors)
            for scale in range(len(CLICK_SCALES)):
                record.exposure[scale] += exposures[at]
                record.clicks[scale] += clicks[at]


@compiled
def popularity(sites: Array, articles: Array, rows: Array, slot: int) -> Array:
    """The articles' shares of recent views: of all of them, or of those in one context slot."""
    site = sites[0]
    shares, factors = np.zeros(len(rows), float32), np.empty(TIMESCALES, float32)
    for at, row in enumerate(rows):
        article = articles[row]
        decay_factors(site.stamp - article.stamp, factors)
        if slot >= 0:
            shares[at] = article.contexts[-1, slot] * factors[CONTEXT_SCALES[-1]]
        else:
            for scale in range(1, TIMESCALES):
                shares[at] += article.views[scale] * factors[scale] / (site.views[scale] + 10)
    return shares


@compiled
def strongest_links(articles: Array, links: Array, sources: Array) -> tuple[Array, Array]:
    """The rows that each source links to, one source after another, and where each one's end."""
    rows, ends = np.zeros(2 * MAX_LINKS * len(sources), np.int64), np.zeros(len(sources) + 1, np.int64)
    for at, source in enumerate(sources):
        ends[at + 1] = ends[at] + _strongest(articles, links[source], rows[ends[at] :])
    return rows[: ends[-1]], ends


@inlined
def _strongest(articles: Array, own: Record, rows: Array) -> int:
    """Fills `rows`, leaving out links that are too faint to matter, and returns how many there are."""
    found = 0
    for kind, least in ((NEXT, 0.004), (CO_READ, 0.015)):
        for place in range(MAX_LINKS):
            key, share = own["keys"][kind, place], own.counts[kind, -1, place] / (own.totals[kind, -1] + 1)
            is_new = share > least
            for earlier in range(found * is_new):
                is_new &= rows[earlier] != key % MAX_ARTICLES
            if is_new and articles[key % MAX_ARTICLES].key == key:
                rows[found] = key % MAX_ARTICLES
                found += 1
    return found


@inlined
def _decayed(count: float32, factor: float32) -> float32:
    # Left alone, counts would sink into the denormal numbers, on which arithmetic is very slow.
    return count * factor if count > _NEGLIGIBLE else float32(0)


@inlined
def _decay_all(counts: Array, factor: float32) -> None:
    for at in range(len(counts)):
        counts[at] = _decayed(counts[at], factor)


@inlined
def _decay(record: Record, time: int, factors: Array) -> None:
    if time <= record.stamp:
        return
    decay_factors(time - record.stamp, factors)
    record.stamp = time
    record.saturation = _decayed(record.saturation, factors[2])
    for scale in range(TIMESCALES):
        record.views[scale] = _decayed(record.views[scale], factors[scale])
        record.onward[scale] = _decayed(record.onward[scale], factors[scale])
    for at, scale in enumerate(CONTEXT_SCALES):
        _decay_all(record.contexts[at], factors[scale])
    for at, scale in enumerate(CLICK_SCALES):
        record.exposure[at] = _decayed(record.exposure[at], factors[scale])
        record.clicks[at] = _decayed(record.clicks[at], factors[scale])


@inlined
def _link(links: Record, kind: int, key: int, time: int, weight: float, factors: Array) -> None:
    """Counts a link to an article, which if need be takes the place of the weakest."""
    keys, counts = links["keys"][kind], links.counts[kind]
    if time > links.stamp:
        decay_factors(time - links.stamp, factors)
        links.stamp = time
        for either in range(2):
            for at, scale in enumerate(LINK_SCALES):
                links.totals[either, at] = _decayed(links.totals[either, at], factors[scale])
                _decay_all(links.counts[either, at], factors[scale])
    chosen = 0
    for place in range(MAX_LINKS):
        if keys[place] == key:
            chosen = place
            break
        if 32 * counts[1, place] + counts[2, place] < 32 * counts[1, chosen] + counts[2, chosen]:
            chosen = place
    is_known = keys[chosen] == key
    keys[chosen] = key
    for at in range(len(LINK_SCALES)):
        counts[at, chosen] = counts[at, chosen] * is_known + weight
        links.totals[kind, at] += weight
