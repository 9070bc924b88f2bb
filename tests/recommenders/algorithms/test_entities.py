"""On real models: the tagger dslim/bert-base-NER and the translator google/flan-t5-small."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from readnext.errors import UserError
from readnext.recommenders import registry
from readnext.recommenders.text import transformers
from tests.recommenders.desk import Desk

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
    desk = Desk(f"content-entities:{TAGGER}")
    desk.write("a", "Angela Merkel opens a new railway bridge")
    desk.write("same name", "Voters still trust Merkel, a poll finds")
    desk.write("same words", "Barack Obama opens a new railway bridge")
    desk.write("no name", "a new railway bridge opens")
    assert (desk.ask("a"), desk.ask("no name")) == (["same name"], [])


@with_extra
def test_translation_joins_names_across_languages():
    answers = []
    for spec in (f"content-entities:{TAGGER}", f"content-entities-en:{BOTH}"):
        desk = Desk(spec)
        desk.write("german", "Der Papst besucht Frankreich.")
        desk.write("english", "The harvest in France is late.")
        desk.write("other", "The harvest in Japan is late.")
        answers.append(desk.ask("german"))
    assert answers == [[], ["english"]]


@with_extra
def test_context_is_the_words_next_to_a_name():
    desk = Desk(f"content-entities-context:{BOTH},words=2", language="en")
    desk.write("a", "Heavy floods hit Spain, and it is the worst year for the harvest")
    desk.write("near", "More floods hit Japan")
    desk.write("far", "The worst harvest for years, say the people of Canada")
    assert desk.ask("a") == ["near"]


@with_extra
def test_each_version_of_an_article_is_read_once_even_across_a_restart():
    desk = Desk(f"content-entities:{TAGGER}")

    def readings_after(text, **fields):
        transformers.find_entities.cache_clear()
        desk.write("a", text, **fields)
        desk.site.publish()
        return transformers.find_entities.cache_info().misses

    assert readings_after("Snow in Oslo") == 1
    desk.site.learner.load(desk.site.learner.dump())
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

    desk = Desk(f"content-entities:tagger={tmp_path}")
    desk.write("a", "Snow in Oslo")
    desk.write("b", "Oslo votes")
    with pytest.raises(UserError, match=r"cannot load the tagger .* READNEXT_TAGGER"):
        desk.site.publish()
    for name in ("config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"):
        (tmp_path / name).symlink_to(hf_hub_download("dslim/bert-base-NER", name))
    desk.write("a", "Snow in Oslo")
    desk.write("b", "Oslo votes")
    assert desk.ask("a") == ["b"]


@with_extra
def test_the_ensemble_goes_on_without_a_model_that_cannot_be_had(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("READNEXT_TAGGER", str(tmp_path))
    monkeypatch.setattr(registry, "create", registry.create.__wrapped__)
    desk, tried = Desk("rank-sum:n=77", language="en"), transformers.find_entities.cache_info().misses
    desk.write("a", "Snow in Oslo")
    desk.write("b", "Oslo votes")
    assert all(desk.ask("a") == ["b"] for _ in range(100))
    assert [record.args[0] for record in caplog.records] == [
        f"content-entities{kind}" for kind in ("", "-en", "-context")
    ]
    assert transformers.find_entities.cache_info().misses - tried < 30


@with_extra
def test_text_that_a_model_makes_nothing_of_holds_up_no_other():
    desk = Desk(f"content-entities-context:{BOTH}")
    desk.write("a", "Snow in the streets of Oslo")
    desk.write("b", "The people of Oslo vote")
    for text in ("\u200b", "普京还能硬多久", "。\n。", "😀"):
        desk.write(text, text)
    desk.site.publish()
    assert desk.ask("a") == ["b"]
    assert transformers.find_entities("", "dslim/bert-base-NER") == ()
