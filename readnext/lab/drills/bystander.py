"""A publisher that a fault should not touch."""

import time
from itertools import count

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Article, Request
from readnext.feed.orp import encoder
from readnext.lab.drills.deployment import Deployment
from readnext.lab.waiting import until
from readnext.storage.redis import keys

_PATIENCE_SECONDS, _ARCHIVE_SECONDS = 10, 60
_IN_A_ROW = 4  # replies, so that every gateway has given one


class Bystander:
    def __init__(self, deployment: Deployment, partition: int) -> None:
        self.seconds: list[float | None] = []
        """How long each withdrawal took to reach the replies; None if it did not, or was not archived."""
        self._publisher = next(id for id in map(str, count(100)) if keys.partition_of(id) == partition)
        self._connection = deployment.connect(deployment.feed_url)
        self._messages = deployment.stores.archive.messages
        self._ids = map(str, count(time.time_ns() // 1_000_000))

    def publish(self, number: int) -> list[str]:
        ids = [next(self._ids) for _ in range(number)]
        for id in ids:
            self._send(Article(self._publisher, id=id, title=f"Story {id}"))
        until(lambda: {*ids} <= self._offered(), "the bystander's articles")
        return ids

    def withdraw(self, id: str) -> None:
        updates = {"publisher": self._publisher, "kind": "item_update"}
        before, began = self._messages.count_documents(updates), time.monotonic()
        self._send(Article(self._publisher, id=id, withdrawn=True))
        try:
            until(
                lambda: all(id not in self._offered() for _ in range(_IN_A_ROW)),
                "a withdrawal",
                _PATIENCE_SECONDS,
            )
            seconds: float | None = time.monotonic() - began
            until(lambda: self._messages.count_documents(updates) > before, "the archive", _ARCHIVE_SECONDS)
        except UserError:
            seconds = None
        self.seconds.append(seconds)

    def close(self) -> None:
        self._connection.close()

    def _offered(self) -> set[str]:
        return set(orp.decode_reply(self._send(Request(self._publisher, limit=50))))

    def _send(self, message: Article | Request) -> bytes:
        answer = self._connection.post(encoder.to_form(message))
        if answer.status != 200:
            raise UserError(f"a publisher on a sound shard got {answer.status}: {answer.body!r}")
        return answer.body
