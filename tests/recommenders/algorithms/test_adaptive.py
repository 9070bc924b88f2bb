from random import Random
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from readnext import packing
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.evaluation.anonymity import Anonymiser
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request
from readnext.lab.simulator import SimulatedSite
from readnext.recommenders import registry
from readnext.recommenders.algorithms import adaptive
from readnext.recommenders.algorithms.adaptive import (
    article_tables,
    candidates,
    features,
    records,
)
from readnext.recommenders.algorithms.adaptive.ranker import network, trainer
from readnext.recommenders.algorithms.adaptive.ranker.stacking import StackedRegression
from readnext.recommenders.algorithms.adaptive.traffic_time import TrafficClock
from readnext.recommenders.base import Publisher
from readnext.serving.explanation import explain
from tests.recommenders.harness import START, Harness


def new_site(spec="adaptive"):
    return OfflineSite(Publisher("1"), {spec: registry.chain_for(spec)})


def replies(spec, log):
    site = new_site(spec)
    for message in log:
        site.add(message)
        if isinstance(message, Request):
            yield message, site.ask(message, spec).articles


def hit_rate(spec, log, last=None):
    hits, shown = [], {}
    for request, articles in replies(spec, log):
        if request.reader in shown:
            hits.append(request.article in shown[request.reader])
        if request.reader:
            shown[request.reader] = articles
    return np.mean(hits[-last:] if last else hits)


def regional_visits(count):
    """Everyone opens the same page, and goes on to one of their own region's five."""
    random = Random(0)
    for visit in range(count):
        time, region = START + visit * 4 * SECOND, str(random.randrange(8))
        for step, article in enumerate(("front", f"{region}-{random.randrange(5)}")):
            yield Request("1", time + step * SECOND, reader=str(visit), article=article, region=region)


def test_it_learns_what_counting_cannot_and_says_so():
    log = list(regional_visits(1200))
    assert hit_rate("read-next", log, last=300) < 0.25
    assert hit_rate("adaptive", log, last=300) > 0.95
    site = new_site()
    for message in log:
        site.add(message)
    request = Request("1", log[-1].time, article="front", region="3", limit=5)
    found = explain(request, {}, {}, site.chains["adaptive"], site.state)
    assert sorted(entry.article for entry in found.listed) == [f"3-{n}" for n in range(5)]
    assert {max(entry.gains, key=entry.gains.get) for entry in found.listed} <= {"context", "taste"}
    assert sum(entry.chance for entry in found.listed) > 0.8


def test_when_late_it_counts_every_view_and_trains_on_a_quarter():
    prompt, late = Harness("adaptive"), Harness("adaptive")
    late.site.learner.is_late = True
    for harness in prompt, late:
        for message in regional_visits(600):
            harness.site.learner.add(message)
            if message.reader.endswith("9") and message.article != "front":
                harness.site.publish()
    assert np.array_equal(late.model.tables.articles["total"], prompt.model.tables.articles["total"])
    assert late.model.trainer.examples / prompt.model.trainer.examples == pytest.approx(0.25, abs=0.05)


def test_it_learns_that_readers_follow_a_subject_to_articles_without_views():
    random, log = Random(0), []
    for visit in range(700):
        time, subjects = START + visit * 30 * SECOND, [f"{visit}x{n}" for n in range(8)]
        log += [Article("1", time, id=f"{subject} sequel", title=f"{subject} again") for subject in subjects]
        log.append(Article("1", time, id=str(visit), title=f"{(chosen := random.choice(subjects))} begins"))
        for wait, article in ((11, str(visit)), (22, f"{chosen} sequel")):
            log.append(Request("1", time + wait * SECOND, reader=str(visit), article=article, limit=2))
    assert hit_rate("adaptive", log, last=100) > 0.9


@pytest.mark.parametrize("page_every", [SECOND, 30 * SECOND])
def test_from_an_empty_start_it_is_as_good_as_read_next(page_every):
    sites = [SimulatedSite(seed=seed, readers=300, article_every=20 * page_every) for seed in range(10, 14)]
    logs = [list(site.log(START, 800, page_every)) for site in sites]
    ours, theirs = (sum(hit_rate(spec, log) for log in logs) for spec in ("adaptive", "read-next"))
    assert ours >= 0.98 * theirs


@pytest.mark.parametrize("is_better", [True, False])
def test_a_new_ranker_serves_only_after_winning_its_trial(is_better):
    harness = Harness("adaptive")
    for message in regional_visits(600):
        harness.site.add(message)
    training, published = harness.model.trainer, harness.site.state.models["adaptive"]
    champion, challenger = (network.initial_weights(), training.champion)[:: 1 if is_better else -1]
    training.champion, published[candidates.RANKER] = champion, champion
    training.trial = trainer.Trial(challenger, length=40)
    for number, message in enumerate(regional_visits(60)):
        harness.site.add(structs.replace(message, time=message.time + HOUR, reader=f"new {message.reader}"))
        assert number > 60 or published[candidates.RANKER] is champion
    won = harness.model.click_trainer.regression.folded_into(challenger)
    assert np.array_equal(published[candidates.RANKER], won if is_better else champion)


def test_it_trains_on_the_features_that_were_served():
    harness = Harness("adaptive")
    for message in regional_visits(50):
        harness.site.add(message)
    harness.site.add(request := Request("1", START + HOUR, reader="1", article="front", region="2"))
    served = candidates.gather(
        request, harness.site.learner.readers.histories["1"], harness.site.state.models["adaptive"]
    )
    harness.now = START + HOUR + MINUTE
    for _ in range(2):
        harness.view("2-0")
        harness.site.publish()
    example = harness.model.trainer.pending["1"]
    assert example.names == served.names
    assert example.features / 16 == pytest.approx(served.features, abs=1 / 31)


def test_neither_ids_nor_idle_batches_change_a_reply():
    log = list(regional_visits(300))
    renamed = {message.article: message.article[::-1] + "!" for message in log}
    site = new_site()
    for message, expected in replies("adaptive", log):
        if site.learner.is_due(message.time):
            site.publish()
            site.publish()
        site.add(twin := structs.replace(message, article=renamed[message.article]))
        reply = site.ask(twin, "adaptive")
        assert set(reply.filled_by) != {"adaptive"} or reply.articles == [renamed[id] for id in expected]


def test_the_ranker_trains_on_unknown_readers_who_name_their_previous_article():
    log = list(regional_visits(1200))
    site = new_site()
    for message in map(Anonymiser(1).hide, log):
        site.add(message)
    assert site.learner.models["adaptive"].trainer.examples > 1000
    request = Request("1", log[-1].time, article="front", region="3", limit=5)
    assert sorted(site.ask(request, "adaptive").articles) == [f"3-{n}" for n in range(5)]


def test_unknown_readers_cost_no_training_where_none_names_a_previous_article():
    site = new_site()
    for message in regional_visits(50):
        site.add(structs.replace(message, reader=None))
    assert site.learner.models["adaptive"].trainer.pending == {}


@pytest.mark.parametrize(("gap", "weight", "pace"), [(100, 1, 1), (100 * SECOND, 1, 0.1), (4 * SECOND, 4, 1)])
def test_traffic_time_runs_slower_on_a_quiet_site(gap, weight, pace):
    clock = TrafficClock()
    *_, before, after = (clock.tick(START + view * gap, weight) for view in range(2000))
    assert (after - before) / gap == pytest.approx(pace, rel=0.01)
    assert clock.tick(START, weight) == after


@pytest.mark.parametrize(("weight", "first"), [(2, "exact"), (4, "sampled")])
def test_a_sampled_view_counts_by_its_weight(weight, first):
    harness = Harness("adaptive")
    for article, times, harness.site.learner.weight in ("exact", 30, 1), ("sampled", 10, weight):
        for _ in range(times):
            harness.view(article)
        harness.site.publish()
    assert harness.ask(None)[0] == first


def test_a_stacked_regression_finds_planted_weights_and_folds_them_into_the_network():
    random, size = np.random.default_rng(0), features.WIDTH + 1
    weights = network.initial_weights() + random.normal(0, 0.1, len(network.initial_weights())).astype("f4")
    regression = StackedRegression.starting_at(np.zeros(size), np.eye(size) / 25)
    planted = np.eye(features.WIDTH, dtype="f4")[3] * 0.5

    def example(count=8):
        rows = random.normal(size=(count, features.WIDTH)).astype("f4")
        return rows, 0.5 * network.score(weights, rows) + rows @ planted

    for _ in range(4000):
        rows, scores = example()
        regression.learn(weights, rows, int((scores + random.gumbel(size=8)).argmax()), rows[:, :0])
    rows, scores = example(100)
    assert np.corrcoef(network.score(regression.folded_into(weights), rows), scores)[0, 1] > 0.95


def test_a_burst_on_a_quiet_site_lifts_its_article():
    harness = Harness("adaptive")
    harness.write("burst")
    for article, readers in (("usual", 3), ("burst", 100)):
        for reader in range(readers):
            harness.view("page", reader=f"{article} {reader}")
            harness.view(article, reader=f"{article} {reader}")
        assert harness.ask("page")[0] == article
        harness.now += SECOND


def test_a_new_article_is_a_candidate_at_once_however_busy_the_site():
    site = new_site()
    site.add(Request("1", START, article="0"))
    site.publish()
    for article in list(range(100)) * 3:
        site.add(Request("1", START, article=str(article)))
    site.publish()
    site.add(Article("1", START, id="new"))
    site.publish()
    assert (
        candidates.RECORD + "new"
        in candidates.gather(Request("1", START), {}, site.state.models["adaptive"]).names
    )


def test_an_imported_archive_does_not_push_out_what_is_being_read():
    harness = Harness("adaptive")
    harness.view("read")
    for article in range(records.MAX_ARTICLES + 10):
        harness.write(str(article))
    assert harness.ask(None)[0] == "read"
    assert len(harness.model.tables.rows) == 201


def test_its_state_and_each_publication_are_bounded():
    harness, sizes = Harness("adaptive"), []
    for view in range(3 * records.MAX_ARTICLES):
        harness.now += 1
        harness.view(str(view // 2), reader=str(view // 3), region=str(view))
        if view % 250 == 0:
            sizes.append(len(packing.pack(harness.site.learner.publish()["adaptive"])))
    assert len(harness.model.tables.articles) == records.MAX_ARTICLES
    assert len(harness.model.trainer.pending) <= trainer.MAX_PENDING
    assert max(sizes[1:]) < 130_000


def test_a_row_that_is_reused_inherits_no_links():
    tables = article_tables.ArticleTables()
    for article in "ab":
        tables.allocate(article)
    tables.links["keys"][tables.rows["a"], records.NEXT, 0] = tables.articles["key"][tables.rows["b"]]
    tables.links["counts"][tables.rows["a"], records.NEXT, :, 0] = 1
    assert next(tables.published([tables.rows["a"]]))[2] == [candidates.RECORD + "b"]
    tables.release("b")
    tables.allocate("c")
    assert next(tables.published([tables.rows["a"]]))[2] == []


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, MINUTE, -HOUR, DAY, 45 * DAY]),
            st.sampled_from([None, "r", "s"]),
            st.sampled_from(["a", "b", "c", "top", "a:a", "ü"]),
        ),
        max_size=30,
    )
)
def test_features_stay_finite_whatever_the_order_of_events(views):
    harness = Harness("adaptive")
    for step, reader, article in views:
        harness.now += step
        harness.view(article, reader=reader, categories=(article,))
        harness.site.publish()
        request = Request("1", harness.now, reader=reader, article=article)
        history = harness.site.learner.readers.histories.get(reader, {})
        offered = candidates.gather(request, history, harness.site.state.models["adaptive"])
        assert offered is None or np.abs(offered.features).max() < 100


def test_earlier_requests_change_nothing_even_once_they_have_filled_the_pool(monkeypatch):
    harness, random = Harness("adaptive"), np.random.default_rng(0)
    for reader, article in random.integers(0, (200, 600), (3000, 2)).tolist():
        harness.now += MINUTE // 60
        harness.view(str(article), reader=str(reader))
    harness.site.publish()
    monkeypatch.setattr(candidates, "_POOL_SIZE", 2 * network.MAX_CANDIDATES)
    monkeypatch.setattr(candidates, "_pools", {})
    lists = harness.site.state.models["adaptive"]
    for reader, history in harness.site.learner.readers.histories.items():
        request = Request("1", harness.now, reader=reader, article=[*history][-1])
        given = random.integers(0, 700, random.choice([0, network.MAX_CANDIDATES])).astype(str).tolist()
        pooled = candidates.gather(request, history, lists, given=given)
        with monkeypatch.context() as alone:
            alone.setattr(candidates, "_pools", {})
            fresh = candidates.gather(request, history, lists, given=given)
        assert pooled.names == fresh.names and np.array_equal(pooled.features, fresh.features)


def test_ranking_is_a_stable_sort_by_score():
    registry.create("adaptive")
    random, weights = np.random.default_rng(0), network.initial_weights()
    for count in 1, 7, network.MAX_CANDIDATES:
        rows = random.normal(size=(20, features.WIDTH)).astype(np.float32)[random.integers(0, 20, count)]
        network.rank(weights, rows, order := bytearray(count))
        assert list(order) == (-network.score(weights, rows)).argsort(kind="stable").tolist()


def test_the_gradient_is_that_of_the_loss():
    registry.create("adaptive")
    random = np.random.default_rng(0)
    weights = network.initial_weights()
    weights += random.normal(0, 0.1, len(weights)).astype(np.float32)
    rows, gradient = random.normal(size=(30, features.WIDTH)).astype(np.float32), np.zeros_like(weights)
    network.add_gradient(weights, gradient, rows, 4)
    for _ in range(10):
        step = random.normal(0, 1e-4, len(weights)).astype(np.float32)
        above, below = (network.evaluate(weights + sign * step, rows, 4)[0] for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx(step @ gradient, rel=0.05, abs=2e-5)


def test_a_sample_of_the_candidates_stands_for_them_all():
    registry.create("adaptive")
    random, weights = np.random.default_rng(0), network.initial_weights()
    rows = random.normal(0, 0.3, (120, features.WIDTH)).astype(np.float32)
    scores = network.score(weights, rows)
    for chosen in range(len(rows)):
        kept, place = network.sample(weights, rows, chosen)
        assert kept[place] == chosen and len(set(kept)) == len(kept) < 40
        loss, ahead = network.evaluate(weights, rows[kept], place)
        assert loss == pytest.approx(np.log(np.exp(scores - scores[chosen]).sum()), abs=0.06)
        assert abs(ahead - (scores > scores[chosen]).sum()) < 8


def test_a_young_article_is_judged_by_its_share_of_views_since_it_appeared():
    harness = Harness("adaptive")
    for view in range(2000):
        harness.view("young" if view >= 1900 and view % 2 else "old" if view % 40 == 0 else "other")
    harness.site.publish()
    offered = candidates.gather(Request("1", harness.now), {}, harness.site.state.models["adaptive"])
    shares = 2 ** (3 * offered.features.view(features.FEATURES)["lifetime"][:, 0, 0] - 8)
    shares = dict(zip(map(candidates.article_of, offered.names), shares, strict=True))
    assert (shares["young"], shares["old"]) == pytest.approx((0.4, 0.025), rel=0.05)


def test_any_group_can_be_left_out_and_no_product_wakes_blas_threads():
    assert get_args(adaptive.Group) == ("", *features.GROUPS)
    assert network.MAX_CANDIDATES * features.WIDTH * 32 <= 2**18
    log, others = list(regional_visits(400)), "adaptive:without=context"
    assert list(replies(others, log)) != list(replies("adaptive", log))
