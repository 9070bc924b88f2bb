"""Reading articles back, and managing rules."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from readnext.durations import DAY
from readnext.feed.messages import Article
from readnext.operations.importing import Importer
from readnext.storage.mongo.editorial import MAX_PINS
from tests.support import eventually, now


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).isoformat()


def test_an_article_is_read_back_as_it_was_just_written(api):
    sent = {"title": "Harbour", "url": "https://news.example/h", "text": "It is open.", "kicker": "Port"}
    sent |= {"author": "A", "language": "en", "categories": ["x"], "keywords": ["sea"], "withdrawn": False}
    sent |= {"published_at": "2020-01-02T09:30:00Z", "expires_at": "2999-01-01T00:00:00Z", "image": "/h.png"}
    api.settle()  # a read waits only so long for a new publisher's jobs to start
    for text in ("It is shut.", "It is open."):
        api.ok("POST", "articles", [sent | {"id": id, "text": text + id, "url": f"/{id}"} for id in "gh"])
        assert api.ok("GET", "articles/h")["text"] == text + "h"
    api.put("h", **sent)
    found = api.ok("GET", "articles/h")
    assert found.items() >= (sent | {"id": "h", "source": "api", "is_current": True}).items()
    api.settle()
    assert api.ok("GET", f"articles/{quote(sent['url'] + '?utm_source=x', safe='')}") == found
    api.call("DELETE", "articles/never")
    assert [api.call("GET", f"articles/{id}").status for id in ("never", "none", "x" * 201)] == [
        404,
        404,
        400,
    ]


def test_an_articles_state_says_whether_it_is_recommended(api):
    api.ok("POST", "rules", {"kind": "block-category", "category": "x"})
    api.ok("POST", "rules", {"kind": "max-age", "seconds": 86400})
    api.put("expired", expires_at=in_days(-1))
    api.put("scheduled", published_at=in_days(1))
    api.put("too-old", published_at=in_days(-2))
    api.put("blocked", categories=["x"])
    api.publish("withdrawn", "recommendable")
    api.ok("DELETE", "articles/withdrawn")
    for state in ("withdrawn", "expired", "scheduled", "too-old", "blocked", "recommendable"):
        assert api.ok("GET", f"articles/{state}")["state"] == state
    api.settle()
    assert api.ask() == ["recommendable"]


def test_an_inactive_article_is_read_back_by_its_address(system, api):
    url, long_ago = "https://news.example/old", now() - 365 * DAY
    with system.stores() as stores:
        Importer(stores).run([Article(api.publisher, long_ago, id="91", title="Old", url=url)])
    path = f"articles/{quote(f'{url}?share=1', safe='')}"
    eventually(lambda: api.call("GET", path).status == 200)
    assert [api.ok("GET", path)[field] for field in ("id", "state")] == ["91", "inactive"]


def test_rules_are_set_listed_and_removed(api):
    api.publish("a", "b", "c")
    rules = [
        {"kind": "block-article", "article": "b"},
        {"kind": "block-category", "category": "x/y"},
        {"kind": "max-age", "seconds": 3600},
        {"kind": "cap", "count": 5},
        {"kind": "cap", "count": 2, "category": "z"},
    ]
    assert [api.ok("POST", "rules", rule) for rule in rules] == rules
    pin = api.ok("POST", "rules", {"kind": "pin", "article": "a", "seconds": 86400})
    assert in_days(0.9) < pin["ends_at"] < in_days(1.1)
    assert sorted(api.ok("GET", "rules")["rules"], key=str) == sorted([*rules, pin], key=str)
    eventually(lambda: api.ask() == ["a", "c"])

    assert api.call("DELETE", "rules/cap?article=a").status == 404
    assert api.call("DELETE", "rules/nonsense").body["field"] == "kind"
    for path in ("pin?article=a", "block-article?article=b", "block-category?category=x/y", "max-age", "cap"):
        left = api.ok("DELETE", f"rules/{path}")
        assert api.call("DELETE", f"rules/{path}").status == 404
    assert left == {"rules": rules[-1:]}
    eventually(lambda: sorted(api.ask()) == ["a", "b", "c"])


def test_a_whole_number_may_be_written_with_a_point(api):
    assert api.ok("POST", "rules", {"kind": "cap", "count": 2.0}) == {"kind": "cap", "count": 2}
    for count in (b"2.5", b"1e999", b'"2"'):
        assert api.call("POST", "rules", b'{"kind": "cap", "count": %b}' % count).body["field"] == "count"


def test_too_many_pins_are_refused(api):
    pins = ({"kind": "pin", "article": f"a{n}", "seconds": 600} for n in range(MAX_PINS + 1))
    assert [api.call("POST", "rules", pin).status for pin in pins] == [200] * MAX_PINS + [409]
