"""Hides readers' ids from the recommenders, as on a site whose readers have not all given consent."""

from hashlib import blake2b

from msgspec import structs

from readnext.catalogue.history import VISIT
from readnext.feed.messages import Message, PageMessage, Request, View


class Anonymiser:
    """In place of its id, a hidden reader's view or request names the article that they came from."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._last_views: dict[tuple[str, str], View | Request] = {}

    def hide(self, message: Message) -> Message:
        if not (isinstance(message, PageMessage) and message.reader and self._is_hidden(message.reader)):
            return message
        hidden, key = structs.replace(message, reader=None), (message.publisher, message.reader)
        if isinstance(hidden, View | Request):
            last = self._last_views.get(key)
            if last and hidden.time - last.time <= VISIT and not hidden.previous:
                # A page keeps its referrer when it is reloaded.
                hidden.previous = last.previous if last.article == hidden.article else last.article
            if hidden.is_view:
                self._last_views[key] = hidden
        return hidden

    def _is_hidden(self, reader: str) -> bool:
        # Another hash than `--sample` uses, or the readers scored would be the hidden ones.
        return int.from_bytes(blake2b(reader.encode(), digest_size=4).digest()) < self._share * 2**32
