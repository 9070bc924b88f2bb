from zoneinfo import ZoneInfo

import pytest

from readnext.errors import UserError
from readnext.feed.tables import cells, timestamps

BERLIN = ZoneInfo("Europe/Berlin")
TIME = 1_393_675_200_000  # noon UTC on 1 March 2014


@pytest.mark.parametrize(
    "cell",
    [
        *("1393675200", "1393675200.0", "1393675200000", "1393675200000000", "1393675200000000000"),
        *("2014-03-01T12:00:00Z", "2014-03-01 17:30:00+05:30", "2014-03-01T07:00:00-0500"),
        *("2014-03-01 12:00:00.000 UTC", "Sat, 01 Mar 2014 12:00:00 GMT", " 2014-03-01 13:00 "),
        *("2014/3/1 13:00", "01.03.2014 13:00:00", "1 Mar 2014 13:00", "March 1, 2014 1:00 PM"),
        *("20140301130000", "1.3936752000E+12", "1,393,675,200", "01/Mar/2014:13:00:00 +0100"),
    ],
)
def test_spellings_of_one_time(cell):
    assert timestamps.to_time(cell, BERLIN) == TIME


@pytest.mark.parametrize(
    "cell",
    [
        *("01.03.14 13:00", "1. 3. 2014 13:00:00", "2014. 03. 01. 13:00", "1.3.2014 klo 13.00"),
        *("2014/3/1 1:00:00 p. m.", "Mar 1, 2014, 1:00\u202fPM", "Mar 1, 2014 @ 13:00:00.000"),
        *("01-MAR-14 01.00.00.000000000 PM", "2014-03-01 07:00:00 EST", "2014-03-01 21:00:00 Asia/Tokyo"),
        *("2014-03-01 14:00:00 +0200 EET", "2014-03-01T14:00:00+02:00[Europe/Kyiv]"),
        *(
            "Sat Mar 01 2014 14:00:00 GMT+0200 (Eastern European Standard Time)",
            "01/Mar/2014:12:00:00.000 +0000",
        ),
    ],
)
def test_times_of_other_locales_and_tools(cell):
    assert timestamps.to_time(cell, BERLIN) == TIME


@pytest.mark.parametrize(("cell", "advice"), [("1,39E+09", "as text"), ("13:00", "--column date=NAME")])
def test_a_time_that_no_format_can_read_gets_other_advice(cell, advice):
    with pytest.raises(UserError, match=advice):
        timestamps.to_time(cell, BERLIN)


def test_milliseconds_survive():
    assert timestamps.to_time("1393675200.123", BERLIN) == TIME + 123
    assert timestamps.to_time("2014-03-01T12:00:00.123456Z", BERLIN) == TIME + 123


@pytest.mark.parametrize(
    "cell", ["01/03/2014 13:00", "41699.5", "2014-03-01 13:00 CST", "1.2.10", "-5", "soon"]
)
def test_an_ambiguous_time_is_not_guessed(cell):
    with pytest.raises(UserError, match="--time-format"):
        timestamps.to_time(cell, BERLIN)


def test_a_format_settles_it():
    assert timestamps.to_time("01/03/2014 13:00", BERLIN, "%d/%m/%Y %H:%M") == TIME


def test_ids_stay_as_written_unless_a_spreadsheet_changed_them():
    written = ["007", "0", "18446744073709551617", "1e5", " a b ", "12.0", "NULL", ""]
    assert [cells.to_id(cell) for cell in written] == [*written[:4], "a b", "12", None, None]
    with pytest.raises(UserError, match="rounded"):
        cells.to_id("1.00634E+08")


def test_text_is_plain():
    assert cells.to_text(" <b>Cafe\u0301</b> &amp;\n Bar\0 a<b ") == "Caf\u00e9 & Bar a<b"


def test_a_label_keeps_its_first_spelling():
    labels = cells.Labels()
    assert labels.to_names("World| Sport") == ("World", "Sport")
    assert labels.to_names("['WORLD', 'ｓｐｏｒｔ.']") == ("World", "Sport")
    assert labels.to_weights('{"world": 2, "7": 0.5}') == {"World": 2, "7": 0.5}
    assert labels.to_names("") == ()
