import msgspec

from readnext.analytics.rollups import Rollup
from readnext.storage.mongo.metrics.journal import JournalEntry


def test_an_entry_is_read_under_its_stored_names():
    rollups = {("hour", 1, 0): {("ring", "9"): [1, 6, 0]}}
    stored = msgspec.msgpack.encode({"sheets": rollups, "readers": {}, "headlines": {}})
    entry = msgspec.msgpack.decode(stored, type=JournalEntry)
    assert entry.rollups[Rollup("hour", 1, 0)] == {("ring", "9"): [1, 6, 0]}
