import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import SECOND
from readnext.recommenders.text.inverted_index import InvertedIndex, best_rows
from tests.recommenders.harness import Harness

vectors = st.dictionaries(st.sampled_from("abcde"), st.integers(-5, 5).map(float))


@given(st.lists(vectors), vectors)
def test_the_inverted_index_gives_each_rows_dot_product(rows, vector):
    index = InvertedIndex()
    for row in rows:
        index.add(row.items())
    assert index.dot(vector).tolist() == [sum(row.get(t, 0) * w for t, w in vector.items()) for row in rows]


@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 2.0, 3.5])), st.integers(1, 6))
def test_the_best_rows_are_those_that_a_stable_sort_puts_first(scores, length):
    allowed = [row for row, score in enumerate(scores) if score > -np.inf]
    assert best_rows(np.array(scores), length) == sorted(allowed, key=lambda row: -scores[row])[:length]


@pytest.mark.parametrize("name", ["lm-filter", "cold-start"])
def test_a_pool_keeps_the_latest_articles_and_no_lists_for_the_rest(name):
    harness = Harness(name)
    harness.model.pool.capacity = 20
    for number in range(200):
        harness.now += SECOND
        harness.write(str(number), f"word{number} word{number + 1}")
        harness.write("0", f"edited {number}")
        harness.site.publish()
        assert len(harness.model.pool.ids) <= 25
        assert harness.model.pool._words.keys() <= harness.model.pool.rows.keys()
    assert harness.model.pool.words(harness.site.learner.catalogue.entries["0"]) == ["edit", "199"]
    assert {"0", *map(str, range(182, 200))} <= harness.model.pool.rows.keys()
    assert len(harness.site.state.models[name]) < 35
