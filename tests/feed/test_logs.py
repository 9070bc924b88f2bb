import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.orp import logs

TIME = 1454328000123  # 13:00 in Berlin
PAGE = {"context": {"simple": {"27": 1, "25": 2, "57": 3}}}
REQUEST = json.dumps(PAGE | {"limit": 6})
ITEM = json.dumps({"id": 2, "domainid": 1})


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (json.dumps(PAGE | {"type": "impression", "timestamp": TIME}), orp.EVENT),
        (json.dumps(PAGE | {"event_type": orp.REQUEST, "recs": None, "timestamp": TIME}), orp.REQUEST),
        (json.dumps({"id": 2, "domainid": 1, "timestamp": TIME}), orp.ITEM),
        (f"recommendation\t9\t{TIME}\t{REQUEST}\t{{}}\t", orp.REQUEST),
        (f"request\t9\t{TIME}\t{REQUEST}\t{{}}\t", orp.REQUEST),
        (f"item-created\t2\t2016-02-01 13:00:00.123\t{ITEM}\t{{}}\t", orp.ITEM),
        (f"{orp.REQUEST}\t{REQUEST},2016-02-01 13:00:00,123", orp.REQUEST),
        (f"{orp.REQUEST}\t{REQUEST}\t2016-02-01 13:00:00,123", orp.REQUEST),
        (f"{orp.REQUEST}\t{REQUEST}\t{TIME}", orp.REQUEST),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_is_read(tmp_path, line, kind, pack):
    (tmp_path / "log").write_bytes(pack(f"\ufeff# a comment\r\nnull\r\n\r\n{line}\r\n".encode()))
    [record] = logs.read([tmp_path / "log"])
    assert (record.kind, record.message.time, record.message.publisher) == (kind, TIME, "1")


def test_a_folder_is_merged_by_time(tmp_path):
    for name, offsets in (("click_1.log", (1, 4)), ("impression_1.log", (0, 2, 3))):
        (tmp_path / name).write_text("\n".join(json.dumps(PAGE | {"timestamp": TIME + n}) for n in offsets))
    assert [record.message.time - TIME for record in logs.read([tmp_path])] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_may_end_in_any_way(tmp_path, end):
    (tmp_path / "log").write_bytes(f"request\t9\t{TIME}\t{REQUEST}\t{{}}\t{end}".encode() * 3)
    assert len(list(logs.read([tmp_path]))) == 3


def test_a_line_in_another_encoding_is_named(tmp_path):
    (tmp_path / "log").write_bytes(f'{ITEM}\n{{"domainid": 1, "title": "Zwölf"}}'.encode("cp1252"))
    with pytest.raises(UserError, match="line 2: it is not UTF-8"):
        list(logs.read([tmp_path]))


def test_a_bad_line_is_named_and_costs_only_itself(tmp_path):
    (tmp_path / "log").write_text(f"{ITEM}\nnonsense\n{ITEM}\n")
    with pytest.raises(UserError, match="log, line 2"):
        list(logs.read([tmp_path]))
    errors = []
    assert len(list(logs.read([tmp_path], errors.append))) == 2
    assert len(errors) == 1


def test_a_cut_off_archive_is_reported(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(f"{ITEM}\n".encode() * 100)[:-12])
    with pytest.raises(UserError, match="damaged"):
        list(logs.read([tmp_path]))


@given(st.integers(1477785600000, 1477796400000))  # the night that summer time ended
def test_a_written_line_reads_back_with_its_time(time):
    line = logs.format_line(orp.REQUEST, json.dumps(PAGE, indent="\t"), time)
    record = logs.parse_line(line.removesuffix("\n"), time - 1000)
    assert (record.message.time, json.loads(record.body), line.count("\n")) == (time, PAGE, 1)
