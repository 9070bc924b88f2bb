"""What a publisher and `readnext filter` say to each other, as JSON, and the background model's file."""

import gzip
import zlib
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from readnext.errors import UserError
from readnext.recommenders.language_models.models import Background, DocumentModel
from readnext.recommenders.text.tokenizer import terms

MAX_WORDS = 200
"""The length of a public profile, in characters."""
MAX_BYTES = 20_000_000
"""The size of any answer, and of a background model once unpacked."""

Number = Annotated[int, Meta(ge=0, lt=10**12)]
"""Rises with each article that the publisher offers to anyone."""
Count = Annotated[int, Meta(ge=1, le=1_000_000)]


class SharedBackground(Struct):
    """The background model, with the language that its terms were made for."""

    version: Literal[1]
    language: str | None
    model: Background

    @classmethod
    def load(cls, path: Path) -> "SharedBackground":
        return cls.unpack(path.read_bytes(), str(path))

    @classmethod
    def unpack(cls, packed: bytes, source: str) -> "SharedBackground":
        try:
            return msgspec.json.decode(gzip.GzipFile(fileobj=BytesIO(packed)).read(MAX_BYTES), type=cls)
        except (OSError, EOFError, zlib.error, ValueError) as error:
            raise UserError(f"{source} is not a model from `readnext filter background`: {error}") from None

    def pack(self) -> bytes:
        return gzip.compress(msgspec.json.encode(self), mtime=0)

    @property
    def digest(self) -> str:
        return sha256(msgspec.json.encode(self, order="sorted")).hexdigest()

    def terms(self, text: str) -> list[str]:
        return terms(text, self.language)

    def document(self, text: str) -> DocumentModel:
        return DocumentModel.of(self.terms(text), self.model)


class Registration(Struct, forbid_unknown_fields=True):
    words: Annotated[str, Meta(max_length=MAX_WORDS)]
    background: str
    """The digest of the client's background model."""


class Ticket(Struct):
    token: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,200}\Z")]
    up_to: Number


class Sketch(Struct):
    number: Number
    length: Count
    counts: dict[str, Count]


class Sketches(Struct):
    sketches: Annotated[list[Sketch], Meta(max_length=100)]
    up_to: Number
    """Where to go on from."""
    has_more: bool
