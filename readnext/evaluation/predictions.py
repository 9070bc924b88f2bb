"""Files of predictions: our JSON lines, and the official NewsREEL format."""

import io
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from readnext.errors import UserError
from readnext.evaluation.request_log import DEPTH
from readnext.feed import links, orp
from readnext.feed.files import OnBadLine, decompressing
from readnext.feed.messages import Message, PageMessage, Request

Key = tuple[int, str | None, str | None, str | None]
"""A request's time, reader, article and, where it is given, publisher."""


class _Line(Struct, omit_defaults=True):
    time_ms: Annotated[int, Meta(ge=0, lt=orp.MAX_TIME)]
    user: str | int | None
    item: str | int | None
    recs: list[str | int]
    publisher: str | int | None = None
    recommender: str | None = None


_decode_line = msgspec.json.Decoder(_Line, strict=False).decode


def format_line(
    page: PageMessage, articles: Sequence[str], publisher: str | None, recommender: str | None
) -> bytes:
    line = _Line(page.time, page.reader, page.article, [*articles], publisher, recommender)
    return msgspec.json.encode(line) + b"\n"


class Predictions:
    """One recommender's lists, made elsewhere."""

    def __init__(self) -> None:
        self.lists: defaultdict[Key, list[tuple[str, ...]]] = defaultdict(list)
        self.is_official = False
        self.longest = 0
        self.matched = 0

    def take(self, page: PageMessage, uses_up: bool) -> tuple[str, ...] | None:
        """The list for this request. Requests that look alike take their lists in the file's order."""
        key = page.time, page.reader, page.article
        lists = self.lists.get((*key, page.publisher)) or self.lists.get((*key, None))
        if not lists:
            return None
        self.matched += 1
        return lists.pop(0) if uses_up or self.is_official else lists[0]


def read(path: Path, on_bad_line: OnBadLine) -> dict[str, Predictions]:
    """The file's predictions, under its name and that of each recommender in it."""
    found: defaultdict[str, Predictions] = defaultdict(Predictions)
    with decompressing(path) as file, io.TextIOWrapper(file, "utf-8-sig", "replace") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip() or line.startswith(("#", "null")):
                continue
            is_official = line.startswith("prediction\t")
            try:
                recommender, key, articles = _read_official(line) if is_official else _read_json(line)
            except UserError as error:
                on_bad_line(UserError(f"{path}, line {number}: {error}"))
                continue
            predictions = found[f"{path}:{recommender}" if recommender else str(path)]
            predictions.lists[key].append(tuple(map(sys.intern, articles[:DEPTH])))
            predictions.is_official |= is_official
            predictions.longest = max(predictions.longest, len(articles))
    if not found:
        raise UserError(f"{path} holds no predictions")
    return found


def _read_json(text: str) -> tuple[str | None, Key, Sequence[str]]:
    try:
        line = _decode_line(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(
            f"expected JSON with time_ms, user, item and recs, or an official prediction: {error}"
        ) from None
    reader, article, publisher = (
        None if id is None else str(id) for id in (line.user, line.item, line.publisher)
    )
    key = line.time_ms, reader, article and _article_id(article), publisher
    return line.recommender, key, [_article_id(str(id)) for id in line.recs]


def _article_id(name: str) -> str:
    """As a table has it, which reduces a bare path too."""
    return links.shorten(links.normalise(name))


def _read_official(text: str) -> tuple[None, Key, Sequence[str]]:
    fields = [field.strip() for field in text.split("\t")]
    if len(fields) < 7 or not fields[2].isdecimal() or len(fields[2]) > 14:
        raise UserError("expected: prediction, id, time in ms, response time, item, user, publisher, reply")
    article, reader = (None if id in ("", "0", "null") or id.startswith("-") else id for id in fields[4:6])
    try:
        articles = orp.decode_reply(fields[7])
    except (IndexError, msgspec.DecodeError, RecursionError, UserError):
        articles = ()  # a missing or unreadable reply counts as six misses
    return None, (int(fields[2]), reader, article, fields[6]), articles


class OfficialRequests:
    """The official evaluator scores a file's own lines, whichever requests the log holds."""

    def __init__(self, files: Iterable[Predictions]) -> None:
        self._due = Counter[Key]()
        for file in files:
            self._due |= Counter({key: len(lists) for key, lists in file.lists.items()})
        self.found_in_log = 0
        self.unanswered = 0
        """Requests of the log that fall between two lines and have none."""

    def merge_into(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Adds a request that opens no page for each line, just after the log's own if there is one."""
        due = deque(sorted(self._due, key=lambda key: key[0]))
        for message in messages:
            while due and due[0][0] < message.time:
                yield from self._requests(due.popleft())
            yield message
            if self._due and isinstance(message, Request):
                key = message.time, message.reader, message.article, message.publisher
                if self._due[key]:
                    self._due[key] -= 1
                    self.found_in_log += 1
                    yield structs.replace(message, opens_page=False)
                elif due and self.found_in_log:
                    self.unanswered += 1
        while due:
            yield from self._requests(due.popleft())

    def _requests(self, key: Key) -> list[Request]:
        time, reader, article, publisher = key
        return [Request(publisher or "", time, True, reader, article, opens_page=False)] * self._due.pop(key)
