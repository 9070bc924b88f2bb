"""What a stream consumer runs."""

from abc import abstractmethod
from typing import Any

from readnext.feed.messages import Message


class Job:
    """Work on one publisher's messages, which can resume from a saved position.

    One that raises anything but an outage is thrown away, and a new one restored.
    """

    publisher: str
    position: int = 0

    @abstractmethod
    def restore(self) -> None: ...

    @abstractmethod
    def add(self, position: int, message: Message) -> None:
        """It may not alter the message, which other jobs are given too."""

    def advance(self, watermark: int) -> None:
        """Every message appended before this time has been added."""

    @abstractmethod
    def flush(self) -> None:
        """Publishes what has changed."""

    @abstractmethod
    def checkpoint(self, is_last: bool = False) -> Any:
        """The state to `save`, if it is time."""

    def save(self, snapshot: Any) -> None:
        """Runs in another thread, since MongoDB may be slow."""

    def is_outdated(self) -> bool:
        """If so, it goes on working until a new one has caught up."""
        return False

    def retire(self) -> None:
        """Removes what it has stored, as no worker will run it again."""

    def close(self) -> None:
        """Lets go of what it shares with other jobs."""
