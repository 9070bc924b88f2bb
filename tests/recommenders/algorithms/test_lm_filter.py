import pytest

from readnext.durations import DAY, MINUTE
from tests.recommenders.harness import Harness

TEXTS = {
    "frost": "Frost hits the coffee harvest in Brazil",
    "quota": "Brazil wants a quota for its coffee harvest",
    "final": "Strikers shine in the football final",
    "coach": "Football strikers praise their coach",
    **{f"other{n}": f"Council debates plan{n} number{n} today" for n in range(10)},
}


@pytest.fixture
def harness():
    harness = Harness("lm-filter", language="en")
    for id, text in TEXTS.items():
        harness.write(id, text)
    return harness


def test_each_reader_gets_what_fits_their_own_reading(harness):
    harness.view("frost", reader="ann")
    harness.view("final", reader="bob")
    assert harness.ask(None, 1, reader="ann") == ["quota"]
    assert harness.ask(None, 1, reader="bob") == ["coach"]


def test_an_unknown_reader_gets_what_fits_the_page(harness):
    assert harness.ask("coach", 1) == ["final"]


def test_a_new_article_reaches_the_lists_of_active_readers_only(harness):
    harness.view("frost", reader="idle")
    harness.site.publish()
    harness.now += DAY
    harness.view("frost", reader="active")
    harness.site.publish()
    harness.now += 11 * MINUTE
    harness.write("new", "Second frost hits coffee harvest in Brazil")
    assert "new" in harness.ask(None, 2, reader="active")
    assert "new" in harness.site.notes["active"]["lm-filter"]
    assert "new" not in harness.site.notes["idle"]["lm-filter"]


def test_an_edited_article_is_judged_by_its_new_text(harness):
    harness.site.publish()
    harness.write("other1", TEXTS["coach"] + " of football")
    harness.view("coach")
    assert harness.ask("coach", 1) == ["other1"]


def test_idle_readers_are_forgotten(harness):
    harness.view("frost", reader="ann")
    harness.site.publish()
    harness.now += 31 * DAY
    harness.view("final")
    harness.site.publish()
    assert harness.model.readers == {}


def test_without_text_it_offers_nothing():
    harness = Harness("lm-filter")
    harness.view("a", reader="ann")
    harness.view("b", reader="bob")
    assert harness.ask("a", reader="ann") == []
