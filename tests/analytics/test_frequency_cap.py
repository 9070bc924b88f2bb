from readnext.analytics.attribution import ClickAttributor
from readnext.analytics.frequency_cap import MAX_ARTICLES, FrequencyCap
from readnext.durations import DAY
from tests.analytics.test_attribution import START, WINDOW, click, reply, view


def capped_after(messages, limit=3):
    attributor = ClickAttributor(WINDOW, cap := FrequencyCap(limit))
    for message in messages:
        attributor.add(message, message.time)
    return {reader: set(note or ()) for reader, note in cap.notes().items()}


def shown(times, articles="ab", start=0, **fields):
    return [reply(str(at), at, articles, **fields) for at in range(start, start + 60 * times, 60)]


def test_an_article_is_capped_after_so_many_impressions_without_a_click():
    assert capped_after(shown(2)) == {}
    assert capped_after(shown(3)) == {"r": {"a", "b"}}
    assert capped_after([*shown(3), click(130)]) == {"r": {"b"}}
    assert capped_after(shown(9, reader=None)) == capped_after(shown(9), limit=0) == {}


def test_a_list_that_was_not_shown_caps_nothing():
    assert capped_after([*shown(3), view(121, "xy")]) == {"r": set()}


def test_the_count_starts_again_when_the_cap_ends():
    assert capped_after(shown(3) + shown(2, start=90_000)) == {"r": set()}
    assert capped_after(shown(3) + shown(3, start=90_000)) == {"r": {"a", "b"}}


def test_what_is_kept_is_bounded():
    attributor = ClickAttributor(WINDOW, cap := FrequencyCap(1))
    for at in range(200):
        attributor.add(reply(str(at), at, [str(at)]), START)
    assert len(cap.notes()["r"]) == len(cap.readers["r"].impressions) == MAX_ARTICLES
    cap.sweep(START + 2 * DAY)
    assert not cap.readers
