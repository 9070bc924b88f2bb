"""Placements, filters, candidates and pages, on the path that serving and evaluation share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from readnext.catalogue import cursors
from readnext.durations import DAY, HOUR
from readnext.evaluation.offline import OfflineSite
from readnext.feed import sources
from readnext.feed.messages import Article, Request, View
from readnext.feed.tables.layout import Layout
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.serving.editorial import Rule, Rules
from readnext.serving.placements import PLAIN, Placement
from readnext.serving.reply import choose
from readnext.settings import Settings

NOW = 20_000 * DAY


def site_with(*messages, spec="trending"):
    site = OfflineSite(Publisher("p"), {"chain": registry.chain_for(spec)})
    for message in messages:
        site.add(message)
    site.publish()
    return site


def article(id, age=0, **fields):
    return Article("p", NOW, id=str(id), created_at=NOW - age, **fields)


def ask(site, own=PLAIN, **fields):
    return choose(
        Request("p", NOW, **fields), {}, {}, site.chains["chain"], site.state, placement=own
    ).articles


values = st.sampled_from("xyz")
clauses = st.lists(st.tuples(st.booleans(), st.sampled_from("ab"), st.sets(values, min_size=1)), max_size=2)


def written(clauses):
    return tuple(f"{'-' * is_negated}{name}:{'|'.join(wanted)}" for is_negated, name, wanted in clauses)


@given(
    st.lists(st.dictionaries(st.sampled_from("ab"), values), min_size=8, max_size=25),
    clauses,
    clauses,
    st.none() | st.sets(st.integers(0, 25).map(str)),
    st.lists(st.integers(0, 7), max_size=12),
    st.integers(1, 4),
)
def test_the_pages_hold_each_article_that_passes_both_filters_once(
    described, own, asked, given, views, limit
):
    site = site_with(*(article(id, id, properties=each) for id, each in enumerate(described)))
    site.state.rules = Rules.of([Rule("pin", "3", NOW + 1)])
    placement, listed, cursor = Placement(filter=written(own)), [], ""
    selection = {"filters": written(asked), "candidates": given if given is None else tuple(given)}
    while page := ask(site, placement, cursor=cursor, limit=limit, **selection):
        listed, cursor = listed + page, cursors.extended(cursor, page)
        if views:  # the order changes between pages
            site.add(View("p", NOW, article=str(views.pop())))
            site.publish()
    assert sorted(map(int, listed)) == [
        id
        for id, each in enumerate(described)
        if all((each.get(name) in wanted) != is_negated for is_negated, name, wanted in own + asked)
        and (given is None or str(id) in given)
    ]


def test_a_later_page_or_a_second_list_does_not_repeat_a_story():
    same = {"title": "Harbour reopens", "url": "https://news.example/harbour"}
    site = site_with(article(1, 0, **same), article(2, 1, **same), article(3, 2))
    assert ask(site, cursor=cursors.extended("", ["1"])) == ["3"]
    assert ask(site, exclude=("1",)) == ["3"]


@pytest.mark.parametrize("source", ["page", "rss"])
def test_a_later_page_does_not_repeat_an_article_whose_id_has_changed(source):
    former, url = "news.example/harbour", "https://news.example/harbour"
    site = site_with(article(former, 0, url=url, source=source))
    cursor = cursors.extended("", ask(site))
    for update in (article(1, 0, url=url, source="api"), article(2, 1, source="api")):
        site.add(update)
    site.publish()
    assert ask(site) == ["1", "2"]
    assert ask(site, cursor=cursor) == ["2"]


def test_the_shortest_maximum_age_holds():
    site = site_with(*(article(hours, hours * HOUR) for hours in (1, 3, 5)))
    assert ask(site, Placement(max_age="4h"), max_age=DAY) == ["1", "3"]
    assert ask(site, Placement(max_age="4h"), max_age=2 * HOUR) == ["1"]


def test_a_placement_obeys_its_own_rules_and_those_for_all():
    site = site_with(*(article(id, id, categories=("Sport" if id < 4 else "News",)) for id in range(6)))
    own = Rule("pin", "5", NOW + 1, "home"), Rule("cap", "SPORT", 1, "home"), Rule("cap", "sport", 3)
    site.state.rules = Rules.of(
        [Rule("block-article", "0"), *own, Rule("block-category", "news", 0, "default")]
    )
    assert ask(site, placement="home") == ["5", "1", "4"]
    assert ask(site, placement="other") == ["1", "2", "3", "4", "5"]
    assert ask(site) == ["1", "2", "3"]
    assert ask(site, placement="home", filters=("category:sport",)) == ["1", "2", "3"]


def test_only_an_update_that_can_carry_properties_changes_them():
    site = site_with(Article("p", NOW, id="1", title="A", source="api", properties={"paywall": True}))

    def is_free_after(later, **fields):
        site.add(Article("p", NOW + later, id="1", title="B", **fields))
        site.publish()
        return ask(site, filters=("-paywall:true",)) == ["1"]

    assert not is_free_after(1, source="rss")
    assert not is_free_after(2, source="orp")
    assert not is_free_after(3, source="import", properties={"paywall": False})
    assert is_free_after(4, source="api")


def test_properties_come_from_an_imports_columns(tmp_path):
    (views := tmp_path / "views.csv").write_text(f"user,article,time\nr,1,{NOW}\nr,2,{NOW}\n")
    (listed := tmp_path / "listed.csv").write_text("id,title,paywall,tier\n1,A,TRUE,2\n2,B,false,\n")
    layout = Layout(articles=listed)
    site = site_with(*sources.read([views], layout))
    assert ask(site, filters=("paywall:true", "tier:2")) == ["1"]
    assert ask(site, filters=("-paywall:true",)) == ["2"]


def test_adaptive_ranks_more_candidates_than_it_would_gather():
    ids = list(map(str, range(300)))
    site = site_with(
        *map(article, ids), *(View("p", NOW, reader=id, article=id) for id in ids), spec="adaptive"
    )
    slots = site.ask(Request("p", NOW, candidates=tuple(ids[::3] + ids[1::3]), limit=200), "chain")
    assert {*slots.articles} == {*ids[::3], *ids[1::3]}
    assert {*slots.filled_by} == {"adaptive"}


def test_placements_in_the_settings_inherit_and_share_models():
    own = {
        "a": {"recommender": "ring", "widgets": 7},
        "b": {"recommender": "ring", "fallback": "popular"},
        "c": {},
    }
    settings = Settings(recommender="popular", placements={"all": {}}, publishers={"p": {"placements": own}})
    publisher = settings.of("p")
    chains = {name: [*dict(publisher.chain(each))] for name, each in publisher.placements.items()}
    usual = ["popular", "trending", "newest"]
    assert chains == {"all": usual, "a": ["ring", "newest"], "b": ["ring", "popular", "newest"], "c": usual}
    assert settings.recommenders_of("p") == ["popular", "trending", "ring"]


@pytest.mark.parametrize(
    ("placements", "words"),
    [
        ({"a": {"filters": []}}, "did you mean 'filter'"),
        ({"a": {"filter": "paywall"}}, "NAME:VALUE"),
        ({"a": {"max_age": "7"}}, "no unit"),
        ({"a": {"max_age": 7}}, "max_age"),
        ({"a b": {}}, "cannot name"),
        ({"a": "ring"}, "a table"),
        ({"a": {"widgets": [1]}, "b": {"widgets": [1]}}, "both"),
        ({"default": {"recommender": "ring"}}, "publisher's own"),
    ],
)
def test_a_mistake_in_the_settings_is_named(placements, words):
    with pytest.raises(ValidationError, match=words):
        Settings(publishers={"p": {"placements": placements}})
