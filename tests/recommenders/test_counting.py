"""The counting recommenders, on traffic whose right answer is known."""

from collections import Counter, defaultdict
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Click, Request, View
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from tests.recommenders.harness import Harness

NOON = 1_700_046_000 * SECOND  # on a Wednesday, in Berlin


def views(article, times=1, at=NOON, **fields):
    return [View("1", at, article=article, **fields)] * times


def learnt(spec, messages):
    site = OfflineSite(Publisher("1"), {spec: registry.chain_for(spec, ())})
    for message in messages:
        site.add(message)
    site.publish()
    return site


def own_picks(spec, messages, limit=6, **fields):
    site = learnt(spec, messages)
    reply = site.ask(Request("1", site.learner.catalogue.now, limit=limit, **fields), spec)
    return [article for article, name in zip(*reply[:2], strict=True) if name == spec]


def test_ring_holds_the_latest_views_and_updates():
    log = [*views("a", 5), Article("1", NOON + 1, id="b"), *views("c", at=NOON + 2)]
    assert own_picks("ring", log) == ["c", "b", "a"]
    assert own_picks("ring:size=2", log) == ["c", "b"]


def test_most_recent_counts_an_update_as_recent():
    log = [Article("1", NOON + n, id=id) for n, id in enumerate("abca")]
    assert own_picks("most-recent", log) == ["a", "c", "b"]


def test_popular_counts_readers_and_not_their_returns():
    loyal = [View("1", NOON + n * HOUR, reader="r", article="a") for n in range(5)]
    assert own_picks("popular", loyal + views("b", 2, NOON + 5 * HOUR)) == ["b", "a"]


def test_the_window_is_settable():
    log = views("old", 9) + views("new", 1, NOON + 2 * HOUR)
    assert own_picks("popular", log) == ["old", "new"]
    assert own_picks("popular:window=1h", log) == ["new"]


def test_each_candidate_set_keeps_the_overall_ranking():
    there = views("a", 5, region="x", categories=("sport",)) + views("b", 3, region="x", categories=("art",))
    here = views("c", 2, region="y", categories=("art", "food")) + views("b", 1, region="y")
    assert own_picks("popular-geo", there + here, region="y") == ["b", "c"]
    assert own_picks("popular-category", there + here, categories=("food", "sport")) == ["a", "c"]
    assert own_picks("popular-category", there + here, article="c") == ["b"]


def test_weekday_and_hour_sets():
    log = views("last week", 1, NOON - 7 * DAY) + views("last week", 5, NOON - 20 * HOUR)
    log += views("yesterday", 9, NOON - 19 * HOUR) + views("morning", 3, NOON - 3 * HOUR) + views("now")
    assert own_picks("popular-weekday", log) == ["last week", "morning", "now"]
    assert own_picks("popular-hour", log) == ["last week", "now"]


def test_fresh_articles_are_those_published_or_updated_within_a_day():
    log = [Article("1", NOON - 2 * DAY, id=id) for id in "ab"] + [Article("1", NOON - HOUR, id="b")]
    assert own_picks("popular-fresh", log + views("a", 5) + views("b", 2) + views("c")) == ["b", "c"]


def test_trending_prefers_few_views_now_to_many_before():
    assert own_picks("trending", views("before", 20) + views("now", 2, NOON + 15 * MINUTE)) == [
        "now",
        "before",
    ]


def test_read_next_finds_a_planted_pair_and_otherwise_follows_the_trend():
    log = views("hit", 50)
    for reader in map(str, range(12)):
        log += views("a", reader=reader) + views("b", reader=reader)
    assert own_picks("read-next", log, article="a")[0] == "b"
    assert own_picks("read-next", log, article="b")[0] == "hit"


def test_a_withdrawal_lets_the_next_article_into_a_full_list():
    log = [view for n in range(120) for view in views(str(n), 120 - n)]
    log += [Article("1", NOON + MINUTE, id=str(n), withdrawn=True) for n in range(100)]
    for spec in ("popular", "trending"):
        assert own_picks(spec, log, limit=2) == ["100", "101"]


def test_an_old_log_works_after_a_message_that_was_stamped_today():
    probe = Request("1", NOON + 3000 * DAY, timed=False, article="probe")
    assert own_picks("trending", [probe, *views("a", 1), *views("b", 3), *views("a", 1)]) == [
        "b",
        "a",
        "probe",
    ]


@given(st.lists(st.tuples(st.integers(0, 300), st.sampled_from("rst"), st.sampled_from("abcd")), max_size=40))
def test_popular_agrees_with_counting_readers_afresh(steps):
    log, time = [], NOON
    for quarters, reader, article in steps:
        log.append(View("1", time := time + quarters**2 // 900 * 15 * MINUTE, reader=reader, article=article))
    readers = defaultdict(set)
    for view in log:
        if view.time >= time - DAY:
            readers[view.article].add(view.reader)
    totals = learnt("popular", log).learner.models["popular"].counts.totals
    assert totals == {article: len(each) for article, each in readers.items()}


def test_each_regions_list_is_right_after_every_batch():
    site, random = learnt("popular-geo", []), Random(0)
    totals, members = Counter(), defaultdict(set)
    for _ in range(1500):
        for _ in range(random.randint(1, 4)):
            article, region = str(int(300 ** random.random())), random.choice("xxxxxyyz")
            site.add(View("1", NOON, article=article, region=region))
            totals[article] += 1
            members[region].add(article)
        site.publish()
        for region, articles in members.items():
            listed = [totals[article] for article in site.state.models["popular-geo"][f"top:{region}"]]
            assert listed == sorted(map(totals.get, articles), reverse=True)[:100]
    assert min(map(len, members.values())) > 100


@pytest.mark.parametrize("spec", ["trending", "popular", "read-next", "clicked"])
@pytest.mark.parametrize(("weight", "first"), [(2, "exact"), (4, "sampled")])
def test_a_sampled_view_counts_by_its_weight(spec, weight, first):
    site = Harness(spec)
    for article, times, site.site.learner.weight in ("exact", 3, 1), ("sampled", 1, weight):
        for number in range(times):
            site.view("page", reader=f"{article}{number}")
            site.view(article, reader=f"{article}{number}")
            site.site.learner.add(Click("1", site.now, clicked=article))
        listed = site.ask("page")
    assert listed[0] == first
