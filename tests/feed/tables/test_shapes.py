"""Each tool's export in its fuller forms, with the columns and rows that could mislead."""

import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest

from readnext.errors import UserError
from tests.feed.tables.reading import Read, T

A, B = "news.example/a", "news.example/b"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def at(second, form="%Y-%m-%d %H:%M:%S"):
    return datetime.fromtimestamp(T + second, UTC).strftime(form)


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def ga4_event(second, name, page, referrer="https://www.google.com/"):
    parameters = {"ga_session_id": 7, "page_title": "Title", "content": "banner", "page_referrer": referrer}
    parameters["page_location"] = f"https://{page}"
    typed = {
        key: {
            "string_value": value if isinstance(value, str) else None,
            "int_value": 7 if value == 7 else None,
        }
        for key, value in parameters.items()
    }
    return {
        "event_date": "20231114",
        "event_timestamp": (T + second) * 10**6,
        "event_name": name,
        "event_params": [{"key": key, "value": value} for key, value in typed.items()],
        "event_previous_timestamp": None,
        "user_id": None,
        "user_pseudo_id": "1.2",
        "user_first_touch_timestamp": T * 10**6,
        "device": {"category": "mobile", "operating_system": "iOS", "web_info": {"hostname": "news.example"}},
        "geo": {"country": "Ireland", "region": "Cork"},
        "items": [{"item_id": "subscription"}],
    }


@pytest.mark.parametrize("name", ["events.json", "events-000000000000", "events.parquet", "events.csv"])
def test_ga4_from_bigquery(write, name):
    events = [ga4_event(0, "session_start", A), ga4_event(0, "page_view", A), ga4_event(5, "scroll", A)]
    events.append(ga4_event(9, "page_view", B, f"https://{A}/"))
    path = write(gzip.compress(lines(events).encode()), name)
    if name.endswith("parquet"):
        pl.DataFrame(events).write_parquet(path)
    elif name.endswith("csv"):
        nested = ("event_params", "device", "geo", "items")
        pl.DataFrame(
            [each | {key: json.dumps({key: each[key]}) for key in nested} for each in events]
        ).write_csv(path)
    read = Read(path)
    assert (read.views, read.left_out) == ([("1.2", A, 0), ("1.2", B, 9)], {"other events": 2})
    assert [view.previous for view in read.requests] == [None, A]
    view, article = read.requests[0], read.articles[0]
    assert (view.region, view.device, view.os, view.categories) == ("Cork", "mobile", "iOS", ())
    assert (article.title, article.text) == ("Title", "")
    assert Read(path, where=["ga_session_id=7", "event_name=scroll"]).views == [("1.2", A, 5)]


@pytest.mark.parametrize("spelling", ["{field} (actionDetails {n})", "actionDetails_{n}_{field}", "JSON"])
def test_matomo_with_other_actions_and_its_local_times(write, spelling):
    def action(kind, page, second):
        about = {"pageTitle": 'A "title", here', "title": "x", "subtitle": page} if kind == "action" else {}
        return {"type": kind, "url": f"https://{page}", **about, "timestamp": T + second + 7200}

    visits = [
        ("v1", 0, [action("action", A, 0), action("outlink", "other.example/x", 5), action("action", B, 9)]),
        (False, 20, [action("action", B, 20)]),
    ]
    records = [
        {"idSite": 3, "idVisit": n, "visitorId": id, "actionDetails": own, "firstActionTimestamp": T + start}
        for n, (id, start, own) in enumerate([*visits, ("v2", 30, [action("event", A, 30)])])
    ]
    if spelling == "JSON":
        path = write(json.dumps(records), "visits.json")
    else:
        for record in records:
            for n, each in enumerate(record.pop("actionDetails")):
                record |= {spelling.format(field=field, n=n): value for field, value in each.items()}
            record["visitorId"] = record["visitorId"] or None
        path = write(pl.DataFrame(records).write_csv().encode("utf-16"))
    read = Read(path)
    assert (read.views, read.left_out) == ([("v1", A, 0), ("v1", B, 9), (None, B, 20)], {"other events": 2})
    assert (read.articles[0].title, read.articles[0].text) == ('A "title", here', "")


@pytest.mark.parametrize("has_header", [False, True])
def test_snowplow(write, has_header):
    names = {2: "etl_tstamp", 3: "collector_tstamp", 5: "event", 12: "user_id", 15: "domain_userid"}
    names |= {29: "page_url", 52: "contexts", 77: "useragent", 123: "domain_sessionid", 124: "derived_tstamp"}

    def row(second, event, page, agent=BROWSER):
        values = (
            at(99),
            at(second + 1),
            event,
            "",
            "d1",
            f"https://{page}",
            '{"a":"b"}',
            agent,
            "s",
            f"{at(second)}.000",
        )
        return dict(zip(names, values, strict=True))

    rows = [
        row(0, "page_view", A),
        row(5, "page_ping", A),
        row(7, "page_view", A, GOOGLEBOT),
        row(9, "page_view", B),
    ]
    text = "".join(
        "\t".join(each.get(n, "") for n in range(131)) + "\n" for each in [names] * has_header + rows
    )
    read = Read(write(text, "part-0000"))
    assert read.views == [("d1", A, 0), ("d1", B, 9)]
    assert read.left_out == {"other events": 1, "by crawlers": 1}


def test_umami(write):
    text = (
        "website_id,session_id,visit_id,hostname,url_path,url_query,referrer_path,referrer_domain,"
        "event_type,event_name,tag,distinct_id,created_at\n"
        f"w,s1,v1,news.example,/a,utm_source=x,/,google.com,1,,,\\N,{at(0)}\n"
        f"w,s1,v1,news.example,/a,,,,2,signup,,\\N,{at(5)}\n"
        f"w,s1,v2,news.example,/story,id=7,/a,news.example,1,,,\\N,{at(9)}\n"
    )
    read = Read(write(text))
    assert read.views == [("s1", A, 0), ("s1", "news.example/story?id=7", 9)]
    assert [view.previous for view in read.requests] == [None, A]


REQUESTS = [
    (0, "GET", "/a/", 200, BROWSER),
    (1, "GET", "/style.css?v=3", 200, BROWSER),
    (2, "GET", "/local/feed/", 200, BROWSER),
    (3, "GET", "/gone", 404, BROWSER),
    (4, "GET", "/b", 301, BROWSER),
    (5, "POST", "/a/", 200, BROWSER),
    (6, "GET", "/a/", 200, GOOGLEBOT),
    (7, "GET", "/a/", 200, "curl/8.5.0"),
    (8, "GET", "/", 200, BROWSER),
    (9, "GET", "/b/?fbclid=1", 304, BROWSER),
    (10, "GET", "/b/", 200, f"{BROWSER} Mobile"),
]
LOCAL = "%d/%b/%Y:%H:%M:%S +0000"


def combined(second, method, path, status, agent):
    return f'192.0.2.1 - - [{at(second, LOCAL)}] "{method} {path} HTTP/1.1" {status} 5 "-" "{agent}"'


LOGS = {
    "combined": combined,
    "virtual hosts": lambda *request: f"news.example:443 {combined(*request)}",
    "behind a proxy": lambda *request: (
        combined(*request).replace(".1 ", f".{request[0]} ", 1) + ' "2001:db8::1, ::1"'
    ),
    "NGINX's JSON": lambda second, method, path, status, agent: json.dumps(
        {
            "time_local": at(second, LOCAL),
            "remote_addr": "192.0.2.1",
            "remote_user": "",
            "status": str(status),
        }
        | {"request": f"{method} {path} HTTP/2.0", "request_time": "0.003", "http_user_agent": agent}
    ),
    "Caddy": lambda second, method, path, status, agent: json.dumps(
        {"ts": T + second + 0.0, "user_id": "", "duration": 0.1, "status": status}
        | {"request": {"remote_ip": "::1", "method": method, "uri": path, "headers": {"User-Agent": [agent]}}}
    ),
    "W3C": lambda second, method, path, status, agent: (
        "#Version: 1.0\n#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\n"
        f"{at(second)} {method} {' '.join([*path.split('?'), '-'][:2])} "
        f"::1 {agent.replace(' ', '+')} {status}"
    ),
}


@pytest.mark.parametrize("kind", LOGS)
def test_an_access_log_gives_only_the_pages_that_people_read(write, kind):
    read = Read(write("".join(f"{LOGS[kind](*request)}\n" for request in REQUESTS), "access.log"))
    (one, *first), (same, *second), (other, *third) = read.views
    assert [first, second, third] == [["/a", 0], ["/b", 9], ["/b", 10]]
    assert one == same != other
    assert one.isalnum()  # and so no IP address
    assert read.left_out == {
        "failed or redirected requests": 2,
        "requests other than GET": 1,
        "assets": 2,
        "by crawlers": 2,
        "of the front page or a private link": 1,
    }


def test_a_folder_of_rotated_logs_and_a_line_that_is_none(write, tmp_path):
    write(combined(*REQUESTS[9]), "access.log")
    write(gzip.compress(f"{combined(*REQUESTS[0])}\n\ncut sho".encode()), "access.log.2.gz")
    write("2023/11/14 [error] oh", "error.log")
    errors = []
    assert Read(tmp_path, on_bad_line=errors.append).viewed == ["/a", "/b"]
    assert "access.log.2.gz, line 3" in str(*errors)


def test_recbole(write, tmp_path):
    rows = f"u\t1\t1\t{T}.0\nu\t2\t0\t{T + 5}\nu\t3\t1.0\t{T + 9}\n"
    write(f"user_id:token\titem_id:token\tlabel:float\ttimestamp:float\n{rows}", "news.inter")
    write('item_id:token\ttitle:token_seq\n1\t"No" is the answer\n3\tThree\n', "news.item")
    write("user_id:token\tage:token\nu\t30\n", "news.user")
    read = Read(tmp_path)
    assert read.views == [("u", "1", 0), ("u", "3", 9)]
    assert [article.title for article in read.articles] == ['"No" is the answer', "Three"]


@pytest.mark.parametrize(("title", "separator"), [("", "\t"), ("An export\n\n", ",")])
def test_mind_gives_each_click_at_its_time_with_the_month_first(write, title, separator):
    text = "1\tU1\t11/12/2019 1:05:00 PM\t\tN1-1 N21-0 N3-1\n2\tU2\t11/9/2019 12:00:00 AM\tN9\tN1-0 N10-1\n"
    text = title + text.replace("\t", separator)
    views = [(each.article, each.time // 1000) for each in Read(write(text, "behaviors.tsv")).requests]
    assert views == [("N10", 1573257600), ("N1", 1573563900), ("N3", 1573563900)]


def test_ebnerd_behaviours_are_read_by_their_clicks(tmp_path):
    times = [datetime.fromisoformat(at(second)) for second in (0, 5, 9)]
    behaviours = {"article_id": [None, 1, None], "impression_time": times, "read_time": [3.0, 4.0, 5.0]}
    behaviours |= {"article_ids_inview": [[1, 2, 3]] * 3, "article_ids_clicked": [[1], [2, 3], [1]]}
    pl.DataFrame(behaviours | {"user_id": [7, 7, 8], "session_id": [1, 1, 2]}).write_parquet(
        tmp_path / "b.parquet"
    )
    articles = {
        "article_id": [1],
        "title": ["One"],
        "subtitle": ["S"],
        "category": [118],
        "category_str": ["nyheder"],
    }
    pl.DataFrame(articles).write_parquet(tmp_path / "articles.parquet")
    read = Read(tmp_path)
    assert read.views == [("7", "1", 0), ("7", "2", 5), ("7", "3", 5), ("8", "1", 9)]
    assert [view.previous for view in read.requests] == [None, "1", "1", None]
    assert (read.articles[0].text, read.articles[0].categories) == ("S", ("nyheder",))


def test_lists_are_unpacked_from_any_table_and_must_be_of_one_length(write):
    text = f'user,article,time,tags\nu,[1 2],"[\'{at(0)}\' \'{at(9)}\']","[""x""]"\nv,[],[],\n'
    read = Read(write(text))
    assert (read.views, read.requests[1].keywords) == ([("u", "1", 0), ("u", "2", 9)], {"x": 1})
    with pytest.raises(UserError, match="line 4: its lists differ in length"):
        Read(write(f"{text}w,[1 2],[{T}],\n"))


def test_adressa_names_authors_either_way(write):
    view = {"eventId": 1, "userId": "u", "time": T, "activeTime": 30, "url": f"http://{A}"}
    records = [
        view,
        view | {"id": "a", "author": ["x", "y"]},
        view | {"id": "b", "author": "z", "profile": [{"item": "i"}]},
    ]
    read = Read(write(lines(records), "20170101"))
    assert [(article.id, article.author) for article in read.articles] == [("a", "x, y"), ("b", "z")]
