"""Consumers in one process share what they read from the shared system's streams."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from readnext.storage.redis import keys
from readnext.storage.redis.leases import Lease, WorkUnit
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams import time_at
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.workers.jobs.archiver import Archiver
from readnext.workers.jobs.catalogue import CatalogueJob
from readnext.workers.runtime import record_batches
from readnext.workers.runtime.record_batches import RecordBatchCache, read_batch


@pytest.fixture
def stream(system, site):
    """The stores, and the partition and position after which the site has had three views."""
    partition = keys.partition_of(site.publisher)
    with system.stores() as stores:
        site.view(9)
        after = end_offsets(stores.redis, [partition])[partition].position
        for article in (1, 2, 3):
            site.view(article, reader=7)
        yield stores, partition, after


def views(batch, site):
    return {message.article: at for _, at, message in batch.records if message.publisher == site.publisher}


def test_a_consumer_is_given_what_another_has_read_and_then_what_came_after(stream, site, monkeypatch):
    monkeypatch.setattr(record_batches, "_KEPT_SECONDS", 600)
    stores, partition, after = stream
    shared = RecordBatchCache(stores.streams)
    first = shared.read(partition, after)
    site.view(4)
    assert [*views(first, site)] == ["1", "2", "3"]
    assert shared.read(partition, views(first, site)["2"]) is first
    assert [*views(shared.read(partition, first.end), site)] == ["4"]
    assert shared.read(partition, after - 1).after == after - 1
    assert not views(shared.read((partition + 1) % keys.PARTITIONS, after), site)


def test_consumers_that_look_at_once_share_one_read(stream, monkeypatch):
    monkeypatch.setattr(record_batches, "_KEPT_SECONDS", 600)
    monkeypatch.setattr(record_batches, "_WAIT_SECONDS", 600)
    monkeypatch.setattr(record_batches, "read_batch", lambda *given: time.sleep(0.05) or read_batch(*given))
    stores, partition, after = stream
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(RecordBatchCache(stores.streams).read, [partition] * 2, [after] * 2)
    assert first is second


def test_only_the_latest_batches_are_kept(stream, monkeypatch):
    monkeypatch.setattr(record_batches, "_KEPT_SECONDS", 600)
    stores, partition, after = stream
    shared = RecordBatchCache(stores.streams)
    first = shared.read(partition, after)
    for _ in range(record_batches._MOST_KEPT):
        shared.read(partition, 2**62)
    assert shared.read(partition, after) is not first


def test_an_erased_message_is_not_kept(stream, site):
    stores, partition, after = stream
    shared = RecordBatchCache(stores.streams)
    found = views(shared.read(partition, after), site)
    Archiver(stores).drain()
    stores.streams.erase(partition, [found["2"]])
    time.sleep(1)
    assert [*views(shared.read(partition, after), site)] == ["1", "3"]


def test_a_consumer_behind_the_stream_is_told_of_the_gap(stream, site):
    stores, partition, after = stream
    time.sleep(0.005)
    site.view(4)
    Archiver(stores).drain()
    stores.streams.trim(partition, time_at(stores.streams.archived()[partition]))
    shared = RecordBatchCache(stores.streams)
    assert all(shared.read(partition, after).floor > after for _ in range(2))


def test_the_catalogue_alters_no_message(stream, site):
    stores, partition, after = stream
    records = list(read_batch(stores.streams, partition, after).records)
    job = CatalogueJob(stores, site.publisher, Lease(WorkUnit(CARDS, partition), ""))
    job.add_all(records)
    assert {"1", "2", "3"} <= job.catalogue.entries.keys()
    assert records == list(read_batch(stores.streams, partition, after).records)[: len(records)]
