"""On simulated readers. `pytest -s` shows the figures."""

import numpy as np
import pytest
from msgspec import structs

from readnext.analytics.address_quota import MAX_CLICKS, MAX_READER_CLICKS, MAX_READERS
from readnext.analytics.address_quota import MAX_REQUESTS as DAILY_REQUESTS
from readnext.experiments.phases import Phase, Variant
from readnext.experiments.verdict import MAX_REQUESTS, Moments, judge, lift, split_p

LOOKS = 30
RUNS = 1000


def phase_of(*names, **options):
    return Phase("p").start("test", [Variant(name, "popular") for name in names], **options)


def summed(requests, clicks, max_clicks=np.inf):
    d = np.minimum(requests, MAX_REQUESTS)
    m = np.minimum(clicks * d / np.maximum(requests, 1), max_clicks)
    return Moments((d > 0).sum(), d.sum(), m.sum(), d @ d, m @ m, d @ m, (requests > MAX_REQUESTS).sum())


def daily_verdicts(random, factors, readers=4000):
    """Readers differ in how much they read and click, and come back. Five make half of all requests."""
    activity = random.lognormal(-2, 1.2, readers)
    activity[:5] = activity.sum() / 5
    variant = random.integers(len(factors), size=readers)
    ctr = random.beta(1, 19, readers) * np.take(factors, variant)
    ctr[:2] = 0, 0.5  # a crawler, and an addict
    new = random.poisson(activity, (LOOKS, readers))
    requests, clicks = new.cumsum(0), random.binomial(new, np.minimum(ctr, 1)).cumsum(0)
    phase, members = (
        phase_of(*"ABC"[: len(factors)]),
        [np.flatnonzero(variant == at) for at in range(len(factors))],
    )
    return [
        judge(phase, [summed(requests[day, own], clicks[day, own]) for own in members])
        for day in range(LOOKS)
    ]


def test_the_simulation_sums_as_the_product_does():
    requests, clicks = np.array([0, 1, 7, 100, 5000]), np.array([0, 1, 2, 3, 400])
    one_by_one = np.sum([Moments.of_reader(*pair) for pair in zip(requests, clicks, strict=True)], 0)
    assert summed(requests, clicks) == pytest.approx(one_by_one)


@pytest.mark.parametrize(("factors", "runs"), [((1, 1), RUNS), ((1, 1, 1), RUNS // 5)])
def test_identical_variants_seldom_get_a_winner_however_often_one_looks(factors, runs):
    random = np.random.default_rng(1)
    tests = [daily_verdicts(random, factors) for _ in range(runs)]
    wrong = sum(any(verdict.winner for verdict in verdicts) for verdicts in tests)
    print(f"{len(factors)} variants: {wrong} of {runs} tests ever named a winner")
    assert wrong <= 0.05 * runs
    assert sum(verdicts[-1].kind == "open" for verdicts in tests) > 0.9 * runs


def test_a_planted_lift_of_a_fifth_is_found():
    random = np.random.default_rng(2)
    tests = [daily_verdicts(random, (1, 1.2), readers=20_000) for _ in range(40)]
    found = sum(verdicts[-1].winner == "B" for verdicts in tests)
    print(f"The lift was found in {found} of {len(tests)} tests")
    assert found >= 36
    assert not any(verdict.winner == "A" for verdicts in tests for verdict in verdicts)
    assert np.mean([verdicts[-1].lifts["B"].estimate for verdicts in tests]) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("control", "other", "horizon", "alpha", "expected"),
    [
        (
            (2500, 10100, 505, 92000, 690, 4700),
            (2480, 9900, 610, 88000, 905, 5600),
            5000,
            0.05,
            (0.232323232323, 0.019376301574, 0.445270163072),
        ),
        (
            (120, 700, 41, 9100, 55, 420),
            (150, 810, 34, 9900, 46, 300),
            5000,
            0.05,
            (-0.283348389039, -1.060162866622, 0.493466088543),
        ),
        (
            (900000, 5400000, 54000, 81000000, 70000, 830000),
            (100000, 610000, 6300, 9300000, 8400, 97000),
            200000,
            0.025,
            (0.032786885246, -0.017625529809, 0.083199300301),
        ),
    ],
)
def test_intervals_agree_with_gbstats(control, other, horizon, alpha, expected):
    """The values are those of SequentialTwoSidedTTest on RatioStatistics, in gbstats 0.8.0."""
    assert lift(Moments(*control), Moments(*other), horizon, alpha) == pytest.approx(expected, abs=1e-11)


def test_the_check_of_the_split_agrees_with_gbstats():
    found = split_p([0.5, 0.5], [5100, 4900]), split_p([0.7, 0.2, 0.1], [700, 180, 120])
    assert found == pytest.approx((0.04550026389635857, 0.04978706836786397))


def once_each(readers, clicks):
    return Moments(readers, readers, clicks, readers, clicks, clicks)


def test_a_clear_winner_is_withheld_if_the_phase_cannot_be_trusted():
    fair = [once_each(5000, 250), once_each(5000, 500)]
    assert judge(phase_of("A", "B"), fair).headline == "B beats A"
    assert judge(phase_of("A", "B"), fair[::-1]).headline == "A beats B"
    for verdict, cause in (
        (judge(phase_of("A", "B"), [fair[0], once_each(5400, 540)]), "the split is off"),
        (judge(phase_of("A", "B"), fair, mixed=150), "readers are mixed"),
        (judge(phase_of("A", "B", floor=0.05), fair), "bandit"),
        (judge(phase_of("A", "B"), [once_each(50, 0), once_each(50, 50)]), "Too early"),
        (judge(phase_of("A", "B"), [Moments(), Moments()]), "Too early"),
    ):
        assert cause in verdict.headline
        assert (verdict.winner, verdict.lifts) == (None, {})


def test_a_variant_that_earns_next_to_nothing_loses():
    good, dead = once_each(5000, 250), once_each(5000, 0)
    assert judge(phase_of("A", "B"), [good, dead]).winner == "A"
    assert judge(phase_of("A", "B"), [dead, good]).winner == "B"
    assert judge(phase_of("A", "B", "C"), [good, dead, once_each(5000, 100)]).winner == "A"
    undecided = judge(phase_of("A", "B", "C"), [good, dead, good])
    assert (undecided.kind, "B earned far fewer clicks" in undecided.reason) == ("open", True)
    assert judge(phase_of("A", "B"), [once_each(5000, 30), once_each(5000, 15)]).kind == "early"


def test_rare_clicks_and_an_uneven_split_seldom_give_a_false_winner():
    random, phase, wrong = np.random.default_rng(5), phase_of("A", "B").reweight({"A": 9}), 0
    new = np.array([2700, 300])
    for _ in range(RUNS):
        clicks = random.binomial(new, 0.005, (LOOKS, 2)).cumsum(0).tolist()
        days = ([*map(once_each, (day * new).tolist(), own)] for day, own in enumerate(clicks, 1))
        wrong += any(judge(phase, moments).winner for moments in days)
    print(f"Split 90 to 10: {wrong} of {RUNS} tests ever named a winner")
    assert wrong <= 0.05 * RUNS


def test_an_ended_phase_promises_no_more():
    ended = structs.replace(phase_of("A", "B"), opened=1, ended=2)
    assert judge(ended, [once_each(5000, 250)] * 2).headline == "No clear winner"
    assert judge(ended, [Moments()] * 2).headline == "It ended too early to tell"


def test_a_variant_without_weight_is_left_out():
    phase = phase_of("A", "B", "C").reweight({"A": 0})
    assert judge(phase, [Moments(), once_each(5000, 250), once_each(5000, 500)]).headline == "C beats B"


def forged_verdicts(random, plan, readers):
    """Two identical variants. Each day, one address spends its allowance on the readers of `plan`."""
    variant = np.r_[random.integers(2, size=readers), [each[0] for each in plan]]
    new = random.poisson(random.lognormal(-2, 1.2, readers), (LOOKS, readers))
    clicked = random.binomial(new, random.beta(1, 19, readers))
    requests, clicks = (
        np.c_[honest, np.tile([each[column] for each in plan], (LOOKS, 1))].cumsum(0)
        for column, honest in ((1, new), (2, clicked))
    )
    phase, members = phase_of("A", "B"), [np.flatnonzero(variant == at) for at in range(2)]
    return [
        judge(phase, [summed(requests[day, own], clicks[day, own], MAX_READER_CLICKS) for own in members])
        for day in range(LOOKS)
    ]


FORGERIES = {  # each reader's variant, and requests and clicks a day
    "every click": [(1, 1, MAX_CLICKS // MAX_READERS)] * MAX_READERS,
    "a few clicks": [(1, 4, 1)] * MAX_READERS,
    "no click": [(0, DAILY_REQUESTS // MAX_READERS, 0)] * MAX_READERS,
    "both": [(0, 25, 0), *[(1, 4, 2)] * (MAX_READERS - 1)],
}


@pytest.mark.parametrize("readers", [600, 4000])
@pytest.mark.parametrize("forgery", FORGERIES)
def test_an_address_that_knows_its_variants_forges_no_winner_in_a_month(forgery, readers):
    random = np.random.default_rng(5)
    tests = [forged_verdicts(random, FORGERIES[forgery], readers) for _ in range(100)]
    wrong = sum(any(verdict.winner for verdict in verdicts) for verdicts in tests)
    early = sum(verdicts[-1].kind == "early" for verdicts in tests)
    print(f"{forgery}, {readers} readers: {wrong} of 100 ever named a winner, and {early} ended too early")
    assert wrong <= 5
    assert readers < 4000 or not early
