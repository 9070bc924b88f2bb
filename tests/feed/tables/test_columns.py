import csv
import io
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed.tables import cells, timestamps
from readnext.feed.tables.formats import delimited
from tests.feed.tables.reading import Read, T


def table(header, *rows):
    return "\n".join([header, *rows]).replace("@", str(T))


@pytest.mark.parametrize(
    ("header", "rows", "reader"),
    [
        ("session_id,visitor_id", ["s,v", "s,v", "s,"], "visitor_id"),
        ("user_id,cookie", ["u,c", ",c", "u,c"], "cookie"),
        ("user_id,cookie", ["u,c", "u,c", "u,c"], "user_id"),
        ("user_id,session_id", ["u,s", "NULL,s", ",s"], "session_id"),
        ("ip,session_id", ["::1,s"] * 3, "session_id"),
        ("user_id", ["u", "", ""], "user_id"),
    ],
)
def test_a_person_outranks_a_visit_unless_the_column_is_mostly_empty(write, header, rows, reader):
    read = Read(write(table(f"{header},item,time", *(f"{row},a,@" for row in rows))))
    assert read.columns["reader"] == reader
    assert ("Most views have no reader" in str(read.summary.notes)) == (header == "user_id")


def test_a_later_file_keeps_the_reader_column_of_the_first(write, tmp_path):
    write(table("user_id,cookie,item,time", ",c,a,@"), "1.csv")
    write(table("user_id,cookie,item,time,title", "u,c,b,@,B"), "2.csv")
    assert Read(tmp_path).views == [("c", "a", 0), ("c", "b", 0)]


def test_a_duration_is_no_time_unless_the_user_says_so(write):
    path = write(table("user,item,time,date", "u,a,37,2023-11-14 22:13:20"))
    assert Read(path).views == [("u", "a", 0)]
    forced = Read(path, columns={"time": "time"})
    assert forced.requests[0].time == 37_000
    assert "before 1973" in forced.summary.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("user,item,began,ended", "u,a,@,@"), "no time column .* such as began or ended"),
        (
            table("user,item,time,event", "u,a,@,open", "u,a,@,share"),
            "'open', 'share' .* --where event=VALUE",
        ),
        (table("user,item,time", "u,a,01/02/2024 10:00"), "--time-format"),
        (table("u,a,@"), "no header.* --column reader=N .* 1: 'u', 2: 'a'"),
        (table("user_pseudo_id,event_name,page,time", "u,scroll,a,@"), "no views. Left out: 1 other events"),
    ],
)
def test_what_is_ambiguous_is_a_message_with_the_choices(write, text, message):
    with pytest.raises(UserError, match=message):
        Read(write(text))


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p"])
def test_one_date_that_can_be_read_only_one_way_settles_the_rest(write, form):
    times = [datetime.fromisoformat(f"2024-02-{day} 13:00Z") for day in ("01", "13")]
    read = Read(write(table("user,item,time", *(f"u,a,{time:{form}}" for time in times))))
    assert [view.time for view in read.requests] == [time.timestamp() * 1000 for time in times]


def test_positions_count_from_one_and_never_match_a_cell(write):
    path = write(table("Export of March", "3,1,@,4", "2,2,@,4"))
    assert Read(path, columns={"reader": "2", "article": "1", "time": "3"}).views == [
        ("1", "3", 0),
        ("2", "2", 0),
    ]
    with pytest.raises(UserError, match="positions go from 1 to 4"):
        Read(path, columns={"reader": "0"})
    articles = write("3,Three\n2,Two\n", "list.csv")
    options = {"articles": articles, "article_columns": {"article": "1", "title": "2"}}
    read = Read(path, columns={"reader": "2", "article": "1", "time": "3"}, **options)
    assert [article.title for article in read.articles] == ["Three", "Two"]


EVENTS = table(
    "user,url,time,event,status,type",
    "u,/news/a,@,Page View,200,page",
    "u,/sport/b,@,Page View,200,article",
    "u,/news/c,@,Page View,404,article",
    "u,/news/d,@,share,200,article",
)


@pytest.mark.parametrize(
    ("options", "viewed"),
    [
        ({}, "ab"),
        ({"where": ["type=article"]}, "b"),
        ({"where": ["article ~ ^/news/"]}, "a"),
        ({"where": ["url!~^/news/"]}, "b"),
        ({"where": ["event=share,page view"]}, "abd"),
        ({"where": ["status!=200"]}, "c"),
        ({"where": ["type=article", "status=200,404"]}, "bc"),
        ({"columns": {"event": "", "status": ""}}, "abcd"),
    ],
)
def test_where_narrows_the_rows_or_replaces_a_default(write, options, viewed):
    read = Read(write(EVENTS), **options)
    assert "".join(path[-1] for path in read.viewed) == viewed
    assert sum(read.left_out.values()) == 4 - len(viewed)


@pytest.mark.parametrize(
    ("where", "message"), [("typ=a", "did you mean 'type'"), ("type", "NAME=A"), ("url~(", "regular")]
)
def test_a_wrong_condition_is_named(write, where, message):
    with pytest.raises(UserError, match=message):
        Read(write(EVENTS), where=[where])


def test_columns_that_only_sound_like_filters_leave_nothing_out(write):
    text = table("user,item,time,type,status,method", "u,a,@,page,draft,email", "u,b,@,video,live,app")
    assert Read(write(text)).viewed == ["a", "b"]


BERLIN = ZoneInfo("Europe/Berlin")
FORMS = [
    "%F %T",
    "%FT%T.%f",
    "%FT%TZ",
    "%F %T.%f UTC",
    "%FT%T+05:30",
    "%F %T-0400",
    "%d/%b/%Y:%T +0100",
    "%Y%m%d%H%M",
]
MOMENTS = st.datetimes(datetime(1995, 1, 1), datetime(2060, 1, 1)) | st.sampled_from(  # noqa: DTZ001
    [datetime.fromisoformat(f"2024-{day} 02:30") for day in ("03-31", "10-27")]  # when the clocks change
)
TIMES = st.builds(datetime.strftime, MOMENTS, st.sampled_from(FORMS)) | st.builds(
    lambda second, digits: f"{second}{'1234567890'[:digits]}",
    st.integers(10**9, 2 * 10**9),
    st.sampled_from([0, 3, 6, 9]),
)
IDS = st.text("019.e+-aN: ", max_size=8) | st.sampled_from(["12.0", "1.10", "None", "false", "1E+5"])


@settings(max_examples=40)
@given(st.lists(st.tuples(IDS, TIMES, st.text('ab ,"\n', max_size=5)), min_size=1, max_size=20))
def test_whole_columns_read_as_their_cells_do_wherever_a_batch_ends(tmp_path_factory, rows):
    rows, expected, bad, line = [("r", str(T), ""), *rows], [], [], 2
    for reader, time, title in rows:
        try:
            expected.append((timestamps.to_time(time, BERLIN), cells.to_reader(reader.lstrip())))
        except UserError:
            bad.append(f"line {line}")
        line += 1 + title.count("\n")
    csv.writer(text := io.StringIO()).writerows(
        [("user", "time", "title", "item"), *((*row, "a") for row in rows)]
    )
    (path := tmp_path_factory.mktemp("table") / "views.csv").write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BATCH_CHARACTERS", 150)
        errors = []
        read = Read(path, timezone=BERLIN.key, on_bad_line=errors.append)
    assert [(view.time, view.reader) for view in read.requests] == sorted(expected, key=lambda view: view[0])
    assert [str(error).split(", ")[1].split(":")[0] for error in errors] == bad


def test_an_articles_other_columns_are_its_properties(write):
    views = write(table("user,item,time", "u,a,@", "u,b,@"))
    listed = table(
        ",id,title,teaser,body,paywall,words,score,zip,desk,images,a:b",
        f"0,a,A,T,{'long ' * 50},TRUE,300.0,0.5,007,<b>News</b>,[1],x",
        f"1,b,B,T,{'long ' * 50},false,0,NULL,,,[2],x",
    )
    articles = write(listed, "list.csv")
    read = Read(views, articles=articles)
    assert json.dumps([article.properties for article in read.articles]) == json.dumps(
        [
            {"paywall": True, "words": 300, "score": 0.5, "zip": "007", "desk": "News"},
            {"paywall": False, "words": 0},
        ]
    )
    assert "Properties: paywall, words, score, zip, desk" in read.summary.lines()
    for names, expected in (("Words, title", {"words": 300, "title": "A"}), ("", {})):
        read = Read(views, articles=articles, article_columns={"properties": names})
        assert read.articles[0].properties == expected


def test_properties_may_be_nested_and_are_limited_in_number(write):
    views = write(table("user,item,time", "u,a,@"))
    articles = write(json.dumps({"id": "a", "properties": {f"p{n}": n for n in range(25)}}), "list.jsonl")
    read = Read(views, articles=articles)
    assert read.articles[0].properties == {f"p{n}": n for n in range(20)}
    assert "--article-column properties=" in read.summary.notes[0]
