"""Everything that the client ever sends. Nothing here can see the private profile or another publisher."""

import re
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from readnext.catalogue.full_text import FullText
from readnext.errors import UserError
from readnext.feed.markup import printable
from readnext.recommenders.language_models.filter_protocol import (
    MAX_BYTES,
    Registration,
    SharedBackground,
    Sketches,
    Ticket,
)

T = TypeVar("T")

_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%-]+)*/filter/[\w.~%-]+", re.ASCII)
_SECONDS = 15


class Refused(UserError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(HTTPRedirectHandler):
    """A redirect could carry one publisher's token to another."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Remote:
    def __init__(self, url: str, token: str = "") -> None:
        if not _URL.fullmatch(url):
            raise UserError(f"{url!r} is not a publisher's address such as https://news.example/filter/1")
        self._url, self._token = url, token

    def background(self) -> SharedBackground:
        return SharedBackground.unpack(self._call("GET", "background"), f"{self._url}/background")

    def register(self, registration: Registration) -> Ticket:
        return self._decode(self._call("POST", "profile", msgspec.json.encode(registration)), Ticket)

    def leave(self) -> None:
        self._call("DELETE", "profile")

    def sketches(self, after: int) -> Sketches:
        return self._decode(self._call("GET", f"sketches/{after}"), Sketches)

    def article(self, number: int) -> FullText:
        return self._decode(self._call("GET", f"articles/{number}"), FullText)

    def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        request = Request(f"{self._url}/{path}", body, {"User-Agent": "readnext-filter"}, method=method)
        if body:
            request.add_header("Content-Type", "application/json")
        if self._token:
            request.add_header("Authorization", f"Bearer {self._token}")
        try:
            try:
                with build_opener(_NoRedirects).open(request, timeout=_SECONDS) as response:
                    return bytes(response.read(MAX_BYTES))
            except HTTPError as error:
                with error:
                    status, reason = error.code, printable(error.read(200).decode(errors="replace").strip())
        except (OSError, HTTPException, ValueError) as error:
            raise UserError(f"{self._url} does not answer: {printable(str(error))}") from None
        raise Refused(f"{self._url} answered {status}: {reason}", status)

    def _decode(self, answer: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(answer, type=kind)
        except ValueError as error:
            raise UserError(f"{self._url} sent something unreadable: {error}") from None
