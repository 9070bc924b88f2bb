"""The page views that a study runs on."""

from pathlib import Path

from readnext.errors import UserError
from readnext.feed import sources
from readnext.feed.messages import Message


def one_publisher(path: Path) -> list[Message]:
    messages = list(sources.read([path]))
    if len(publishers := {message.publisher for message in messages}) != 1:
        raise UserError(f"{path} has {len(publishers)} publishers, and a study is of one: export it alone")
    return messages
