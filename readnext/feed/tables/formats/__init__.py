"""CSV, log, JSON and Parquet files, gzipped or not, as batches of text columns."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec

from readnext.errors import UserError
from readnext.feed.files import OnProgress, decompressed, first_bytes
from readnext.feed.tables import shapes
from readnext.feed.tables.formats import delimited, json_records, parquet
from readnext.feed.tables.formats.batch import Batch, HeaderHints, lines_of

_LOG_WITHIN = 30  # lines
_COMPRESSED = re.compile(rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x04\x22\x4d\x18")


def read(path: Path, hints: HeaderHints, encoding: str, on_progress: OnProgress) -> Iterator[Batch]:
    start = first_bytes(path)
    if start.startswith(b"PAR1"):
        yield from parquet.read(path, on_progress)
        return
    if start.startswith(b"PK\x03\x04"):
        raise UserError("this is a workbook or a zip archive: unpack it, or save the table as CSV")
    if _COMPRESSED.match(start):
        raise UserError("it is compressed, and not with gzip: unpack it")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError("this is a workbook: save the table as CSV")
    codec = json.detect_encoding(start) if encoding == "utf-8" else encoding  # heeds a byte-order mark
    with (
        path.open("rb") as raw,
        decompressed(raw) as content,
        io.TextIOWrapper(content, codec, newline="") as file,
    ):
        try:
            if not (first := next(filter(str.strip, lines_of(file)), "")):
                raise UserError("the file is empty")
            if first.lstrip().startswith(("{", "[")) or {".json", ".jsonl", ".ndjson"} & {*path.suffixes}:
                batches = json_records.read(file)
            elif (shape := shapes.of_line(first) or _log_shape(file)) and not shape.fields:
                batches = delimited.read_lines(file, shape)
            else:
                batches = map(json_records.with_nested_cells, delimited.read_csv(file, hints))
            for batch in batches:
                yield batch
                on_progress(raw.tell() / path.stat().st_size)
        except UnicodeError:
            raise UserError(
                f"it is not {encoding} text: name its encoding, as in --encoding cp1252"
            ) from None
        except (msgspec.DecodeError, json.JSONDecodeError, csv.Error, RecursionError) as error:
            raise UserError(str(error)) from None


def _log_shape(file: IO[str]) -> shapes.Shape | None:
    """A log may begin with half a line, or with the messages of a server's start."""
    found = map(shapes.of_line, islice(lines_of(file), _LOG_WITHIN))
    return next((shape for shape in found if shape and shape.name.endswith(" log")), None)
