from readnext.analytics.attribution import ClickAttributor
from readnext.analytics.frequency_cap import MAX_ARTICLES, FrequencyCap
from readnext.durations import DAY
from tests.analytics.test_attribution import START, WINDOW, click, reply, view


def tired_after(messages, limit=3):
    ledger = ClickAttributor(WINDOW, fatigue := FrequencyCap(limit))
    for message in messages:
        ledger.add(message, message.time)
    return {reader: set(note or ()) for reader, note in fatigue.notes().items()}


def shown(times, articles="ab", start=0, **fields):
    return [reply(str(at), at, articles, **fields) for at in range(start, start + 60 * times, 60)]


def test_an_article_tires_after_so_many_showings_without_a_click():
    assert tired_after(shown(2)) == {}
    assert tired_after(shown(3)) == {"r": {"a", "b"}}
    assert tired_after([*shown(3), click(130)]) == {"r": {"b"}}
    assert tired_after(shown(9, reader=None)) == tired_after(shown(9), limit=0) == {}


def test_a_list_that_was_not_shown_tires_nobody():
    assert tired_after([*shown(3), view(121, "xy")]) == {"r": set()}


def test_it_gets_a_fresh_start_after_its_rest():
    assert tired_after(shown(3) + shown(2, start=90_000)) == {"r": set()}
    assert tired_after(shown(3) + shown(3, start=90_000)) == {"r": {"a", "b"}}


def test_what_is_kept_is_bounded():
    ledger = ClickAttributor(WINDOW, fatigue := FrequencyCap(1))
    for at in range(200):
        ledger.add(reply(str(at), at, [str(at)]), START)
    assert len(fatigue.notes()["r"]) == len(fatigue.readers["r"].showings) == MAX_ARTICLES
    fatigue.sweep(START + 2 * DAY)
    assert not fatigue.readers
