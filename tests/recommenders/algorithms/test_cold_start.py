import pytest

from readnext.durations import MINUTE
from readnext.recommenders.algorithms.cold_start import WEIGHTS
from tests.recommenders.harness import Harness

TRAITS = {
    "text": lambda kind: {"text": f"subject{kind}"},
    "categories": lambda kind: {"categories": (str(kind),)},
    "keywords": lambda kind: {"keywords": {str(kind): 2.0}},
    "author": lambda kind: {"author": f"author{kind}"},
    "language": lambda kind: {"language": ("en", "de", "fr", "it")[kind]},
}


def trained(feature, spec="cold-start"):
    """Readers read together the articles that share this feature, and ignore a decoy."""
    harness, decoy = Harness(spec), "keywords" if feature == "text" else "text"
    for number in range(16):
        harness.write(str(number), **TRAITS[feature](number % 4), **TRAITS[decoy](number // 4))
    for reader in range(240):
        harness.view(str(reader % 16), reader=str(reader))
        harness.view(str((reader + 4 * (1 + reader % 3)) % 16), reader=str(reader))
    harness.now += 5 * MINUTE
    harness.write("alike", **TRAITS[feature](0), **TRAITS[decoy](1))
    harness.write("decoy", **TRAITS[feature](1), **TRAITS[decoy](0))
    harness.site.publish()
    return harness


@pytest.mark.parametrize("feature", TRAITS)
def test_it_learns_which_feature_matters_and_ranks_unread_articles_by_it(feature):
    harness = trained(feature)
    weights = {row["feature"]: row["weight"] for row in harness.site.state.models["cold-start"][WEIGHTS]}
    assert weights.pop(feature) > 0.1
    assert all(weights[other] < 0.02 for other in TRAITS.keys() - {feature})
    assert [article for article in harness.ask("0", 12) if article.isalpha()] == ["alike", "decoy"]


def test_a_boost_multiplies_a_weight():
    harness = trained("author", "cold-start:boost_author=-1")
    assert [article for article in harness.ask("0", 12) if article.isalpha()] == ["decoy", "alike"]


def test_an_article_switches_to_what_its_readers_read_once_it_is_warm():
    harness = Harness("cold-start:warm_after=5,cold_every=2")
    for id, text in {"a": "coffee frost", "similar": "coffee frost again", "next": "football"}.items():
        harness.write(id, text)
    for reader in range(5):
        assert harness.ask("a") == ["similar", "next"]
        harness.view("a", reader=str(reader))
        harness.view("next", reader=str(reader))
    assert harness.ask("a") == ["next", "similar"]


def test_cold_articles_keep_their_slot_however_much_the_reader_has_read():
    harness = trained("text")
    for article in "4", "8", "12", "0":
        harness.view(article, reader="keen")
    assert harness.ask("0", reader="keen")[3] == "alike"
