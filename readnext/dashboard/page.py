"""What every page shares: the login, the filters in the URL, downloads, and changes."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pymongo
from jinja2 import Environment
from tornado.web import Finish, RequestHandler

from readnext import access
from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Table, show, show_period
from readnext.analytics.rollups import TICK
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.errors import UserError, unknown
from readnext.feed.stamps import MAX_LEAD
from readnext.serving.placements import Placements
from readnext.settings import Settings
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics import MetricsStore, Progress
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.stores import Stores

RANGES = {"15m": 15 * MINUTE, "1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}
_STEPS = (TICK, 15 * SECOND, MINUTE, 5 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, DAY)
_MAX_POINTS = 60
_MAX_RANGE = 3660 * DAY
_TIMEOUT_SECONDS = 25  # less than NGINX's
_SHARED_FILTERS = ("publisher", "placement", "recommender", "range", "from", "until")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


class AuthenticatedHandler(RequestHandler):
    """Behind the login or, without one, for local requests only."""

    def initialize(self, config: Settings, stores: Stores) -> None:
        self.config, self.stores = config, stores

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "no-store")

    def prepare(self) -> None:
        if access.may_watch(self.config, self.request.headers):
            return
        if self.config.dashboard_login:
            self.set_header("WWW-Authenticate", 'Basic realm="readnext", charset="UTF-8"')
            self.refuse(401, "log in with the name and password in dashboard_login")
        self.refuse(403, "only local requests are served until dashboard_login is set")

    def check_health(self) -> health.Health | None:
        """None if Redis does not answer. A MongoDB that hangs is not waited for."""
        with suppress(*OUTAGES), pymongo.timeout(4):
            return health.check(self.stores, self.config.recommenders_of)
        return None

    def refuse(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(f"{reason}\n")

    def compute_etag(self) -> None:
        return None


class Page(AuthenticatedHandler):
    """A subclass in the `pages` package is served, with the template named after its module."""

    path: ClassVar[str]
    title: ClassVar[str]
    order: ClassVar[int]
    filters: ClassVar[tuple[str, ...]] = ("publisher", "recommender", "range")
    """Without "range", a page is about one publisher."""
    is_live: ClassVar[bool] = True

    def template_values(self) -> dict[str, Any]:
        """The template's values. Each `Table` among them, or in a list among them, can be downloaded."""
        raise NotImplementedError

    def change(self) -> None:
        raise UserError("this page changes nothing")

    async def get(self) -> None:
        await self._answer()

    head = get

    async def post(self) -> None:
        try:
            await asyncio.to_thread(self.change)
        except UserError as error:
            await self._answer(400, str(error))
        except OUTAGES:
            await self._answer(503, "A store did not answer, so the change may not have been made.")
        else:
            self.redirect(self.link(phase=None, edit=None), status=303)

    def check_xsrf_cookie(self) -> None:
        """A neighbouring site can plant cookies, so the browser's Sec-Fetch-Site is checked too."""
        if self.request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            self.refuse(403, "changes are taken only from the dashboard's own pages")
        super().check_xsrf_cookie()

    @cached_property
    def metrics(self) -> MetricsStore:
        return MetricsStore(self.stores.mongo, redis=self.stores.redis)

    @cached_property
    def experiments(self) -> ExperimentStore:
        return ExperimentStore(self.stores.mongo)

    @cached_property
    def placements(self) -> Placements:
        """Of a page that is about one publisher."""
        return PlacementStore(self.stores).of(self.publisher or "", self.config.of(self.publisher or ""))

    @cached_property
    def progress(self) -> dict[str, Progress]:
        return self.metrics.progress()

    @cached_property
    def publishers(self) -> list[str]:
        named = {*self.progress, *self.experiments.publishers(), *self.config.publishers}
        return sorted(filter(None, {*named, self.param("publisher")}), key=lambda id: (len(id), id))

    @cached_property
    def publisher(self) -> str | None:
        if "range" in self.filters or self.param("publisher"):
            return self.param("publisher")
        return next(iter(self.experiments.publishers() or self.publishers), None)

    @cached_property
    def selected(self) -> list[str]:
        return [self.publisher] if self.publisher else self.publishers

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.config.of(self.param("publisher") or "").timezone)

    @cached_property
    def has_traffic(self) -> bool:
        return any(self.progress[id].last is not None for id in self.selected if id in self.progress)

    @cached_property
    def extent(self) -> tuple[int, int] | None:
        """From the selected publishers' first traffic to their last."""
        known = [self.progress[id] for id in self.selected if id in self.progress]
        times = [time for each in known for time in (each.first, each.last) if time is not None]
        # Error notifications name no publisher, and matter most when they are all that still comes.
        last_error = self.progress.get("", Progress()).last
        if last_error and (not times or max(times) < last_error < max(times) + DAY):
            times.append(last_error)
        if not times:
            return None
        present = round(datetime.now(UTC).timestamp() * SECOND) + MAX_LEAD  # a clock may have been ahead
        return min(*times, present), min(max(times), present // TICK * TICK) + TICK

    def metrics_query(self, step: int | None = None) -> MetricsQuery:
        """Ranges end at the newest traffic and not at the present, so that a replayed old log shows."""
        first, last = self.extent or (0, TICK)
        end = self._time("until") or last
        name = self.param("range")
        if name and name not in RANGES:
            raise unknown("range", name[:50], RANGES)
        start = self._time("from") or (
            end - RANGES[name] if name else max(min(first, end - MINUTE), end - 30 * DAY)
        )
        if not 0 < end - start <= _MAX_RANGE:
            raise UserError("the range must end after it begins, and be at most ten years long")
        fitting = (each for each in _STEPS if end - start <= each * _MAX_POINTS)
        step = step or next(fitting, -((start - end) // (DAY * _MAX_POINTS)) * DAY)
        return MetricsQuery(
            self.metrics, self.selected, start, end, self.param("recommender"), step, self.param("placement")
        )

    def param(self, name: str) -> str | None:
        return self.get_query_argument(name, "") or None

    def link(self, path: str | None = None, **changes: object) -> str:
        """This page's address with some changes, or another's with the same filters."""
        names = _SHARED_FILTERS if path else self.request.query_arguments
        query = {name: self.param(name) for name in names} | changes
        return f"{path or self.path}?{urlencode({k: v for k, v in query.items() if v})}".removesuffix("?")

    def _time(self, name: str) -> int | None:
        if (text := self.param(name)) is None:
            return None
        try:
            moment = datetime.fromisoformat(text)
            if 1971 <= moment.year <= 9000:
                return round(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp() * SECOND)
        except ValueError:
            pass
        raise UserError(f"{text!r:.50} is not a time such as 2017-10-08T03:00")

    async def _answer(self, status: int = 200, problem: str | None = None) -> None:
        self.set_status(status)
        try:
            self.finish(await asyncio.to_thread(self._compose, problem))
            return
        except UserError as error:
            self.set_status(400)
            problem = str(error)
        except OUTAGES:
            self.set_status(503)
            problem = "Redis or MongoDB does not answer. The Health page says which."
        self.finish(self._render("layout", problem=problem))

    def _compose(self, problem: str | None) -> str:
        with pymongo.timeout(_TIMEOUT_SECONDS):
            values = self.template_values()
            # The publisher may not be in the URL.
            self.zone = ZoneInfo(self.config.of(self.publisher or "").timezone)
        if wanted := self.param("csv"):
            flat = [each for value in values.values() for each in (value if type(value) is list else [value])]
            tables = {table.id: table for table in flat if isinstance(table, Table)}
            if wanted not in tables:
                raise unknown("table", wanted[:50], tables)
            self.set_header("Content-Type", "text/csv; charset=utf-8")
            self.set_header("Content-Disposition", f'attachment; filename="readnext-{wanted}.csv"')
            return f"\N{BYTE ORDER MARK}{tables[wanted].csv()}"  # or Excel guesses the encoding
        template = type(self).__module__.rpartition(".")[2]
        return self._render(template, problem=problem, layout=self.layout_values(), **values)

    def layout_values(self) -> dict[str, Any] | None:
        """The values for layout.html."""
        updates = [each.updated for id, each in self.progress.items() if id in self.selected and each.updated]
        return {
            "publishers": self.publishers,
            "simulated": [id for id in self.experiments.simulated() if id in self.selected],
            "updated": max(updates).timestamp() * SECOND if updates else None,
        }

    def _render(self, template: str, **values: Any) -> str:
        templates: Environment = self.settings["templates"]
        current.set(self)
        return templates.get_template(f"{template}.html").render({"page": self, "layout": None} | values)


current: ContextVar[Page] = ContextVar("page")
"""The page being rendered, for macros, which do not see their callers' values."""

TEMPLATE_GLOBALS = {
    "current": current.get,
    "show": lambda value, kind="text": show(value, kind, current.get().zone),
    "period": lambda start, end: show_period(start, end, current.get().zone),
    "ranges": RANGES,
}
