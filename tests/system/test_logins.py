"""Redis, its rebuilding and the models agree on whose history each view is in."""

import random
from secrets import token_hex

import pytest

from readnext.catalogue.history import MAX_HISTORY, Readers
from readnext.feed.messages import Login, View
from readnext.storage.redis import keys
from readnext.storage.redis.streams import END, Delivery, appending
from readnext.workers.jobs.archiver import Archiver
from tests.support import eventually, now


@pytest.mark.parametrize(("seed", "count", "logins"), [(1, 60, 0.3), (2, 200, 0.1), (3, 3000, 0.003)])
def test_any_run_of_views_and_logins_gives_the_same_histories_everywhere(site, seed, count, logins):
    rng, publisher, ids, began = random.Random(seed), site.publisher, "uvwxyz", now()
    partition, names, model = keys.partition_of(publisher), keys.of_publisher(publisher), Readers()
    deliveries = []
    for _ in range(count):
        common = {"publisher": publisher, "time": began - rng.randrange(5000), "reader": rng.choice(ids)}
        if rng.random() < logins:
            model.merge(message := Login(**common, anonymous=rng.choice(ids)))
        else:
            message = View(**common, article=str(rng.randrange(count)), is_public=True)
            model.read(message, message.article)
        deliveries.append(Delivery(token_hex(8), began, "api", message))
    expected = {id: list(history.items()) for id, history in model.histories.items()}
    assert (max(map(len, expected.values())) == MAX_HISTORY) == (count > MAX_HISTORY)

    def in_redis():
        found = {id: stores.redis.zrange(names.history(publisher, id), 0, -1, withscores=True) for id in ids}
        return {id: [(article.decode(), at) for article, at in own] for id, own in found.items() if own}

    with site.system.stores() as stores:
        appending.append_blocking(stores.redis, partition, deliveries)
        assert in_redis() == expected
        appending.append_blocking(
            stores.redis, partition, [d for d in deliveries if type(d.message) is Login]
        )
        assert in_redis() == expected

        Archiver(stores).drain()
        stores.redis.delete(*(names.history(publisher, id) for id in ids))
        stores.streams.mark_rebuilt(partition, 0, END)
        eventually(lambda: stores.streams.partitions()[partition].rebuilt == 0)
        assert in_redis() == expected
