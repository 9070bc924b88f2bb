"""Traffic in the form of sample messages: real views, or endless simulated ones."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from msgspec import structs

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Article, PageMessage, Request, View
from readnext.feed.orp import encoder, form, logs
from readnext.feed.tables import globo

ARTICLES = 3000
_READERS = 200_000
_VISITS_AT_ONCE = 5000
_UNKNOWN_SHARE = 0.22  # as in plista's 2014 data
_FOLLOWING_SHARE = 0.2  # go on to one related article, so that a ranker has something to learn
_FIRST_ID = 190_000_000
_FIELDS = tuple(globo.COLUMNS.values())
_PLACEHOLDERS = tuple(map(str.encode, _FIELDS))

Body = dict[str, Any]
Page = tuple[PageMessage, bytes]
"""A view or request, and the form that carries it."""


def samples_from(paths: Sequence[Path]) -> list[Body]:
    pages = (record for record in logs.read(paths) if isinstance(record.message, View | Request))
    if samples := [json.loads(record.body) for record in islice(pages, ARTICLES)]:
        return samples
    raise UserError("the log has no impression or request to make traffic from")


def made_up_samples() -> list[Body]:
    """Of the size and shape of plista's: about forty vectors and twenty keywords."""
    random = Random(0)

    def sample() -> Body:
        simple = {str(vector): random.randrange(1, 10**6) for vector in range(4, 46)}
        simple |= {"27": random.choice((418, 596, 1677)), "42": 0}
        simple |= {vector: random.randrange(1, 12) for vector in ("6", "7", "39", "44", "47")}
        keywords = {str(random.randrange(10**4, 10**7)): random.randrange(10) for _ in range(20)}
        clusters = {"33": keywords, "2": [11, 11, 61, 60, 61, 26, 21], "3": [55, 28, 34, 91, 23, 21]}
        lists = {"8": [18841, 18842, 48511], "11": [random.randrange(1, 30)]}
        return {"context": {"simple": simple, "lists": lists, "clusters": clusters}}

    return [sample() for _ in range(700)]


class Traffic:
    """Each article keeps one sample's context. Popularity follows Zipf's law, and readers come in visits."""

    def __init__(self, samples: list[Body], articles: int = ARTICLES) -> None:
        self._random = Random(1)
        self.articles: list[Article] = []
        self._forms: list[tuple[Page, Page]] = []
        self._of_publisher: dict[str, list[int]] = {}
        for number in range(articles):
            sample, id = samples[number % len(samples)], _FIRST_ID + number
            context = sample["context"] | {"simple": sample["context"]["simple"] | {"25": id, "57": "READER"}}
            publisher = str(context["simple"].get("27"))
            shown = sample.get("recs") or {"ints": {"3": list(range(id + 1, id + 7))}}
            view = {"type": "impression", "context": context, "recs": shown, "timestamp": "TIME"}
            request = {"context": context, "limit": 6, "vectors": [3]}
            self._forms.append((_template(orp.EVENT, view), _template(orp.REQUEST, request)))
            self._of_publisher.setdefault(publisher, []).append(number)
            words = " ".join(f"wort{int(5000 ** self._random.random())}" for _ in range(30)).split(" ", 6)
            title, url = " ".join(words[:6]), f"https://news.example/{id}"
            flagged = bool(context["simple"].get("42"))
            self.articles.append(
                Article(publisher, id=str(id), title=title, text=words[6], url=url, withdrawn=flagged)
            )
        self._visits = [self._new_visit() for _ in range(_VISITS_AT_ONCE)]

    def item_updates(self) -> Iterator[bytes]:
        now = time.time_ns() // 1_000_000
        for article in self.articles:
            article.time = now
            yield encoder.to_form(article)

    def pages(self, request_share: float) -> Iterator[bytes]:
        return (content for _, content in self.described_pages(request_share))

    def described_pages(self, request_share: float) -> Iterator[Page]:
        random = self._random
        while True:
            slot = random.randrange(_VISITS_AT_ONCE)
            if random.random() < 0.3:
                self._visits[slot] = self._new_visit()
            reader, articles, last = self._visits[slot]
            rank = int((len(articles) + 1) ** random.random()) - 1
            if last is not None and random.random() < _FOLLOWING_SHARE:
                rank = (last + 1) % len(articles)
            self._visits[slot], number = (reader, articles, rank), articles[rank]
            message, template = self._forms[number][random.random() < request_share]
            now = time.time_ns() // 1_000_000
            message = structs.replace(message, time=now, reader=str(reader) if reader else None)
            yield message, template % {b"reader": reader, b"time": now}

    def _new_visit(self) -> tuple[int, list[int], int | None]:
        """The reader, their publisher's articles by popularity, and the rank of the last one read."""
        is_unknown = self._random.random() < _UNKNOWN_SHARE
        reader = 0 if is_unknown else 4_000_000_000 + int(_READERS * self._random.random() ** 2)
        home = reader % len(self.articles) if reader else self._random.randrange(len(self.articles))
        return reader, self._of_publisher[self.articles[home].publisher], None


class RealViews:
    """Globo's views from the start of its log, each as a request. An article keeps one sample's context."""

    def __init__(self, samples: list[Body], files: Sequence[Path]) -> None:
        import polars as pl

        # ORP takes 0 to mean "none", and Globo's ids begin there.
        self._views = globo.read(files).with_columns(pl.exclude("time") + 1)
        vectors = {
            "25": "ARTICLE",
            "57": "READER",
            "7": "REGION",
            "47": "DEVICE",
            "6": "OS",
            "44": "REFERRER",
        }
        self._forms = []
        for sample in samples:
            simple = sample["context"]["simple"] | vectors | {"27": int(globo.PUBLISHER), "42": 0}
            body = {"context": sample["context"] | {"simple": simple}, "limit": 6, "vectors": [3]}
            self._forms.append(_template(orp.REQUEST, body | {"timestamp": "TIME"}))

    def described_pages(self) -> Iterator[Page]:
        for rows in self._views.fill_null(0).iter_slices(200):  # few, since replies wait meanwhile
            for row in rows.iter_rows():
                message, template = self._forms[row[2] % len(self._forms)]
                ids: dict[str, Any] = {
                    field: str(id) if id else None for field, id in zip(_FIELDS[1:], row[1:], strict=True)
                }
                content = template % dict(zip(_PLACEHOLDERS, row, strict=True))
                yield structs.replace(message, time=row[0], **ids), content


def _template(kind: str, body: Body) -> Page:
    """A value that is a field's name in capitals becomes a `%` placeholder, and is unknown in the message."""
    text, names = json.dumps(body, separators=(",", ":")), "|".join(_FIELDS).upper()
    message = orp.decode(kind, re.sub(f'"({names})"', "0", text))[1]
    assert isinstance(message, PageMessage)
    content = form.wrap(kind, re.sub(f'"({names})"', r"_\1_", text)).replace(b"%", b"%%")
    return message, re.sub(f"_({names})_".encode(), lambda name: b"%%(%s)d" % name[1].lower(), content)
