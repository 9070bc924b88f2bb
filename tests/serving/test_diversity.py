from hypothesis import given, settings
from hypothesis import strategies as st

from readnext.catalogue.cards import Card
from readnext.durations import NEVER
from readnext.feed.messages import Request
from readnext.recommenders import registry
from readnext.recommenders.base import Query
from readnext.serving.diversity import diversify
from readnext.serving.editorial import Rule, Rules
from readnext.serving.placements import Placement
from readnext.serving.reply import choose
from readnext.serving.state import PublisherState

IDS = [str(n) for n in range(60)]


def ask(diversity, page=None, sections=False, rules=(), limit=6):
    """The recommender ranks by id. With `sections`, the best ten are all sport."""
    state = PublisherState(models={"ring": {"top": IDS}}, rules=Rules.of(rules))
    state.cards.apply({id: Card(0, NEVER, (), (section(id),) * sections) for id in IDS})
    request, chain = Request("p", 1, article=page, limit=limit), registry.chain_for("ring", ())
    return choose(request, {}, {}, chain, state, placement=Placement(diversity=diversity)).articles


def section(id):
    return "sport" if int(id) < 10 else f"section {int(id) % 8}"


def test_more_diversity_shows_more_articles_over_a_sites_pages():
    shown = [{id for page in IDS[10:] for id in ask(level, page)} for level in (0, 0.2, 0.6)]
    assert len(shown[0]) == 6 and 10 < len(shown[1]) < len(shown[2]) <= 31


def test_one_section_does_not_fill_a_list():
    for page in IDS[40:]:
        assert {section(id) for id in ask(0, page, sections=True)} == {"sport"}
        assert len({section(id) for id in ask(0.5, page, sections=True)}) >= 4


def test_an_article_on_trial_keeps_its_place():
    for page in IDS[40:]:
        query = Query(Request("p", article=page), {}, {}, explored={"5": 0.05})
        assert list(diversify(IDS, 1, query)).index("5") == 5


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0, 1), st.sampled_from(IDS[1:50]), st.booleans())
def test_it_only_reorders_and_a_longer_list_begins_alike(level, page, sections):
    rules = [Rule("pin", "55", NEVER), Rule("block-article", "0")]
    whole = ask(level, page, sections, rules, limit=100)
    assert whole[0] == "55" and sorted(whole) == sorted({*IDS} - {"0", page})
    assert ask(level, page, sections, rules) == whole[:6]
