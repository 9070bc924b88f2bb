import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.catalogue.entry import Entry
from readnext.feed.messages import Article
from readnext.recommenders.text.tokenizer import is_english, terms, text_of


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("de", "Die Regierungen der Länder", "Regierung und Land"),
        ("de", "STRASSE", "Straßen"),
        ("en", "The governments were raising taxes", "government raises a tax"),
    ],
)
def test_endings_and_stop_words_go_whether_or_not_the_language_is_set(language, one, other):
    assert terms(one, language) == terms(other, language) != []
    assert set(terms(one, None)) == set(terms(other, None)) - {"und"}


def test_the_language_decides_the_stems():
    assert terms("les chevaux", "fr") == terms("cheval", "fr-CA") == terms("cheval", "FR_fr") == ["cheval"]
    assert terms("les chevaux", "en") == ["les", "chevaux"]


@pytest.mark.parametrize("text", ["War in Gaza", "Trade war", "The war is not over"])
def test_an_english_word_is_not_taken_for_a_german_stop_word(text):
    assert "war" in terms(text, None)


def test_news_words_are_not_stop_words():
    assert terms("Microsoft AI fire UK UN", "en") == ["microsoft", "ai", "fire", "uk", "un"]


def test_text_without_spaces_becomes_pairs():
    assert terms("苹果iPhone手机、大", None) == ["iphon", "苹果", "手机", "大"]
    assert terms("退休金", "zh") == ["退休", "休金"]
    assert set(terms("ไทย", "th")) < set(terms("ประเทศไทย", "th"))


def test_marks_and_other_spellings_of_a_letter_stay_within_their_word():
    assert terms("सरकार", None) == ["सरकार"]
    assert terms("Mu\u0308n\u00adchen ＢＭＷ", "de") == terms("München BMW", "de")


@given(st.text(), st.none() | st.text(max_size=5))
def test_any_text_in_any_language_gives_terms_without_spaces(text, language):
    assert all(term.split() == [term] for term in terms(text, language))


def test_an_articles_text_has_no_markup():
    update = Article("1", kicker="Rail", title="Fish &amp; chips", text='<a href="x">1 < 2</a>')
    assert text_of(Entry("a", 0, 0, update)).split() == ["Rail", "Fish", "&", "chips", "1", "<", "2"]
    assert text_of(Entry("a", 0, 0)) == ""


def test_english_is_recognised():
    assert is_english("The Pope is on his way", None) and is_english("Pope", "en-GB")
    assert not any(is_english(text, None) for text in ("Der Papst ist in Rom", "Papst in Rom", "普京"))
