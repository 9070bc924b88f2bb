"""Exports as tools write them that have no shape of their own, or one of several."""

import bz2
import csv
import io
import json

import polars as pl
import pytest

from readnext.errors import UserError
from tests.feed.tables.reading import Read, T

BROWSER, CRAWLER = "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0", "Mozilla/5.0 (compatible; Googlebot/2.1)"
LINE = f'192.0.2.1 - - [14/Nov/2023:22:13:20 +0000] "GET /a HTTP/1.1" 200 5 "-" "{BROWSER}"\n'
VIEW = {"user": "u", "url": "/a", "time": T}
ONE_VIEW = [("u", "/a", 0)]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


TABLES = {
    "Plausible": f"timestamp,name,user_id,pathname\n{T},pageview,u,/a\n{T},engagement,u,/a",
    "Piano": f"event_name,hit_time_utc,visitor_id,page,event_url\n"
    f"page.display,{T},u,A,/a\nclick.exit,{T},u,A,/a",
    "PostHog": f"*.event,*.distinct_id,*.timestamp,*.properties.$current_url\n$pageview,u,{T},/a",
    "Adobe": f"hit_time_gmt,mcvisid,post_page_event,page_url\n{T},u,0,/a\n{T},u,10,/a",
    "Metrica": f"ym:pv:dateTime,ym:pv:clientID,ym:pv:URL,ym:pv:isPageView\n{T},u,/a,1\n{T},u,/a,0",
    "Snowplow's dbt": f"user_id,user_identifier,start_tstamp,page_url\n,u,{T},/a",
    "GA4 by parameter": "event_timestamp,event_name,user_pseudo_id,event_params.key,"
    f"event_params.value.string_value\n{T},page_view,u,page_title,A\n,,,page_location,/a\n"
    f"{T},scroll,u,page_location,/a\n{T},page_view,u,page_referrer,/b",
    **{
        f"GA4 from {tool}": table(
            ["EVENT_TIMESTAMP", "EVENT_NAME", "USER_PSEUDO_ID", "EVENT_PARAMS"],
            [T, "page_view", "u", show([{"key": key, "value": {"string_value": "/a"}} for key in keys])],
        )
        for keys in [("page_title", "page_location")]
        for tool, show in {
            "Snowflake": json.dumps,
            "pandas": lambda x: str(x).replace("}, {", "}\n {"),
        }.items()
    },
    "an account's age": f"user,url,created_at,event_ts\nu,/a,2020-01-01,{T}",
    "a date at midnight": "user,url,date,time\nu,/a,2023-11-14 00:00:00,22:13:20",
    "a duration as time": "user,url,date,time\nu,/a,2023-11-14 22:13:20,00:01:05",
    "a status in words": f"user,url,time,status,method\nu,/a,{T},200 OK,get\nu,/b,{T},404 Not Found,get\n"
    f"u,/c,{T},200 OK,post\nu,/cdn-cgi/trace,{T},200 OK,get",
    "psql": f" user | url | time\n------+-----+-----\n u    | /a  | {T}\n(1 row)\n",
    "MongoDB": lines({"userId": {"$oid": "u"}, "url": "/a", "createdAt": {"$date": T}}),
    "a reply": json.dumps({"count": 1, "data": [VIEW]}),
    "an indented reply": json.dumps({"hits": {"hits": [{"_source": VIEW}]}}, indent=2),
    "jq": "\n".join(json.dumps(each, indent=2) for each in (VIEW, VIEW | {"url": ""})),
    "pandas' columns": json.dumps({name: {"0": value} for name, value in VIEW.items()}),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_one_view_is_found(write, name):
    assert Read(write(TABLES[name])).views == ONE_VIEW


def test_properties_may_be_json_text_in_any_format(write, tmp_path):
    event = {"event": "$pageview", "distinct_id": "u", "timestamp": T, "properties": '{"$current_url": "/a"}'}
    pl.DataFrame([event]).write_parquet(tmp_path / "events.parquet")
    assert Read(tmp_path / "events.parquet").views == Read(write(lines(event))).views == ONE_VIEW


def test_a_day_is_joined_to_its_hour_and_minute(write):
    read = Read(write("App-instance ID,Date,Hour,Minute,Page path + query string\nu,20231114,22,3,/a"))
    assert read.views == [("u", "/a", -620)]


@pytest.mark.parametrize("link", ["https://news.example:443/a", "https%3A%2F%2Fnews.example%2Fa"])
def test_an_address_is_the_one_that_a_feed_has(write, link):
    assert Read(write(lines(VIEW | {"url": link}))).viewed == ["news.example/a"]


def test_a_logs_own_names_are_told_by_their_values_and_kept(write):
    hits = [(200, "GET", BROWSER), (404, "GET", BROWSER), (200, "POST", BROWSER), (200, "GET", CRAWLER)]
    header = ["time", "ip", "path", "code", "verb", "browser"]
    files = [
        write(table([*header, extra], *([T, "192.0.2.1", "/a", *hit, ""] for hit in hits)), f"{extra}.csv")
        for extra in "xy"
    ]
    assert Read(*files).views == Read(write(LINE)).views * 2


LOGS = {
    "Compose": f"web-1  | {LINE}",
    "syslog": f"Nov 14 22:13:20 web1 nginx: {LINE}",
    "a user's full name": LINE.replace("- - ", "- Ann Lee "),
    "load balancer": "h2 2023-11-14T22:13:20.000000Z app/lb/1 192.0.2.1:4000 10.0.0.1:80 "
    f'0.0 0.1 0.0 200 200 3 5 "GET /a HTTP/2.0" "{BROWSER}" - -',
    **{
        client: lines({"time": T, "remote_addr": "10.0.0.1", name: client, "uri": "/a", "ua": BROWSER})
        for name, client in (
            ("http_x_forwarded_for", "192.0.2.1, 10.0.0.7"),
            ("http_cf_connecting_ip", "192.0.2.1"),
            ("client_ip", "192.0.2.1:4000"),
        )
    },
}


@pytest.mark.parametrize("name", LOGS)
def test_a_client_is_the_same_reader_in_every_log(write, name):
    assert Read(write(LOGS[name])).views == Read(write(LINE)).views


def test_a_log_may_begin_with_another_line(write):
    read = Read(write(f"logfile turned over\n{LINE}"), on_bad_line=lambda _: None)
    assert (read.viewed, read.left_out) == (["/a"], {"unreadable": 1})


LATER_FIELDS = [' 0.012 "{}"', ' "-" upstream=10.0.0.5:80 xff="{}, 10.0.0.7" rt=0.1', " news.example {}"]


@pytest.mark.parametrize("proxy", ["10.0.0.1", "203.0.113.9"])
@pytest.mark.parametrize("fields", LATER_FIELDS)
def test_the_clients_behind_a_proxy_are_found_in_any_later_field(write, fields, proxy):
    clients = [*(f"192.0.2.{n}" for n in range(9)), "2001:db8::1"]
    direct = "".join(LINE.replace("192.0.2.1", client) for client in clients)
    proxied = "".join(f"{LINE.replace('192.0.2.1', proxy).strip()}{fields.format(c)}\n" for c in clients)
    assert Read(write(proxied)).views == Read(write(direct)).views


def test_the_clients_are_found_under_any_name_and_a_server_is_not_taken_for_them(write):
    def log(**columns):
        rows = ({name: own.format(n=100 + n, few=n % 3) for name, own in columns.items()} for n in range(20))
        return Read(write(lines(*(row | {"uri": "/a", "time": T} for row in rows)))).columns["reader"]

    others = {"server": "203.0.113.{few}", "upstream": "10.0.0.{n}", "app_version": "5.1.2.{n}"}
    others |= {"chrome": "{n}.0.0.0", "edge": "120.0.6099.{n}"}
    assert log(remote_addr="10.0.0.{few}", **others, fwd="192.0.2.{n}") == "fwd"
    for own in "10.0.0.1", "10.1.0.{n}", "192.0.2.1":
        assert log(remote_addr=own, **others) == "remote_addr"


@pytest.mark.parametrize("other", ["cookie_id", "session_id", "ip"])
@pytest.mark.parametrize("placeholders", [44, 50])
def test_an_id_with_one_value_on_most_rows_gives_way(write, other, placeholders):
    rows = ([-1 if n < placeholders else n, f"192.0.2.{n % 10}", "/a", T] for n in range(50))
    assert Read(write(table(["account_id", other, "url", "time"], *rows))).summary.readers == 10


def test_one_readers_few_visits_stay_one_reader(write):
    rows = (["u", n % 5, "/a", T] for n in range(50))
    assert Read(write(table(["user_id", "session_id", "url", "time"], *rows))).summary.readers == 1


@pytest.mark.parametrize(
    ("id", "page", "column"),
    [(50, "/a{}", "page"), (49, "/a{}", "page_id"), (50, "kind{}", "page_id")],
    ids=["ids of views", "an id that comes twice", "no addresses"],
)
def test_an_id_that_never_comes_twice_gives_way_to_addresses_that_do(write, id, page, column):
    rows = ([f"u{n}", f"p{n % id}", page.format(n % 9), T] for n in range(50))
    assert Read(write(table(["user", "page_id", "page", "time"], *rows))).columns["article"] == column


def test_listed_articles_keep_their_ids_though_they_share_addresses(write):
    listed = write(table(["id", "url"], *([n, f"/live/{n % 5}"] for n in range(50))), "listed.csv")
    read = Read(write(table(["user", "article_id", "time"], ["u", 7, T])), articles=listed)
    assert read.summary.listed_articles == 50


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (LINE.replace("192.0.2.1", "10.0.0.1"), "X-Forwarded-For"),
        (lines(*[VIEW] * 50), "One reader"),
        (lines(*({"user": n, "page_id": n, "time": T} for n in range(50))), "viewed twice"),
    ],
    ids=["proxy", "one reader", "ids of views"],
)
def test_a_doubtful_reading_is_noted(write, content, note):
    assert note in " ".join(Read(write(content)).summary.notes)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (bz2.compress(b"user,url,time"), "unpack it"),
        (b"\xd0\xcf\x11\xe0", "save the table as CSV"),
        ('192.0.2.1:4000 web 200 "GET /a HTTP/1.1"\nand so on', "combined format"),
        ('{\n "data": [', "line 2"),
    ],
    ids=["bzip2", "xls", "log", "cut off"],
)
def test_a_refusal_says_what_would_help(write, content, advice):
    with pytest.raises(UserError, match=advice):
        Read(write(content))
