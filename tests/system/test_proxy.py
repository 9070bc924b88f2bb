"""A public system behind proxies, of which `trusted_proxies` names one."""

import json
from base64 import b64encode

import pytest

from readnext.analytics.address_quota import MAX_REQUESTS
from readnext.storage import health
from tests.api_support import Api
from tests.support import Running, avoid_midnight, eventually

TRUSTED, UNTRUSTED = "127.0.0.2", "127.0.0.3"
LOGIN = "name:password"
WARNING = f"a proxy at {UNTRUSTED} that trusted_proxies does not name"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    toml = f'feed_secret = "{"s" * 16}"\ndashboard_login = "{LOGIN}"\ntrusted_proxies = ["{TRUSTED}"]'
    with Running(tmp_path_factory.mktemp("proxied"), toml) as system:
        (api := Api(system)).publish("a")
        yield api


def ask(api, proxy, readers):
    for reader in readers:
        assert api.ok("GET", "recommendations", None, api.public, {"X-Forwarded-For": reader}, proxy)["items"]


def page(system, path):
    return system.http("GET", path, headers={"Authorization": f"Basic {b64encode(LOGIN.encode()).decode()}"})[
        1
    ]


def is_warned(system):
    with system.stores() as stores:
        return any(member.proxy for member in health.check(stores).members)


def test_an_untrusted_proxy_is_reported_everywhere_and_its_readers_still_get_lists(api):
    avoid_midnight()
    system = api.system
    assert WARNING not in system.log.read_text()
    ask(api, UNTRUSTED, (f"198.51.100.{number}" for number in range(60)))
    eventually(lambda: is_warned(system))
    assert WARNING in system.log.read_text()
    assert WARNING in system.run("doctor").stdout
    assert WARNING in system.run("status").stdout
    assert WARNING in page(system, "/health")
    lines = page(system, "/metrics").splitlines()
    assert any(line.startswith("readnext_untrusted_proxy{") and line.endswith(" 1.0") for line in lines)

    # Through the trusted one, each reader is an address, and each IPv6 /64 is one.
    ask(api, TRUSTED, (f"203.0.113.{number}" for number in range(60)))
    ask(api, TRUSTED, (f"192.0.2.{number}, 2001:db8::{number}" for number in range(60)))
    system.settle()
    [row] = json.loads(system.run("report", "--json").stdout)
    assert (row["requests"], row["set_aside_requests"]) == (60 + 2 * MAX_REQUESTS, 2 * (60 - MAX_REQUESTS))
    eventually(lambda: not is_warned(system))
