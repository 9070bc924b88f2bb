"""What every registered recommender must do. Registering one enrols it here."""

import numpy as np
import pytest
from msgspec import structs

from readnext import packing
from readnext.durations import DAY, SECOND
from readnext.errors import UserError
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request, View
from readnext.lab.simulator import SimulatedSite
from readnext.recommenders import registry
from readnext.recommenders.algorithms import rectree
from readnext.recommenders.algorithms.adaptive.ranker import trainer
from readnext.recommenders.base import Publisher

START = 1_700_000_000 * SECOND
LOG = list(SimulatedSite(seed=1, readers=150).log(START, pages=1500))
END = LOG[-1].time
SMALL = {"itemcf-tanimoto": ":batch_size=200", "itemcf-llr": ":batch_size=200", "rectree": ":readers=100"}
"""Settings under which a model trains, or reaches its bounds, within this short log."""


@pytest.fixture(params=registry.names())
def name(request):
    try:
        registry.create(request.param)
    except UserError as missing:
        pytest.skip(str(missing))
    return request.param + SMALL.get(request.param, "")


def new_site(name):
    return OfflineSite(Publisher("1"), {name: registry.chain_for(name)})


def serve(site, name, messages):
    replies = []
    for message in messages:
        site.add(message)
        if isinstance(message, Request):
            replies.append(site.ask(message, name))
    assert any(name in reply.filled_by for reply in replies), "only its fallbacks were tested"
    return replies


def trained(name, messages=LOG):
    site = new_site(name)
    for message in messages:
        site.add(message)
    site.publish()
    return site


def test_it_describes_itself(name):
    assert 10 < len(registry.describe(name.partition(":")[0])) <= 110


def test_an_empty_site_gets_an_empty_list(name):
    site = new_site(name)
    site.publish()
    assert site.ask(Request("1", START, reader="r", article="a"), name).articles == []


def test_every_reply_obeys_the_rules_and_it_fills_some_slots_itself(name):
    site, read, latest, filled_by = new_site(name), {}, {}, set()
    for message in LOG:
        site.add(message)
        if isinstance(message, Article):
            latest[message.id] = message
        elif isinstance(message, Request):
            read.setdefault(message.reader, set()).add(message.article)
            reply = site.ask(message, name)
            articles = [latest[id] for id in reply.articles]
            assert message.article not in reply.articles
            assert message.reader is None or not read[message.reader] & set(reply.articles)
            assert not any(a.withdrawn and a.time < message.time - 10 * SECOND for a in articles)
            assert len({article.title for article in articles}) == len(articles)
            assert len(articles) == 6 or message.time < START + 10 * SECOND
            filled_by.update(reply.filled_by)
    assert name in filled_by


def test_awkward_requests_get_full_lists(name):
    site = trained(name)
    for reader in (None, "stranger", "1"):
        for article in (None, "never-seen", "1080"):
            for limit in (0, 1, 20):
                request = Request("1", END, reader=reader, article=article, limit=limit)
                assert len(set(site.ask(request, name).articles)) == limit


def test_it_learns_from_bare_and_late_messages(name):
    times = [START + (n * 7919 % 300) * SECOND for n in range(300)]
    views = [View("1", time, reader=str(n % 9), article=f"ü {n % 20}") for n, time in enumerate(times)]
    site = trained(name, [Article("1", START, id="ü 1"), *views, View("1", START - 400 * DAY, article="old")])
    assert len(site.ask(Request("1", max(times), article="ü 1"), name).articles) == 6


def test_cutting_the_log_short_changes_no_earlier_reply(name):
    short = serve(new_site(name), name, LOG[: len(LOG) // 2])
    assert serve(new_site(name), name, LOG)[: len(short)] == short


def test_a_restored_snapshot_carries_on_as_the_original_does(name):
    before, after = LOG[: len(LOG) // 2], LOG[len(LOG) // 2 :]
    original, restored = trained(name, before), new_site(name)
    restored.learner.load(original.learner.dump())
    restored.notes = packing.unpack_list(packing.pack(original.notes))
    restored.state.cards.apply(original.state.cards)
    restored.state.models = packing.unpack_list(packing.pack(original.state.models))
    assert serve(restored, name, after) == serve(original, name, after)


def season_of(season, message):
    """The same traffic after all before it has expired, with new articles and readers."""
    changes = {}
    for field in ("id", "article", "clicked", "reader"):
        if getattr(message, field, None):
            changes[field] = f"season{season}-{getattr(message, field)}"
    for field in ("time", "created_at", "updated_at"):
        if getattr(message, field, None):
            changes[field] = getattr(message, field) + season * 42 * DAY
    return structs.replace(message, **changes)


def test_its_state_and_lists_are_bounded_and_forget_what_leaves_the_catalogue(name, monkeypatch):
    monkeypatch.setattr(trainer, "MAX_REPLAY_BUFFER", 100)
    monkeypatch.setattr(rectree, "_REPLAYED", 100)
    site, peaks = new_site(name), []
    for season in range(4):
        sizes, filled_by = [], set()
        for start in range(0, 1000, 50):  # a model that works in rounds is largest just before one
            for message in LOG[start : start + 50]:
                site.add(message := season_of(season, message))
                if isinstance(message, Request) and name not in filled_by:
                    filled_by.update(site.ask(message, name).filled_by)
            state, lists = site.learner.models[name].dump(), packing.pack(site.state.models[name])
            sizes.append((len(state), len(lists)))
        assert name in filled_by
        peaks.append(np.max(sizes, axis=0))
    assert all(article.startswith("season3-") for article in site.state.cards)
    assert [old for old in (b"season0-", b"season1-") if old in state + lists] == []
    assert all(peaks[3] <= 1.2 * peaks[1])
