"""Interleaving on simulated readers, against an A/B test of the same pair. `pytest -s` shows the figures."""

import numpy as np
import pytest

from readnext.analytics.address_quota import MAX_READERS
from readnext.experiments.phases import Phase, Variant
from readnext.experiments.preference import judge_votes
from readnext.experiments.verdict import MAX_REQUESTS, Moments, judge
from readnext.serving.interleaving import TeamDraft

VARIANTS = [Variant("A", "popular"), Variant("B", "ring")]
SPLIT, INTERLEAVED = (Phase("p").start("x", VARIANTS, is_interleaved=each) for each in (False, True))
PAGES, ARTICLES, SLOTS = 3000, 30, 6
ATTENTION = 1 / np.log2(np.arange(SLOTS) + 2)


def drafted(rankings, seed):
    draft, listed = TeamDraft(str(seed)), []
    for _, (article,) in draft.offers([[("", ranking)] for ranking in rankings], listed, {}, 0):
        if article not in listed:
            listed.append(article)
        if len(listed) == SLOTS:
            break
    return listed, [draft.teams.get(slot, -1) for slot in range(SLOTS)]


class Site:
    """Each recommender ranks a page's articles by their appeal, seen with noise of its own.

    A list's chance of a click grows with its appeal to the power of `response`, and the click goes to an
    article in proportion to its appeal. At 1, articles take no clicks from one another.
    """

    def __init__(self, random, noises, response=1.0):
        self.random = random
        appeal = random.normal(0, 1, (PAGES, ARTICLES))
        rankings = np.stack([np.argsort(-random.normal(appeal, noise)) for noise in noises], 1)
        if noises[0] == noises[1]:  # equal over these pages too, and not just on average
            appeal[1::2], rankings[1::2] = appeal[::2], rankings[::2, ::-1]
        mixed, teams = np.transpose(
            [drafted(own, seed) for seed, own in enumerate(rankings.tolist())], (1, 0, 2)
        )
        lists = rankings[:, 0, :SLOTS], rankings[:, 1, :SLOTS], mixed
        weights = np.array([np.exp(np.take_along_axis(appeal, own, 1)) * ATTENTION for own in lists])
        chances = weights.sum(2) ** response
        chances /= chances[0].mean()
        self.ctr = chances.mean(1)[:2]
        by_slot = weights[2] / weights[2].sum(1, keepdims=True) * chances[2][:, None]
        self.credited = np.array([(by_slot * (teams == team)).sum(1).mean() for team in (0, 1)])

    def readers(self, number):
        """Their requests, and their own CTR."""
        return 1 + self.random.poisson(self.random.lognormal(0.7, 1.2, number)), self.random.beta(
            1, 19, number
        )

    def votes(self, readers):
        requests, ctr = self.readers(readers)
        first, second = self.random.poisson(np.outer(self.credited, requests * ctr))
        return requests.sum(), np.array([(first > second).sum(), (second > first).sum()])

    def moments(self, readers):
        sums, total = [], 0
        for factor in self.ctr:
            requests, ctr = self.readers(readers // 2)
            d = np.minimum(requests, MAX_REQUESTS)
            m = self.random.poisson(requests * ctr * factor) * d / requests
            sums.append([len(d), d.sum(), m.sum(), d @ d, m @ m, d @ m])
            total += requests.sum()
        return total, np.array(sums)

    def until_verdict(self, is_interleaved):
        """The winner and the requests that it took, with a look at each tenth more readers."""
        readers, requests, sums, winner = 0, 0, 0, None
        while not winner:
            more = max(200, readers // 20 * 2)
            new_requests, new = self.votes(more) if is_interleaved else self.moments(more)
            readers, requests, sums = readers + more, requests + new_requests, sums + new
            verdict = (
                judge_votes(INTERLEAVED, sums)
                if is_interleaved
                else judge(SPLIT, [Moments(*s) for s in sums])
            )
            winner = verdict.winner
        return winner, requests


@pytest.mark.parametrize("forged", [0, MAX_READERS])
def test_equal_recommenders_seldom_get_a_winner_however_often_one_looks(forged):
    site, runs = Site(np.random.default_rng(1), (1.0, 1.0)), 500
    tests = (
        np.cumsum([site.votes(130)[1] for _ in range(30)], 0) + np.array([0, forged]) for _ in range(runs)
    )
    verdicts = [[judge_votes(INTERLEAVED, votes) for votes in days.tolist()] for days in tests]
    wrong = sum(any(verdict.winner for verdict in days) for days in verdicts)
    print(f"With {forged} forged votes, {wrong} of {runs} tests ever named a winner")
    assert wrong <= 0.05 * runs
    assert not any(days[-1].kind == "early" for days in verdicts)


@pytest.mark.parametrize(("response", "least"), [(1.0, 3), (0.5, 10), (0.25, 10)])
def test_interleaving_finds_the_better_recommender_with_less_traffic(response, least):
    site = Site(np.random.default_rng(2), (1.0, 0.7), response)
    split, interleaved = ([site.until_verdict(each) for _ in range(31)] for each in (False, True))
    needed = [np.median([requests for _, requests in tests]) for tests in (split, interleaved)]
    lift = site.ctr[1] - 1
    print(
        f"Response {response}: lift {lift:.1%}, median requests {needed}, ratio {needed[0] / needed[1]:.1f}"
    )
    assert {winner for winner, _ in interleaved} == {"B"}
    assert needed[0] >= least * needed[1]
