import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed.messages import View
from readnext.gateway.ingest.spool import Spool
from readnext.storage.redis.streams import Delivery

DELIVERIES = [Delivery(str(n), n, "event_notification", View("1"), "{}") for n in range(3)]


def take(spool):
    """Each sealed file's deliveries. The files are removed."""
    found = []
    for path in spool.files():
        if (appends := spool.read(path)) is not None:
            found.append([each.delivery for each in appends])
            spool.remove(path)
    return found


def test_a_file_of_another_container_with_the_same_process_id_is_not_its_own(tmp_path):
    spool = Spool(tmp_path)
    (tmp_path / f"1-0123abcd-{os.getpid()}.spool1").touch()
    assert not spool.has_own_files()
    spool.add(DELIVERIES)
    spool.seal()
    assert spool.has_own_files()


def test_only_sealed_files_are_read_and_with_the_numbers_that_their_writer_gave(tmp_path):
    writer, other = Spool(tmp_path), Spool(tmp_path)
    appends = writer.add(DELIVERIES[:1]) + writer.add(DELIVERIES[1:])
    [file] = other.files()
    assert other.read(file) is None
    writer.seal()
    assert other.read(file) == appends


def test_files_are_synced_once_they_have_waited_a_second(tmp_path, monkeypatch):
    spool, synced = Spool(tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    spool.add(DELIVERIES)
    for age in 0.5, 1.5:
        monkeypatch.setattr("readnext.gateway.ingest.spool.age_of", lambda _, age=age: age)
        spool.sync_overdue(spool.files())
        assert synced == [each.stat().st_ino for each in (*spool.files(), tmp_path) if age > 1]
    spool.seal()


def test_a_torn_last_record_costs_only_itself(tmp_path):
    spool = Spool(tmp_path)
    spool.add(DELIVERIES)
    spool.seal()
    [file] = spool.files()
    file.write_bytes(file.read_bytes()[:-3])
    assert take(spool) == [DELIVERIES[:2]]


def test_damage_costs_only_its_own_record_and_the_file_is_kept_aside(tmp_path):
    (folder := tmp_path / "spool").mkdir()
    spool = Spool(folder)
    for damage in (b"\xff\xff\xff\xff", b"\0\0\0\0", b"\0\0\0\x09\xc1\xc1"):
        spool.add(DELIVERIES)
        spool.seal()
        [file] = spool.files()
        data = file.read_bytes()
        second = len(data) // 3
        file.write_bytes(data[:second] + damage + data[second + len(damage) :])
        [drained] = take(spool)
        assert [DELIVERIES[0], DELIVERIES[2]] == [each for each in drained if each.id != "1"]
    assert (len(spool.files()), len(spool.damaged())) == (0, 3)


@given(st.binary(max_size=300))
def test_no_file_stops_the_draining(tmp_path_factory, data):
    spool = Spool(folder := tmp_path_factory.mktemp("spool"))
    (folder / "0.spool1").write_bytes(data)
    spool.add(DELIVERIES)
    spool.seal()
    assert take(spool)[-1] == DELIVERIES
    assert spool.files() == []


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "0.spool2").touch()
    with pytest.raises(UserError, match=r"0\.spool2 has format 2"):
        Spool(tmp_path).check_format()


def test_a_synced_file_stays_locked_and_a_failed_sync_leaves_nothing(tmp_path, monkeypatch):
    spool, synced = Spool(tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    appends, lock = spool.add_synced(DELIVERIES)
    [file] = spool.files()
    assert synced[:2] == [file.stat().st_ino, tmp_path.stat().st_ino]
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Bad file"):
        spool.add_synced(DELIVERIES)
    assert spool.read(file) is None
    os.close(lock)
    assert spool.read(file) == appends
