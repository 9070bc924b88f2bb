"""Every feature of a candidate, defined once for training, serving and evaluation.

Each is scaled to lie near zero and to vary by about one. None is a gap between views or an id's order.
"""

import numpy as np
from numpy import float32

from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE
from readnext.recommenders.algorithms.adaptive import embeddings
from readnext.recommenders.algorithms.adaptive.records import (
    CLICK_SCALES,
    CO_READ,
    CONTEXT_SCALES,
    CONTEXT_SLOTS,
    DIMENSIONS,
    LINK_SCALES,
    MAX_ARTICLES,
    MAX_LINKS,
    NEXT,
    TERM_HASHES,
    TERM_STARTS,
    TIMESCALES,
    Array,
    Record,
    compiled,
    decay_factors,
    dot,
    inlined,
    log2,
)

GROUPS = {
    "popularity": {"views": TIMESCALES, "onward": TIMESCALES, "trend": 2, "total": 2, "saturation": 1},
    "read-next": {"next_share": 3, "next_count": 3, "after_previous": 2},
    "co-reading": {"co_read": 3, "co_read_lift": 2},
    "context": {"context_lift": 6},
    "taste": {"affinity": 4, "similarity": 3},
    "content": {"like_current": 3, "like_history": 3},
    "age": {"age": 2, "since_last_visit": 1, "from_current": 2},
    "clicks": {"click_lift": len(CLICK_SCALES)},
    "reader": {"lengths_read": 2, "request_level": 8},
}
"""The widths of the features, by group and name."""

FEATURES = np.dtype([(name, float32, (width,)) for group in GROUPS.values() for name, width in group.items()])
WIDTH = FEATURES.itemsize // 4
GROUP_OF = np.array([group for group, widths in GROUPS.items() for _ in range(sum(widths.values()))])
"""By column."""

_TREND = np.array([0, 0.75, 0.19, 0.05, 0.01], float32)
"""How much each half-life counts in what is trending."""
_PRIOR = float32(8)
"""The pseudo-count of the current article's readers who go on to whatever is trending."""
_CLICK_PRIOR = float32(3)
"""The pseudo-count of clicks at the average rate."""


@inlined
def visit_length(times: Array) -> int:
    """How many of a reader's articles, latest first, belong to the present visit."""
    length = 1
    while length < len(times) and times[length - 1] - times[length] <= VISIT:
        length += 1
    return length


@compiled
def compute(
    sites: Array, contexts: Array, candidates: Array, read: Array, links: Array, times: Array, slots: Array
) -> Array:
    """A row for each candidate. `read`, `links` and `times` are the reader's, latest first."""
    site, rows, visit = sites[0], np.zeros(len(candidates), FEATURES), visit_length(times)
    _link_counts(rows, candidates, links, visit, site.stamp)
    _count_features(rows, candidates, site, read[0], links[0], slots)
    _embedding_features(rows, candidates, site, read, visit, contexts, slots)
    _time_features(rows, candidates, site, read, times, visit, links[0], slots)
    _click_features(rows, candidates, site)
    _content_features(rows, candidates, read)
    return rows.view(float32).reshape(len(rows), WIDTH)


@inlined
def _log_share(part: float32) -> float32:
    return (log2(part) + float32(8)) / float32(3)


@inlined
def _log_count(count: float32) -> float32:
    return log2(float32(1) + count) / float32(2)


@inlined
def _log_duration(duration: int) -> float32:
    return float32(np.sign(duration)) * _log_count(float32(abs(duration) / (5 * MINUTE)))


@inlined
def _link_counts(rows: Array, candidates: Array, links: Array, visit: int, now: int) -> None:
    """Leaves the bare counts of links from the reader's articles, for `_count_features` to finish."""
    places, factors = np.zeros(MAX_ARTICLES, np.uint8), np.empty(TIMESCALES, float32)
    for place in range(len(candidates)):
        places[candidates[place].key % MAX_ARTICLES] = place
    for back in range(len(links)):
        source = links[back]
        decay_factors(now - source.stamp, factors)
        for kind in range(NEXT if back < min(visit, 2) else CO_READ, CO_READ + 1):
            for link in range(MAX_LINKS):
                key = source["keys"][kind, link]
                place = places[key % MAX_ARTICLES]
                if candidates[place].key != key:
                    continue
                row = rows[place]
                for at, scale in enumerate(LINK_SCALES):
                    count = source.counts[kind, at, link] * factors[scale]
                    total = source.totals[kind, at] * factors[scale]
                    if kind == NEXT and back == 0:
                        row.next_count[at] = count
                    elif kind == NEXT and at:
                        row.after_previous[at - 1] = count / (total + float32(3))
                    elif kind == CO_READ and at == 2:
                        row.co_read[(back > 0) + (back >= visit)] += count / np.sqrt(total + float32(5))
                        if back < visit:
                            row.co_read_lift[min(back, 1)] += count / (total + float32(10))


@inlined
def _count_features(
    rows: Array, candidates: Array, site: Record, current: Record, links: Record, slots: Array
) -> None:
    factors, departures = np.empty(TIMESCALES, float32), np.empty(len(LINK_SCALES), float32)
    decay_factors(site.stamp - links.stamp, factors)
    for at, scale in enumerate(LINK_SCALES):
        departures[at] = links.totals[NEXT, at] * factors[scale]
    few, some = float32(0.1), float32(0.7)
    decay_factors(site.stamp - current.stamp, factors)
    current_trend = _log_share(_trend(current, site, factors) + float32(0.003))
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        decay_factors(site.stamp - article.stamp, factors)
        for scale in range(TIMESCALES):
            factor = factors[scale]
            row.views[scale] = _log_share((article.views[scale] * factor + few) / (site.views[scale] + some))
            onward = article.onward[scale] * factor
            row.onward[scale] = _log_share((onward + few) / (site.onward[scale] + some))
        row.total[0] = _log_count(article.total) - 3
        row.total[1] = article.total <= 1
        row.saturation[0] = 4 * article.saturation * factors[2] / (site.onward[2] + 5)
        trend = _trend(article, site, factors)
        row.trend[0] = _log_share(trend)
        row.trend[1] = row.trend[0] * current_trend
        for at in range(len(LINK_SCALES)):
            count = row.next_count[at]
            row.next_share[at] = _log_share((count + _PRIOR * trend) / (departures[at] + _PRIOR))
            row.next_count[at] = _log_count(count)
        row.after_previous[0] = _log_count(200 * row.after_previous[0])
        row.after_previous[1] = _log_count(row.after_previous[1] / (trend + float32(1e-3)))
        for at in range(len(row.co_read_lift)):
            row.co_read_lift[at] = _log_count(row.co_read_lift[at] / (trend + float32(1e-3)))
        for at in range(len(row.co_read)):
            row.co_read[at] = _log_count(100 * row.co_read[at] / np.sqrt(article.views[-1] * factors[-1] + 2))
        for at, scale in enumerate(CONTEXT_SCALES):
            share = article.views[scale] * factors[scale] / (site.views[scale] + few)
            for field, slot in enumerate(slots):
                seen, expected = article.contexts[at, slot] * factors[scale], site.contexts[at, slot] * share
                row.context_lift[at * len(CONTEXT_SLOTS) + field] = log2((seen + some) / (expected + some))


@inlined
def _trend(article: Record, site: Record, factors: Array) -> float32:
    """The article's share of views, over several half-lives."""
    share = float32(1e-4)
    for scale in range(1, TIMESCALES):
        share += article.views[scale] * factors[scale] / (site.views[scale] + _PRIOR) * _TREND[scale]
    return share


@inlined
def _click_features(rows: Array, candidates: Array, site: Record) -> None:
    """Clicks, over those that the average article would have had in the same slots."""
    if not site.exposure[-1]:
        return
    factors = np.empty(TIMESCALES, float32)
    for place in range(len(rows)):
        article = candidates[place]
        decay_factors(site.stamp - article.stamp, factors)
        for at, scale in enumerate(CLICK_SCALES):
            expected = article.exposure[at] * factors[scale] * site.clicks[at] / (site.exposure[at] + 1)
            lift = (article.clicks[at] * factors[scale] + _CLICK_PRIOR) / (expected + _CLICK_PRIOR)
            rows[place].click_lift[at] = min(max(log2(lift), -3), 3)


@inlined
def _embedding_features(
    rows: Array, candidates: Array, site: Record, read: Array, visit: int, contexts: Array, slots: Array
) -> None:
    parts = embeddings.reader_vectors(read, np.arange(len(read)), visit, contexts, slots)
    reader, audience = np.empty(DIMENSIONS, float32), np.empty(DIMENSIONS, float32)
    for at in range(DIMENSIONS):
        reader[at] = parts[embeddings.THIS_VISIT, at] + parts[embeddings.EARLIER, at] - site.audience[at]
    current = read[0].as_candidate
    reader_norm, current_norm = _norm(reader), _norm(current)
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        for part in range(len(parts)):
            row.affinity[part] = dot(parts[part], article.as_candidate)
        for at in range(len(audience)):
            audience[at] = article.audience[at] - site.audience[at]
        audience_norm, candidate_norm = _norm(audience), _norm(article.as_candidate)
        row.similarity[0] = 2 * dot(reader, audience) / (reader_norm * audience_norm)
        row.similarity[1] = 2 * dot(current, article.as_candidate) / (current_norm * candidate_norm)
        row.similarity[2] = candidate_norm / 2


@inlined
def _norm(vector: Array) -> float32:
    return float32(np.sqrt(dot(vector, vector) + float32(0.02)))


@inlined
def _time_features(
    rows: Array,
    candidates: Array,
    site: Record,
    read: Array,
    times: Array,
    visit: int,
    links: Record,
    slots: Array,
) -> None:
    current, length, now = read[0], len(read), times[0]
    usual_age = usual_total = float32(0)
    for back in range(length):
        if read[back].key:
            usual_age += _log_duration(max(times[back] - read[back].born, 0)) / float32(length)
            usual_total += _log_count(read[back].total) / float32(length)
    born, viewed = (current.born, current.viewed) if current.total else (current.born or now, site.stamp)
    request_level = (
        log2(length) / 2 - 1.0,
        log2(visit) - 1.0,
        usual_age - 3.0,
        usual_total - 4.0,
        _log_count(links.totals[NEXT, 1]) - 2.0,
        _log_duration(now - born) - 3.0,
        log2((current.onward[2] + 0.1) / (current.views[2] + 0.2) + 0.05) + 1.0,
        log2((site.contexts[-1, slots[-1]] + 1.0) / (site.views[CONTEXT_SCALES[-1]] + 1.0)) / 2 + 1.0,
    )
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        row.age[0] = _log_duration(now - article.born) - 3
        row.age[1] = row.age[0] * request_level[0]
        row.from_current[0] = abs(_log_duration(born - article.born)) - 3
        row.from_current[1] = abs(_log_duration(viewed - article.viewed)) if article.total else 0
        if visit < length:
            row.since_last_visit[0] = _log_duration(times[visit] - article.born) / 2
        for at in range(len(row.lengths_read)):
            row.lengths_read[at] = article.lengths_read[at] - site.lengths_read[at] if article.total else 0
        for at, value in enumerate(request_level):
            row.request_level[at] = value


@inlined
def _content_features(rows: Array, candidates: Array, read: Array) -> None:
    has_terms = False
    for back in range(len(read)):
        for kind in range(len(TERM_STARTS) - 1):
            has_terms |= read[back].weights[TERM_STARTS[kind]] > 0
    if not has_terms:
        return
    # Only the reader's own terms get a row of the profile, or clearing it would empty the CPU's cache.
    profile_rows = np.zeros(TERM_HASHES, np.uint16)
    profile = np.zeros((len(read) * TERM_STARTS[-1] + 1, 2), float32)
    for back in range(len(read)):
        article = read[back]
        for at in range(TERM_STARTS[-1]):
            term = article.terms[at]
            profile_rows[term] = profile_rows[term] or back * TERM_STARTS[-1] + at + 1
            profile[profile_rows[term], min(back, 1)] += article.weights[at]
    for place in range(len(rows)):
        row, article = rows[place], candidates[place]
        for kind in range(len(TERM_STARTS) - 1):
            current = history = float32(0)
            for at in range(TERM_STARTS[kind], TERM_STARTS[kind + 1]):
                line = profile_rows[article.terms[at]]
                current += article.weights[at] * profile[line, 0]
                history += article.weights[at] * profile[line, 1]
            row.like_current[kind] = _log_count(30 * current)
            row.like_history[kind] = _log_count(100 * history / len(read))
