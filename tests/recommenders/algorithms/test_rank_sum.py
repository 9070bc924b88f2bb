import pytest
from msgspec import structs

from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Request
from readnext.lab.simulator import SimulatedSite
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher, Query
from tests.recommenders.harness import START, Harness

LOG = list(SimulatedSite(seed=2, readers=60).log(START, pages=500))


def replay(*specs):
    site = OfflineSite(Publisher("1"), {spec: [(spec, registry.create(spec))] for spec in specs})
    for message in LOG:
        site.add(message)
        if isinstance(message, Request) and message.time > START + 30 * SECOND:
            yield site, message


def test_it_is_equation_1():
    members, n = ["popular", "popular-geo", "trending:half_life=20s", "content:neighbours=8"], 8
    spec = f"rank-sum:members=popular + popular-geo,trending(half_life=20s)+content,n={n}"
    for site, request in replay(spec, *members):
        history = site.learner.readers.histories.get(request.reader, {})
        query = Query(request, history, site.state.cards)
        offers = [registry.create(member).recommend(query, site.state.models[member]) for member in members]
        tops = [[id for id in offer if id not in history and id != request.article][:n] for offer in offers]
        sums = {id: sum(t.index(id) + 1 if id in t else n + 1 for t in tops) for top in tops for id in top}
        ranking = registry.create(spec).recommend(query, site.state.models[spec])
        assert [sums[id] for id in ranking] == sorted(sums.values()) != []


@pytest.mark.parametrize("member", ["ring", "read-next", "popular-category", "lm-filter"])
def test_an_ensemble_of_one_answers_as_its_member_does(member):
    spec = f"rank-sum:members={member}"
    for site, request in replay(spec, member):
        request = structs.replace(request, limit=3)
        assert site.ask(request, spec).articles == site.ask(request, member).articles


def test_by_default_its_members_are_the_popularity_and_content_recommenders_that_are_installed():
    installed = set()
    for name in registry.names():
        try:
            if name.startswith(("popular", "content")) and registry.create(name):
                installed.add(name)
        except UserError:
            assert name.startswith("content-entities")
    assert Harness("rank-sum").model.models.keys() == installed
    assert len(installed) in (10, 13)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("members=popular+contnet", "did you mean 'content'"),
        ("members=popular(window=1h", "cannot read members"),
        ("members=+", "cannot read members"),
        ("members=popular(windo=1h)", "did you mean 'window'"),
        ("n=0", ">= 1"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        registry.create(f"rank-sum:{settings}")


def test_a_member_sees_the_reply_so_far_and_can_note_an_exploration(monkeypatch):
    def explore(self, query, lists):
        query.explored[f"after {query.listed[-1]}"] = 0.25
        return []

    monkeypatch.setattr(type(registry.create("ring")), "recommend", explore)
    query = Query(Request("1"), {}, {}, listed=["pinned"])
    registry.create("rank-sum:members=ring").recommend(query, {})
    assert query.explored == {"after pinned": 0.25}
