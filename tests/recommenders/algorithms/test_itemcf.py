from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request, View
from readnext.recommenders import registry
from readnext.recommenders.algorithms import itemcf
from readnext.recommenders.base import Publisher


def similarity(measure, both, first, second, readers):
    return measure(*np.array([[both], [first], [second]], float), readers)[0]


def test_both_similarities_match_values_worked_by_hand():
    assert similarity(itemcf.tanimoto, 2, 3, 4, 10) == 2 / 5
    # The table is [[2, 1], [2, 5]], where chance would give [[1.2, 1.8], [2.8, 4.2]].
    ratio = 2 * (2 * log(2 / 1.2) + log(1 / 1.8) + 2 * log(2 / 2.8) + 5 * log(5 / 4.2))
    assert similarity(itemcf.log_likelihood, 2, 3, 4, 10) == pytest.approx(ratio / (1 + ratio))
    assert similarity(itemcf.log_likelihood, 3, 3, 3, 3) == pytest.approx(0)


@given(st.integers(1, 9999), st.integers(0, 9999), st.integers(0, 9999), st.integers(1, 99999))
def test_the_log_likelihood_agrees_with_scipys_g_test(both, first, second, neither):
    table = [[both, first], [second, neither]]
    ratio = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    ours = similarity(itemcf.log_likelihood, both, both + first, both + second, np.sum(table))
    assert ours == pytest.approx(ratio / (1 + ratio), abs=1e-6)


@given(st.lists(st.sets(st.sampled_from("abcdefg")).map(sorted), max_size=12))
def test_neighbours_are_those_that_set_arithmetic_finds(read):
    readers = {a: {n for n, articles in enumerate(read) if a in articles} for a in "abcdefg"}
    found = itemcf.neighbours(read, "tanimoto", set("abcdef"))
    for article, own in readers.items():
        others = [other for other in "abcdef" if other != article and own & readers[other]]
        score = {other: len(own & readers[other]) / len(own | readers[other]) for other in others}
        assert [score[other] for other in found.get(article, [])] == sorted(score.values(), reverse=True)


def test_a_large_catalogue_is_built_in_parts_that_line_up():
    read = [[f"a{n}", f"b{n}"] for n in range(700)]
    found = itemcf.neighbours(read, "llr", {article for pair in read for article in pair})
    assert all(found[a] == [b] and found[b] == [a] for a, b in read)


@pytest.mark.parametrize("name", ["itemcf-tanimoto", "itemcf-llr"])
def test_each_full_batch_replaces_the_last_and_the_ring_fills_up(name):
    spec = f"{name}:batch_size=4"
    site = OfflineSite(Publisher("1"), {spec: registry.chain_for(spec)})

    def own_after(*messages):
        for message in messages:
            site.add(message)
        site.publish()
        slots = site.ask(Request("1", 1, article="a"), spec)
        assert "ring" in slots.filled_by
        return [article for article, filler in zip(*slots[:2], strict=True) if filler == spec]

    def views(*pairs):
        return [View("1", 1, reader=reader.strip("?") or None, article=article) for reader, article in pairs]

    assert own_after(*views("1a", "1b", "?a")) == []
    assert own_after(*views("?c")) == ["b"]  # unknown readers link nothing
    assert own_after(*views("2a", "2d", "2e")) == ["b"]
    assert own_after(Article("1", 1, id="e", withdrawn=True), *views("3f")) == ["d"]
    assert own_after(*views("4x", "4y", "5x", "5y")) == []
