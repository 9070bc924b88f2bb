from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext import packing
from readnext.recommenders.algorithms.rectree import tree
from readnext.recommenders.algorithms.rectree.votes import Topics
from tests.recommenders.harness import Harness


def test_votes_follow_chans_formula():
    topics = Topics([4, 10, 3], {}, {"a": 0, "b": 0}, {"c": 1})
    interests = np.array([2 * (1 + 0.25 + 2 / 4), 1 * (1 + 1 + 1 / 10), 0])
    assert topics.vote({"a": 100, "b": 125, "c": 200}) == pytest.approx(10 * interests / interests.max())
    assert topics.vote({"a": 100, "unknown": 200}) is None


@given(st.integers(0, 4), st.integers(16, 200), st.integers(0, 1000))
def test_placing_readers_from_the_published_tree_fills_its_leaves_evenly(depth, readers, seed):
    votes = np.random.default_rng(seed).random((readers, 6)) * 10
    published = tree.Tree(*packing.unpack_list(packing.pack(tree.build(votes, depth))))
    leaves = np.array([tree.place(row, published) for row in votes])
    sizes = Counter(leaves.tolist())
    assert len(sizes) == 2**depth
    assert max(sizes.values()) - min(sizes.values()) <= 1
    for leaf in sizes:
        assert published.profiles[2**depth - 1 + leaf] == pytest.approx(votes[leaves == leaf].mean(0))


def test_readers_who_all_vote_alike_still_make_a_tree():
    votes = np.ones((40, 3))
    assert tree.predict(votes[0], tree.build(votes, 2)) == pytest.approx([1, 1, 1])


def test_a_vote_is_predicted_for_a_topic_that_the_reader_never_saw():
    built = tree.build(np.array([[10.0, 8, 0, 0], [0, 0, 10, 8]] * 20), 1)
    assert tree.predict(np.array([10.0, 0, 0, 0]), built) == pytest.approx([10, 8, 0, 0], abs=1e-6)


@pytest.mark.parametrize("has_categories", [True, False])
def test_a_clique_is_offered_the_fresh_article_that_it_reads(has_categories):
    harness, random = Harness("rectree:depth=1,topics=4"), Random(0)

    def read(reader, article):
        harness.view(article, reader=reader, categories=(article[0],) if has_categories else ())

    for number in range(120):
        for article in random.sample(range(6), 3):
            read(f"{'ab'[number % 2]}{number}", f"{'ab'[number % 2]}{article}")
    harness.site.publish()
    for number in range(40):
        read(f"{'ab'[number % 2]}{number}", f"{'ab'[number % 2]}-fresh")
    for reader, other in ("a100", "b"), ("b101", "a"):
        offered = harness.ask(None, 4, reader=reader)
        assert f"{reader[0]}-fresh" in offered
        assert not any(article.startswith(other) for article in offered)
    assert bool(harness.model.topics.categories) == has_categories
    assert harness.model.topics.of("a-fresh") in {harness.model.topics.of(f"a{n}") for n in range(6)}
    assert b"a100" not in packing.pack(harness.site.state.models[harness.spec])
