from collections import Counter

import pytest
from scipy.stats import chi2_contingency, chisquare

from readnext.errors import UserError
from readnext.experiments.phases import Phase, Split, Variant

TWO = [Variant("a", "popular"), Variant("b", "ring")]


def test_assignment_never_changes():
    """The tenths come from `printf p:first:1:READER | b2sum -l 64`."""
    split = Split(Phase("p").start("first", [Variant(str(n), "ring") for n in range(10)]))
    readers = [*"12345678", "9007199254740993", "web:ü"]
    assert list(map(split.assign, readers)) == [9, 3, 0, 4, 4, 1, 4, 5, 2, 6]


def test_readers_follow_the_weights_and_each_experiment_assigns_them_afresh():
    first = Phase("p").start("x", [*TWO, Variant("c", "ring", 0), Variant("d", "ring", 8)])
    splits = Split(first), Split(first.stop().start("x", TWO))
    pairs = Counter(
        (splits[0].assign(str(reader)), splits[1].assign(str(reader))) for reader in range(50_000)
    )
    table = [[pairs[old, new] for new in (0, 1)] for old in (0, 1, 3)]
    assert chisquare(list(map(sum, table)), [5000, 5000, 40_000]).pvalue > 0.01
    assert chi2_contingency(table).pvalue > 0.01


def test_a_wider_rollout_takes_no_reader_back():
    narrow = Phase("p").start("x", TWO).reweight({"a": 9})
    before, after = Split(narrow), Split(narrow.reweight({"a": 1}))
    assert all(before.assign(str(reader)) <= after.assign(str(reader)) for reader in range(2000))


def test_a_promotion_outlasts_later_experiments_until_a_reset():
    promoted = Phase("p").start("x", TWO).promote("b")
    stopped = promoted.start("y", TWO).stop()
    assert (promoted.recommenders, stopped.recommenders, stopped.number) == (["ring"], ["ring"], 4)
    assert stopped.reset().recommenders == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p.start("x", TWO[:1]), "between 2 and 10"),
        (lambda p: p.start("<b>", TWO), "cannot name the experiment"),
        (lambda p: p.start("x", TWO + TWO), "two variants are named 'a'"),
        (lambda p: p.start("x", TWO, floor=0.6), "floor"),
        (lambda p: p.start("x", TWO, floor=float("nan")), "floor"),
        (lambda p: p.start("x", TWO, horizon=0), "readers"),
        (lambda p: p.start("x", TWO).start("y", TWO), "still running"),
        (lambda p: p.start("x", TWO).reweight({"a": float("nan")}), "weight of 'a'"),
        (lambda p: p.start("x", TWO).reweight({"a": -1}), "weight of 'a'"),
        (lambda p: p.start("x", TWO).reweight({"a": 0}), "promote"),
        (lambda p: p.start("x", TWO).promote("c"), "unknown variant 'c'"),
        (lambda p: p.stop(), "no experiment"),
        (lambda p: p.reset(), "already"),
    ],
)
def test_a_bad_change_is_refused_by_cause(change, cause):
    with pytest.raises(UserError, match=cause):
        change(Phase("p"))
