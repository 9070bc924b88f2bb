"""Every feature of a candidate, defined once for training, serving and evaluation.

Each is scaled to lie near zero and to vary by about one. None is a gap between views or an id's order.
"""

import numpy as np
from numpy import float32

from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE
from readnext.recommenders.algorithms.adaptive import embeddings
from readnext.recommenders.algorithms.adaptive.records import (
    AFTER,
    BESIDE,
    CONTEXT_PACES,
    CONTEXT_SLOTS,
    DIMENSIONS,
    LINK_PACES,
    LINKED,
    MAX_ARTICLES,
    PACES,
    TERM_HASHES,
    TERM_STARTS,
    Array,
    Record,
    compiled,
    dot,
    fading,
    inner,
    log2,
)

GROUPS = {
    "popularity": {"views": PACES, "onward": PACES, "total": 1, "spent": 1},
    "read-next": {"next_share": 3, "next_count": 3, "after_previous": 2},
    "co-reading": {"beside": 3},
    "context": {"context_lift": 6},
    "taste": {"taste": 5, "likeness": 4},
    "content": {"like_current": 3, "like_history": 3},
    "age": {"age": 1, "since_last_visit": 1, "from_current": 1},
    "reader": {"habits": 2, "occasion": 7},
}
"""The widths of the features, by group and name."""

FEATURES = np.dtype([(name, float32, (width,)) for group in GROUPS.values() for name, width in group.items()])
WIDTH = FEATURES.itemsize // 4
GROUP_OF = np.array([group for group, widths in GROUPS.items() for _ in range(sum(widths.values()))])
"""By column."""

_TREND = np.array([0, 0.75, 0.19, 0.05, 0.01], float32)
"""How much each half-life counts in what is trending."""
_PRIOR = float32(8)
"""Imaginary readers of the current article, who go on to whatever is trending."""


@inner
def visit_length(times: Array) -> int:
    """How many of a reader's articles, latest first, belong to the present visit."""
    length = 1
    while length < len(times) and times[length - 1] - times[length] <= VISIT:
        length += 1
    return length


@compiled
def describe(
    sites: Array, contexts: Array, candidates: Array, trail: Array, links: Array, times: Array, slots: Array
) -> Array:
    """A row for each candidate. `trail`, `links` and `times` are of the reader's articles, latest first."""
    site, rows, visit = sites[0], np.zeros(len(candidates), FEATURES), visit_length(times)
    _link_counts(rows, candidates, links, visit, site.stamp)
    _counted(rows, candidates, site, links[0], slots)
    _tastes(rows, candidates, site, trail, visit, contexts, slots)
    _timing(rows, candidates, site, trail, times, visit, links[0])
    _content(rows, candidates, trail)
    return rows.view(float32).reshape(len(rows), WIDTH)


@inner
def _share(part: float32) -> float32:
    return (log2(part) + float32(8)) / float32(3)


@inner
def _amount(count: float32) -> float32:
    return log2(float32(1) + count) / float32(2)


@inner
def _span(duration: int) -> float32:
    return float32(np.sign(duration)) * _amount(float32(abs(duration) / (5 * MINUTE)))


@inner
def _link_counts(rows: Array, candidates: Array, links: Array, visit: int, now: int) -> None:
    """Leaves the bare counts of links from the reader's articles, for `_counted` to finish."""
    places, factors = np.zeros(MAX_ARTICLES, np.uint8), np.empty(PACES, float32)
    for place in range(len(candidates)):
        places[candidates[place].key % MAX_ARTICLES] = place
    for back in range(len(links)):
        source = links[back]
        fading(now - source.stamp, factors)
        for kind in range(AFTER if back < min(visit, 2) else BESIDE, BESIDE + 1):
            for link in range(LINKED):
                key = source["keys"][kind, link]
                place = places[key % MAX_ARTICLES]
                if candidates[place].key != key:
                    continue
                row = rows[place]
                for at, pace in enumerate(LINK_PACES):
                    count, total = (
                        source.counts[kind, at, link] * factors[pace],
                        source.totals[kind, at] * factors[pace],
                    )
                    if kind == AFTER and back == 0:
                        row.next_count[at] = count
                    elif kind == AFTER and at:
                        row.after_previous[at - 1] = count / (total + float32(3))
                    elif kind == BESIDE and at == 2:
                        row.beside[(back > 0) + (back >= visit)] += count / np.sqrt(total + float32(5))


@inner
def _counted(rows: Array, candidates: Array, site: Record, current: Record, slots: Array) -> None:
    factors, departures = np.empty(PACES, float32), np.empty(len(LINK_PACES), float32)
    fading(site.stamp - current.stamp, factors)
    for at, pace in enumerate(LINK_PACES):
        departures[at] = current.totals[AFTER, at] * factors[pace]
    few, some = float32(0.1), float32(0.7)
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        fading(site.stamp - article.stamp, factors)
        for pace in range(PACES):
            row.views[pace] = _share((article.views[pace] * factors[pace] + few) / (site.views[pace] + some))
            row.onward[pace] = _share(
                (article.onward[pace] * factors[pace] + few) / (site.onward[pace] + some)
            )
        row.total[0] = _amount(article.total) - 3
        row.spent[0] = 4 * article.spent * factors[2] / (site.onward[2] + 5)
        trend = float32(1e-4)
        for pace in range(1, PACES):
            trend += article.views[pace] * factors[pace] / (site.views[pace] + _PRIOR) * _TREND[pace]
        for at in range(len(LINK_PACES)):
            count = row.next_count[at]
            row.next_share[at] = _share((count + _PRIOR * trend) / (departures[at] + _PRIOR))
            row.next_count[at] = _amount(count)
        for at in range(len(row.after_previous)):
            row.after_previous[at] = _amount(200 * row.after_previous[at])
        for at in range(len(row.beside)):
            row.beside[at] = _amount(100 * row.beside[at] / np.sqrt(article.views[-1] * factors[-1] + 2))
        for at, pace in enumerate(CONTEXT_PACES):
            share = article.views[pace] * factors[pace] / (site.views[pace] + few)
            for field, slot in enumerate(slots):
                seen, expected = article.contexts[at, slot] * factors[pace], site.contexts[at, slot] * share
                row.context_lift[at * len(CONTEXT_SLOTS) + field] = log2((seen + some) / (expected + some))


@inner
def _tastes(
    rows: Array, candidates: Array, site: Record, trail: Array, visit: int, contexts: Array, slots: Array
) -> None:
    parts = embeddings.reader_vectors(trail, np.arange(len(trail)), visit, contexts, slots)
    reader, audience = np.empty(DIMENSIONS, float32), np.empty(DIMENSIONS, float32)
    for at in range(DIMENSIONS):
        reader[at] = parts[embeddings.THIS_VISIT, at] + parts[embeddings.EARLIER, at] - site.audience[at]
    reader_size, current_size = _size(reader), _size(trail[0].appeal)
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        for part in range(len(parts)):
            row.taste[part] = dot(parts[part], article.appeal)
            row.taste[-1] += row.taste[part]
        for at in range(len(audience)):
            audience[at] = article.audience[at] - site.audience[at]
        audience_size, appeal_size = _size(audience), _size(article.appeal)
        row.likeness[0] = 2 * dot(reader, audience) / (reader_size * audience_size)
        row.likeness[1] = 2 * dot(trail[0].appeal, article.appeal) / (current_size * appeal_size)
        row.likeness[2] = appeal_size / 2
        row.likeness[3] = audience_size / 2


@inner
def _size(vector: Array) -> float32:
    return float32(np.sqrt(dot(vector, vector) + float32(0.02)))


@inner
def _timing(
    rows: Array, candidates: Array, site: Record, trail: Array, times: Array, visit: int, links: Record
) -> None:
    current, length = trail[0], len(trail)
    usual_age = usual_total = float32(0)
    for back in range(length):
        if trail[back].key:
            usual_age += _span(max(times[back] - trail[back].born, 0)) / float32(length)
            usual_total += _amount(trail[back].total) / float32(length)
    born = current.born if current.key else site.stamp
    occasion = (
        log2(length) / 2 - 1.0,
        log2(visit) - 1.0,
        usual_age - 3.0,
        usual_total - 4.0,
        _amount(links.totals[AFTER, 1]) - 2.0,
        _span(site.stamp - born) - 3.0,
        log2((current.onward[2] + 0.1) / (current.views[2] + 0.2) + 0.05) + 1.0,
    )
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        row.age[0] = _span(site.stamp - article.born) - 3
        row.from_current[0] = abs(_span(born - article.born)) - 3
        if visit < length:
            row.since_last_visit[0] = _span(times[visit] - article.born) / 2
        for at in range(len(row.habits)):
            row.habits[at] = article.habits[at] - site.habits[at] if article.total else 0
        for at, value in enumerate(occasion):
            row.occasion[at] = value


@inner
def _content(rows: Array, candidates: Array, trail: Array) -> None:
    has_terms = False
    for back in range(len(trail)):
        for kind in range(len(TERM_STARTS) - 1):
            has_terms |= trail[back].weights[TERM_STARTS[kind]] > 0
    if not has_terms:
        return
    # Only the reader's own terms get a line, or clearing the profile would empty the CPU's cache.
    lines = np.zeros(TERM_HASHES, np.uint16)
    profile = np.zeros((len(trail) * TERM_STARTS[-1] + 1, 2), float32)
    for back in range(len(trail)):
        article = trail[back]
        for at in range(TERM_STARTS[-1]):
            term = article.terms[at]
            lines[term] = lines[term] or back * TERM_STARTS[-1] + at + 1
            profile[lines[term], min(back, 1)] += article.weights[at]
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        for kind in range(len(TERM_STARTS) - 1):
            current = history = float32(0)
            for at in range(TERM_STARTS[kind], TERM_STARTS[kind + 1]):
                line = lines[article.terms[at]]
                current += article.weights[at] * profile[line, 0]
                history += article.weights[at] * profile[line, 1]
            row.like_current[kind] = _amount(30 * current)
            row.like_history[kind] = _amount(100 * history / len(trail))
