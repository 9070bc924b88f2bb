"""What `adaptive` makes of sentence embeddings."""

from random import Random

import numpy as np
import pytest

from readnext.durations import SECOND
from readnext.feed import vectors
from readnext.feed.messages import Request
from readnext.recommenders.algorithms.adaptive import candidates, features
from readnext.recommenders.text import embeddings, transformers
from tests.recommenders.harness import Harness

with_extra = pytest.mark.skipif(not transformers.is_installed(), reason="the entities extra is not installed")


def cosines(harness, page):
    harness.site.publish()
    request = Request("1", harness.now, article=page)
    offered = candidates.gather(request, {}, harness.site.state.models[harness.spec])
    values = offered.features.view(features.FEATURES)["meaning"][:, 0, 0] / 4
    return dict(zip(map(candidates.article_of, offered.names), values.tolist(), strict=True))


def test_it_learns_that_readers_follow_a_meaning_to_articles_without_views_or_shared_words():
    harness, random, numbers, hits = Harness("adaptive"), Random(0), np.random.default_rng(0), []
    for visit in range(300):
        subjects, chosen = numbers.normal(1, 1, (8, 100)), random.randrange(8)
        for n, subject in enumerate(subjects):
            harness.write(f"{visit} {n}", vector=vectors.pack(subject))
        harness.write(str(visit), vector=vectors.pack(subjects[chosen] + numbers.normal(0, 0.7, 100)))
        harness.site.publish()
        harness.view(str(visit), reader=str(visit))
        hits.append(f"{visit} {chosen}" in harness.ask(str(visit), limit=2, reader=str(visit)))
        harness.view(f"{visit} {chosen}", reader=str(visit))
        harness.now += 30 * SECOND
    assert np.mean(hits[-100:]) > 0.9


@pytest.mark.parametrize("dimensions", [3, 384])
def test_a_record_keeps_the_cosines_of_the_latest_version(dimensions):
    harness, (one, other) = Harness("adaptive"), np.eye(2, dimensions)
    for id, vector in {"a": one, "near": 3 * one + other, "far": other}.items():
        harness.write(id, vector=vectors.pack(vector))
    harness.write("none", "No vector")
    expected = {"a": 1, "near": 0.95, "far": 0, "none": 0}
    assert cosines(harness, "a") == pytest.approx(expected, abs=0.25)
    harness.site.learner.load(harness.site.learner.dump())
    harness.write("near", "No vector any more")
    harness.write("far", vector=vectors.pack(one))
    assert cosines(harness, "a") == pytest.approx(expected | {"near": 0, "far": 1}, abs=0.05)


def test_only_articles_with_a_record_keep_a_vector():
    harness = Harness("adaptive")
    for article in range(600):
        harness.now += 1
        harness.write(str(article), vector=vectors.pack([1, article]))
        if article % 250 == 0:
            harness.site.publish()
    harness.view("1")
    harness.site.publish()
    assert harness.model.meanings.embeddings.versions.keys() == harness.model.tables.rows.keys() > {"1"}


@with_extra
def test_an_embedder_reads_each_version_once(monkeypatch):
    embedded, embed = [], transformers.embed
    monkeypatch.setattr(transformers, "embed", lambda text, name: embedded.append(text) or embed(text, name))
    harness = Harness(f"adaptive:embedder={embeddings.EMBEDDER}")
    harness.write("a", "Dock workers go on strike")
    harness.write("german", "Hafenarbeiter legen die Arbeit nieder")
    harness.write("other", "Opera season opens")
    found = cosines(harness, "a")
    assert found["german"] > found["other"] + 0.2
    harness.write("a", "Dock workers go on strike", categories=("news",))
    harness.write("other", "Opera season ends")
    harness.site.publish()
    assert embedded[3:] == ["Opera season ends"]


@with_extra
def test_it_ranks_while_its_embedder_cannot_be_loaded(tmp_path, caplog):
    harness = Harness(f"adaptive:embedder={tmp_path}")
    harness.write("a", "Snow in Oslo")
    harness.write("b", "Oslo votes")
    for _ in range(7):
        assert harness.ask("a") == ["b"]
    assert caplog.text.count("cannot load the embedder") == 3
