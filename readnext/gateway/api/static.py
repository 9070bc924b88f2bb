"""The two files that need no key: the description and the widget."""

from importlib.resources import files
from typing import Any

import msgspec
from tornado.web import HTTPError, RequestHandler

from readnext import access
from readnext.gateway.api import openapi
from readnext.gateway.api.operations import OPERATIONS
from readnext.settings import Settings


def routes(settings: Settings) -> list[Any]:
    served = {
        r"/openapi\.json": (msgspec.json.encode(openapi.describe(OPERATIONS)), "application/json"),
        r"/widget\.js": (
            files(__package__).joinpath("widget.js").read_bytes(),
            "text/javascript; charset=utf-8",
        ),
    }
    return [
        (path, _File, {"config": settings, "content": content, "media_type": media_type})
        for path, (content, media_type) in served.items()
    ]


class _File(RequestHandler):
    def initialize(self, config: Settings, content: bytes, media_type: str) -> None:
        self._config, self._content, self._media_type = config, content, media_type

    def get(self) -> None:
        if self._config.feed_secret is None and not access.is_addressed_locally(self.request.headers):
            raise HTTPError(403)
        self.set_header("Content-Type", self._media_type)
        self.set_header("Cache-Control", "max-age=3600")
        self.set_header("Access-Control-Allow-Origin", "*")
        self.write(self._content)

    head = get
