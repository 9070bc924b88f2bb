import numpy as np
import pytest

from readnext.analytics.address_quota import MAX_CLICKS, MAX_REQUESTS
from readnext.durations import DAY, HOUR
from readnext.experiments import bandit


def play(random, ctr_at, hours, steer=True, requests=2000, forged=(0, 0)):
    """Simulated hours. Returns the clicks, and the last shares. `forged` are a day's requests and clicks."""
    shares, clicks = np.full(3, 1 / 3), 0
    evidence = np.zeros((hours, 3, 3))
    for hour in range(hours):
        served = random.multinomial(requests, shares / shares.sum())
        clicked = random.binomial(served, ctr_at(hour))
        clicks += clicked.sum()
        if hour % 24 == 0:
            served, clicked = served + forged[0], clicked + forged[1]
        evidence[hour] = np.transpose(bandit.evidence(shares, served, clicked))
        if steer:
            ages = HOUR * np.arange(hour, -1, -1)
            totals = [bandit.decayed_sum(ages, evidence[: hour + 1, variant]) for variant in range(3)]
            shares = np.array(bandit.shares(totals, 0.05, [1 / 3] * 3))
            assert shares.min() >= 0.05
    return clicks, shares


def test_the_bandit_earns_more_clicks_than_an_even_split():
    def ctr_at(hour):
        return np.array([0.02, 0.02, 0.024]) * (1 + 0.5 * np.sin(hour * 2 * np.pi / 24))

    random = np.random.default_rng(3)
    gains = [play(random, ctr_at, 72)[0] / play(random, ctr_at, 72, steer=False)[0] - 1 for _ in range(20)]
    print(f"The bandit gained {np.mean(gains):.1%} on average, and won {sum(np.greater(gains, 0))} of 20")
    assert np.mean(gains) > 0.05  # knowing the best from the start would gain 10.6%


def test_an_address_that_favours_a_worse_variant_costs_few_clicks():
    def clicks(**options):
        random = np.random.default_rng(6)
        return sum(play(random, lambda _: [0.02, 0.02, 0.024], 72, **options)[0] for _ in range(10))

    forged = clicks(forged=([MAX_CLICKS, 0, MAX_REQUESTS - MAX_CLICKS], [MAX_CLICKS, 0, 0]))
    even = clicks(steer=False)
    print(f"The bandit gained {forged / even - 1:.1%} with the forger, and {clicks() / even - 1:.1%} without")
    assert forged > 1.04 * even


def test_it_follows_when_another_variant_becomes_the_best():
    _, shares = play(np.random.default_rng(4), lambda hour: [0.03, 0.02, 0.02 if hour < 96 else 0.04], 168)
    assert shares[2] > 0.8


def test_having_the_traffic_at_a_good_hour_is_no_merit():
    def evidence(good_share, bad_share):
        hours = ((good_share, 0.1), (bad_share, 0.01))
        return np.sum([bandit.evidence(share, 1e5 * share, 1e5 * share * ctr) for share, ctr in hours], 0)

    assert bandit.shares([evidence(0.9, 0.1), evidence(0.1, 0.9)], 0.05, [0.5, 0.5])[0] == pytest.approx(
        0.5, abs=0.05
    )


def test_the_first_weights_hold_until_there_are_clicks_and_old_clicks_decay():
    assert bandit.shares(np.zeros((2, 3)), 0.1, [0.75, 0.25]) == [0.7, 0.3]
    assert list(bandit.decayed_sum([0, DAY], [(8, 8, 8), (8, 8, 8)])) == [12, 10, 12]
