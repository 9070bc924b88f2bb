"""Every feature of a candidate, defined once for training, serving and evaluation.

Each is scaled to lie near zero and to vary by about one. None is a gap between views or an id's order.
"""

from array import array

import numpy as np
from numpy import float32

from readnext.catalogue.history import VISIT
from readnext.durations import MINUTE
from readnext.recommenders.algorithms.adaptive import embeddings, likeness
from readnext.recommenders.algorithms.adaptive.records import (
    ARTICLE,
    CLICK_SCALES,
    CO_READ,
    CONTEXT_SCALES,
    CONTEXT_SLOTS,
    DIMENSIONS,
    LINK_SCALES,
    LINKS,
    MAX_ARTICLES,
    MAX_LINKS,
    NEXT,
    TIMESCALES,
    Array,
    Record,
    compiled,
    decay_factors,
    dot,
    inlined,
    log2,
    log_count,
)

GROUPS = {
    "popularity": {"views": 4, "onward": 4, "trend": 2, "total": 2, "lifetime": 3, "saturation": 1},
    "read-next": {"next_share": 3, "next_count": 2, "after_previous": 1},
    "co-reading": {"co_read": 2, "co_read_lift": 2, "history_lift": 1},
    "context": {"context_lift": 6},
    "taste": {"affinity": 4, "similarity": 3},
    "content": {"like_current": 3, "like_history": 3, "meaning": 2},
    "age": {"age": 2, "since_last_visit": 1, "from_current": 2},
    "clicks": {"click_lift": len(CLICK_SCALES)},
    "reader": {"lengths_read": 2, "request_level": 7},
}
"""The widths of the features, by group and name."""

FEATURES = np.dtype([(name, float32, (width,)) for group in GROUPS.values() for name, width in group.items()])
WIDTH = FEATURES.itemsize // 4
GROUP_OF = np.array([group for group, widths in GROUPS.items() for _ in range(sum(widths.values()))])
"""By column."""

SUMMARY = np.dtype(
    [
        ("trend", float32),
        ("root_of_views", float32),
        ("factors", float32, len(CONTEXT_SCALES)),  # by which its counts in each context have decayed
        ("shares", float32, len(CONTEXT_SCALES)),  # of all views
        ("audience", float32, DIMENSIONS),  # less the site's, and of about unit length
        ("norm", float32),  # of its embedding as a candidate
    ]
)
"""What `compute` needs of an article besides its record, and is the same for every reader."""

_VIEW_SCALES = (0, 2, 3, 4)
"""The trend stands for the one left out."""
_TREND = np.array([0, 0.75, 0.19, 0.05, 0.01], float32)
"""How much each half-life counts in what is trending."""
_PRIOR = float32(8)
"""The pseudo-count of the current article's readers who go on to whatever is trending."""
_FEW, _SOME = float32(0.1), float32(0.7)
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
def summarise(sites: Array, articles: Array, rows: Array, summaries: Array) -> None:
    """Fills in the features that depend on no reader, once for each publication. `rows` are of FEATURES."""
    site, factors = sites[0], np.empty(TIMESCALES, float32)
    rows.view(float32)[:] = 0
    for at in range(len(articles)):
        row, article, summary = rows[at], articles[at], summaries[at]
        decay_factors(site.stamp - article.stamp, factors)
        _popularity_features(row, summary, article, site, factors)
        _click_features(row, article, site, factors)
        _audience_features(row, summary, article, site)


@compiled
def compute(
    matrix: Array,
    places: "array[int]",
    sites: Array,
    articles: Array,
    summarised: Array,
    summaries: Array,
    contexts: Array,
    slots: Array,
    records_read: bytes,
    links_read: bytes,
    times_read: "array[int]",
) -> None:
    """Fills `matrix` with a row for each candidate, from its place in the three tables of `summarise`.

    The last three arguments are the reader's, latest first.
    """
    read, links = np.frombuffer(records_read, ARTICLE), np.frombuffer(links_read, LINKS)
    times, chosen = np.frombuffer(times_read, np.int64), np.frombuffer(places, np.uint16)
    site, rows, visit = sites[0], matrix.reshape(-1).view(FEATURES), visit_length(times)
    for at in range(len(rows)):
        rows[at] = summarised[chosen[at]]
    _link_counts(rows, chosen, articles, links, visit, site.stamp)
    _count_features(rows, chosen, articles, summaries, site, read[0], links[0], slots)
    _history_lift(rows, chosen, articles, site, links)
    _embedding_features(rows, chosen, articles, summaries, site, read, visit, contexts, slots)
    _time_features(rows, chosen, articles, site, read, times, visit, links[0], slots)
    likeness.by_terms(rows, chosen, articles, read)
    likeness.by_meaning(rows, chosen, articles, read)


@inlined
def _log_share(part: float32) -> float32:
    return (log2(part) + float32(8)) / float32(3)


@inlined
def _log_duration(duration: int) -> float32:
    return float32(np.sign(duration)) * log_count(float32(abs(duration) / (5 * MINUTE)))


@inlined
def _link_counts(rows: Array, places: Array, articles: Array, links: Array, visit: int, now: int) -> None:
    """Leaves the bare counts of links from the reader's articles, for `_count_features` to finish."""
    numbers, factors = np.zeros(MAX_ARTICLES, np.uint8), np.empty(TIMESCALES, float32)
    for number in range(len(rows)):
        numbers[articles[places[number]].key % MAX_ARTICLES] = number
    for back in range(len(links)):
        source = links[back]
        decay_factors(now - source.stamp, factors)
        for kind in range(NEXT if back < min(visit, 2) else CO_READ, CO_READ + 1):
            for link in range(MAX_LINKS):
                key = source["keys"][kind, link]
                number = numbers[key % MAX_ARTICLES]
                if articles[places[number]].key != key:
                    continue
                row = rows[number]
                for at, scale in enumerate(LINK_SCALES):
                    count = source.counts[kind, at, link] * factors[scale]
                    total = source.totals[kind, at] * factors[scale]
                    if kind == NEXT and back == 0:
                        row.next_share[at] = count
                    elif kind == NEXT and at == 2:
                        row.after_previous[0] = count / (total + float32(3))
                    elif kind == CO_READ and at == 2:
                        row.co_read[min(back, 1)] += count / np.sqrt(total + float32(5))
                        row.history_lift[0] += log2(float32(1) + count)
                        if back < visit:
                            row.co_read_lift[min(back, 1)] += count / (total + float32(10))


@inlined
def _popularity_features(row: Record, summary: Record, article: Record, site: Record, factors: Array) -> None:
    for at, scale in enumerate(_VIEW_SCALES):
        views = article.views[scale] * factors[scale]
        row.views[at] = _log_share((views + _FEW) / (site.views[scale] + _SOME))
    for at, scale in enumerate(LINK_SCALES):
        onward = article.onward[scale] * factors[scale]
        row.onward[at] = _log_share((onward + _FEW) / (site.onward[scale] + _SOME))
    row.onward[3] = 4 * (article.onward[-1] + float32(0.6)) / (article.views[-1] + 1) - 2
    _lifetime(row.lifetime, article, site)
    row.total[0] = log_count(article.total) - 3
    row.total[1] = article.total <= 1
    row.saturation[0] = 4 * article.saturation * factors[2] / (site.onward[2] + 5)
    summary.trend = _trend(article, site, factors)
    row.trend[0] = _log_share(summary.trend)
    summary.root_of_views = np.sqrt(article.views[-1] * factors[-1] + 2)
    for at, scale in enumerate(CONTEXT_SCALES):
        summary.factors[at] = factors[scale]
        summary.shares[at] = article.views[scale] * factors[scale] / (site.views[scale] + _FEW)


@inlined
def _count_features(
    rows: Array,
    places: Array,
    articles: Array,
    summaries: Array,
    site: Record,
    current: Record,
    links: Record,
    slots: Array,
) -> None:
    factors, departures = np.empty(TIMESCALES, float32), np.empty(len(LINK_SCALES), float32)
    decay_factors(site.stamp - links.stamp, factors)
    for at, scale in enumerate(LINK_SCALES):
        departures[at] = links.totals[NEXT, at] * factors[scale]
    decay_factors(site.stamp - current.stamp, factors)
    current_trend = _log_share(_trend(current, site, factors) + float32(0.003))
    for number in range(len(rows)):
        row, article, summary = rows[number], articles[places[number]], summaries[places[number]]
        trend = summary.trend
        row.trend[1] = row.trend[0] * current_trend
        row.next_count[0], row.next_count[1] = log_count(row.next_share[0]), log_count(row.next_share[2])
        for at in range(len(LINK_SCALES)):
            row.next_share[at] = _log_share((row.next_share[at] + _PRIOR * trend) / (departures[at] + _PRIOR))
        row.after_previous[0] = log_count(row.after_previous[0] / (trend + float32(1e-3)))
        for at in range(len(row.co_read_lift)):
            row.co_read_lift[at] = log_count(row.co_read_lift[at] / (trend + float32(1e-3)))
        for at in range(len(row.co_read)):
            row.co_read[at] = log_count(float32(100) * row.co_read[at] / summary.root_of_views)
        for at in range(len(CONTEXT_SCALES)):
            for field in range(len(CONTEXT_SLOTS)):
                seen = article.contexts[at, slots[field]] * summary.factors[at]
                expected = site.contexts[at, slots[field]] * summary.shares[at]
                row.context_lift[at * len(CONTEXT_SLOTS) + field] = log2((seen + _SOME) / (expected + _SOME))


@inlined
def _lifetime(features: Array, article: Record, site: Record) -> None:
    """Its share of views since its first, how long ago that was, and the views overdue since its latest."""
    views = max(article.total, float32(1)) - float32(0.7)  # the first only shows that it exists
    age = float32(max(site.last_view - article.first_view, 0)) + float32(25)
    idle = float32(max(site.last_view - article.last_view, 0))
    features[0] = _log_share(views / age)
    features[1] = log_count(age) - float32(5)
    features[2] = log_count(idle * views / (float32(article.last_view - article.first_view) + float32(30)))


@inlined
def _history_lift(rows: Array, places: Array, articles: Array, site: Record, links: Array) -> None:
    """Co-reads with all the reader's articles, over those expected by chance. Too few count against it."""
    typical, length = float32(0), float32(len(links))
    for back in range(len(links)):
        typical += np.sqrt(links[back].totals[CO_READ, -1]) / length
    per_view, scale = typical * typical / (site.onward[-1] + float32(5)), float32(0.5) / np.sqrt(length)
    for number in range(len(rows)):
        row = rows[number]
        expected = length * log2(float32(1) + per_view * articles[places[number]].onward[-1])
        row.history_lift[0] = min(max((row.history_lift[0] - expected) * scale, float32(-3)), float32(3))


@inlined
def _trend(article: Record, site: Record, factors: Array) -> float32:
    """The article's share of views, over several half-lives."""
    share = float32(1e-4)
    for scale in range(1, TIMESCALES):
        share += article.views[scale] * factors[scale] / (site.views[scale] + _PRIOR) * _TREND[scale]
    return share


@inlined
def _click_features(row: Record, article: Record, site: Record, factors: Array) -> None:
    """Clicks, over those that the average article would have had in the same slots."""
    if not site.exposure[-1]:
        return
    for at, scale in enumerate(CLICK_SCALES):
        expected = article.exposure[at] * factors[scale] * site.clicks[at] / (site.exposure[at] + 1)
        lift = (article.clicks[at] * factors[scale] + _CLICK_PRIOR) / (expected + _CLICK_PRIOR)
        row.click_lift[at] = min(max(log2(lift), -3), 3)


@inlined
def _audience_features(row: Record, summary: Record, article: Record, site: Record) -> None:
    for at in range(len(row.lengths_read)):
        row.lengths_read[at] = article.lengths_read[at] - site.lengths_read[at] if article.total else 0
    for at in range(DIMENSIONS):
        summary.audience[at] = article.audience[at] - site.audience[at]
    audience_norm, summary.norm = _norm(summary.audience), _norm(article.as_candidate)
    for at in range(DIMENSIONS):
        summary.audience[at] /= audience_norm
    row.similarity[2] = summary.norm / 2


@inlined
def _embedding_features(
    rows: Array,
    places: Array,
    articles: Array,
    summaries: Array,
    site: Record,
    read: Array,
    visit: int,
    contexts: Array,
    slots: Array,
) -> None:
    parts = embeddings.reader_vectors(read, np.arange(len(read)), visit, contexts, slots)
    reader, current = np.empty(DIMENSIONS, float32), read[0].as_candidate
    for at in range(DIMENSIONS):
        reader[at] = parts[embeddings.THIS_VISIT, at] + parts[embeddings.EARLIER, at] - site.audience[at]
    reader_norm, current_norm = _norm(reader) / float32(2), _norm(current) / float32(2)
    for number in range(len(rows)):
        row, article, summary = rows[number], articles[places[number]], summaries[places[number]]
        for part in range(len(row.affinity)):
            row.affinity[part] = dot(parts[part], article.as_candidate)
        row.similarity[0] = dot(reader, summary.audience) / reader_norm
        row.similarity[1] = dot(current, article.as_candidate) / (current_norm * summary.norm)


@inlined
def _norm(vector: Array) -> float32:
    return float32(np.sqrt(dot(vector, vector) + float32(0.02)))


@inlined
def _time_features(
    rows: Array,
    places: Array,
    articles: Array,
    site: Record,
    read: Array,
    times: Array,
    visit: int,
    links: Record,
    slots: Array,
) -> None:
    current, length, now = read[0], len(read), times[0]
    usual_age = float32(0)
    for back in range(length):
        if read[back].key:
            usual_age += _log_duration(max(times[back] - read[back].born, 0)) / float32(length)
    born, viewed = (current.born, current.viewed) if current.total else (current.born or now, site.stamp)
    request_level = (
        log2(length) / 2 - 1.0,
        log2(visit) - 1.0,
        usual_age - 3.0,
        log_count(links.totals[NEXT, 1]) - 2.0,
        _log_duration(now - born) - 3.0,
        log2((current.onward[2] + 0.1) / (current.views[2] + 0.2) + 0.05) + 1.0,
        log2((site.contexts[-1, slots[-1]] + 1.0) / (site.views[CONTEXT_SCALES[-1]] + 1.0)) / 2 + 1.0,
    )
    for number in range(len(rows)):
        row, article = rows[number], articles[places[number]]
        row.age[0] = _log_duration(now - article.born) - 3
        row.age[1] = row.age[0] * request_level[0]
        row.from_current[0] = abs(_log_duration(born - article.born)) - 3
        row.from_current[1] = abs(_log_duration(viewed - article.viewed)) if article.total else 0
        if visit < length:
            row.since_last_visit[0] = _log_duration(times[visit] - article.born) / 2
        for at in range(len(row.request_level)):
            row.request_level[at] = request_level[at]
