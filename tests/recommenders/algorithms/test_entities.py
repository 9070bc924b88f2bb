"""On real models: the tagger dslim/bert-base-NER and the translator google/flan-t5-small."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from readnext.errors import UserError
from readnext.recommenders import registry
from readnext.recommenders.text import transformers
from tests.recommenders.harness import Harness

TAGGER = "tagger=dslim/bert-base-NER"
BOTH = f"{TAGGER},translator=google/flan-t5-small"

with_extra = pytest.mark.skipif(not find_spec("transformers"), reason="the entities extra is not installed")


def test_without_the_extra_it_says_what_to_install_and_the_ensemble_does_without():
    script = """
import sys
sys.modules["transformers"] = None
from readnext.recommenders import registry
print(len(registry.create("rank-sum").model().models))
registry.create("content-entities-en")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "10\n"
    assert "install '.[entities]'" in result.stderr.splitlines()[-1]


@with_extra
def test_a_gateway_loads_no_model():
    script = """
import sys
from readnext.recommenders import registry
registry.create("rank-sum")
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@with_extra
def test_names_count_and_other_words_do_not():
    harness = Harness(f"content-entities:{TAGGER}")
    harness.write("a", "Angela Merkel opens a new railway bridge")
    harness.write("same name", "Voters still trust Merkel, a poll finds")
    harness.write("same words", "Barack Obama opens a new railway bridge")
    harness.write("no name", "a new railway bridge opens")
    assert (harness.ask("a"), harness.ask("no name")) == (["same name"], [])


@with_extra
def test_translation_joins_names_across_languages():
    answers = []
    for spec in (f"content-entities:{TAGGER}", f"content-entities-en:{BOTH}"):
        harness = Harness(spec)
        harness.write("german", "Der Papst besucht Frankreich.")
        harness.write("english", "The harvest in France is late.")
        harness.write("other", "The harvest in Japan is late.")
        answers.append(harness.ask("german"))
    assert answers == [[], ["english"]]


@with_extra
def test_context_is_the_words_next_to_a_name():
    harness = Harness(f"content-entities-context:{BOTH},words=2", language="en")
    harness.write("a", "Heavy floods hit Spain, and it is the worst year for the harvest")
    harness.write("near", "More floods hit Japan")
    harness.write("far", "The worst harvest for years, say the people of Canada")
    assert harness.ask("a") == ["near"]


@with_extra
def test_each_version_of_an_article_is_read_once_even_across_a_restart():
    harness = Harness(f"content-entities:{TAGGER}")

    def readings_after(text, **fields):
        transformers.find_entities.cache_clear()
        harness.write("a", text, **fields)
        harness.site.publish()
        return transformers.find_entities.cache_info().misses

    assert readings_after("Snow in Oslo") == 1
    harness.site.learner.load(harness.site.learner.dump())
    assert readings_after("Snow in Oslo", image="new.jpg") == 0
    assert readings_after("Snow in Bergen") == 1


@with_extra
def test_text_longer_than_the_model_takes_is_read_to_its_end():
    text = "x y z " * 200 + "said Barack Obama"
    *_, (start, end) = transformers.find_entities(text, "dslim/bert-base-NER")
    assert text[start:end] == "Barack Obama"


@with_extra
def test_a_folder_serves_as_a_model_and_an_empty_one_is_refused(tmp_path):
    from huggingface_hub import hf_hub_download

    harness = Harness(f"content-entities:tagger={tmp_path}")
    harness.write("a", "Snow in Oslo")
    harness.write("b", "Oslo votes")
    with pytest.raises(UserError, match=r"cannot load the tagger .* READNEXT_TAGGER"):
        harness.site.publish()
    for name in ("config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"):
        (tmp_path / name).symlink_to(hf_hub_download("dslim/bert-base-NER", name))
    harness.write("a", "Snow in Oslo")
    harness.write("b", "Oslo votes")
    assert harness.ask("a") == ["b"]


@with_extra
def test_the_ensemble_goes_on_without_a_model_that_cannot_be_had(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("READNEXT_TAGGER", str(tmp_path))
    monkeypatch.setattr(registry, "create", registry.create.__wrapped__)
    harness, tried = Harness("rank-sum:n=77", language="en"), transformers.find_entities.cache_info().misses
    harness.write("a", "Snow in Oslo")
    harness.write("b", "Oslo votes")
    assert all(harness.ask("a") == ["b"] for _ in range(100))
    assert [record.args[0] for record in caplog.records] == [
        f"content-entities{kind}" for kind in ("", "-en", "-context")
    ]
    assert transformers.find_entities.cache_info().misses - tried < 30


@with_extra
def test_text_that_a_model_makes_nothing_of_holds_up_no_other():
    harness = Harness(f"content-entities-context:{BOTH}")
    harness.write("a", "Snow in the streets of Oslo")
    harness.write("b", "The people of Oslo vote")
    for text in ("\u200b", "普京还能硬多久", "。\n。", "😀"):
        harness.write(text, text)
    harness.site.publish()
    assert harness.ask("a") == ["b"]
    assert transformers.find_entities("", "dslim/bert-base-NER") == ()
