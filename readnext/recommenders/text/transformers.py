"""Finds named entities, translates and embeds text, with models from the Hugging Face Hub or a folder."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from readnext.errors import UserError

_LIBRARIES = ("torch", "transformers", "sentencepiece")
_MAX_TOKENS, _EMBEDDED_TOKENS = 512, 128
_SENTENCE_BREAK = re.compile(r"\n+|(?<=[^\W\d]{3}[.!?])\s+|(?<=[。！？])")
_CACHED_TEXTS = 20_000
_one_at_a_time = Lock()  # a tokenizer cannot be shared between threads


class Mention(NamedTuple):
    start: int
    end: int


def is_installed() -> bool:
    return all(map(find_spec, _LIBRARIES))


def check_installed(who_needs: str) -> None:
    if not is_installed():
        raise UserError(
            f"{who_needs} the entities extra: "
            "in readnext's source folder, run uv tool install '.[entities]' (or pip install '.[entities]')"
        )


@lru_cache(maxsize=_CACHED_TEXTS)
def find_entities(text: str, tagger: str) -> tuple[Mention, ...]:
    with _one_at_a_time:
        return tuple(Mention(found["start"], found["end"]) for found in _tagger(tagger)(text))


@lru_cache(maxsize=_CACHED_TEXTS)
def to_english(text: str, translator: str) -> str:
    # Translation models are trained on single sentences, and drop parts of anything longer.
    sentences = [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()]
    with _one_at_a_time:
        return "\n".join(_translator(translator)(sentences)) if sentences else ""


@lru_cache(maxsize=_CACHED_TEXTS)
def embed(text: str, embedder: str) -> NDArray[np.float32]:
    """The mean of its tokens' vectors, which is how most sentence embedding models are trained."""
    with _one_at_a_time:
        return _embedder(embedder)(text)


def clear_results() -> None:
    for function in (find_entities, to_english, embed):
        function.cache_clear()


@lru_cache(maxsize=4)
def _embedder(name: str) -> Callable[[str], NDArray[np.float32]]:
    with _loading("embedder", name) as transformers:
        model = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=_EMBEDDED_TOKENS)

    def embed(text: str) -> NDArray[np.float32]:
        tokens = model(**tokenizer(text, truncation=True, return_tensors="pt")).last_hidden_state[0]
        return np.array(tokens.mean(0).float().numpy())

    return embed


@lru_cache(maxsize=4)
def _tagger(name: str) -> Callable[[str], list[dict[str, Any]]]:
    with _loading("tagger", name) as transformers:
        model = transformers.AutoModelForTokenClassification.from_pretrained(name)
        if not any(kind.endswith("ForTokenClassification") for kind in model.config.architectures or ()):
            raise ValueError("it was not trained to find entities")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=_MAX_TOKENS)
        tag: Callable[[str], list[dict[str, Any]]] = transformers.pipeline(
            "token-classification", model=model, tokenizer=tokenizer, aggregation_strategy="first", stride=32
        )
    return tag


@lru_cache(maxsize=4)
def _translator(name: str) -> Callable[[list[str]], list[str]]:
    with _loading("translator", name) as transformers:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=_MAX_TOKENS)
    instruction = "Translate to English: " if model.config.model_type == "t5" else ""

    def translate(sentences: list[str]) -> list[str]:
        prompts = [instruction + sentence for sentence in sentences]
        tokens = tokenizer(prompts, padding=True, truncation=True, return_tensors="pt")
        longest = min(2 * tokens["input_ids"].shape[1], _MAX_TOKENS)
        output = model.generate(**tokens, max_length=longest, num_beams=1, do_sample=False)
        translations: list[str] = tokenizer.batch_decode(output, skip_special_tokens=True)
        return translations

    return translate


@contextmanager
def _loading(role: str, name: str) -> Iterator[Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"cannot load the {role} {name!r}: {cause.rstrip('.')}. Name another model or a folder "
            f"with {role}=NAME, or for every recommender with READNEXT_{role.upper()}"
        ) from None
