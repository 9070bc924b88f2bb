"""Messages go in through NGINX and come out of the archive."""

import json
import re
import socket
from collections import Counter
from urllib.parse import quote_plus, urlencode

import pytest

from readnext.feed import orp
from readnext.feed.messages import View
from readnext.feed.orp import form, logs
from readnext.local.programs import locate
from readnext.nginx import config
from readnext.storage.redis import keys
from readnext.storage.redis.service_registry import ServiceInstance
from readnext.storage.redis.streams import Delivery, encode
from tests.support import Running, eventually, now


def test_every_variant_is_archived_once_with_its_unknown_fields(system, site):
    item = {"id": 1, "domainid": site.publisher, "title": "Ü & + 5%", "new": {"$a.b\0": 2**64 - 1}}
    body = json.dumps(item)
    variants = [
        ("/orp", urlencode({"type": "Item_Update", "body": body})),
        ("/orp/", urlencode({"type": orp.ITEM, "body": quote_plus(body)})),
        ("/orp", f"type={orp.ITEM}&body={body}"),
        ("/orp/item", urlencode({"body": body})),
        ("/item", urlencode({"body": body})),
        ("/orp", json.dumps(item, indent=2)),
        ("/orp", urlencode({"type": "item-updated", "properties": body, "entities": "{}"})),
    ]
    for path, content in variants:
        assert system.post(content, path) == (200, "")
    assert system.exported("--publisher", site.publisher) == [(orp.ITEM, item)] * len(variants)


def test_first_contact_gets_an_empty_200(system):
    assert system.post(b"") == (200, "")


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"type=item_update&body=%7B", 400, "not valid JSON"),
        (b"type=item_updat&body=%7B%7D", 400, "did you mean 'item_update'"),
        (b"type=item_update", 400, "no 'body'"),
        (b"\xff\xfe\0", 400, "not UTF-8"),
        (b"body=" + b"x" * form.MAX_BYTES, 413, "larger than 256 KiB"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused_by_cause_and_disturbs_nothing(system, site, content, status, cause):
    answer = system.post(content)
    assert answer[0] == status
    assert cause in answer[1]
    site.view(1)


def test_nginx_sends_each_kind_to_its_own_pool(tmp_path):
    def accepted():
        gateways = [member for member in stores.registry.members() if member.role == "gateway"]
        return {gateway.duties[0]: gateway.figures.get("accepted") for gateway in gateways}

    with Running(tmp_path, 'gateways = 3\nrecommender = "trending"') as system, system.stores() as stores:
        site = system.site()
        site.publish(1)
        site.view(1, times=3)
        site.ask()
        system.post(json.dumps({"context": {"simple": {"27": site.publisher}}, "limit": 1}))
        eventually(lambda: accepted() == {"items": 1, "events": 3, "requests": 2})


def test_events_beside_replies_overflow_early_only_if_another_gateway_can_take_them(system):
    def events_pool(*duties):
        members = [ServiceInstance("gateway", each.split(), f"unix:{n}") for n, each in enumerate(duties)]
        text = config.render(system.settings, members, locate("nginx"))
        return re.findall(r"max_conns=(.*);", re.search(r"upstream events {(.*?)}", text, re.DOTALL)[1])

    assert events_pool("requests events", "items") == ["48", "1024 backup"]
    assert events_pool("requests events items") == ["256"]
    assert events_pool("requests", "events items") == ["48 backup", "1024"]
    assert events_pool("", "events items") == ["48 backup", "1024"]


def test_error_notifications_are_counted(system):
    for code in (9440, 9440, 9408):
        system.post(form.wrap(orp.ERROR, json.dumps({"code": code, "timestamp": 1404168540})))
    system.settle()
    assert "code '9440': 2" in system.run("status").stdout


def test_export_narrows_by_time_and_gives_our_replies(system, site):
    for day in (1, 2, 3):
        site.view(day, time=orp.to_time(f"2020-01-0{day}T00:00Z"))
    system.settle()
    articles = site.ask(article=1, reader=5)
    narrowed = system.exported("--publisher", site.publisher, "--from", "2020-01-02", "--until", "2020-01-03")
    assert [body["context"]["simple"]["25"] for _, body in narrowed] == [2]
    [reply] = system.replies(site.publisher)
    assert (reply["reader"], reply["articles"]) == ("5", list(map(str, articles)))


def test_a_retried_delivery_is_stored_and_counted_once(system, site):
    body = json.dumps({"context": {"simple": {"27": site.publisher, "25": 1}}})
    head = f"POST /orp/event HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: retry-{site.publisher}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    with socket.socket(socket.AF_UNIX) as gateway:
        gateway.connect(str(system.settings.sockets / "gateway1.sock"))
        gateway.sendall(request * 5)
        answers = b""
        while answers.count(b"200 OK") < 5:
            answers += gateway.recv(4096)
    site.view(2, times=2)
    system.settle()
    assert site.ask() == [2, 1]
    assert len(system.exported("--publisher", site.publisher)) == 4


def test_a_bad_entry_is_set_aside_and_a_doubled_one_is_archived_once(system, site):
    view = Delivery(f"twice-{site.publisher}", now(), orp.EVENT, View(site.publisher, article="1"), "{}")
    site.view(2)
    with system.stores() as stores:
        for data in (b"\xc1 nonsense", encode(view), encode(view)):
            stores.redis.xadd(keys.of_publisher(site.publisher).stream, {"t": now(), "d": data})
        site.view(3)
        system.settle()
        assert stores.archive.unreadable.count_documents({"data": b"\xc1 nonsense"}) == 1
    assert len(system.exported("--publisher", site.publisher)) == 3
    assert sorted(site.ask()) == [1, 2, 3]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "news.example"},
        {"Host": "localhost.news.example"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Origin": "https://news.example"},
    ],
)
def test_without_a_secret_only_local_requests_are_served(system, headers):
    assert system.post(b"", headers=headers)[0] == 403


def test_real_messages_are_accepted_and_exported_once(system, shared):
    def canonical(pairs):
        return Counter((kind, json.dumps(body, sort_keys=True)) for kind, body in pairs)

    before = canonical(system.exported())
    done = system.command("replay", str(shared / "orp"), "--url", system.feed_url)
    assert "Sent 707 messages" in done.stdout
    sent = canonical((record.kind, json.loads(record.body)) for record in logs.read([shared / "orp"]))
    assert canonical(system.exported()) - before == sent


def test_globo_replies_hold_what_readers_were_reading_then(system, shared, tmp_path):
    files = sorted(map(str, (shared / "globo").iterdir()))[36:38]
    options = ["--url", system.feed_url, "--rate", "2500", "--predictions", str(tmp_path / "out")]
    assert system.command("replay", *files, *options, "--until", "2017-10-02T16:30Z").returncode == 0
    rows = [line.split("\t") for line in (tmp_path / "out").read_text().splitlines()]
    assert "0" not in {id for row in rows for id in row[4:6]}
    system.settle()
    most_read = {int(id) for id, _ in Counter(row[4] for row in rows[-1000:]).most_common(10)}
    assert len(most_read & set(system.site("1").ask())) >= 4
