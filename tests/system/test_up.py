"""Starting, stopping, killing and coming back."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from readnext.lab.load.connection import Connection
from readnext.local import programs
from readnext.local.up import share_pools
from readnext.nginx.config import POOLS
from tests.support import Running, eventually, has_ended, suspend

SECRET = "correct-horse-battery"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up") / f"a folder whose path is too long for a socket {'x' * 60}"
    with Running(folder, f'feed_secret = "{SECRET}"\ndeadline = "500ms"') as running:
        yield running


def everything(system):
    return [process for processes in system.processes().values() for process in processes]


@pytest.mark.parametrize("gateways", [1, 2, 3, 8])
@pytest.mark.parametrize("cores", [1, 2, 16])
def test_every_pool_has_a_gateway_and_only_a_small_system_mixes_replies_with_others(gateways, cores):
    shares = share_pools(gateways, cores)
    assert len(shares) == gateways
    assert {pool for share in shares for pool in share} == set(POOLS)
    assert (("requests",) in shares) == (gateways > 2 or (gateways == 2 and cores > 2))


def test_only_what_no_reply_depends_on_gives_way_also_where_sessions_share_the_cpu(own):
    usual, first = os.nice(0), {name: each[0] for name, each in own.processes().items()}
    background = {name for name, each in first.items() if each.nice() > usual}
    assert background == {"mongodb", "worker archive catalogue", "worker statistics"}
    assert len({os.getsid(each.pid) for each in first.values()}) == len(first)
    for name, each in first.items():
        if (file := Path(f"/proc/{each.pid}/autogroup")).exists() and (text := file.read_text()):
            assert (int(text.split()[-1]) > 0) == (name in background)


def test_a_busy_port_or_folder_gets_one_line(own, tmp_path):
    for done, cause in (
        (own.run("up", "--port", "1"), "in use by another readnext"),
        (own.command("up", "--dir", str(tmp_path), "--port", str(own.port)), f"port {own.port}"),
    ):
        [line] = done.stderr.splitlines()
        assert cause in line
        assert done.returncode == 1


def test_the_secret_opens_the_feed_from_anywhere_and_nothing_else_does(own):
    proxied = {"Host": "news.example", "X-Forwarded-For": "192.0.2.1"}
    assert own.post(b"", f"/orp/{SECRET}", proxied)[0] == 200
    assert own.post(b"", f"/orp/{SECRET}/event", proxied)[0] == 200
    for path in ("/orp", "/event", f"/orp/{SECRET}x", "/orp/%C3%BC"):
        assert own.post(b"", path)[0] == 403


def test_without_redis_replies_come_from_memory_and_nothing_is_lost(own):
    site = own.site()
    site.publish(1, 2)
    own.settle()
    [redis] = own.processes()["redis"]
    began = time.time()
    suspend(redis)
    try:
        site.view(2, reader=1)
        assert 1 not in site.ask(article=1, reader=1)
        assert site.ask(article=1) == [2]
    finally:
        redis.resume()
    own.settle()
    assert len(own.exported("--publisher", site.publisher)) == 5
    assert [reply["degraded"] for reply in own.replies(site.publisher)] == [True, True]
    assert own.may_have_missed_deadline(since=began)


def test_every_killed_process_comes_back_and_nothing_is_lost(own):
    site, sent = own.site(), 0
    for name in [name for name in own.processes() if name != "up"]:
        site.ask(sent := sent + 1)
        victim = own.processes()[name][-1 if name != "nginx" else 1]
        victim.kill()
        eventually(lambda victim=victim: has_ended(victim))
        eventually(lambda name=name: name in own.processes() and own.is_ready())
    own.settle()
    exported = own.exported("--publisher", site.publisher)
    assert sorted(body["context"]["simple"]["25"] for _, body in exported) == list(range(1, sent + 1))
    assert len(own.replies(site.publisher)) == sent
    assert sorted(site.ask(limit=20)) == list(range(1, sent + 1))


def test_the_secret_is_in_no_log(own):
    [up], gateways = own.processes()["up"], own.processes()["gateway"]
    suspend(up)  # so that the gateways stay dead until NGINX has complained
    try:
        for gateway in gateways:
            gateway.kill()
        eventually(lambda: own.post(b"{}")[0] == 503 and "connect() to" in own.log.read_text())
    finally:
        up.resume()
    eventually(own.is_ready)
    own.post(b"", f"/wrong/{SECRET}")
    for log in (own.log, *own.folder.glob("logs/*")):
        assert SECRET not in log.read_text()


def test_a_gateway_that_was_silent_serves_as_soon_as_it_is_back(own):
    """Its heartbeat lapses before the other's, so that NGINX is last told of the other alone."""
    [up], (first, second) = own.processes()["up"], own.processes()["gateway"]
    [supervisor, *_], file = own.processes()["nginx"], own.folder / "nginx" / "members.json"

    def serving():
        return [each for each in json.loads(file.read_text()) if each["role"] == "gateway" and each["duties"]]

    with ExitStack() as stack, own.stores() as stores:
        eventually(lambda: {first.pid, second.pid} <= {member.pid for member in stores.registry.members()})
        eventually(lambda: len(serving()) == 2)
        before = {each.pid for each in own.processes()["nginx"][2:]}
        for each in up, first:
            suspend(each)
            stack.callback(each.resume)
        eventually(lambda: first.pid not in {member.pid for member in stores.registry.members()})
        eventually(lambda: before.isdisjoint(each.pid for each in own.processes()["nginx"]))  # reloaded
        suspend(supervisor)
        stack.callback(supervisor.resume)
        second.kill()
        first.resume()
        eventually(own.is_ready)
    eventually(lambda: len(own.processes()["gateway"]) == 2 and own.is_ready())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_it_leaves_nothing_behind_and_comes_back_with_its_data_and_models(own, how):
    site = own.site()
    for article in (1, 2, 3):
        site.view(article, times=article)
    site.view(3, reader=9)
    own.settle()
    processes = everything(own)
    own.process.send_signal(how)
    assert own.process.wait() == (0 if how == signal.SIGINT else -how)
    eventually(lambda: all(map(has_ended, processes)), 0 if how == signal.SIGINT else 60)
    assert len(own.exported("--publisher", site.publisher)) == 7  # with no system running
    own.start()
    assert site.ask(reader=9) == [2, 1]
    site.view(1, times=9)
    eventually(lambda: site.ask() == [1, 3, 2])


def test_the_demo_runs_over_tls_and_its_readers_click(tmp_path, monkeypatch):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    for program in programs.PACKAGES:  # while conda-forge's certificate is still trusted
        programs.locate(program)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with Running(tmp_path, 'tls_certificate = "cert.pem"\ntls_key = "key.pem"', "demo") as demo:
        feed = Connection(demo.feed_url)
        assert demo.feed_url.startswith("https://")
        assert feed.post(b"").status == 200
        feed.close()
        eventually(lambda: any(body.get("type") == "click" for _, body in demo.exported()))


def test_bench_accounts_for_every_message(own):
    phases = "--only=busy", "--only=flat-out", "--recommender=read-next"
    report = json.loads(own.command("bench", "--seconds", "2", "--rate", "400", "--json", *phases).stdout)
    assert [(load["phase"], load["archived"]) for load in report["loads"]] == [
        ("busy", 800),
        ("flat-out", 800),
    ]
    assert all(load["scored"] and load["offline_hit_rate"] is not None for load in report["loads"])
    [row] = report["efficiency"]
    assert row["gateways"] > row["system"] > 0 and row["plain"] > 0 and not row["failed"]
