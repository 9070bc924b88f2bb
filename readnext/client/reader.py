"""One reader's interest: its words, its private profile, its publishers and what it has accepted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock
from msgspec import Struct

from readnext.catalogue.full_text import FullText
from readnext.client.remote import Refused, Remote
from readnext.errors import UserError, unknown
from readnext.recommenders.language_models.filter_protocol import (
    MAX_WORDS,
    Registration,
    SharedBackground,
    Ticket,
)
from readnext.recommenders.language_models.models import DocumentModel
from readnext.recommenders.language_models.profiles import Bauto, Filter, Fixed, Lauto, Profile
from readnext.recommenders.language_models.public import public_model
from readnext.recommenders.text.tokenizer import MAX_CHARACTERS

_KEPT = 500
_MOST_PAGES = 100
_FILE = "profile.json"


class Accepted(Struct):
    publisher: str
    article: FullText
    is_liked: bool | None = None


class Interest(Struct):
    version: Literal[1]
    words: str
    background: SharedBackground
    filter: Filter
    tickets: dict[str, Ticket] = {}
    """By the publisher's address."""
    accepted: dict[int, Accepted] = {}
    rejected: int = 0

    @classmethod
    def begin(cls, words: str, background: SharedBackground, threshold: str = "lauto") -> "Interest":
        thresholds = {
            "lauto": Lauto(0.5, 0.02, 0.01, 200),
            "bauto": Bauto(0.5, 0.02, 0.01, 200),
            "fixed": Fixed(0.7),
        }
        if threshold not in thresholds:
            raise unknown("threshold", threshold, thresholds)
        if len(words) > MAX_WORDS:
            raise UserError(f"a public profile is a few words, of at most {MAX_WORDS} characters")
        profile = Profile(50, 0.3, public_model(background.terms(words)))
        return cls(1, words, background, Filter(profile, thresholds[threshold]))

    def subscribe(self, url: str) -> None:
        self.tickets[url] = Remote(url).register(Registration(self.words, self.background.digest))

    def unsubscribe(self, url: str) -> None:
        """The publisher is dropped even if it cannot be told."""
        if url not in self.tickets:
            raise unknown("publisher", url, self.tickets)
        Remote(url, self.tickets.pop(url).token).leave()

    def poll(self, on_failure: Callable[[UserError], None]) -> Iterator[int]:
        """Judges each publisher's new sketches, and yields the local numbers of the articles it fetches."""
        for url in list(self.tickets):
            try:
                yield from self._poll(url)
            except UserError as error:
                on_failure(error)

    def find(self, number: int) -> Accepted:
        if number not in self.accepted:
            raise UserError(f"there is no article {number}: see `readnext filter list`")
        return self.accepted[number]

    def judge(self, number: int, is_liked: bool) -> None:
        accepted = self.find(number)
        if accepted.is_liked is not None:
            raise UserError(f"article {number} is already {'liked' if accepted.is_liked else 'disliked'}")
        accepted.is_liked = is_liked
        learn = self.filter.like if is_liked else self.filter.dislike
        learn(self.background.document(accepted.article.text))

    def _poll(self, url: str) -> Iterator[int]:
        ticket = self.tickets[url]
        remote = Remote(url, ticket.token)
        for _ in range(_MOST_PAGES):
            try:
                page = remote.sketches(ticket.up_to)
            except Refused as refusal:
                if refusal.status != HTTPStatus.UNAUTHORIZED:
                    raise
                self.subscribe(url)  # the registration has lapsed
                return
            for sketch in page.sketches:
                # A story held from another publisher is fetched all the same: skipping it would reveal that.
                document = DocumentModel(sketch.counts, sketch.length, self.background.model)
                if not self.filter.accepts(document):
                    self.rejected += 1
                elif article := _fetch(remote, sketch.number):
                    yield self._keep(Accepted(url, article))
                ticket.up_to = sketch.number
            ticket.up_to = page.up_to
            if not page.has_more:
                return

    def _keep(self, accepted: Accepted) -> int:
        number = max(self.accepted, default=0) + 1
        self.accepted[number] = accepted
        self.accepted.pop(number - _KEPT, None)
        return number


def _fetch(remote: Remote, number: int) -> FullText | None:
    try:
        article = remote.article(number)
    except Refused as refusal:
        if refusal.status != HTTPStatus.NOT_FOUND:
            raise
        return None  # withdrawn since
    return FullText(*(field[:MAX_CHARACTERS] for field in msgspec.structs.astuple(article)))


@contextmanager
def opened(folder: Path, begin: Callable[[], Interest] | None = None) -> Iterator[Interest]:
    """The folder's interest, which is saved afterwards, also after an error."""
    file = folder / _FILE
    if begin is None and not file.exists():
        raise UserError(f"there is no profile in {folder}: make one with `readnext filter subscribe`")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / "profile.lock"):
        interest = begin() if begin and not file.exists() else _load(file)
        try:
            yield interest
        finally:
            if interest.tickets or file.exists():
                draft = file.with_suffix(".new")
                draft.touch(0o600)
                draft.write_bytes(msgspec.json.encode(interest))
                draft.replace(file)


def _load(file: Path) -> Interest:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Interest)
    except ValueError as error:
        raise UserError(f"{file} is damaged or from another version: {error}") from None
