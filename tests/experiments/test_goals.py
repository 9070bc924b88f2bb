"""On simulated readers. `pytest -s` shows the figures."""

import numpy as np
import pytest

from readnext.analytics.address_quota import MAX_READERS
from readnext.analytics.outcomes import MAX_SECONDS, MAX_VIEWS, OUTCOMES, READER_GOALS, Activity, Outcome
from readnext.analytics.reports.goal_results import moments_of, with_guardrails
from readnext.errors import UserError
from readnext.experiments.phases import Phase, Variant
from readnext.experiments.sample_size import with_more_readers
from readnext.experiments.verdict import Moments, Verdict, judge

LOOKS = 30
VARIANTS = [Variant("A", "popular"), Variant("B", "popular")]
PHASES = {
    goal: Phase("p").start("x", VARIANTS, goal=goal.replace("conversion", "conversion:paid"))
    for goal in READER_GOALS
}
BEST = np.array([MAX_VIEWS, MAX_SECONDS, 1, 1])


def daily_sums(random, readers, factor=1.0):
    """By day, `OUTCOMES`. Readers join over the month, and differ in how often and how much they read."""
    age = np.arange(LOOKS)[:, None] - random.integers(LOOKS, size=readers)
    rate = factor * random.lognormal(-2.5, 1.2, readers)
    visits = (age == 0) | (age > 0) & (random.random(age.shape) < rate)
    pages = np.zeros(age.shape)
    pages[visits] = 1 + random.poisson((factor * random.lognormal(0, 0.8, readers))[visits.nonzero()[1]])
    views = pages.cumsum(0)
    seconds = views * random.lognormal(3.5, 0.9, readers)
    returned = (visits & (age > 0) & (age <= 7)).cumsum(0) > 0
    converted = views > random.exponential(100 / factor, readers)
    values = np.minimum(views, MAX_VIEWS), np.minimum(seconds, MAX_SECONDS), returned, converted
    return np.transpose(
        [(age >= 0).sum(1), *(power.sum(1) for each in values for power in (each, each * each))]
    )


def winners(*sums):
    """By goal, the winner on each day."""
    days = [[dict(zip(OUTCOMES, own, strict=True)) for own in day] for day in np.stack(sums, 1).tolist()]
    return {
        goal: [judge(phase, [moments_of(goal, own) for own in day]).winner for day in days]
        for goal, phase in PHASES.items()
    }


@pytest.mark.parametrize(("forgers", "runs"), [(0, 400), (MAX_READERS, 100)])
def test_identical_variants_seldom_get_a_winner_on_any_goal(forgers, runs):
    """The forgers are all the readers that one address gets. They do the utmost for B, from the first day."""
    random, forged = np.random.default_rng(1), forgers * np.r_[1, np.c_[BEST, BEST**2].ravel()]
    tests = [winners(daily_sums(random, 2000), daily_sums(random, 2000) + forged) for _ in range(runs)]
    wrong = {goal: sum(any(test[goal]) for test in tests) for goal in PHASES}
    print(f"With {forgers} forged readers, of {runs} tests these ever named a winner: {wrong}")
    assert max(wrong.values()) <= 0.05 * runs


def test_a_planted_effect_is_found_on_every_goal():
    random = np.random.default_rng(2)
    tests = [winners(daily_sums(random, 15_000), daily_sums(random, 15_000, 1.2)) for _ in range(20)]
    found = {goal: sum(test[goal][-1] == "B" for test in tests) for goal in PHASES}
    print(f"Of {len(tests)} tests, these found the effect: {found}")
    assert min(found.values()) >= 18
    assert not any("A" in days for test in tests for days in test.values())


def converted(readers, conversions):
    return Moments(readers, readers, conversions, readers, conversions, conversions)


def test_the_readers_said_to_be_needed_give_a_verdict_four_times_in_five():
    phase, moments = PHASES["conversion"], [converted(2000, 100), converted(2000, 115)]
    verdict = with_more_readers(phase, judge(phase, moments), moments)
    assert f"about {verdict.more_readers:,} more readers" in verdict.reason
    more = verdict.more_readers // 2
    futures = np.random.default_rng(3).binomial(more, [0.05, 0.0575], (1000, 2)) + np.array([100, 115])
    found = sum(
        judge(phase, [converted(2000 + more, n) for n in own]).winner == "B" for own in futures.tolist()
    )
    print(f"With {verdict.more_readers:,} more readers, {found} of 1000 tests had a verdict")
    assert 750 < found < 860


@pytest.mark.parametrize(
    ("sums", "more", "said"),
    [
        ([(500, 5), (500, 10)], 3000, "about 3,000 more readers"),
        ([(500, 0), (500, 10)], None, "conversions from 20 or more."),
        ([(5000, 250), (5000, 250)], None, "over 100 times"),
        ([(5000, 250), (5000, 500)], None, "100.0% more conversions per reader"),
    ],
)
def test_more_readers_are_promised_only_where_they_can_be_told(sums, more, said):
    phase, moments = PHASES["conversion"], [converted(*each) for each in sums]
    verdict = with_more_readers(phase, judge(phase, moments), moments)
    assert (verdict.more_readers, said in verdict.reason) == (more, True)


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        (Variant("B", "none"), {}, "no list to click"),
        (Variant("B", "ring"), {"goal": "veiws"}, "did you mean 'views'"),
        (Variant("B", "ring"), {"goal": "conversion"}, "name the conversion"),
        (Variant("B", "ring"), {"goal": "views:x"}, "only a conversion has a name"),
        (Variant("B", "ring"), {"goal": "views", "floor": 0.1}, "needs a fixed split"),
        (Variant("B", "ring"), {"goal": "views", "is_interleaved": True}, "needs a fixed split"),
        (Variant("B", "external"), {"is_interleaved": True}, "takes two recommenders"),
        (Variant("B", "ring", 2), {"is_interleaved": True}, "takes no weights"),
    ],
)
def test_an_experiment_that_could_give_no_answer_is_refused(second, options, cause):
    with pytest.raises(UserError, match=cause):
        Phase("p").start("x", [VARIANTS[0], second], **options)


def totals(readers, converters, clickers):
    own = {"enrolled": readers, "conversion": converters, "conversion_squared": converters}
    clicks = Moments(readers, readers, clickers, readers, clickers, clickers)
    return dict.fromkeys(OUTCOMES, 0) | own | clicks._asdict()


@pytest.mark.parametrize(("converters", "warning"), [(0, "far"), (5, "far"), (25, "66.7%"), (70, None)])
def test_a_guardrail_warns_however_few_events_the_worse_variant_has(converters, warning):
    sums = [totals(150, 75, 50), totals(150, converters, 50)]
    said = with_guardrails(PHASES["views"], Verdict("open", "", ""), sums).reason.strip()
    assert said == (
        f"Guardrail: B has {warning} fewer conversions per reader than the control." if warning else ""
    )


def test_a_holdout_is_not_blamed_for_having_no_clicks():
    phase = Phase("p").start("x", [VARIANTS[0], Variant("B", "none")], goal="views")
    sums = [totals(150, 75, 75), totals(150, 75, 0)]
    assert with_guardrails(phase, Verdict("open", "", ""), sums).reason == ""
    assert "far fewer clicks" in with_guardrails(PHASES["views"], Verdict("open", "", ""), sums).reason


def test_a_view_counts_once_in_a_visit_however_many_come_between():
    (outcome := Outcome()).enrol(Activity("r", 0, 0, "0"))
    for time, article in enumerate([*range(MAX_VIEWS - 1)] * 2):
        outcome.add(Activity("r", time, time, str(article), is_view=True), None)
    assert outcome.views == MAX_VIEWS - 1
