import time

import pytest

from readnext.catalogue.full_text import FullText
from readnext.storage.mongo.profiles import Limits, MatchedArticle, ProfileStore, PublicProfile, name_of

PROFILE = PublicProfile({"coffe": 1.0}, "digest")


@pytest.fixture
def limited(system, site):
    with system.stores() as stores:
        yield lambda **limits: ProfileStore(stores.mongo, site.publisher, Limits(**limits))


def offer(store, id, *tokens, title=""):
    store.offer(MatchedArticle(id, {"coffe": 1}, FullText(title, "", "")), map(name_of, tokens))


@pytest.mark.parametrize("limit", ["profiles", "a_minute"])
def test_registrations_are_bounded(limited, limit):
    store = limited(**{limit: 2})
    assert [store.register(token, PROFILE) for token in "abc"] == [0, 0, None]


def test_a_profile_lapses_unless_it_is_used_and_gives_up_its_place(limited):
    limited(lease=1).register("brief", PROFILE)
    limited(lease=600_000).register("used", PROFILE)
    time.sleep(0.01)
    store = limited(profiles=2)
    assert store.collect("brief", 0) is None
    assert store.collect("used", 0)
    assert store.register("new", PROFILE) == 0
    assert [name for _, name, _ in store.profiles_after(0)] == [name_of("used"), name_of("new")]
    used = store._profiles.find_one({"_id": store._id(name_of("used"))})
    assert (used["lapses"] - used["joined"]).days == 30


def test_only_the_latest_articles_wait_and_they_come_a_page_at_a_time(limited):
    store = limited(ring=6, page=2, remembered=8)
    store.register("a", PROFILE)
    for number in range(1, 11):
        offer(store, str(number), "ab"[number % 2])
    first = store.collect("a", 0)
    assert [each.article for each in first.offers.values()] == ["6", "8"]
    second = store.collect("a", first.up_to)
    assert (list(second.offers), second.up_to) == ([10], 10)
    assert store.fetch("a", 4).offers == store.fetch("a", 12).offers == {}
    for id in "4", "2":  # the first is still known to have been offered
        offer(store, id, "a")
    assert [each.article for each in store.collect("a", 10).offers.values()] == ["2"]


def test_an_edit_corrects_the_text_and_is_not_offered_again(limited):
    store = limited()
    store.register("a", PROFILE)
    offer(store, "unmatched")
    offer(store, "1", "a", title="first")
    offer(store, "1", "a", title="second")
    found = store.collect("a", 0)
    assert {number: each.full_text.title for number, each in found.offers.items()} == {1: "second"}
