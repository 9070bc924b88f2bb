import asyncio

import pytest

from readnext.catalogue.full_text import FullText
from readnext.storage.connect import open_async_redis, open_redis
from readnext.storage.redis.profiles import (
    Limits,
    MatchedArticle,
    MatchedArticles,
    PublicProfile,
    Subscriptions,
    name_of,
)

PROFILE = PublicProfile({"coffe": 1.0}, "digest")


@pytest.fixture
def sides(system, site):
    """Both sides under the given limits, and a way to run the gateway's."""
    with open_redis(system.settings.redis) as redis, asyncio.Runner() as runner:
        waiting = open_async_redis(system.settings.redis)

        def open_sides(**limits):
            where = site.publisher, Limits(**limits)
            return Subscriptions(waiting, *where), MatchedArticles(redis, *where), runner.run

        yield open_sides
        runner.run(waiting.aclose())


def offer(offers, id, *tokens, title=""):
    offers.offer(MatchedArticle(id, {"coffe": 1}, FullText(title, "", "")), map(name_of, tokens))


@pytest.mark.parametrize("limit", ["profiles", "a_minute"])
def test_registrations_are_bounded(sides, limit):
    gateway, _, run = sides(**{limit: 2})
    assert [run(gateway.register(token, PROFILE)) for token in "abc"] == [0, 0, None]


def test_a_profile_lapses_and_gives_up_its_place(sides):
    gateway, worker, run = sides(profiles=2, lease=1)
    lasting = sides()[0]
    run(gateway.register("brief", PROFILE))
    run(lasting.register("lasting", PROFILE))
    run(asyncio.sleep(0.01))
    assert run(lasting.collect("brief", 0)) is None
    assert worker.count_profiles() == 1
    assert [name for _, name, _ in worker.profiles_since(0)] == [name_of("lasting")]


def test_only_the_latest_articles_wait_and_they_come_a_page_at_a_time(sides):
    gateway, worker, run = sides(ring=8, page=3)
    run(gateway.register("a", PROFILE))
    for number in range(1, 21):
        offer(worker, str(number), "ab"[number % 2])
    first = run(gateway.collect("a", 0))
    assert [each.article for each in first.offers.values()] == ["14", "16", "18"]
    second = run(gateway.collect("a", first.up_to))
    assert (list(second.offers), second.up_to) == ([20], 20)
    assert run(gateway.fetch("a", 12)).offers == run(gateway.fetch("a", 22)).offers == {}


def test_an_edit_corrects_the_text_and_is_not_offered_again(sides):
    gateway, worker, run = sides()
    run(gateway.register("a", PROFILE))
    offer(worker, "unmatched")
    offer(worker, "1", "a", title="first")
    offer(worker, "1", "a", title="second")
    found = run(gateway.collect("a", 0))
    assert {number: each.full_text.title for number, each in found.offers.items()} == {1: "second"}
