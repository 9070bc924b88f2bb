import json
import time
from secrets import token_hex

import pytest

from readnext.feed import crawlers
from readnext.feed.messages import Article, View
from readnext.gateway.api import limits
from readnext.gateway.api.operations import OPERATIONS
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.redis import keys
from tests.api_support import Api
from tests.support import eventually

CALLS = {
    ("GET", "recommendations"): None,
    ("POST", "recommendations"): {"exclude": ["a"]},
    ("POST", "events"): [{"type": "view", "article": "a"}],
    ("POST", "logins"): {"anonymous": "f" * 32, "reader": "r"},
    ("POST", "articles"): [{"id": "a", "title": "A"}],
    ("PUT", "articles/{id}"): {"title": "A"},
    ("GET", "articles/{id}"): None,
    ("DELETE", "articles/{id}"): None,
    ("POST", "newsletters"): {"readers": ["r"]},
    ("PUT", "placements/{name}"): {},
    ("GET", "placements"): None,
    ("GET", "placements/{name}"): None,
    ("DELETE", "placements/{name}"): None,
    ("POST", "rules"): {"kind": "cap", "count": 1},
    ("GET", "rules"): None,
    ("DELETE", "rules/{kind}"): None,
    ("POST", "tokens"): {"reader": "r"},
    ("DELETE", "readers/{id}"): None,
    ("GET", "erasures/{id}"): None,
}
PUBLIC = [("GET", "recommendations"), ("POST", "recommendations"), ("POST", "events"), ("POST", "logins")]


def view(article, reader=None, **fields):
    return {"type": "view", "article": article, "reader": reader, **fields}


def test_every_route_refuses_every_wrong_key(api, system):
    assert {*CALLS} == {(method, path.replace("...", "")) for path, by in OPERATIONS.items() for method in by}
    other, revoked = Api(system), [api.key("write"), api.key("public")]
    with system.stores() as stores:
        for key in revoked:
            ApiKeys(stores).revoke(key)
    api.key("write")  # once every gateway has this, it has heard of the revocations

    token = {"X-Reader-Token": api.ok("POST", "tokens", {"reader": "r"})["token"]}

    def statuses(key):
        return {
            (method, path): api.call(
                method, path.format(id="a", kind="cap", name="home"), body, key, token
            ).status
            for (method, path), body in CALLS.items()
        }

    for key in (None, "nonsense", *revoked, other.write, other.public, *token.values()):
        assert statuses(key) == dict.fromkeys(CALLS, 401)
    assert api.archived() == []
    assert statuses(api.public) == dict.fromkeys(CALLS, 403) | dict.fromkeys(PUBLIC, 200)
    assert api.archived(Article) == api.ok("GET", "rules")["rules"] == []
    assert [*api.ok("GET", "placements")["placements"]] == ["default"]
    unusual = {("DELETE", "readers/{id}"): 202, ("GET", "erasures/{id}"): 404}
    assert statuses(api.write) == dict.fromkeys(CALLS, 200) | unusual


def test_the_commands_create_list_and_revoke_and_only_a_hash_is_kept(api, system):
    key = system.run("key", "create", api.publisher, "--scope", "write").stdout.split()[-1]
    assert api.ask(key) == []
    listing = system.run("key", "list", api.publisher, "--json").stdout
    with system.stores() as stores:
        published = stores.redis.hgetall(keys.of_publisher(api.publisher).lists(api.publisher, "_keys"))
        assert key[-20:] not in f"{listing} {published} {[*stores.mongo.api_keys.find()]}"
    assert system.run("key", "revoke", json.loads(listing)[-1]["id"]).returncode == 0
    eventually(lambda: api.call("GET", "recommendations", key=key).status == 401)
    assert api.ask() == []


def test_keys_and_rules_that_redis_has_lost_come_back(api, system):
    api.rule("block_article", "a")
    names = [
        keys.of_publisher(api.publisher).lists(api.publisher, owner) for owner in ("_keys", "_editorial")
    ]
    with system.stores() as stores:
        before = [stores.redis.hget(name, "all") for name in names]
        assert stores.redis.delete(*names) == 2
        eventually(lambda: [stores.redis.hget(name, "all") for name in names] == before)


def test_a_public_key_works_only_from_its_origins(api):
    key = api.key("public", origins=["HTTPS://News.example:443/"])

    def call(method, key, origin):
        answer = api.call(method, "recommendations", key=key, headers={"Origin": origin})
        return answer.status, answer.headers["Access-Control-Allow-Origin"]

    ours, local = "https://news.example", "http://localhost:3000"
    assert call("OPTIONS", None, ours) == (204, ours)
    assert call("GET", key, ours) == (200, ours)
    assert call("GET", api.public, local) == (200, local)
    assert call("GET", api.public, ours) == call("GET", key, local) == (403, None)
    for origin in ("http://news.example", "https://news.example.org", "http://localhost.example", "null"):
        assert call("GET", key, origin) == call("OPTIONS", None, origin) == (403, None)


def test_without_a_feed_secret_only_local_calls_are_served(api):
    for header in ({"Host": "news.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert api.call("GET", "recommendations", headers=header).status == 403


def test_a_public_key_is_held_to_its_rate_whatever_address_it_claims(api):
    key = api.key("public", rate=6)
    claims = ({"X-Client-Address": f"192.0.2.{n}"} for n in range(10))
    statuses = [api.call("GET", "recommendations", key=key, headers=claim).status for claim in claims]
    assert statuses[0] == 200 and statuses[-1] == 429
    assert api.call("POST", "events", [view("a")] * 7, key).status == 429
    assert api.ask(api.public) == []


def test_a_public_key_learns_nothing_of_another_reader(api):
    api.publish("a", "b")
    servers, own = token_hex(16), token_hex(16)
    api.report(view("a", servers), view("a", "r-1"))
    api.report(view("a", own), view("a", "r-2"), key=api.public)
    for other in (servers, "r-1", "r-2", f"web:{own}"):
        assert {*api.ask(api.public, reader=other)} == {"a", "b"}
    assert api.ask(api.public, reader=own) == api.ask(reader=servers) == api.ask(reader=f"web:{own}") == ["b"]


def test_one_client_cannot_add_an_article_or_lift_one(api):
    api.system.send(View(api.publisher, article="flagged", withdrawn=True))
    api.publish("page", "liked", "pushed")
    api.report(*(view(article, f"r-{n}") for n in range(3) for article in ("page", "liked")))
    pushes = [view(article, f"{n:032x}") for n in range(100) for article in ("page", "pushed")]
    api.report(*pushes, *[view("pushed", time="2020-01-01T00:00:00Z")] * 100, key=api.public)
    assert api.report(view("planted"), view("flagged"), key=api.public) == {"accepted": 2, "ignored": 0}
    api.settle()
    assert api.ask(article="page") == ["liked", "pushed"]
    assert api.ask()[2:] == ["pushed"]
    assert api.ask(api.public, reader=f"{99:032x}") == [
        "liked"
    ]  # neighbours behind one address keep a history
    assert min(each.time for each in api.archived(View)) > (time.time() - 3600) * 1000

    api.report(*pushes)  # from the publisher's server, the same views are a hundred readers
    eventually(lambda: api.ask(article="page") == ["pushed", "liked"])


@pytest.mark.parametrize(
    ("agent", "is_crawler"),
    [
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; bingbot/2.0) Chrome/116.0", True),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; GPTBot/1.1", True),
        ("facebookexternalhit/1.1", True),
        (
            "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Version/17.5 Mobile/15E148 Safari/604.1",
            False,
        ),
        ("Mozilla/5.0 (Linux; Android 10; CUBOT_X30) Chrome/120.0.0.0 Mobile Safari/537.36", False),
        ("okhttp/4.12.0", False),
        ("", False),
    ],
)
def test_crawlers_are_told_from_readers(agent, is_crawler):
    assert crawlers.is_crawler(agent) == is_crawler


def test_an_ipv6_network_is_one_client():
    assert limits.client_at("2001:db8::1") == limits.client_at("2001:db8::ffff:2")
    assert limits.client_at("2001:db8::1") != limits.client_at("2001:db8:0:1::1")
    assert limits.client_at("::ffff:192.0.2.1") != limits.client_at("::ffff:192.0.2.2")
