"""Logging in, and erasure through the API."""

import json
from datetime import UTC, datetime
from secrets import token_hex
from urllib.parse import urlencode

from readnext import packing
from readnext.feed.messages import Login, View
from readnext.storage.mongo import erasure_requests
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.redis import keys, lists
from readnext.storage.redis.streams import END
from tests.api_support import Api
from tests.operations.test_backup_and_erasure import places_naming
from tests.support import eventually


class Browser:
    """It keeps its anonymous id when it logs in, as a careless page would."""

    def __init__(self, api):
        self.api, self.id, self.headers = api, token_hex(16), {}

    def call(self, method, path, body=None):
        return self.api.call(method, path, body, self.api.public, self.headers)

    def read(self, *articles):
        views = [{"type": "view", "article": id, "reader": self.id} for id in articles]
        assert self.call("POST", "events", views).status == 200
        return self

    def log_in(self, account):
        self.headers = {"X-Reader-Token": self.api.ok("POST", "tokens", {"reader": account})["token"]}
        assert self.call("POST", "logins", {"anonymous": self.id}).status == 200
        return self

    def log_out(self):
        self.headers = {}
        return self

    def unread(self, reader=None):
        answer = self.call("GET", f"recommendations?{urlencode({'reader': reader or self.id})}")
        return "".join(sorted(item["id"] for item in answer.body["items"]))


def rebuild_histories(api):
    """Returns how many there were."""
    api.settle()
    names, partition = keys.of_publisher(api.publisher), keys.partition_of(api.publisher)
    with api.system.stores() as stores:
        count = stores.redis.delete(*stores.redis.keys(names.history(api.publisher, "*")))
        stores.streams.mark_rebuilt(partition, 0, END)
        eventually(lambda: stores.streams.partitions()[partition].rebuilt == 0)
    return count


def test_a_login_merges_every_device_and_a_shared_computer_keeps_accounts_apart(api):
    api.publish(*"abcdef")
    phone, shared = Browser(api).read("a").log_in("ann"), Browser(api).read("b").log_in("ann").read("c")
    assert phone.unread() == shared.unread() == "def"
    assert shared.log_out().unread() == "abcdef"
    shared.read("d").log_in("bob").log_out().read("e")

    def unread():
        return phone.unread(), "".join(sorted(api.ask(reader="bob"))), shared.unread()

    assert unread() == (expected := ("def", "abcef", "abcdf"))

    assert rebuild_histories(api) == 3
    assert unread() == expected


def test_a_public_key_cannot_reach_an_account_without_its_token(api, system):
    account = token_hex(16)
    api.publish(*"abc")
    Browser(api).read("a").log_in(account)
    other = Browser(api).read("b")
    assert other.unread(account) == "abc"
    api.report({"type": "view", "article": "c", "reader": account}, key=api.public)
    assert other.call("POST", "logins", {"anonymous": other.id, "reader": account}).status == 403

    other.log_in("other")
    assert other.unread(account) == "ac"
    for body in ({"anonymous": account}, {"anonymous": other.id, "reader": account}):
        assert other.call("POST", "logins", body).status == 200
    assert "a" in other.unread()
    assert other.call("POST", "logins", {"anonymous": "r-1"}).body["field"] == "anonymous"
    assert sorted(api.ask(reader=account)) == ["b", "c"]

    for path, body in (("tokens", {}), ("logins", {"anonymous": account})):
        assert api.call("POST", path, body | {"reader": f"web:{other.id}"}).body["field"] == "reader"


def test_a_token_is_refused_if_altered_foreign_expired_or_revoked(api, system):
    def token(site=api, key=..., **body):
        return site.ok("POST", "tokens", {"reader": "ann"} | body, key)["token"]

    def refusal(token):
        headers = {"X-Reader-Token": token, "Origin": "http://localhost"}
        answer = api.call("GET", "recommendations", key=api.public, headers=headers)
        assert answer.headers["Access-Control-Allow-Origin"] == "http://localhost"
        return answer.status == 401 and answer.body["field"] == "X-Reader-Token"

    second = api.key("write")
    good, brief, revoked = token(), token(seconds=1), token(key=second)
    assert not any(map(refusal, (good, revoked, token(reader="é/?" * 66))))
    expires, account, signature = good.split(".")
    altered = f"9{expires}.{account}.{signature}", f"{expires}.Ym9i.{signature}", good[:-1], "é", "..", "x"
    assert all(map(refusal, (*altered, token(Api(system)))))
    with system.stores() as stores:
        ApiKeys(stores).revoke(second)
    eventually(lambda: refusal(revoked) and refusal(brief))
    assert not refusal(good)
    preflight = api.call("OPTIONS", "logins", key=None, headers={"Origin": "http://localhost"})
    assert "X-Reader-Token" in preflight.headers["Access-Control-Allow-Headers"]


def test_an_export_is_evaluated_with_its_logins(api, tmp_path):
    api.publish(*"abc")
    api.report({"type": "view", "article": "c", "reader": "cookie"})
    api.ok("POST", "logins", {"reader": "ann", "anonymous": "cookie"})
    api.report(*({"type": "view", "article": id, "reader": "ann"} for id in "ab"))
    (log := tmp_path / "export.log").write_text(api.system.run("export", "--publisher", api.publisher).stdout)
    options = (
        "--recommender",
        "newest",
        "--publish-every",
        "1ms",
        "--predictions",
        str(out := tmp_path / "out"),
    )
    done = api.system.command("evaluate", str(log), *options)
    assert done.returncode == 0, done.stderr
    scored = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(each["user"], each["item"]) for each in scored] == [("cookie", "c"), ("ann", "a")]
    assert scored[1]["recs"] == ["b"]


def test_a_history_stops_shaping_lists_as_soon_as_its_erasure_is_asked_for(api, system):
    api.publish(*"abcd")
    phone, other = Browser(api).read("a").log_in("ann"), Browser(api).read("b")
    laptop = Browser(api).log_in("ann").log_out().read("c")
    api.settle()
    for id in ("ann", "nobody"):
        assert api.call("DELETE", f"readers/{id}").status == 202
    assert (phone.unread(), laptop.unread(), other.unread()) == (expected := ("abcd", "abcd", "acd"))
    rebuild_histories(api)
    assert (phone.unread(), laptop.unread(), other.unread()) == expected
    assert phone.read("d").unread() == "abc"

    with system.stores() as stores:
        notes = keys.of_publisher(api.publisher).notes
        assert not stores.redis.exists(notes(api.publisher, "nobody"))  # or the models would learn again
        for id in ("ann", "bob"):  # as a model does that still knows them
            stores.redis.hset(notes(api.publisher, id), "lm-filter", packing.pack({"a": 1}))
        found = [lists.read_reader(stores.redis, api.publisher, id, 0).notes for id in ("ann", "bob")]
        assert found == [{}, {"lm-filter": {"a": 1}}]


def test_erasures_wait_for_one_batch_and_follow_logins(api, system):
    ann, bob, cat, namesake = *(token_hex(8) for _ in range(3)), Api(system)
    api.publish(*"abcd")
    phone, shared = Browser(api).read("a").log_in(ann), Browser(api).read("b").log_in(ann)
    shared.log_out().log_in(bob).read("c")
    tablet, laptop = Browser(api).read("a").log_in(cat), Browser(api).read("b").log_in(cat).read("d")
    namesake.report({"type": "view", "article": "a", "reader": "cat"})
    api.report({"type": "view", "article": "a", "reader": "cat"})
    api.ok("POST", "logins", {"reader": cat, "anonymous": "cat"})
    api.settle()

    asked = [api.call("DELETE", f"readers/{id}") for id in (ann, tablet.id)]
    assert [(each.status, each.body["state"], each.body["erased_at"]) for each in asked] == [
        (202, "pending", None)
    ] * 2
    first, second = (f"erasures/{each.body['id']}" for each in asked)
    assert api.ok("GET", first) == asked[0].body
    assert namesake.call("GET", first).status == 404
    assert {"messages", "logins"} <= places_naming(system, ann)

    with system.stores() as stores:  # as a week later
        due = {"$set": {"due": datetime.now(UTC)}}
        stores.mongo[erasure_requests.COLLECTION].update_one({"_id": asked[0].body["id"]}, due)
    eventually(lambda: api.ok("GET", first)["state"] == "erased", 60)
    assert api.ok("GET", second)["erased_at"] == api.ok("GET", first)["erased_at"]
    for id in (ann, cat, phone.id, shared.id, tablet.id, laptop.id):
        assert places_naming(system, id) == set()
    assert [(type(each), each.reader) for each in api.archived(View | Login)] == [(View, bob)]
    assert len(namesake.archived(View)) == 1

    last = api.call("DELETE", f"readers/{bob}").body["id"]
    assert system.run("forget", "--pending", "--publisher", api.publisher).stdout.endswith(": 1\n")
    assert api.ok("GET", f"erasures/{last}")["state"] == "erased"
    assert api.archived(View) == []
