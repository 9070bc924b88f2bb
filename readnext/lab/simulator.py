"""A simulated news site: articles that appear, age and are withdrawn, and readers with tastes who click."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import exp, sqrt
from random import Random

from msgspec import structs

from readnext.durations import MINUTE, SECOND
from readnext.feed.messages import AnyMessage, Article, Click, PageMessage, Request, View

# Each section's subjects, then what can be said of them.
_SECTIONS = {
    "Politics": (
        "Parliament,City council,Coalition,Supreme court,Opposition,Finance ministry",
        "delays the budget vote,backs the housing bill,opens an inquiry,rejects the tax plan,debates reform",
    ),
    "Sport": (
        "League leaders,National team,Cup holders,Youth squad,Relay team,Home side",
        "win in extra time,lose their captain,reach the final,sign a new coach,end a losing run",
    ),
    "Business": (
        "Central bank,Car maker,Rail operator,Port authority,Airline,Steel plant",
        "raises its forecast,cuts a thousand jobs,reports record profit,agrees a merger,warns on prices",
    ),
    "Science": (
        "Space probe,Climate study,Vaccine trial,Deep-sea survey,New telescope,Battery research",
        "yields first results,surprises physicists,wins fresh funding,finds signs of water,is repeated",
    ),
    "Culture": (
        "Film festival,Opera house,Book fair,Modern art museum,Jazz orchestra,Street theatre",
        "unveils its programme,draws record crowds,reopens after repairs,goes on tour,divides critics",
    ),
}
SECTIONS = {str(number): name for number, name in enumerate(_SECTIONS, 1)}
"""By the category ids that the messages carry."""
_WHEN = ("today", "this week", "again", "at last", "overnight", "ahead of schedule", "despite doubts")
_ON_FRONT_PAGE = 80
_AT_ONCE = 200
_SPREAD = 0.8
"""The standard deviation of the logs of popularity and of appeal."""


@dataclass
class _Story:
    article: Article
    section: int
    popularity: float
    """How often it is opened from the front page."""
    appeal: float
    """How often its headline is clicked in a list."""


@dataclass
class _Visit:
    reader: int
    read: set[str] = field(default_factory=set)
    page: str | None = None
    clicked: _Story | None = None


class SimulatedSite:
    def __init__(
        self,
        publisher: str = "1",
        seed: int = 0,
        readers: int = 5000,
        article_every: int = 20 * SECOND,
        first_id: int = 1001,
        site: str = "https://news.example",
        correlation: float = 0.5,
    ) -> None:
        """`correlation` is that of a headline's appeal with its article's popularity."""
        self._correlation = correlation
        self.publisher = publisher
        # Apart, so that a seed gives the same articles whatever the readers are shown.
        self._random, self._editors = Random(seed), Random(f"{seed} editors")
        self._readers, self._site = readers, site
        self._article_every = article_every
        self._article_ids = count(first_id)
        self._stories: dict[str, _Story] = {}
        self._visits = [self._new_visit() for _ in range(_AT_ONCE)]
        self._visit_of: dict[str | None, _Visit] = {}
        self._next_edit: int | None = None

    def edit(self, now: int) -> list[Article]:
        """The articles published or withdrawn since the last call."""
        if self._next_edit is None:
            self._next_edit = now - _ON_FRONT_PAGE // 2 * self._article_every
        updates = []
        while self._next_edit <= now:
            updates.append(self._write(now, self._next_edit))
            self._next_edit += self._article_every
            if len(self._stories) > _ON_FRONT_PAGE:
                retracted = self._editors.random() < 0.1
                gone = self._editors.choice(list(self._stories)) if retracted else next(iter(self._stories))
                article = self._stories.pop(gone).article
                updates.append(structs.replace(article, time=now, updated_at=now, withdrawn=True))
        return updates

    def open_page(self, now: int) -> Request:
        """Some reader follows their last click, or picks from the front page."""
        slot = self._random.randrange(_AT_ONCE)
        if self._visits[slot].clicked is None and self._random.random() < 0.4:
            self._visits[slot] = self._new_visit()
        visit = self._visits[slot]
        stories = list(self._stories.values())
        story = visit.clicked
        if story is None:
            weights = [each.popularity * self._interest(each, visit, now) for each in stories]
            story = self._random.choices(stories, weights)[0]
        # Whoever comes by way of the front page has that as their referrer.
        previous = visit.page if visit.clicked else None
        visit.read.add(story.article.id)
        visit.page, visit.clicked = story.article.id, None
        reader = str(visit.reader) if visit.reader % 7 else None
        self._visit_of[reader] = visit
        return Request(
            self.publisher,
            now,
            reader=reader,
            article=story.article.id,
            region=str(1 + visit.reader % 6),
            device=str(1 + visit.reader % 4 % 3),
            widget="1",
            categories=(str(story.section + 1),),
            keywords={str(sum(word.encode())): 1.0 for word in story.article.title.split()},
            previous=previous,
        )

    def react(self, request: Request, shown: Sequence[str], now: int) -> list[View | Click]:
        """The impression of a list, and perhaps a click on it. The lower a slot, the less it is looked at."""
        page = {name: getattr(request, name) for name in PageMessage.__struct_fields__}
        page["time"] = now
        events: list[View | Click] = [View(**page, shown=tuple(shown))]
        visit = self._visit_of[request.reader]
        for slot, article in enumerate(shown):
            story = self._stories.get(article)
            pull = story.appeal * self._interest(story, visit, now) if story else 0
            if self._random.random() < 0.3 * pull / (pull + 4) / (1 + slot / 2):
                visit.clicked = story
                events.append(Click(**page, clicked=article))
                break
        return events

    def log(self, start: int, pages: int, page_every: int = SECOND) -> Iterator[AnyMessage]:
        """A feed on which some other team recommends at random."""
        for now in range(start, start + pages * page_every, page_every):
            yield from self.edit(now)
            yield (request := self.open_page(now))
            yield from self.react(request, self._random.sample(list(self._stories), 6), now)

    def _new_visit(self) -> _Visit:
        return _Visit(1 + int(self._readers * self._random.random() ** 2))

    def _interest(self, story: _Story, visit: _Visit, now: int) -> float:
        age = now - (story.article.created_at or now)
        affinity = 5 if story.section == visit.reader % len(_SECTIONS) else 1
        novelty = 0.02 if story.article.id in visit.read else 1
        return float(affinity * novelty * 0.5 ** (age / max(20 * self._article_every, MINUTE)))

    def _write(self, now: int, created: int) -> Article:
        section = self._editors.randrange(len(_SECTIONS))
        name, (subjects, deeds) = list(_SECTIONS.items())[section]
        subject, deed = self._editors.choice(subjects.split(",")), self._editors.choice(deeds.split(","))
        id = str(next(self._article_ids))
        article = Article(
            self.publisher,
            now,
            id=id,
            title=f"{subject} {deed} {self._editors.choice(_WHEN)}",
            text=f"Simulated {name.lower()} news from Europe: the {subject.lower()} {deed}.",
            kicker=name,
            url=f"{self._site}/{name.lower()}/{id}",
            created_at=created,
            updated_at=created,
        )
        popularity, own = self._editors.gauss(0, _SPREAD), self._editors.gauss(0, _SPREAD)
        appeal = self._correlation * popularity + sqrt(1 - self._correlation**2) * own
        self._stories[id] = _Story(article, section, exp(popularity), exp(appeal))
        return article
