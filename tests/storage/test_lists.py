"""A writer keeps Redis equal to its lists, and says little while nothing changes."""

import pytest

from readnext.storage.redis import keys, lists
from tests.support import eventually


@pytest.fixture
def redis(system):
    with system.stores() as stores:
        yield stores.redis


@pytest.fixture
def writer(redis, site):
    yield (writer := lists.ListWriter(redis, site.publisher, "_test"))
    writer.withdraw()


def test_many_changes_and_deletions_all_arrive(redis, site, writer):
    writer.write({str(number): number for number in range(900)}, 1)
    writer.write({str(number): -number if number % 2 else None for number in range(900)}, 2)
    assert lists.read_state(redis, site.publisher).models["_test"] == {str(n): -n for n in range(1, 900, 2)}


def test_a_new_position_and_a_change_are_each_sent_at_once(redis, site, writer):
    for changes, position in (({}, 1), ({}, 2), ({"top": ["1"]}, 2)):
        writer.write(changes, position)
        assert [status.position for status in lists.statuses(redis, site.publisher)] == [position]
        assert lists.read_state(redis, site.publisher).models == {"_test": changes}


def test_lost_lists_come_back_without_a_change(redis, site, writer):
    writer.write({"top": ["1"]}, 1)
    redis.delete(keys.of_publisher(site.publisher).lists(site.publisher, "_test"))
    eventually(lambda: writer.write({}, 1) or lists.read_state(redis, site.publisher).models)
    assert lists.read_state(redis, site.publisher).models == {"_test": {"top": ["1"]}}
