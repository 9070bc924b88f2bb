"""A writer keeps Redis equal to its lists, and says little while nothing changes."""

import pytest

from readnext.storage import keys, lists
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
    assert lists.read_shelf(redis, site.publisher)["_test"] == {str(n): -n for n in range(1, 900, 2)}


def test_the_position_is_reported_with_any_change_and_as_soon_as_it_rests(redis, site, writer):
    def reported(changes, position):
        writer.write(changes, position)
        return [standing.position for standing in lists.standings(redis, site.publisher)]

    assert [reported({}, position) for position in range(1, 6)][:2] == [[1], [2]]
    assert reported({"top": ["1"]}, 6) == [6]
    reported({}, 7)
    assert reported({}, 7) == [7]


def test_lost_lists_come_back_without_a_change(redis, site, writer):
    writer.write({"top": ["1"]}, 1)
    redis.delete(keys.of_publisher(site.publisher).lists(site.publisher, "_test"))
    eventually(lambda: writer.write({}, 1) or lists.read_shelf(redis, site.publisher))
    assert lists.read_shelf(redis, site.publisher) == {"_test": {"top": ["1"]}}
