import json
from datetime import UTC, datetime, timedelta

import pytest

from readnext.feed.messages import Article, Click, Request, View
from readnext.feed.orp import logs
from tests.api_support import Api
from tests.support import eventually

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def view(article, reader=None, **fields):
    return {"type": "view", "article": article, "reader": reader, **fields}


def test_articles_are_served_changed_and_withdrawn(api):
    when = (datetime.now(UTC) - timedelta(hours=3)).replace(microsecond=0)
    fields = {"title": "Grüße & <b>", "url": "https://news.example/1", "image": "/1.jpg", "categories": ["x"]}
    api.put("b/1 ü", published_at=when.isoformat(), **fields)
    api.put("0")
    api.put("expired", expires_at=when.isoformat())
    api.settle()
    newest, older = api.reply()["items"]
    assert newest["id"] == "0"
    assert older == {"id": "b/1 ü", "published_at": f"{when:%Y-%m-%dT%H:%M:%S}Z", **fields}

    api.put("0", title="Corrected")
    api.ok("DELETE", "articles/b%2F1%20%C3%BC")
    eventually(lambda: [item["title"] for item in api.reply()["items"]] == ["Corrected"])


def test_a_list_obeys_its_question_and_asking_is_no_view(api):
    api.publish("a", "b", "c,d", categories=["sport"])
    api.publish("e", "f")
    api.report(view("a", "r-1"))
    assert {*api.ask(reader="r-1", article="b")} == {"c,d", "e", "f"}
    assert {*api.ask(reader="r-1")} == {"b", "c,d", "e", "f"}
    assert {*api.ask(category="sport", exclude="c,d")} == {"a", "b"}
    assert {*api.ask(exclude=["a,b", "e"])} == {"c,d", "f"}
    assert api.ask(category="none such") == []
    assert len(api.ask(limit=2)) == 2
    assert len(api.ask(reader="", article="", limit="")) == 5


def test_an_address_names_one_article_however_it_is_spelt(api):
    api.put("https://www.news.example/a/?utm_source=rss", title="A")
    api.publish("b")
    assert {*api.ask()} == {"news.example/a", "b"}
    assert api.ask(article="http://news.example/a#comments") == ["b"]


def test_the_previous_article_is_recorded_and_not_offered(api):
    api.publish("a", "b")
    api.put("c", url="https://news.example/c")
    api.settle()
    for reader in ("", "r-1"):
        assert api.ask(reader=reader, article="a", previous="https://www.news.example/c?utm_source=x") == [
            "b"
        ]
    assert {*api.ask(article="a", previous="https://news.example/")} == {"b", "c"}
    api.report(view("a", previous="https://news.example/c"), view("a", previous=""))
    api.report(view("b", previous="https://news.example/reset?token=secret"), key=api.public)
    assert [each.previous for each in api.archived(View)] == ["c", None, None]


def test_an_event_with_an_id_counts_once(api):
    for _ in range(2):
        assert api.report(view("a", id="e-1"), view("b")) == {"accepted": 2, "ignored": 0}
    assert [each.article for each in api.archived(View)] == ["a", "b", "b"]


def test_a_click_that_names_its_reply_is_credited_exactly(api):
    api.publish("a", "b")
    replies = [api.reply() for _ in range(3)]
    click = {"type": "click", "article": "a", "reply": replies[0]["id"]}
    api.report(click, click, click | {"reply": "no such reply"})
    rows = json.loads(api.system.run("report", "--json", "--publisher", api.publisher).stdout)
    assert (sum(row["requests"] for row in rows), sum(row["clicks"] for row in rows)) == (3, 1)


def test_crawlers_get_links_and_leave_no_trace(api):
    api.publish("a")
    as_crawler = {"key": api.public, "headers": {"User-Agent": GOOGLEBOT}}
    assert api.report(view("a"), **as_crawler) == {"accepted": 0, "ignored": 1}
    assert api.report(view("a", user_agent=GOOGLEBOT)) == {"accepted": 0, "ignored": 1}
    assert len(api.reply(**as_crawler)["items"]) == len(api.ask(user_agent=GOOGLEBOT)) == 1
    assert [type(each) for each in api.archived()] == [Article]
    assert api.report(view("a"), headers={"User-Agent": "Wget/1.21"})["accepted"] == 1  # a server, no reader


@pytest.fixture(scope="module")
def idle(system):
    return Api(system)


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("PUT", "articles/a", {}, "title"),
        ("PUT", "articles/a", {"title": "A", "titel": "A"}, "titel"),
        ("PUT", "articles/a", {"title": "A", "published_at": "yesterday"}, "published_at"),
        ("PUT", "articles/a", [], "body"),
        ("PUT", f"articles/{'a' * 201}", {"title": "A"}, "id"),
        ("PUT", "articles/%FF", {"title": "A"}, "id"),
        ("PUT", "articles/a", b'{"title": "\xff"}', None),
        ("POST", "articles", [{"id": "a", "title": "A"}, {"id": 2, "title": "B"}], "[1].id"),
        ("POST", "events", [view("a"), {"type": "like"}], "[1].type"),
        ("POST", "events", [view("a"), {"type": "click"}], "[1].article"),
        ("POST", "events", [view("a"), view("a" * 201)], "[1].article"),
        ("POST", "events", [view("a")] * 1001, "body"),
        ("POST", "events", b"[" * 100_000, "[0]"),
        ("POST", "events", b"", None),
        ("GET", "recommendations?limit=101", None, "limit"),
        ("GET", "recommendations?limit=1&limit=2", None, "limit"),
        ("GET", "recommendations?categroy=x", None, "categroy"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_error_names_the_field_and_nothing_of_the_call_is_kept(idle, method, path, body, field):
    answer = idle.call(method, path, body)
    assert (answer.status, answer.body.get("field")) == (400, field)
    assert answer.body["error"].startswith(field or "the body")
    assert idle.archived() == []


def test_an_export_gives_back_the_very_messages(api, tmp_path):
    rich = {
        "text": "a &amp; b\t",
        "categories": ["0", "x"],
        "keywords": ["k"],
        "author": "N",
        "language": "en",
        "vector": [0.5, -2, 1e-9],
    }
    api.publish("0", "007", "9" * 30, expires_at="9999-12-31T23:59:59Z", **rich)
    reply = api.reply(reader="0", article="0", category="x", exclude="007", widget="w", reports_shown="true")
    about = {"reply": reply["id"], "source": "0", "reader": "r"}
    api.report(view("0", "0", time="1969-01-01T00:00:00"), {"type": "shown", "articles": ["0"], **about})
    api.report(*[{"type": "click", "article": "0", **about}] * 2, key=api.public)
    api.ok("DELETE", "articles/0")
    archived = api.archived()
    assert len(archived) == 9
    assert [each.discounted for each in archived if isinstance(each, Click)] == [False, True]
    assert not any(each.is_view for each in archived if isinstance(each, Request))
    log = tmp_path / "log"
    log.write_text(api.system.run("export", "--publisher", api.publisher).stdout)
    for each in archived:
        if isinstance(each, Article):  # a replay is received anew
            each.received, each.is_direct = 0, False
        elif getattr(each, "sender", None):  # and no address leaves, even as a pseudonym
            each.sender = None
    assert [record.message for record in logs.read([log])] == archived

    assert api.system.command("replay", str(log), "--url", api.system.feed_url).returncode == 0
    replayed = api.archived()[9:]
    for each in replayed:
        if isinstance(each, Article):
            each.received = 0
    assert sorted(map(repr, replayed)) == sorted(map(repr, archived))
