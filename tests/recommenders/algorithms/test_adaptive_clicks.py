"""What `adaptive` learns from lists and clicks, and how it tries out new articles."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from readnext.catalogue.history import VISIT
from readnext.durations import DAY, MINUTE, SECOND
from readnext.feed import flat_tables
from readnext.feed.messages import Click, Reply, Request, View
from readnext.lab.studies.clicks import click_rate
from readnext.recommenders import Recommender
from readnext.recommenders.algorithms.adaptive import candidates, exploration, features
from readnext.recommenders.algorithms.adaptive.ranker import click_trainer
from readnext.serving.editorial import Rule, Rules
from readnext.serving.explanation import explain
from readnext.serving.interleaving import TeamDraft
from readnext.serving.reply import choose
from tests.recommenders.harness import Harness


def click_lifts(harness):
    offered = candidates.gather(Request("1", harness.now), {}, harness.site.state.models["adaptive"])
    lifts = offered.features.view(features.FEATURES)["click_lift"][:, 0, -1]
    return dict(zip(map(candidates.article_of, offered.names), lifts.tolist(), strict=True))


@pytest.mark.parametrize("kind", ["reply", "impression"])
def test_it_tells_a_headlines_appeal_from_its_slot(kind):
    """One is mostly shown first and so gets the most clicks, though another has thrice its appeal."""
    harness, random, clicks = Harness("adaptive"), Random(0), Counter()
    appeal = {"dull": 0.15, "b": 0.15, "c": 0.15, "catchy": 0.45}
    for page in range(4000):
        harness.now += SECOND // 4
        shown = random.sample(list(appeal), 4) if page % 5 == 0 else list(appeal)
        fields = {"reader": str(page), "article": "page"}
        harness.view(list(appeal)[page % 4])
        if kind == "reply":
            harness.site.add(Reply("1", harness.now, request=str(page), articles=tuple(shown), **fields))
        else:
            harness.site.add(View("1", harness.now, shown=tuple(shown), **fields))
        for slot, article in enumerate(shown):
            if random.random() < appeal[article] / 2**slot:
                clicks[article] += 1
                reply = str(page) if kind == "reply" else None
                harness.site.add(Click("1", harness.now, clicked=article, reply=reply, **fields))
        if page % 40 == 0:
            harness.site.publish()
    assert clicks.most_common(1)[0][0] == "dull"
    assert harness.ask("page")[0] == "catchy"
    lifts = click_lifts(harness)
    assert 2 ** (lifts["catchy"] - lifts["dull"]) == pytest.approx(3, rel=0.4)


def test_one_address_cannot_bury_an_article_by_asking_for_it():
    harness = Harness("adaptive")
    for reader in range(50):
        for article in "ab":
            harness.view(article)
            harness.site.add(Reply("1", harness.now, articles=(article,), sender=str(reader)))
            harness.site.add(Click("1", harness.now, clicked=article))
    for _ in range(5000):
        harness.site.add(Reply("1", harness.now, articles=("a",), sender="0"))
    harness.site.publish()
    assert click_lifts(harness)["a"] == click_lifts(harness)["b"]


def test_the_lists_kept_are_bounded_and_none_are_without_clicks():
    harness = Harness("adaptive")
    harness.view("a")
    for is_clicked, kept in (False, 0), (True, click_trainer.MAX_LISTS):
        if is_clicked:
            harness.site.add(Click("1", harness.now, clicked="a"))
        for n in range(2 * click_trainer.MAX_LISTS):
            harness.site.learner.add(Reply("1", harness.now + n * SECOND, reader=str(n), articles=("a", "b")))
        harness.site.publish()
        assert len(harness.model.click_trainer.lists) == kept


def counted(harness, article):
    harness.site.publish()
    return harness.model.tables.articles["total"][harness.model.tables.rows[article]]


@pytest.mark.parametrize("reader", ["known", None])
def test_a_view_that_a_list_caused_counts_by_how_unlikely_its_headline_was_to_be_seen(reader):
    harness, shown = Harness("adaptive"), ("first", "b", "c", "d", "e", "sixth")
    for article in ("page", *shown):
        harness.view(article)
    harness.site.publish()

    def gain(slot, explored=(), wait=SECOND):
        harness.now += 2 * VISIT
        before, fields = counted(harness, shown[slot]), {"reader": reader, "article": "page"}
        harness.site.add(Reply("1", harness.now, request="r", articles=shown, explored=explored, **fields))
        harness.site.add(Click("1", harness.now, clicked=shown[slot], reply="r", **fields))
        harness.site.publish()
        harness.now += wait
        harness.view(shown[slot], reader=reader, previous="page")
        return counted(harness, shown[slot]) - before

    assert gain(0) == pytest.approx(0.25, abs=0.02)
    assert gain(5) == pytest.approx(0.6, abs=0.1)
    assert gain(5, explored=((5, 0.05),)) == pytest.approx(1)
    assert gain(0, wait=10 * MINUTE) == pytest.approx(1)
    assert harness.model.click_trainer.caused.clicks == {}


def test_an_article_read_only_from_lists_does_not_pass_one_that_readers_find():
    harness = Harness("adaptive:without=clicks")
    for number in range(300):
        harness.now += SECOND
        harness.view("found", reader=f"finds {number // 2}")
        harness.site.add(Click("1", harness.now, reader=str(number), clicked="pushed"))
        harness.view("pushed", reader=str(number))
    assert (counted(harness, "found"), counted(harness, "pushed")) == (150, 75)
    assert harness.ask(None) == ["found", "pushed"]


def test_clicks_raise_the_simulated_click_rate():
    with_clicks, without = (click_rate(spec, 1, 0, 8000) for spec in ("adaptive", "adaptive:without=clicks"))
    assert with_clicks > 1.05 * without


@pytest.fixture
def harness():
    """Twelve articles that are being read."""
    harness = Harness("adaptive")
    for view in range(1200):
        harness.now += SECOND
        harness.view(f"old {view % 12}")
    harness.site.publish()
    return harness


def replies(harness, count, limit=6):
    requests = (Request("1", harness.now, reader=str(n), article="old 0", limit=limit) for n in range(count))
    return [harness.site.ask(request, "adaptive") for request in requests]


@pytest.mark.parametrize(("limit", "slot", "share"), [(6, 5, 0.5), (10, 5, 0.5), (3, 2, 0.25)])
def test_breaking_news_is_tried_at_once_as_often_as_its_replies_say(harness, limit, slot, share):
    harness.write("breaking")
    harness.site.publish()
    tried = [slots for slots in replies(harness, 2000, limit) if "breaking" in slots.articles]
    assert len(tried) / 2000 == pytest.approx(share, abs=0.03)
    assert {slots.articles.index("breaking") for slots in tried} == {slot}
    assert np.allclose([slots.explored["breaking"] for slots in tried], share)


def test_an_article_is_explained_as_tried_out_only_where_its_rank_did_not_list_it(harness):
    harness.write("breaking")
    harness.site.publish()
    site, remarked = harness.site, Counter()
    for reader in range(40):
        for limit in 6, 100:
            request = Request("1", harness.now, reader=str(reader), limit=limit)
            slots = choose(request, {}, {}, site.chains["adaptive"], site.state)
            listed = explain(request, {}, {}, site.chains["adaptive"], site.state).listed
            assert [each.article for each in listed if each.remark] == list(slots.explored)
            remarked[bool(slots.explored)] += 1
    assert remarked[True] and remarked[False]

    alone = Harness("adaptive")
    alone.view("read")
    alone.write("breaking")
    alone.site.publish()
    for reader in range(40):
        request = Request("1", alone.now, reader=str(reader))
        listed = explain(request, {}, {}, alone.site.chains["adaptive"], alone.site.state).listed
        assert [each.remark for each in listed] == ["", ""]


def test_a_pin_does_not_take_the_slot_of_breaking_news(harness):
    harness.write("breaking")
    harness.site.publish()
    harness.site.state.rules = Rules.of([Rule("pin", "old 1", harness.now + 1)])
    tried = [slots.articles for slots in replies(harness, 400) if "breaking" in slots.articles]
    assert len(tried) / 400 == pytest.approx(0.5, abs=0.08)
    assert {(articles[0], articles[5]) for articles in tried} == {("old 1", "breaking")}


@pytest.mark.parametrize("rival", ["adaptive", "most-recent", "reversed"])
@pytest.mark.parametrize(("limit", "slot", "share"), [(6, 5, 0.5), (12, 5, 0.5), (3, 2, 0.25)])
def test_an_interleaved_list_keeps_the_slot_which_is_neither_teams(harness, rival, limit, slot, share):
    harness.write("breaking")
    harness.site.publish()
    old, state = [f"old {n}" for n in range(12)], harness.site.state
    state.models["fixed"] = {"top": ["breaking", *old] if rival == "most-recent" else old[::-1]}
    chain = harness.site.chains["adaptive"]
    other, explored = chain if rival == "adaptive" else [("fixed", Recommender())], []
    for n in range(400):
        request, draft = Request("1", harness.now, reader=str(n), limit=limit), TeamDraft(str(n))
        slots = choose(request, {}, {}, chain, state, draft=draft, rival=other)
        for at, probability in slots.explored_slots():
            assert at not in draft.teams
            explored.append((at, slots.articles[at], slots.filled_by[at], round(probability, 2)))
    if rival == "most-recent":  # which lists it on its own merits
        assert not explored
    else:
        assert set(explored) == {(slot, "breaking", "adaptive", share)}
        assert len(explored) / 400 == pytest.approx(share, abs=0.07)


def test_an_article_that_is_being_read_needs_no_exploration(harness):
    harness.write("breaking")
    for _ in range(200):
        harness.view("breaking")
    harness.site.publish()
    assert {(slots.articles[0], *slots.explored) for slots in replies(harness, 200)} == {("breaking",)}


def test_articles_that_stay_unread_share_a_small_chance_for_a_day(harness):
    for article in range(30):
        harness.write(f"new {article}")
    harness.site.publish()
    for view in range(exploration.OVER_AFTER // SECOND + 1):
        harness.now += SECOND
        harness.view(f"old {view % 12}")
    harness.site.publish()
    tried = Counter(id for slots in replies(harness, 6000) for id in slots.articles if id.startswith("new"))
    assert tried.total() == pytest.approx(6000 * exploration.LEAST, rel=0.2)
    assert len(tried) == 30 and max(tried.values()) < 25
    harness.now += DAY
    harness.view("old 0")
    harness.site.publish()
    assert candidates.LOTTERY not in harness.site.state.models["adaptive"]


def test_an_export_gives_the_explored_slot_its_probability():
    replies = Reply("1", articles=("a", "b"), filled_by=("x", "x"), explored=((1, 0.25),)), Reply("1")
    rows = [row for reply in replies for row in flat_tables.rows_of(reply, 0)[1]]
    assert flat_tables.to_frame("replies", rows)["explored"].to_list() == [None, 0.25, None]
