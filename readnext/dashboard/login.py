"""Finds out whose request it is, before any page or metric answers."""

import asyncio
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from typing import NoReturn

import pymongo
from tornado.web import Finish, RequestHandler

from readnext import access
from readnext.settings import Settings
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.dashboard import NO_PASSWORD, Account, Accounts, PasswordHash
from readnext.storage.stores import Stores

_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_MONGO_SECONDS = 4

# One thread, so that wrong passwords can take neither all cores nor the threads that make pages.
_hashing = ThreadPoolExecutor(1, "passwords")
_verified: dict[str, tuple[PasswordHash, bytes]] = {}
"""By account, a quick digest of the password that matched, since every request brings it again."""


def check_health(stores: Stores, settings: Settings) -> health.Health | None:
    """None if Redis does not answer. A MongoDB that hangs is not waited for."""
    with suppress(*OUTAGES), pymongo.timeout(_MONGO_SECONDS):
        return health.check(stores, settings.recommenders_of)
    return None


class AuthenticatedHandler(RequestHandler):
    """Behind the login or, without one, for local requests only."""

    account: Account

    def initialize(self, config: Settings, stores: Stores) -> None:
        self.config, self.stores = config, stores

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "no-store")

    async def prepare(self) -> None:
        login = self.config.dashboard_login
        if access.may_watch(self.config, self.request.headers):
            self.account = Account((login or "").partition(":")[0], "admin")
        elif not login:
            self.refuse(403, "only local requests are served until dashboard_login is set")
        elif account := await self._logged_in():
            self.account = account
        else:
            self.set_header("WWW-Authenticate", 'Basic realm="readnext", charset="UTF-8"')
            self.refuse(401, "log in with your account, or with the name and password in dashboard_login")

    @property
    def sees_all(self) -> bool:
        """Only then are figures shown that mix all publishers' traffic."""
        return self.account.publishers is None

    def refuse(self, status: int, reason: str) -> NoReturn:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(f"{reason}\n")

    def compute_etag(self) -> None:
        return None

    async def _logged_in(self) -> Account | None:
        scheme, _, encoded = self.request.headers.get("Authorization", "").partition(" ")
        try:
            name, _, password = b64decode(encoded).decode().partition(":")
        except ValueError:
            return None
        if scheme.lower() != "basic" or not password:
            return None
        try:
            with pymongo.timeout(_MONGO_SECONDS):
                account = await asyncio.to_thread(Accounts(self.stores.mongo).find, name)
        except OUTAGES:
            self.refuse(503, "MongoDB does not answer, so only dashboard_login can log in")
        stored = account.password if account else NO_PASSWORD
        offered = stored, sha256(stored.salt + password.encode()).digest()
        if _verified.get(name) != offered:
            if not await asyncio.wrap_future(_hashing.submit(stored.matches, password)):
                return None
            _verified[name] = offered
        return account
