"""What the released version stored opens whole. Both versions are driven only by commands and HTTP."""

import gzip
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import psutil
import pytest

from readnext.lab.drills.replicated_stores import ReplicatedStores
from readnext.lab.waiting import until
from readnext.local.programs import locate
from readnext.local.supervisor import ChildProcess
from readnext.storage.connect import open_redis
from tests.api_support import Website
from tests.support import LONG_DEADLINE, Running, eventually, has_ended, suspend

RELEASE = "67a7317"
READERS = range(101, 113)
STREAMED, SPOOLED, ASKING = 880000001, 880000002, 880000003
"""The readers of the messages that the release is left no time to archive."""
TOML = """
gateways = 1
recommender = "popular"  # the release would take most of a minute to compile the default
[publishers.gazette]
filter_background = "{background}"
[publishers.herald]
feeds = ["{website}/feed.xml"]
poll_every = "1s"
"""


class Operator:
    """Publisher 1 speaks ORP, `gazette` the API, and `herald` has an RSS feed and imported views."""

    def __init__(self, system, keys):
        self.system, self.keys = system, keys

    def run(self, *arguments):
        done = self.system.run(*map(str, arguments))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def orp(self, kind, **body):
        status, text = self.system.post(urlencode({"type": kind, "body": json.dumps(body)}))
        assert status == 200, text
        return text

    def update(self, id, publisher=1, **fields):
        self.orp("item_update", domainid=publisher, id=id, title=f"Story {id}", **fields)

    def event(self, kind, article, reader, **fields):
        context = {"simple": {"27": 1, "25": article, "57": reader}}
        self.orp("event_notification", type=kind, context=context, **fields)

    def ask(self, reader, publisher=1):
        context = {"simple": {"27": publisher, "57": reader}}
        return json.loads(self.orp("recommendation_request", context=context))["recs"]["ints"]["3"]

    def http(self, method, path, key, body=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return self.system.http(method, path, body and json.dumps(body), headers)

    def ok(self, *arguments):
        status, text = self.http(*arguments)
        assert status in (200, 201), text
        return json.loads(text)

    def api(self, method, publisher, path, body=None):
        return self.ok(method, f"/v1/{publisher}/{path}", self.keys[publisher], body)

    def titles(self, publisher, **query):
        reply = self.api("GET", publisher, f"recommendations?{urlencode(query)}")
        return [item["title"] for item in reply["items"]]

    def sketches(self, ticket):
        return self.ok("GET", f"/filter/gazette/sketches/{ticket['up_to']}", ticket["token"])["sketches"]

    def records(self):
        return SimpleNamespace(
            messages=self.run("export").splitlines(),
            replies=list(map(json.loads, self.run("export", "--replies").splitlines())),
            report=self.json("report", "--by", "publisher"),
            recommenders=self.json("report", "--publisher", "1"),
            experiment=self.json("experiment", "show", "1"),
            keys=self.json("key", "list"),
            rules=self.json("rule", "list", "gazette"),
        )


def rss(*names):
    items = (f"<item><title>{n}</title><link>https://herald.example/{n}</link></item>" for n in names)
    return f'<rss version="2.0"><channel><title>Herald</title>{"".join(items)}</channel></rss>'


def within(new, old):
    """`new` without the fields that `old` lacks, since a version may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def end(processes, how):
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # a feed's parser ends with its worker
            how(process)

    eventually(lambda: all(map(has_ended, processes)), 60)


def check_out(folder):
    """Returns the environment in which `python -m readnext` is the release."""
    done = subprocess.run(
        ["git", "archive", RELEASE, "readnext"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if done.returncode:
        pytest.skip(f"commit {RELEASE} is not in this checkout: {done.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder)}


def fill(old, folder):
    """Returns a filtering profile's ticket."""
    for publisher in "gazette", "herald":
        old.keys[publisher] = old.run("key", "create", publisher, "--scope", "write").split()[-1]
    for name in "public", "revoked":
        old.keys[name] = old.run("key", "create", "gazette", "--scope", "public").split()[-1]
    old.run("key", "revoke", old.keys["revoked"])

    background = json.loads(gzip.decompress((folder / "background.gz").read_bytes()))
    digest = sha256(json.dumps(background, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    registration = {"words": "coffee", "background": digest}
    ticket = old.ok("POST", "/filter/gazette/profile", None, registration)
    for title in "Coffee", "Harbour", "Election", "Blocked", "Withdrawn", "Spooled":
        old.api("PUT", "gazette", f"articles/{title.lower()}", {"title": title})
    old.api("DELETE", "gazette", "articles/withdrawn")
    old.run("rule", "block", "gazette", "blocked")
    old.run("rule", "pin", "gazette", "harbour")
    eventually(lambda: sorted(old.titles("gazette")) == ["Coffee", "Election", "Harbour", "Spooled"])
    reply = old.api("GET", "gazette", "recommendations?reader=ada")["id"]
    click = {"type": "click", "reader": "ada", "article": "election", "reply": reply}
    old.api("POST", "gazette", "events", [click, {"type": "view", "reader": "ada", "article": "election"}])
    eventually(lambda: old.sketches(ticket))

    eventually(lambda: len(old.titles("herald")) == 3)
    old.api("DELETE", "herald", f"articles/{quote('https://herald.example/retracted', safe='')}")
    views = folder / "views.csv"
    views.write_text(f"time,user,item\n{int(time.time()) - 600},bo,https://herald.example/floods\n")
    assert "Imported 1 view" in old.run("import", views, "--publisher", "herald")

    for id in 1, 2, 3, 4:
        old.update(id)
    old.update(4, flag=1)
    old.update(1, publisher=2)
    old.event("impression", 1, 7)
    old.run("experiment", "start", "1", "trial", "popular", "most-recent")
    eventually(lambda: sorted(old.ask(READERS[0])) == [1, 2, 3])
    for reader in READERS:
        clicked = old.ask(reader)[0]
        if reader % 3 == 0:
            old.event("click", 0, reader, recs={"ints": {"3": [clicked]}})
    return ticket


def crash(old):
    """Leaves one message in a stream that is not archived, and others in the spool."""
    processes = old.system.processes()
    suspend(processes["up"][0])  # or it would restart the processes
    try:
        workers = [each for name, own in processes.items() if name.startswith("worker") for each in own]
        end(workers, psutil.Process.terminate)
        old.event("impression", 2, STREAMED)
        end(processes["redis"], psutil.Process.terminate)
        old.event("impression", 2, SPOOLED)
        old.api("DELETE", "gazette", "articles/spooled")
        old.ask(ASKING, publisher=2)
        end(processes["gateway"], psutil.Process.kill)
    finally:
        processes["up"][0].kill()  # and the remaining processes stop by themselves
        end([each for own in processes.values() for each in own], lambda _: None)
    assert b"%d" % SPOOLED in b"".join(file.read_bytes() for file in (old.system.folder / "spool").iterdir())


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A data folder and a backup that the release wrote, and what it showed of them."""
    folder = tmp_path_factory.mktemp("released")
    env = check_out(folder / "code")
    with Website() as website:
        website.pages["/feed.xml"] = rss("floods", "budget", "retracted")
        toml = LONG_DEADLINE + TOML.format(background=folder / "background.gz", website=website.url)
        corpus = folder / "corpus.txt"
        corpus.write_text("".join(f"Officials said on day{n} that goods{n} rose\n" for n in range(200)))
        system = Running(folder / "data", env=env)
        del system.env["READNEXT_EMBEDDER"]  # the release refuses a variable that it does not know
        assert system.command("--version").returncode, "this is not the release, which had no --version"
        system.command("filter", "background", str(corpus), "--output", str(folder / "background.gz"))
        system.configure(toml)
        with system:
            old = Operator(system, {})
            ticket = fill(old, folder)
            records, sketches = old.records(), old.sketches(ticket)
            old.run("backup", folder / "backup.zip")
            crash(old)
        shutil.copytree(folder / "data", folder / "clustered", ignore=shutil.ignore_patterns("*.sock"))
        assert sum(row["clicks"] for row in records.report) == 5
        yield SimpleNamespace(
            folder=folder,
            toml=toml,
            website=website,
            keys=old.keys,
            ticket=ticket,
            sketches=sketches,
            records=records,
        )


def copy_to_cluster(folder, url):
    """The release gave its keys the same names on a cluster, so this is what it would have left there."""
    address = Path(tempfile.mkdtemp()) / "redis.sock"
    options = ["--port", "0", "--unixsocket", address, "--dir", folder, "--appendonly", "yes", "--save", ""]
    server = ChildProcess("redis", [locate("redis-server"), *options], folder / "copying.log")
    server.start()
    try:
        with open_redis(f"unix://{address}") as source, open_redis(url) as cluster:
            until(source.dbsize, "Redis")
            for key in source.scan_iter():
                if value := source.dump(key):
                    cluster.restore(key, max(source.pttl(key), 0), value)
            assert cluster.get("readnext:format") == b"1"
    finally:
        server.kill()
        shutil.rmtree(address.parent)
        shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["data", "restored", "clustered"])
def new(request, released):
    """Today's code on the data folder, on the backup, or on the folder with its Redis as a cluster."""
    released.website.pages["/feed.xml"] = rss("floods", "budget", "retracted")
    is_restored, toml = request.param == "restored", released.toml
    if request.param == "clustered":
        servers = ReplicatedStores(released.folder)
        request.addfinalizer(servers.__exit__)
        url = servers.start_cluster()
        copy_to_cluster(released.folder / "clustered" / "redis", url)
        toml = f'redis_url = "{url}"\n{toml}'
    system = Running(released.folder / request.param, toml)
    new = Operator(system, released.keys)
    if is_restored:
        new.run("restore", released.folder / "backup.zip")
    with system:
        eventually(lambda: not system.spool_files())
        new.is_restored, new.at_start = is_restored, new.records()
        yield new


def test_export_gives_the_same_and_then_what_was_not_archived_once(released, new):
    before, after = released.records, new.at_start
    assert after.messages[: len(before.messages)] == before.messages
    assert within(after.replies[: len(before.replies)], before.replies) == before.replies
    marks = [] if new.is_restored else ["spooled", *map(str, (STREAMED, SPOOLED, ASKING))]
    # A new version may send a feed's entries again, if it reads more from them.
    added = [line for line in after.messages[len(before.messages) :] if "herald.example" not in line]
    assert sorted(mark for line in added for mark in marks if mark in line) == sorted(marks)
    assert len(added) == len(marks)
    readers = [reply["reader"] for reply in after.replies[len(before.replies) :]]
    assert readers == ([] if new.is_restored else [str(ASKING)])


def test_reports_give_the_same(released, new):
    before, after = released.records, new.at_start
    spooled = [row for row in after.report if row["publisher"] == "2"]
    assert [row["requests"] for row in spooled] == ([] if new.is_restored else [1])
    assert within([row for row in after.report if row not in spooled], before.report) == before.report
    assert within(after.recommenders, before.recommenders) == before.recommenders


def test_keys_work_and_a_revoked_one_does_not(released, new):
    assert within(new.at_start.keys, released.records.keys) == released.records.keys
    path = "/v1/gazette/recommendations"
    statuses = {name: new.http("GET", path, key)[0] for name, key in released.keys.items()}
    assert statuses == {"gazette": 200, "public": 200, "revoked": 401, "herald": 401}


def test_lists_obey_the_rules_withdrawals_and_histories(released, new):
    assert within(new.at_start.rules, released.records.rules) == released.records.rules
    others = ["Coffee", "Election", *["Spooled"] * new.is_restored]
    eventually(lambda: sorted(new.titles("gazette")) == sorted(["Harbour", *others]))
    assert new.titles("gazette")[0] == "Harbour"
    eventually(lambda: "Election" not in new.titles("gazette", reader="ada"))
    eventually(lambda: sorted(new.ask(7)) == [2, 3])
    assert "Redis has lost" not in new.system.log.read_text() or new.is_restored

    released.website.pages["/feed.xml"] = rss("floods", "budget", "retracted", "strike")
    eventually(lambda: "strike" in new.titles("herald"))
    assert sorted(new.titles("herald")) == ["budget", "floods", "strike"]
    eventually(lambda: sorted(new.titles("herald", reader="bo")) == ["budget", "strike"])


def test_the_experiment_goes_on_with_readers_in_their_variants(released, new):
    def variants(replies):
        own = (reply for reply in replies if reply["reader"] in map(str, READERS))
        return {reply["reader"]: (reply["phase"], reply["variant"]) for reply in own}

    before = released.records.experiment
    for key in "experiment", "phase", "state", "variants":
        assert within(new.at_start.experiment[key], before[key]) == before[key]
    for reader in READERS:
        assert sorted(new.ask(reader)) == [1, 2, 3]
    replies = list(map(json.loads, new.run("export", "--replies").splitlines()))
    earlier = variants(released.records.replies)
    assert {phase for phase, _ in earlier.values()} == {1}
    assert variants(replies[len(released.records.replies) :]) == earlier


def test_a_filtering_profile_keeps_its_matches_and_gets_new_ones(released, new):
    assert new.sketches(released.ticket) == released.sketches
    new.api("PUT", "gazette", "articles/more", {"title": "Coffee harvest"})
    eventually(lambda: len(new.sketches(released.ticket)) == len(released.sketches) + 1)
    new.api("DELETE", "gazette", "articles/more")
