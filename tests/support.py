"""Drives a running system as the platform and an operator would."""

import http.client
import json
import re
import time
from itertools import count

import psutil

from readnext.durations import DAY, MINUTE, SECOND
from readnext.feed import orp
from readnext.feed.messages import Article, Request, View
from readnext.feed.orp import encoder
from readnext.lab.system import System
from readnext.lab.waiting import until_none
from readnext.storage import health
from readnext.storage.redis import lists

LONG_DEADLINE = 'deadline = "2s"\n'
"""For a system of its own whose tests a degraded reply would spoil, since they cannot be run again."""

_publishers = count(5000)
_MISSED_DEADLINE = re.compile(r"^(\S+ \S+) gateway: answering from memory", re.MULTILINE)
_WARNING_SECONDS = 10


def eventually(check, seconds=60):
    """Waits for `check` to return something true, and returns that."""
    give_up = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < give_up, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


def now():
    return time.time_ns() // 1_000_000


def avoid_midnight():
    """An address's quota is renewed at midnight UTC, which would spoil a test that counts it."""
    if (left := DAY - now() % DAY) < 2 * MINUTE:
        time.sleep(left / SECOND + 0.1)


def suspend(process):
    """Returns once it has stopped. After the signal alone, its threads may run for some milliseconds."""
    process.suspend()
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:  # it was reaped between the two calls
        return True


class Running(System):
    def http(self, method, path, content=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, content, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def post(self, content, path=None, headers=None):
        return self.http("POST", path or self.feed_url.removeprefix(self.url), content, headers)

    def send(self, message):
        status, body = self.post(encoder.to_form(message))
        assert status == 200, body
        return body

    def settle(self):
        """Waits until every worker has seen every message, and the gateways have the lists."""
        began = now()

        def unsettled():
            if any(int(file.name[:13]) <= began for file in self.spool_files()):
                return ["the spool"]
            found = health.check(stores, self.settings.recommenders_of)
            late = [*found.missing, *(each for each in found.lists if each.lag)]
            return ["the archive"] if found.archive_lag else [*map(repr, late)]

        with self.stores() as stores:
            until_none(unsettled, "the system to settle")
        self.await_gateways()

    def await_gateways(self):
        """Waits until all have what is published. A reply from one says nothing of the others."""
        with self.stores() as stores:
            eventually(lambda: self.gateways_are_current(stores))

    def remove_lists(self, is_left_over):
        """Lists that a test wrote itself have no worker, and would hold up `settle` until they are swept."""
        with self.stores() as stores:
            for each in filter(is_left_over, lists.statuses(stores.redis)):
                lists.ListWriter(stores.redis, each.publisher, each.owner).withdraw()

    def may_have_missed_deadline(self, since):
        """By the gateways' warning, which each gives at most once in ten seconds."""
        earliest = time.strftime("%F %T", time.localtime(since - _WARNING_SECONDS - 1))
        return any(at >= earliest for at in _MISSED_DEADLINE.findall(self.log.read_text()))

    def exported(self, *options):
        """The feed's messages as (type, JSON) pairs."""
        done = self.run("export", *options)
        assert done.returncode == 0, done.stderr
        lines = (line.split("\t") for line in done.stdout.split("\n")[:-1])
        return [(kind, json.loads(rest[:-24])) for kind, rest in lines]

    def replies(self, publisher):
        self.settle()
        return list(
            map(json.loads, self.run("export", "--replies", "--publisher", publisher).stdout.splitlines())
        )

    def is_ready(self):
        try:
            return self.http("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def site(self, publisher=None):
        return Site(self, publisher or str(next(_publishers)))


class Site:
    """One publisher's feed. Ids are integers here, as they are on the wire."""

    def __init__(self, system, publisher):
        self.system, self.publisher = system, publisher

    def publish(self, *ids, **fields):
        for id in ids:
            self.system.send(Article(self.publisher, **{"id": str(id), "title": f"Story {id}"} | fields))
            time.sleep(0.001)  # so that each is newer than the one before

    def view(self, article, reader=None, times=1, **fields):
        for _ in range(times):
            self.system.send(
                View(self.publisher, reader=reader and str(reader), article=str(article), **fields)
            )

    def ask(self, article=None, reader=None, **fields):
        request = Request(
            self.publisher, reader=reader and str(reader), article=article and str(article), **fields
        )
        return [int(id) for id in orp.decode_reply(self.system.send(request))]
