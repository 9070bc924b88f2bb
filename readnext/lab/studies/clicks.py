"""The clicks that a recommender earns from simulated readers, who react to its own lists."""

from collections.abc import Sequence
from statistics import fmean

from readnext.durations import DAY, MINUTE, SECOND
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Click, PageMessage, Reply
from readnext.lab.simulator import SimulatedSite
from readnext.lab.studies.tables import Row, StudyTable
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher

_START = 20_000 * DAY
_PAGES = 20_000
_SEEDS = range(100, 103)
_CORRELATIONS = (0.0, 0.5, 1.0)


def study(specs: Sequence[str]) -> StudyTable:
    rows: list[Row] = [
        {"Recommender": spec}
        | {f"Correlation {c:g}": fmean(click_rate(spec, seed, c) for seed in _SEEDS) for c in _CORRELATIONS}
        for spec in specs
    ]
    return StudyTable(
        "Clicks per simulated page, by how a headline's appeal correlates with popularity", rows
    )


def click_rate(spec: str, seed: int, correlation: float, pages: int = _PAGES) -> float:
    """From an empty start, with four pages a second and a new article every two minutes."""
    simulated = SimulatedSite(seed=seed, article_every=2 * MINUTE, correlation=correlation)
    site, clicks = OfflineSite(Publisher(simulated.publisher), {spec: registry.chain_for(spec)}), 0
    for number in range(pages):
        now = _START + number * SECOND // 4
        for article in simulated.edit(now):
            site.add(article)
        site.add(request := simulated.open_page(now))
        slots = site.ask(request, spec)
        shown = tuple(slots.articles)
        page = {name: getattr(request, name) for name in PageMessage.__struct_fields__}
        site.add(Reply(**page, articles=shown, explored=slots.explored_slots()))
        for event in simulated.react(request, shown, now):
            if isinstance(event, Click):
                site.add(event)
                clicks += 1
    return clicks / pages
