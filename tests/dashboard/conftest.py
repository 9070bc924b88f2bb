"""A realistic site behind the login: thousands of articles, addresses as ids, two time zones."""

from contextlib import ExitStack
from random import Random
from secrets import token_hex
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from readnext.durations import DAY, MINUTE
from readnext.settings import Settings
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.mongo.dashboard import Account, Accounts, PasswordHash
from tests.api_support import Api
from tests.dashboard.realistic_site import ARTICLES, AUTUMN, article, count_past_traffic
from tests.dashboard.support import PASSWORD, Dashboard, watch
from tests.support import eventually

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def news(system):
    """`own` and `rival` are live. `past` has the requests of two publishers whose traffic is old."""
    own, rival = Api(system), Api(system, f"rival-{token_hex(4)}")
    for start in range(0, ARTICLES, 500):
        own.ok("POST", "articles", [article(number) for number in range(start, start + 500)])
    rival.ok("POST", "articles", [article(1, "rival.example") | {"title": "A rival scoop"}])
    system.settle()
    for api in (own, rival):
        [first] = api.ask(reader="first", limit=1)
        api.report({"type": "click", "reader": "first", "article": first})
    system.settle()
    zones = {f"berlin-{token_hex(4)}": "Europe/Berlin", f"york-{token_hex(4)}": "America/New_York"}
    settings = Settings(
        dir=system.folder,
        dashboard_login=f"root:{PASSWORD}",
        publishers={
            id: {"timezone": zone} for id, zone in (zones | {rival.publisher: "America/New_York"}).items()
        },
    )
    with system.stores() as stores, Dashboard(settings, stores) as dashboard:
        eventually(lambda: len([*CatalogueRecords(stores.mongo, own.publisher).entries()]) == ARTICLES)
        times = range(AUTUMN, AUTUMN + 16 * DAY, MINUTE)
        past = {
            id: count_past_traffic(system, stores, id, Random(zones[id]).sample(times, 200)) for id in zones
        }
        password = PasswordHash.of(PASSWORD)
        for role in ("viewer", "editor", "admin"):
            Accounts(stores.mongo).save(Account(role, role, (own.publisher,), password))
        Accounts(stores.mongo).save(Account("analyst", "viewer", tuple(zones), password))
        yield SimpleNamespace(
            own=own, rival=rival, zones=zones, past=past, dashboard=dashboard, stores=stores
        )


@pytest.fixture
def log_in(browser, news):
    """Opens a page as an account."""
    with ExitStack() as stack:
        faults = []

        def opened(name, path, width=1280):
            login, url = {"username": name, "password": PASSWORD}, news.dashboard.url
            context = browser.new_context(
                base_url=url, http_credentials=login, viewport={"width": width, "height": 800}
            )
            page = stack.enter_context(context).new_page()
            faults.append(watch(page, url))
            page.goto(path)
            return page

        yield opened
    assert not any(faults)
