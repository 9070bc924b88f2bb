import pytest

from readnext.durations import MINUTE
from readnext.recommenders.algorithms.cold_start import WEIGHTS
from tests.recommenders.desk import Desk

TRAITS = {
    "text": lambda kind: {"text": f"subject{kind}"},
    "categories": lambda kind: {"categories": (str(kind),)},
    "keywords": lambda kind: {"keywords": {str(kind): 2.0}},
    "author": lambda kind: {"author": f"author{kind}"},
    "language": lambda kind: {"language": ("en", "de", "fr", "it")[kind]},
}


def trained(feature, spec="cold-start"):
    """Readers read together the articles that share this feature, and ignore a decoy."""
    desk, decoy = Desk(spec), "keywords" if feature == "text" else "text"
    for number in range(16):
        desk.write(str(number), **TRAITS[feature](number % 4), **TRAITS[decoy](number // 4))
    for reader in range(240):
        desk.view(str(reader % 16), reader=str(reader))
        desk.view(str((reader + 4 * (1 + reader % 3)) % 16), reader=str(reader))
    desk.now += 5 * MINUTE
    desk.write("alike", **TRAITS[feature](0), **TRAITS[decoy](1))
    desk.write("decoy", **TRAITS[feature](1), **TRAITS[decoy](0))
    desk.site.publish()
    return desk


@pytest.mark.parametrize("feature", TRAITS)
def test_it_learns_which_feature_matters_and_ranks_unread_articles_by_it(feature):
    desk = trained(feature)
    weights = {row["feature"]: row["weight"] for row in desk.site.shelf["cold-start"][WEIGHTS]}
    assert weights.pop(feature) > 0.1
    assert all(weights[other] < 0.02 for other in TRAITS.keys() - {feature})
    assert [article for article in desk.ask("0", 12) if article.isalpha()] == ["alike", "decoy"]


def test_a_boost_multiplies_a_weight():
    desk = trained("author", "cold-start:boost_author=-1")
    assert [article for article in desk.ask("0", 12) if article.isalpha()] == ["decoy", "alike"]


def test_an_article_switches_to_what_its_readers_read_once_it_is_warm():
    desk = Desk("cold-start:warm_after=5,cold_every=2")
    for id, text in {"a": "coffee frost", "similar": "coffee frost again", "next": "football"}.items():
        desk.write(id, text)
    for reader in range(5):
        assert desk.ask("a") == ["similar", "next"]
        desk.view("a", reader=str(reader))
        desk.view("next", reader=str(reader))
    assert desk.ask("a") == ["next", "similar"]


def test_cold_articles_keep_their_slot_however_much_the_reader_has_read():
    desk = trained("text")
    for article in "4", "8", "12", "0":
        desk.view(article, reader="keen")
    assert desk.ask("0", reader="keen")[3] == "alike"
