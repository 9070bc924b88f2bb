"""By words, by the publisher's vectors, and on the real embedding model where the extra is installed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readnext.durations import DAY, MINUTE
from readnext.errors import UserError
from readnext.feed import orp, vectors
from readnext.feed.messages import Article
from readnext.feed.orp import encoder
from readnext.recommenders import registry
from readnext.recommenders.text import embeddings, transformers
from tests.recommenders.harness import Harness

NO_MODEL = "related:embedder="

with_extra = pytest.mark.skipif(not transformers.is_installed(), reason="the entities extra is not installed")


def test_a_recent_article_beats_a_slightly_closer_old_one_but_not_a_far_closer_one():
    firsts = []
    for spec in ("content", NO_MODEL):
        harness = Harness(spec)
        harness.write("preview", "United face City in the cup final at Wembley")
        harness.write("old", "United face City in the cup final", created_at=harness.now - 649 * DAY)
        harness.write("recent", "United and City name cup final squads")
        harness.write("remote", "City council debates parking fees and school buses")
        firsts.append(harness.ask("preview"))
    assert firsts == [["old", "recent", "remote"], ["recent", "old", "remote"]]


def test_a_recent_article_is_found_behind_many_old_ones():
    harness = Harness(f"{NO_MODEL},neighbours=2")
    for n in range(20):
        harness.write(f"old {n}", "United face City", created_at=harness.now - 99 * DAY)
    harness.write("recent", "United face City tonight")
    harness.write("preview", "United face City")
    assert harness.ask("preview")[0] == "recent"


def test_the_publishers_vectors_join_articles_that_share_no_word():
    harness = Harness(NO_MODEL)
    harness.write("a", "Harbour strike", vector=vectors.pack([9, 1, 0]))
    harness.write("near", "Dockers walk out", vector=vectors.pack([8, 2, 0]))
    harness.write("far", "Opera reopens", vector=vectors.pack([0, 0, 5]))
    harness.write("other length", "Snow falls", vector=vectors.pack([9, 1]))
    harness.write("unusable", "Rain stops", vector=b"\xff\xff\x01")
    harness.write("none", "Strike ballot")
    assert harness.ask("a") == ["near", "none"]
    harness.write("far", "Opera reopens", vector=vectors.pack([9, 1, 0]))
    harness.write("near", "Dockers walk out", withdrawn=True)
    assert harness.ask("a") == ["far", "none"]
    harness.write("far", "Opera reopens")
    harness.ask("a")
    harness.now += MINUTE
    harness.view("a")
    assert harness.ask("a") == ["none"]


def test_a_vector_survives_an_export():
    article = Article("1", 1_700_000_000_000, id="1", title="A", vector=vectors.pack([3, -4]))
    assert orp.decode(*encoder.to_exact_body(article))[1] == article
    assert vectors.unpack(article.vector) == pytest.approx((0.6, -0.8), abs=1e-3)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_similarities_are_centred_cosines_whatever_came_and_went(toggled):
    rows = np.random.default_rng(0).normal(1, 1, (10, 4)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    space = embeddings.Space()
    for n in toggled:
        space.remove(str(n)) if str(n) in space.rows else space.add(str(n), rows[n])
    if space.ids:
        held = rows[[int(id) for id in space.ids]]
        centred = held - held.sum(axis=0) / (len(held) + embeddings._CENTRE_PRIOR)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
        assert space.similarities(space.ids) == pytest.approx(centred @ centred.T, abs=1e-5)


@pytest.mark.parametrize("name", ["related", "adaptive"])
def test_an_embedder_without_the_extra_is_refused(monkeypatch, name):
    monkeypatch.setattr(transformers, "is_installed", lambda: False)
    with pytest.raises(UserError, match="an embedder needs the entities extra"):
        registry.create(f"{name}:embedder=some/model")


@with_extra
def test_meaning_crosses_languages_and_each_version_is_embedded_once(monkeypatch):
    embedded, embed = [], transformers.embed
    monkeypatch.setattr(transformers, "embed", lambda text, name: embedded.append(text) or embed(text, name))
    monkeypatch.delenv("READNEXT_EMBEDDER")
    harness = Harness(f"related:embedder={embeddings.default_embedder()}")
    harness.write("a", "Dock workers go on strike")
    harness.write("german", "Hafenarbeiter legen die Arbeit nieder")
    harness.write("other", "Opera season opens")
    assert harness.ask("a")[0] == "german"
    harness.site.learner.load(harness.site.learner.dump())
    harness.write("a", "Dock workers go on strike", categories=("news",))
    harness.write("other", "Opera season ends")
    harness.ask("a")
    assert embedded[3:] == ["Opera season ends"]


@with_extra
def test_words_serve_while_the_embedder_cannot_be_loaded(tmp_path):
    harness = Harness(f"related:embedder={tmp_path}")
    harness.write("a", "Snow in Oslo")
    harness.write("b", "Oslo votes")
    for _ in range(2):
        with pytest.raises(UserError, match="cannot load the embedder"):
            harness.ask("a")
    # In a running system the cards come from another job, which no model's failure stops.
    harness.site.state.cards.apply({id: harness.site.learner.catalogue.card(id) for id in "ab"})
    assert harness.ask("a") == ["b"]
