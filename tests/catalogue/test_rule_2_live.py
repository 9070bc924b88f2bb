"""A seeded walk through all that can happen to a running system's articles, against the model of the rule."""

from random import Random

from readnext.durations import DAY
from readnext.storage.redis import lists
from tests.catalogue.model import Model
from tests.catalogue.newsroom import Newsroom, rss
from tests.support import LONG_DEADLINE, Running, eventually, suspend
from tests.wall_clock import WallClock

PUBLISHER = "gazette"
STEPS = {
    "put": 8,
    "withdraw": 9,
    "view": 9,
    "poll": 7,
    "import_history": 2,
    "wait": 2,
    "run_ahead_and_come_back": 2,
    "restart": 1,
    "wipe_redis": 1,
    "rebuild": 2,
}


class Walk:
    def __init__(self, system, website, clock, random):
        self.system, self.website, self.clock, self.random = system, website, clock, random
        self.api, self.model, self.links = Newsroom(system, website, PUBLISHER), Model(), {}
        for story in range(4):
            self.poll(story)

    def url(self, story):
        """Any that it has had."""
        return f"https://news.example/{story}-v{self.random.randint(0, self.links[story])}"

    def put(self, story):
        self.api.put(self.url(story), title=f"{story} as put")
        self.model.put(story, self.clock.now())

    def withdraw(self, story):
        assert self.api.delete(self.url(story)).status in (200, 202)
        self.model.withdraw(story, self.clock.now())

    def view(self, story):
        self.api.report({"type": "view", "article": f"{self.url(story)}?msclkid={self.random.random()}"})
        self.model.view(story, self.clock.now())

    def poll(self, story):
        link = self.links[story] = self.links.get(story, -1) + 1
        guid = f'<guid isPermaLink="false">post-{story}</guid>'
        feed = [rss((f"{story} as polled", f"https://news.example/{story}-v{link}", guid))]
        self.website.pages["/feed"] = lambda _: (200, {}, feed.pop() if feed else rss())
        eventually(lambda: not feed)
        polls = len(self.website.requests)
        eventually(lambda: len(self.website.requests) > polls)
        self.model.poll(story, self.clock.now())

    def import_history(self, story):
        time, file = self.clock.now() - DAY, self.system.folder / "views.csv"
        file.write_text(f"reader,url,title,time\nr,{self.url(story)},{story} as imported,{time}\n")
        assert "Imported 1 views" in self.system.run("import", str(file), "--publisher", PUBLISHER).stdout
        self.model.view(story, time)

    def wait(self, _story):
        self.clock.set(self.clock.shift + 40 * DAY)

    def run_ahead_and_come_back(self, story):
        self.clock.set(self.clock.shift + 40 * DAY)
        self.random.choice((self.put, self.withdraw))(story)
        self.check()
        self.clock.set(self.clock.shift - 40 * DAY)

    def restart(self, _story):
        self.system.stop()
        self.system.start()

    def wipe_redis(self, _story):
        with self.system.stores() as stores:
            stores.redis.flushall()

    def rebuild(self, _story):
        live = self.cards()
        with self.system.stores() as stores:
            worker = self.system.processes()["worker archive catalogue"][0]  # the rest parse feeds
            suspend(worker)
            stores.mongo.drop_collection("catalogue_checkpoints")
            stores.mongo.drop_collection("catalogue_entries")
            lists.ListWriter(stores.redis, PUBLISHER, "catalogue").withdraw()
            worker.kill()
        eventually(lambda: self.cards() == live)

    def cards(self):
        with self.system.stores() as stores:
            return lists.read_state(stores.redis, PUBLISHER).cards

    def check(self):
        def offered():
            answer = self.api.call("GET", "recommendations")
            return answer.status == 200 and sorted(int(item["title"][0]) for item in answer.body["items"])

        self.system.settle()
        eventually(lambda: offered() == self.model.offered(self.clock.now()))


def test_a_running_system_offers_what_the_rule_allows(tmp_path, website):
    clock, random = WallClock(tmp_path), Random(2)
    website.pages["/feed"] = lambda _: (200, {}, rss())
    toml = f'[publishers.{PUBLISHER}]\nfeeds = ["{website.url}/feed"]\npoll_every = "1ms"\n'
    steps = [name for name, count in STEPS.items() for _ in range(count)]
    random.shuffle(steps)
    with Running(tmp_path / "data", LONG_DEADLINE + toml, env=clock.env) as system:
        walk = Walk(system, website, clock, random)
        for name in steps:
            print(name, story := random.randrange(4))
            getattr(walk, name)(story)
            walk.check()
