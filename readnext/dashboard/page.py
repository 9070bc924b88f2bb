"""What every page shares: the filters in the URL, downloads, and changes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pymongo
from jinja2 import Environment
from tornado.web import HTTPError

from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.tables import Column, Table, columns_of, show, show_period
from readnext.analytics.rollups import TICK
from readnext.dashboard.article_lookup import ArticleLookup
from readnext.dashboard.catalogue_cache import CatalogueCache
from readnext.dashboard.charts import Chart
from readnext.dashboard.login import AuthenticatedHandler
from readnext.dashboard.ranges import LABELS, Range, read_range
from readnext.durations import DAY, SECOND
from readnext.errors import UserError, unknown
from readnext.feed.stamps import MAX_LEAD
from readnext.recommenders import registry
from readnext.serving.placements import Placements
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.dashboard import ChangeLog, Role
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics import MetricsStore, Progress
from readnext.storage.mongo.placements import PlacementStore

_TIMEOUT_SECONDS = 25  # less than NGINX's
_SHARED_FILTERS = ("publisher", "placement", "recommender", "range", "from", "until")
_EXPIRED = "This page had expired, so nothing was changed. Send the form again."


class Page(AuthenticatedHandler):
    """A subclass in the `pages` package is served, with the template named after its module."""

    path: ClassVar[str]
    title: ClassVar[str]
    order: ClassVar[int]
    filters: ClassVar[tuple[str, ...]] = ("publisher", "recommender", "range")
    """Without "range", a page is about one publisher."""
    is_live: ClassVar[bool] = True
    changed_by: ClassVar[Role] = "admin"

    problem: str | None = None
    _has_token = True

    def template_values(self) -> dict[str, Any]:
        """Each `Table` or `Chart` among them, or in a list among them, can be downloaded."""
        raise NotImplementedError

    def change(self) -> None:
        raise UserError("this page changes nothing")

    async def prepare(self) -> None:
        await super().prepare()
        if (publisher := self.param("publisher")) and not self.account.sees(publisher):
            self.refuse(403, "your account is not for this publisher: the dashboard is at /")

    async def get(self) -> None:
        await self._answer()

    head = get

    async def post(self) -> None:
        if not self.may_change:
            await self._answer(403, f"Only an {self.changed_by} can change this.")
            return
        if not self._has_token:
            await self._answer(403, _EXPIRED)
            return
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
        try:
            super().check_xsrf_cookie()
        except HTTPError:  # `post` refuses it, with what was typed
            self._has_token = False

    @property
    def may_change(self) -> bool:
        return self.account.is_at_least(self.changed_by)

    @property
    def actor(self) -> str:
        return f"{self.account.name} (dashboard)" if self.account.name else "dashboard"

    @property
    def url(self) -> str:
        """As the browser reached it, since only NGINX is told of `--port`."""
        scheme = self.config.url.partition(":")[0]
        return self.config.url if self.config.public_url else f"{scheme}://{self.request.host}"

    def typed(self, action: str, name: str, default: object = "", at: int = 0) -> object:
        """What a field held, if its form has just been refused."""
        values = self.get_body_arguments(name) if self.get_body_argument("action", "") == action else []
        return values[at] if at < len(values) else default

    def take_problem(self) -> str | None:
        """It is shown once: in the form that it is about, or else at the top."""
        problem, self.problem = self.problem, None
        return problem and problem[0].upper() + problem[1:]

    def check_recommender(self, spec: str) -> None:
        if not self.sees_all and (key := registry.free_text_in(spec)):
            raise UserError(f"{key} may name a file, so only an admin of all publishers can set it")

    def log_change(self, change: str) -> None:
        ChangeLog(self.stores.mongo).add(self.publisher or "", self.actor, change)

    def changes(self) -> Table:
        columns = [Column("time", "Time", "time"), *columns_of("text", by="By", change="Change")]
        rows = ChangeLog(self.stores.mongo).latest_first(self.publisher or "")
        note = "The changes to rules and placements that were made on the dashboard."
        return Table("changes", "Log of changes", columns, rows, note=note, shown=10)

    @contextmanager
    def open_lookup(self, with_models: bool = False) -> Iterator[ArticleLookup]:
        """The publisher's articles. Other requests for them wait meanwhile."""
        cache: CatalogueCache = self.settings["catalogues"]
        with cache.open(self.publisher or "") as catalogue:
            yield ArticleLookup(self.stores, self.config, catalogue, with_models)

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
    def known_placements(self) -> list[str]:
        """With those that were removed after an experiment."""
        tested = (each.placement for each in self.experiments.log(self.publisher or ""))
        return sorted({*self.placements, *tested})

    @cached_property
    def progress(self) -> dict[str, Progress]:
        return self.metrics.progress()

    @cached_property
    def publishers(self) -> list[str]:
        named = self.account.publishers or {
            *self.progress,
            *self.experiments.publishers(),
            *self.config.publishers,
        }
        return sorted(filter(None, {*named, self.param("publisher")}), key=lambda id: (len(id), id))

    @cached_property
    def publisher(self) -> str | None:
        if len(own := self.account.publishers or ()) == 1:
            return own[0]
        if "range" in self.filters or self.param("publisher"):
            return self.param("publisher")
        return next(filter(self.account.sees, self.experiments.publishers() + self.publishers), None)

    @cached_property
    def selected(self) -> list[str]:
        return [self.publisher] if self.publisher else self.publishers

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.config.of(self.publisher or "").timezone)

    @cached_property
    def has_traffic(self) -> bool:
        return any(self.progress[id].last is not None for id in self.selected if id in self.progress)

    @cached_property
    def extent(self) -> tuple[int, int] | None:
        """From the selected publishers' first traffic to their last."""
        known = [self.progress[id] for id in self.selected if id in self.progress]
        times = [time for each in known for time in (each.first, each.last) if time is not None]
        # Error notifications name no publisher, and matter most when they are all that still comes.
        last_error = self.progress.get("", Progress()).last if self.sees_all else None
        if last_error and (not times or max(times) < last_error < max(times) + DAY):
            times.append(last_error)
        if not times:
            return None
        present = round(datetime.now(UTC).timestamp() * SECOND) + MAX_LEAD  # a clock may have been ahead
        return min(*times, present), min(max(times), present // TICK * TICK) + TICK

    @cached_property
    def range(self) -> Range:
        name, since, until = map(self.param, ("range", "from", "until"))
        return read_range(name, since, until, self.extent or (0, TICK), self.zone)

    def metrics_query(self) -> MetricsQuery:
        start, end, steps, _ = self.range
        recommender, placement = self.param("recommender"), self.param("placement")
        return MetricsQuery(self.metrics, self.selected, start, end, recommender, steps, placement)

    def param(self, name: str) -> str | None:
        return self.get_query_argument(name, "") or None

    def link(self, path: str | None = None, **changes: object) -> str:
        """This page's address with some changes, or another's with the same filters."""
        names = _SHARED_FILTERS if path else self.request.query_arguments
        query = {name: self.param(name) for name in names} | changes
        return f"{path or self.path}?{urlencode({k: v for k, v in query.items() if v})}".removesuffix("?")

    async def _answer(self, status: int = 200, problem: str | None = None) -> None:
        self.set_status(status)
        self.problem = problem
        self.finish(await asyncio.to_thread(self._compose))

    def _compose(self) -> str:
        try:
            with pymongo.timeout(_TIMEOUT_SECONDS):
                if self._names_another_placement():
                    self.set_status(303)
                    self.set_header("Location", self.link(placement=None, phase=None))
                    return ""
                try:
                    values = self.template_values()
                    if wanted := self.param("csv"):
                        return self._download(wanted, values)
                    template = type(self).__module__.rpartition(".")[2]
                except UserError as error:  # the filters stay, to put it right with
                    self.set_status(400)
                    self.problem, template, values = str(error), "layout", {"is_refused": True}
                return self._render(template, layout=self.layout_values(), **values)
        except OUTAGES:
            self.set_status(503)
            self.problem = self.problem or "Redis or MongoDB does not answer. The Health page says which."
            self.zone = ZoneInfo(self.config.timezone)
            return self._render("layout")

    def _names_another_placement(self) -> bool:
        """A filter that came along from a page about all publishers, or about a placement now removed."""
        name = self.param("placement")
        if not (name and self.publisher) or "range" in self.filters or self.request.method == "POST":
            return False
        return name not in self.known_placements

    def _download(self, wanted: str, values: dict[str, Any]) -> str:
        flat = [each for value in values.values() for each in (value if type(value) is list else [value])]
        flat += [each.table() for each in flat if isinstance(each, Chart)]
        tables = {table.id: table for table in flat if isinstance(table, Table)}
        if wanted not in tables:
            raise unknown("table", wanted[:50], tables)
        self.set_header("Content-Type", "text/csv; charset=utf-8")
        self.set_header("Content-Disposition", f'attachment; filename="readnext-{wanted}.csv"')
        return f"\N{BYTE ORDER MARK}{tables[wanted].csv()}"  # or Excel guesses the encoding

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
    "ranges": LABELS,
}
