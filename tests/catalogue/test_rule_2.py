"""The catalogue against a model of the rule that says what may be recommended."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from msgspec import structs

from readnext import packing
from readnext.catalogue.cards import Cards
from readnext.catalogue.catalogue import Catalogue
from readnext.catalogue.entry import Entry
from readnext.durations import DAY, HOUR, SECOND
from readnext.feed.messages import Article, View
from tests.catalogue.model import Model

START = 20_000 * DAY
TEXT = "One text of many words, which makes all these articles versions of one story. " * 4
stories = st.integers(0, 3)
delays = st.sampled_from([None, 3 * HOUR, 45 * DAY])


class CatalogueMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.model, self.links = START, Model(), dict.fromkeys(range(4), 0)
        self.live, self.cards, self.polled = [], Cards(), set()
        self.imported, self.catalogue = [], Catalogue(now=START)
        self.poll(0, is_moved=False)

    def url(self, story):
        return f"https://news.example/{story}-v{self.links[story]}"

    def id(self, story):
        return self.url(story).removeprefix("https://")

    def send(self, message, log=None):
        (self.live if log is None else log).append(message)
        feed(self.catalogue, message)

    def update(self, story, **fields):
        self.now += SECOND
        self.send(Article("p", self.now, id=self.id(story), received=self.now, is_direct=True, **fields))

    @rule(story=stories, embargo=delays, lifetime=delays, edit=st.sampled_from([None, 0, 7 * HOUR]))
    def put(self, story, embargo, lifetime, edit):
        dates = {"created_at": embargo and self.now + embargo, "expires_at": lifetime and self.now + lifetime}
        updated_at = None if edit is None else self.now + SECOND + edit
        self.update(story, title=f"Story {story}", text=TEXT, source="api", updated_at=updated_at, **dates)
        self.model.put(story, self.now, *dates.values())

    @rule(story=stories, edit=st.sampled_from([None, -DAY, HOUR]))
    def withdraw(self, story, edit):
        if story in self.model.seen:
            self.update(story, withdrawn=True, source="api", updated_at=edit and self.now + edit)
            self.model.withdraw(story, self.now)

    @rule(story=stories, is_moved=st.booleans())
    def poll(self, story, is_moved):
        self.links[story] += is_moved and story in self.polled and self.links[story] < 9
        self.polled.add(story)
        title = f"Story {story}, edit {len(self.live)}"
        self.update(
            story, title=title, text=TEXT, url=self.url(story), source="rss", feed_keys=(f"guid {story}",)
        )
        self.model.poll(story, self.now)

    @rule(story=stories, tag=st.sampled_from(["", "?msclkid=1"]), is_public=st.booleans())
    def view(self, story, tag, is_public):
        self.send(View("p", self.now, article=self.id(story) + tag, is_public=is_public))
        self.model.view(story, self.now)

    @rule(story=stories)
    def import_history(self, story):
        if story in self.model.seen:
            past = min(self.now, START) - DAY
            self.send(Article("p", past, id=self.id(story), title="Old", source="import"), self.imported)
            self.send(View("p", past, article=self.id(story)), self.imported)
            self.model.view(story, past)

    @rule(jump=st.sampled_from([2 * HOUR, 20 * DAY, 40 * DAY]))
    def wait(self, jump):
        self.now += jump

    @rule(story=stories, action=st.sampled_from(["put", "withdraw"]))
    def run_ahead_and_come_back(self, story, action):
        right = self.now
        self.now += 40 * DAY + len(self.live) * HOUR
        if action == "put":
            self.put(story, None, None, None)
        else:
            self.withdraw(story, None)
        self.settle()
        self.now = right + SECOND
        self.catalogue.rewind(self.now)

    @rule()
    def restart(self):
        old = self.catalogue
        records = packing.pack([*old.entries.values(), *old.inactive.values()])
        self.catalogue, self.cards = Catalogue(now=self.now, declared_since=old.declared_since), Cards()
        self.catalogue.restore(packing.unpack(records, list[Entry]))

    @rule()
    def rebuild(self):
        rebuilt = Catalogue(now=self.now)
        for message in (*self.imported, *self.live):
            feed(rebuilt, message)
        rebuilt.settle()
        assert {id: rebuilt.card(id) for id in rebuilt.entries} == self.cards
        assert rebuilt.inactive.keys() == self.catalogue.inactive.keys()

    def settle(self):
        self.catalogue.now = self.now
        self.catalogue.settle()
        self.cards.apply({id: self.catalogue.card(id) for id in self.catalogue.touched})

    @invariant()
    def offers_what_the_rule_allows(self):
        self.settle()
        offered = [
            id for id in self.cards.newest(self.now) if self.cards[id].is_recommendable(self.now, None)
        ]
        assert {*offered} == self.catalogue.recommendable
        assert sorted(int(id.partition("/")[2][0]) for id in offered) == self.model.offered(self.now)


def feed(catalogue, message):
    if isinstance(message, Article):
        catalogue.add_update(structs.replace(message))
    else:
        catalogue.add_view(message, message.article)


TestRule2 = CatalogueMachine.TestCase
TestRule2.settings = settings(max_examples=150, stateful_step_count=40)
