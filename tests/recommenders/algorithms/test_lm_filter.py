import pytest

from readnext.durations import DAY, MINUTE
from tests.recommenders.desk import Desk

TEXTS = {
    "frost": "Frost hits the coffee harvest in Brazil",
    "quota": "Brazil wants a quota for its coffee harvest",
    "final": "Strikers shine in the football final",
    "coach": "Football strikers praise their coach",
    **{f"other{n}": f"Council debates plan{n} number{n} today" for n in range(10)},
}


@pytest.fixture
def desk():
    desk = Desk("lm-filter", language="en")
    for id, text in TEXTS.items():
        desk.write(id, text)
    return desk


def test_each_reader_gets_what_fits_their_own_reading(desk):
    desk.view("frost", reader="ann")
    desk.view("final", reader="bob")
    assert desk.ask(None, 1, reader="ann") == ["quota"]
    assert desk.ask(None, 1, reader="bob") == ["coach"]


def test_an_unknown_reader_gets_what_fits_the_page(desk):
    assert desk.ask("coach", 1) == ["final"]


def test_a_new_article_reaches_the_lists_of_active_readers_only(desk):
    desk.view("frost", reader="idle")
    desk.site.publish()
    desk.now += DAY
    desk.view("frost", reader="active")
    desk.site.publish()
    desk.now += 11 * MINUTE
    desk.write("new", "Second frost hits coffee harvest in Brazil")
    assert "new" in desk.ask(None, 2, reader="active")
    assert "new" in desk.site.notes["active"]["lm-filter"]
    assert "new" not in desk.site.notes["idle"]["lm-filter"]


def test_an_edited_article_is_judged_by_its_new_text(desk):
    desk.site.publish()
    desk.write("other1", TEXTS["coach"] + " of football")
    desk.view("coach")
    assert desk.ask("coach", 1) == ["other1"]


def test_idle_readers_are_forgotten(desk):
    desk.view("frost", reader="ann")
    desk.site.publish()
    desk.now += 31 * DAY
    desk.view("final")
    desk.site.publish()
    assert desk.model.readers == {}


def test_without_text_it_offers_nothing():
    desk = Desk("lm-filter")
    desk.view("a", reader="ann")
    desk.view("b", reader="bob")
    assert desk.ask("a", reader="ann") == []
