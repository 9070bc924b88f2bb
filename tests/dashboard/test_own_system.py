"""What needs a system of its own: a login, no traffic at all, and a wiped Redis."""

import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from readnext.feed.messages import Click
from readnext.storage.mongo.experiments import read_plan
from tests.support import LONG_DEADLINE, Running, eventually, suspend

LOGIN = {"Authorization": "Basic " + b64encode(b"ana:open sesame").decode()}
PATHS = ("/", "/experiment", "/breakdowns", "/health", "/articles", "/rules", "/preview", "/metrics")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    toml = 'gateways = 1\ndashboard_login = "ana:open sesame"'
    with Running(tmp_path_factory.mktemp("dashboard"), LONG_DEADLINE + toml) as own:
        yield own


def test_everything_is_behind_the_login_and_an_empty_page_says_what_to_do(own):
    assert f"Dashboard: {own.url}/" in own.log.read_text()
    for path in PATHS:
        assert (
            own.http("GET", path)[0] == own.http("GET", path, None, {"Authorization": "Basic eA=="})[0] == 401
        )
        status, text = own.http("GET", path, None, LOGIN | {"Host": "news.example"})
        assert status == 200
        assert ("No traffic yet" in text) == (path not in ("/health", "/metrics"))


def test_a_change_needs_the_login_as_well_as_the_token(own):
    token = "ab" * 16
    form = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": f"readnext_xsrf={token}"}
    for path in ("/experiment?publisher=1", "/rules?publisher=1"):
        assert own.http("POST", path, f"_xsrf={token}", form)[0] == 401
        assert own.http("POST", path, "", form | LOGIN)[0] == 403
        assert own.http("POST", path, f"_xsrf={token}", form | LOGIN)[0] == 400  # it names no change


def test_without_a_login_only_local_requests_are_served(system):
    for path in PATHS:
        assert system.http("GET", path, None, {"Host": "news.example"})[0] == 403


def test_health_and_metrics_say_which_store_hangs(own):
    [mongodb] = own.processes()["mongodb"]
    suspend(mongodb)
    try:
        with ThreadPoolExecutor() as pool:
            health, metrics = pool.map(
                lambda path: own.http("GET", path, None, LOGIN)[1], ("/health", "/metrics")
            )
    finally:
        mongodb.resume()
    assert "MongoDB does not answer" in health
    assert "Redis does not answer" not in health
    assert 'readnext_store_up{store="mongodb"} 0' in metrics


def test_health_keeps_the_history_of_a_killed_gateway_and_a_paused_redis(own):
    def health(query=""):
        return own.http("GET", f"/health{query}", None, LOGIN)[1]

    own.processes()["gateway"][0].kill()
    eventually(lambda: "was killed or hung" in health("?csv=incidents"))
    redis = own.processes()["redis"][0]
    suspend(redis)
    try:
        # Twice, which takes longer than the monitor's own look.
        assert all("<li>Redis does not answer" in health() for _ in range(2))
    finally:
        redis.resume()
    eventually(lambda: "Redis does not answer" in health("?csv=incidents"))
    eventually(lambda: "All is well again" in health(), 60)


def test_an_experiment_and_its_metrics_outlive_a_wiped_redis_and_a_stop(own):
    site = own.site()
    site.publish(1, 2)
    assert own.run("experiment", "start", site.publisher, "x", "ring", "most-recent").returncode == 0
    own.settle()
    site.ask(reader=1)
    own.settle()
    with own.stores() as stores:
        stores.redis.flushall()
        assert eventually(lambda: read_plan(stores.redis, site.publisher)).phase.experiment == "x"
    own.send(Click(site.publisher, reader="1", clicked="1"))
    own.settle()
    suspend(own.processes()["worker statistics"][0])
    site.ask(reader=1)
    own.processes()["worker statistics"][0].kill()
    own.stop()
    [row] = json.loads(own.run("report", "--json").stdout)
    assert (row["requests"], row["clicks"]) == (2, 1)
    assert row["recommender"] in ("ring", "most-recent")
