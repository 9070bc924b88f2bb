"""Whether what is served through NGINX scores as it does offline."""

import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from readnext.catalogue.history import VISIT
from readnext.durations import NEVER
from readnext.errors import UserError
from readnext.evaluation.ground_truth import GroundTruth
from readnext.evaluation.offline import OfflineSite
from readnext.feed import orp
from readnext.feed.files import refuse
from readnext.feed.messages import Message, Request
from readnext.lab.load import log_replay
from readnext.lab.load.connection import Answer
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.studies.tables import StudyTable
from readnext.lab.system import System
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.storage import health

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.02


def study(path: Path, start: int | None, end: int | None) -> StudyTable:
    posts = list(log_replay.read([path], start, end, refuse, lambda _: None))
    # A long deadline, since a busy machine's degraded replies are not what is measured here.
    with (
        TemporaryDirectory() as folder,
        System(Path(folder), 'recommender = "adaptive"\ndeadline = "2s"') as system,
    ):
        return compare(system, posts)


def compare(system: System, posts: Sequence[tuple[Message, bytes]]) -> StudyTable:
    """Both start empty, and publish at the system's interval in message time. Requests are for six."""
    if len(publishers := {message.publisher for message, _ in posts}) != 1:
        raise UserError(f"that part of the log has {len(publishers)} publishers, and a study is of one")
    publisher = publishers.pop()
    served, own = _serve(system, posts), system.settings.of(publisher)
    site = OfflineSite(
        Publisher(publisher, own.language, own.timezone, own.max_age),
        {own.recommender: own.chain()},
        system.settings.publish_every,
    )
    scored = offline_hits = served_hits = 0
    for message, event in GroundTruth(VISIT).label((message for message, _ in posts), 0, NEVER):
        site.add(message)
        if event and event.next_read and isinstance(message, Request):
            scored += 1
            offline_hits += event.next_read in site.ask(message, own.recommender).articles[:6]
            served_hits += event.next_read in served[id(message)][:6]
    if not offline_hits:
        raise UserError("that part of the log is too short to score")
    rates = {"Offline HR@6": offline_hits / scored, "Served HR@6": served_hits / scored}
    return StudyTable(own.recommender, [{"Requests": scored, **rates, "Ratio": served_hits / offline_hits}])


def _serve(system: System, posts: Sequence[tuple[Message, bytes]]) -> dict[int, Sequence[str]]:
    """Sends one publishing interval at a time, so that the machine's speed does not enter into it."""
    replies: dict[int, Sequence[str]] = {}

    def keep(sent: Outgoing, answer: Answer, _seconds: float) -> None:
        if answer.status != 200:
            raise UserError(f"the feed answered {answer.status}: {answer.body[:200]!r}")
        if isinstance(sent.tag, Request):
            replies[id(sent.tag)] = orp.decode_reply(answer.body)

    publisher = posts[0][0].publisher
    expected = set(registry.with_models(system.settings.of(publisher).chain()))
    with system.stores() as stores:
        for _, interval in groupby(posts, lambda post: post[0].time // system.settings.publish_every):
            send(system.feed_url, log_replay.schedule(iter(interval), None, None), 4, keep)
            give_up = time.monotonic() + _PATIENCE_SECONDS
            while True:
                lags = {
                    each.owner: each.lag for each in health.check(stores).lists if each.publisher == publisher
                }
                time.sleep(_POLL_SECONDS)
                if expected <= lags.keys() and not any(lags.values()) and system.gateways_are_current(stores):
                    break
                if time.monotonic() > give_up:
                    raise UserError(f"the workers have stopped publishing: {system.log.read_text()[-500:]}")
    return replies
