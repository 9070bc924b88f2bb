from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import DAY, HOUR, MINUTE
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request, View
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.serving.editorial import PINNED, Rule, Rules

NOW = 20_000 * DAY


def site_with(articles, *rules):
    """Articles are pairs of age and categories, and their ids count from 0."""
    site = OfflineSite(Publisher("p"), {"chain": registry.chain_for("trending")})
    for id, (age, categories) in enumerate(articles):
        site.add(Article("p", NOW, id=str(id), created_at=NOW - age, categories=tuple(categories)))
    site.publish()
    site.state.rules = Rules.of(rules)
    return site


def ask(site, time=NOW, **fields):
    return site.ask(Request("p", time, **fields), "chain")


def test_an_update_replaces_its_own_categories_and_leaves_those_that_views_told():
    site = site_with([(0, "x"), (0, "")])
    site.add(View("p", NOW, article="1", categories=("x",)))
    for id in "01":
        site.add(Article("p", NOW, id=id))
    site.publish()
    assert ask(site, category="x").articles == ["1"]


ids, names = st.integers(0, 14).map(str), st.sampled_from("xyz")
rules = st.one_of(
    st.builds(Rule, st.just("pin"), ids, st.sampled_from((NOW, NOW + 1))),
    st.builds(Rule, st.just("block-article"), ids),
    st.builds(Rule, st.just("block-category"), names),
    st.builds(Rule, st.just("max-age"), st.just(""), st.integers(1, 9)),
    st.builds(Rule, st.just("cap"), names | st.just(""), st.integers(1, 3)),
)


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sets(names, max_size=2)), min_size=5, max_size=15),
    st.lists(rules, max_size=5),
    st.none() | names,
    st.lists(ids, max_size=3),
)
def test_a_reply_breaks_no_rule_and_is_short_only_if_it_must_be(articles, rules, category, exclude):
    value = {(rule.kind, rule.subject): rule.value for rule in rules}

    def fits(id, beside):
        age, categories = articles[int(id)]
        taken = Counter(name for other in beside for name in articles[int(other)][1])
        caps = {name: value.get(("cap", name), value.get(("cap", ""), 99)) for name in categories}
        return (
            id not in (*exclude, *beside)
            and ("block-article", id) not in value
            and not any(("block-category", name) in value for name in categories)
            and age <= value.get(("max-age", ""), 99)
            and (category in categories if category else all(taken[name] < caps[name] for name in caps))
        )

    listed = ask(site_with(articles, *rules), category=category, exclude=tuple(exclude)).articles
    assert all(fits(id, listed[:at]) for at, id in enumerate(listed))
    assert len(listed) == 6 or not any(fits(str(id), listed) for id in range(len(articles)))
    pins = [
        id for (kind, id), end in value.items() if kind == "pin" and end > NOW and int(id) < len(articles)
    ]
    if first := next((id for id in pins if fits(id, ())), None):
        assert listed[0] == first


def test_a_pin_leads_until_it_ends_for_those_who_have_not_read_it():
    site = site_with([(0, ""), (HOUR, "")], Rule("pin", "1", NOW + MINUTE))
    assert ask(site)[:2] == (["1", "0"], [PINNED, "newest"])
    assert ask(site, NOW + MINUTE).articles == ["0", "1"]
    site.add(View("p", NOW, reader="r", article="1"))
    assert ask(site, reader="r").articles == ["0"]


def test_a_rare_category_is_found_behind_many_newer_articles():
    articles = [(age, "x") for age in range(300)] + [(DAY, "y"), (2 * DAY, "")]
    assert ask(site_with(articles), category="y").articles == ["300"]
    assert {*ask(site_with(articles, Rule("cap", "", 2))).articles} == {"0", "1", "300", "301"}
    assert {*ask(site_with(articles, Rule("block-category", "x"))).articles} == {"300", "301"}


def test_older_articles_move_up_in_a_category_as_newer_ones_leave_it():
    site = site_with([(age, "x") for age in range(250)])
    for id in range(248):
        site.add(Article("p", NOW, id=str(id), withdrawn=id % 2 == 0, categories=("xy"[id % 2],)))
    site.publish()
    assert ask(site, category="x").articles == ["248", "249"]
