from readnext.feed.messages import View
from readnext.gateway.spool import Spool
from readnext.storage.streams import Delivery

DELIVERIES = [Delivery(str(n), n, "event_notification", View("1"), "{}") for n in range(3)]


def test_only_sealed_files_are_drained_and_only_once(tmp_path):
    writer, other = Spool(tmp_path), Spool(tmp_path)
    writer.add(DELIVERIES)
    assert list(other.take()) == []
    writer.seal()
    assert list(other.take()) == [DELIVERIES]
    assert list(writer.take()) == []


def test_a_file_stays_until_its_deliveries_are_stored(tmp_path):
    spool = Spool(tmp_path)
    spool.add(DELIVERIES)
    spool.seal()
    taking = spool.take()
    next(taking)
    taking.close()
    assert list(spool.take()) == [DELIVERIES]


def test_a_torn_last_record_costs_only_itself(tmp_path):
    spool = Spool(tmp_path)
    spool.add(DELIVERIES)
    spool.seal()
    [file] = spool.files()
    file.write_bytes(file.read_bytes()[:-3])
    assert list(spool.take()) == [DELIVERIES[:2]]
