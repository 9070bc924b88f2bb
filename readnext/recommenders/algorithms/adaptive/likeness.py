"""The features that compare a candidate's text with what the reader has read."""

import numpy as np
from numpy import float32

from readnext.recommenders.algorithms.adaptive.records import (
    MEANING_DIMENSIONS,
    MEANING_LENGTH,
    TERM_HASHES,
    TERM_STARTS,
    Array,
    dot,
    inlined,
    log_count,
)


@inlined
def by_terms(rows: Array, places: Array, articles: Array, read: Array) -> None:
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
    for number in range(len(rows)):
        row, article = rows[number], articles[places[number]]
        for kind in range(len(TERM_STARTS) - 1):
            current = history = float32(0)
            for at in range(TERM_STARTS[kind], TERM_STARTS[kind + 1]):
                line = profile_rows[article.terms[at]]
                current += article.weights[at] * profile[line, 0]
                history += article.weights[at] * profile[line, 1]
            row.like_current[kind] = log_count(30 * current)
            row.like_history[kind] = log_count(100 * history / len(read))


@inlined
def by_meaning(rows: Array, places: Array, articles: Array, read: Array) -> None:
    """The cosines of sentence embeddings: with the current article's, and with the sum of the others'."""
    profile = np.zeros((2, MEANING_DIMENSIONS), float32)
    for back in range(len(read)):
        meaning, own = read[back].meaning, profile[min(back, 1)]
        for at in range(len(own)):
            own[at] += float32(meaning[at])
    for part in range(len(profile)):
        square = dot(profile[part], profile[part])
        if square > 0:
            scale = float32(4 / MEANING_LENGTH) / np.sqrt(square)
            for number in range(len(rows)):
                rows[number].meaning[part] = scale * dot(profile[part], articles[places[number]].meaning)
