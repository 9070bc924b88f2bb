"""Sends a simulated site's articles and readers to a running feed."""

import time
from contextlib import closing
from threading import Event

from msgspec import structs

from readnext.durations import SECOND
from readnext.experiments.phases import Variant
from readnext.feed import orp
from readnext.feed.orp.encoder import to_form
from readnext.lab.load.connection import Connection
from readnext.lab.simulator import SECTIONS, SimulatedSite
from readnext.settings import Settings
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.stores import Stores

PUBLISHER = "1"


_VARIANTS = (
    Variant("newest", "most-recent"),
    Variant("popular", "popular"),
    Variant("adaptive", "adaptive"),
)
_DEVICES = {"1": "phone", "2": "desktop", "3": "tablet"}
_REGIONS = {"1": "north", "2": "east", "3": "south", "4": "west", "5": "centre", "6": "abroad"}


def start_experiment(settings: Settings) -> None:
    """Marks the publisher as simulated. Whatever was chosen in an earlier run of the demo stands."""
    with Stores(settings.redis, settings.mongodb) as stores:
        experiments = ExperimentStore(stores.mongo)
        experiments.mark_simulated(PUBLISHER)
        if not experiments.log(PUBLISHER):
            experiments.change(PUBLISHER, "demo", lambda phase: phase.start("first-look", _VARIANTS))


def withdraw_earlier_articles(settings: Settings) -> None:
    """This run's readers do not know an earlier run's articles, which would fill lists and get no clicks."""
    with Stores(settings.redis, settings.mongodb) as stores:
        entries = list(CatalogueRecords(stores.mongo, PUBLISHER).entries())
    with closing(Connection(settings.feed_url)) as feed:
        for entry in entries:
            if entry.update and not entry.is_withdrawn:
                feed.post(
                    to_form(structs.replace(entry.update, time=_now(), updated_at=_now(), withdrawn=True))
                )


def simulate(url: str, pages_per_second: float, stopping: Event, site: str = "https://news.example") -> None:
    # Ids come from the clock, so that a second run in one folder does not rewrite the first's articles.
    simulated = SimulatedSite(
        PUBLISHER,
        seed=_now(),
        readers=100_000,
        article_every=30 * SECOND,
        first_id=_now() // SECOND,
        site=site,
    )
    due = time.monotonic()
    with closing(Connection(url)) as feed:
        while not stopping.wait(due - time.monotonic()):
            due = max(due, time.monotonic() - 1) + 1 / pages_per_second
            for article in simulated.edit(_now()):
                feed.post(to_form(structs.replace(article, image=f"{site}/images/{article.id}.svg")))
            request = simulated.open_page(_now())
            request.device, request.region = _DEVICES[str(request.device)], _REGIONS[str(request.region)]
            request.categories, request.widget = (SECTIONS[request.categories[0]],), "below-article"
            answer = feed.post(to_form(request))
            if answer.status == 200:
                for event in simulated.react(request, orp.decode_reply(answer.body), _now()):
                    feed.post(to_form(event))


def _now() -> int:
    return time.time_ns() // 1_000_000
