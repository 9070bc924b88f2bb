import pytest

from readnext.storage.redis import keys, lists
from readnext.storage.redis.leases import LeaseLost, WorkUnit


@pytest.fixture
def stores(system):
    with system.stores() as stores:
        yield stores


@pytest.fixture
def unit(site):
    return WorkUnit(f"test {site.publisher}", keys.partition_of(site.publisher))


def expire(stores, lease):
    ended = f"{stores.registry.now() - 1}:{lease.token}"
    stores.redis.hset(keys.OF[lease.unit.partition].leases, lease.unit.name, ended)


def test_a_lease_has_one_holder_until_it_ends(stores, unit):
    [first] = stores.leases.take([unit], "a")
    assert stores.leases.take([unit], "b") == []
    expire(stores, first)
    stores.leases.renew([first])
    assert first.is_held
    stores.leases.release([first])
    assert stores.leases.take([unit], "b")


def test_a_stalled_holder_finds_out_even_if_its_successor_has_gone(stores, unit):
    [stalled] = stores.leases.take([unit], "a")
    expire(stores, stalled)
    stores.leases.release(stores.leases.take([unit], "b"))
    stores.leases.renew([stalled])
    assert stalled.is_lost


def test_a_former_holder_cannot_publish_over_the_new_one(stores, site, unit):
    def writer(lease):
        return lists.ListWriter(stores.redis, site.publisher, "_test", lease)

    former = writer(*stores.leases.take([unit], "a"))
    former.write({"top": ["old"]}, 1)
    expire(stores, former.lease)
    present = writer(*stores.leases.take([unit], "b"))
    present.write({"top": ["new"]}, 2)
    present.write_notes({"reader": "new"})
    for attempt in (
        lambda: former.write({"top": ["stale"]}, 3),
        lambda: former.write_notes({"reader": "stale"}),
        former.withdraw,
    ):
        with pytest.raises(LeaseLost):
            attempt()
    assert lists.read_state(stores.redis, site.publisher).models == {"_test": {"top": ["new"]}}
    assert lists.read_reader(stores.redis, site.publisher, "reader", 0).notes == {"_test": "new"}
    present.withdraw()
    assert lists.read_state(stores.redis, site.publisher).models == {}
