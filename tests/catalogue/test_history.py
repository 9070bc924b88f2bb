"""A reader has one history, whether it is served, learned from, explained or rebuilt."""

import random

import pytest

from readnext.catalogue.history import MAX_HISTORY, Readers
from readnext.feed.messages import Request, View
from readnext.storage.redis import keys
from readnext.storage.redis.lists import read_reader
from readnext.storage.redis.streams import Delivery, appending
from tests.support import now


@pytest.mark.parametrize(("seed", "articles"), [(0, 3), (1, 30), (2, 300), (3, 4 * MAX_HISTORY)])
def test_redis_and_the_models_agree_on_late_and_simultaneous_views(system, site, seed, articles):
    def stored(reader, page=None):
        return [*read_reader(stores.redis, site.publisher, reader, now(), page).history.items()]

    def view(reader):
        article = draw.choice("aZ9é😀") + str(draw.randrange(articles))
        return View(site.publisher, began - draw.randrange(articles), reader=reader, article=article)

    draw, began, readers = random.Random(seed), now() - 1, Readers()
    partition, views = keys.partition_of(site.publisher), [view("live") for _ in range(articles // 2 + 20)]
    for each in views:
        readers.read(each, each.article)
    expected = [*readers.histories["live"].items()]
    assert len(expected) == min(MAX_HISTORY, len({each.article for each in views}))
    with system.stores() as stores:
        deliveries = [Delivery(f"{site.publisher}:{n}", began, "view", each) for n, each in enumerate(views)]
        appending.append_blocking(stores.redis, partition, deliveries)
        copies = [View(site.publisher, each.time, reader="rebuilt", article=each.article) for each in views]
        stores.histories.add(partition, [(began, each) for each in reversed(copies)])
        assert stored("live") == stored("rebuilt") == expected
        page, time = (explained := stored("live", "page"))[-1]
    assert [*readers.read(Request("1", time, reader="live"), page).history.items()] == explained


def test_a_late_view_is_learned_with_what_was_read_before_it():
    readers = Readers()
    arrivals = [("a", 10), ("c", 30), ("b", 20), ("d", 40)]
    *_, late, last = (readers.read(View("1", time, reader="r"), article) for article, time in arrivals)
    assert ([*late.history], late.previous) == (["a", "b"], "a")
    assert ([*last.history], last.previous) == (["a", "b", "c", "d"], "c")
