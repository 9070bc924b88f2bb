"""Tables that could be read without an error, and wrongly."""

import json

import pytest

from readnext.errors import UserError
from tests.feed.tables.reading import Read, T

HEADER = "user_id,url,timestamp,seconds\n"


@pytest.mark.parametrize("units", ["-,,,", ",,(UTC),[s]", "-,-,-,s"])
@pytest.mark.parametrize("totals", ["Total,,,9", f"Total,,{2 * T},9", ",Grand total,,9", "```"])
def test_units_and_totals_are_no_views(write, units, totals):
    read = Read(write(f"{HEADER}{units}\nu,/a,{T},4\ntotal,/b,{T + 1},5\n{totals}\n"))
    assert read.views == [("u", "/a", 0), ("total", "/b", 1)]


def test_a_last_view_without_a_time_is_still_reported(write):
    with pytest.raises(UserError, match="line 3: the row has no time"):
        Read(write(f"{HEADER}u,/a,{T},4\nu,/b,,\n"))


@pytest.mark.parametrize(
    ("cells", "zone", "seconds"),
    [
        (["45244.9259259259", "45245"], "UTC", [0, 6400]),
        (["45244,9675925926", "45245,5"], "Europe/Berlin", [0, 46000]),
        (["2023111422", "2023111423"], "UTC", [-800, 2800]),
        (["2023111422", "2023111459"], "UTC", [2023111422 - T, 2023111459 - T]),
    ],
)
def test_numbers_are_dates_if_the_whole_column_agrees(write, cells, zone, seconds):
    read = Read(write("user;url;time\n" + "".join(f"u;/a;{cell}\n" for cell in cells)), timezone=zone)
    assert [time for _, _, time in read.views] == seconds


def test_a_decimal_comma_leaves_a_reader_the_same(write):
    ids = ["900100,1798700000", "900100.1798700000", "7,0", "1,000"]
    read = Read(write("user;url;time\n" + "".join(f"{id};/a;{T}\n" for id in ids)))
    assert [reader for reader, _, _ in read.views] == [ids[1], ids[1], "7", "1,000"]


@pytest.mark.parametrize("nobody", ["0", "anonymous", "Guest"])
def test_all_who_are_not_logged_in_are_not_one_reader(write, nobody):
    rows = "".join(f"{user},c{n},/a,{T}\n" for n, user in enumerate([nobody, nobody, "7"]))
    assert Read(write(f"user_id,cookie_id,url,time\n{rows}")).summary.readers == 3


@pytest.mark.parametrize(
    "table",
    [
        f"user_pseudo_id,event_name,time,page_path,item_id\nu,page_view,{T},/a,\nu,add_to_cart,{T},/b,sku",
        f"idvisitor,server_time,name,type\nu,{T},/a,1\nu,{T},/download,3",
        f"session_id:token\titem_id:token\ttimestamp:float\tlabel:float\nu\t/a\t{T}\t1\nu\t/b\t{T}\t0",
        f"user,url,time,is_bot\nu,/a,{T},false\nb,/a,{T},true",
        f"user,url,time\nu,/a,{T}\nb,/wp-login.php,{T}",
        f"userId,time,url,id,activeTime\nu,{T},/a.html,/a,3\nu,{T},/sport,,3",
        f"domain_userid,start_tstamp,page_url\nu,{T},/a",
    ],
    ids=["GA4", "Matomo", "RecBole", "crawlers", "WordPress", "Adressa", "Snowplow"],
)
def test_only_the_page_view_is_read(write, table):
    assert Read(write(table)).views == [("u", "/a", 0)]


@pytest.mark.parametrize(("column", "events"), [("clicked", "1 0 0"), ("event_name", "  read")])
def test_it_is_asked_which_rows_are_views(write, column, events):
    rows = "".join(f"u,/{n},{T},{event}\n" for n, event in enumerate(events.split(" ")))
    path = write(f"user,url,time,{column}\n{rows}")
    with pytest.raises(UserError, match=f"--where {column}=VALUE"):
        Read(path)
    assert Read(path, where=[f"{column}={events.split(' ')[0]}"]).viewed[0] == "/0"


def test_a_log_may_begin_with_a_chain_of_proxies(write):
    line = ' - - [14/Nov/2023:22:13:20 +0000] "GET /a HTTP/1.1" 200 12\n'
    read = Read(
        write(line.join(["192.0.2.1, 10.0.0.2", "192.0.2.1", "192.0.2.7,10.0.0.2", ""]), "access.log")
    )
    assert (read.summary.views, read.summary.readers) == (3, 2)


def test_cloudflares_log_is_an_access_log(write):
    request = {"ClientIP": "192.0.2.1", "ClientRequestHost": "news.example", "ClientRequestURI": "/a"}
    lines = (json.dumps(request | {"EdgeStartTimestamp": T, "EdgeResponseStatus": n}) for n in (200, 404))
    assert Read(write("\n".join(lines), "log.jsonl")).viewed == ["news.example/a"]


@pytest.mark.parametrize(("clock", "is_noted"), [("", True), (" 10:0{}", False)])
def test_dates_without_a_time_of_day_are_pointed_out(write, clock, is_noted):
    rows = "".join(f"u,/a,2023-11-1{n}{clock.format(n)}\n" for n in range(10))
    assert ("no time of day" in "".join(Read(write(f"user,url,date\n{rows}")).summary.notes)) == is_noted
