"""The next-read hit rate of a run's replies, and of the same recommender given the same messages offline."""

from collections.abc import Mapping, Sequence

from readnext.durations import NEVER
from readnext.evaluation.ground_truth import GroundTruth
from readnext.evaluation.offline import OfflineSite
from readnext.feed import orp
from readnext.feed.messages import Article, PageMessage, Request
from readnext.settings import Settings
from readnext.workers.jobs.model import site_of
from readnext.workers.runtime.batch_boundaries import TICK

_WARM_UP = 2 / 7


def next_reads(messages: Sequence[PageMessage]) -> dict[int, str]:
    """Of the requests that are scored, by their number. The first messages only teach."""
    labelled = enumerate(GroundTruth(0).label(messages, 0, NEVER))
    return {
        number: event.next_read
        for number, (message, event) in labelled
        if event and event.next_read and type(message) is Request and number >= _WARM_UP * len(messages)
    }


def served(truth: Mapping[int, str], replies: Mapping[int, bytes]) -> float:
    """A request that failed is a miss."""
    hits = (number in replies and read in orp.decode_reply(replies[number]) for number, read in truth.items())
    return sum(hits) / len(truth)


def offline(
    truth: Mapping[int, str],
    articles: Sequence[Article],
    messages: Sequence[PageMessage],
    settings: Settings,
    is_live: bool,
) -> float:
    """Live messages tell the wall clock's time, so their lists are published as often as a worker's."""
    chains, every = {"": settings.chain()}, TICK if is_live else settings.publish_every
    publishers = {each.publisher for each in messages}
    sites = {id: OfflineSite(site_of(id, settings), chains, every) for id in publishers}
    for article in articles:
        if article.publisher in sites:
            sites[article.publisher].add(article)
    hits = 0
    for number, message in enumerate(messages):
        (site := sites[message.publisher]).add(message)
        if number in truth and isinstance(message, Request):
            hits += truth[number] in site.ask(message, "").articles
    return hits / len(truth)
