"""The hourly page-view files of Globo.com's G1 portal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from readnext.errors import UserError
from readnext.feed.messages import Request

PUBLISHER = "1"

# The session columns describe a visit as a whole, so they would leak its future.
_COLUMNS = {
    "click_timestamp": "time",
    "user_id": "reader",
    "click_article_id": "article",
    "click_region": "region",
    "click_deviceGroup": "device",
    "click_os": "os",
    "click_referrer_type": "referrer",
}


def hourly_files(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.name.startswith("clicks_hour_")]


def read(files: Sequence[Path]) -> pl.DataFrame:
    """The views in time order, which the files are not."""
    return pl.concat(map(_read_file, files)).sort("time", maintain_order=True)


def requests(views: pl.DataFrame) -> Iterator[Request]:
    """Each view, as the request that its page would make."""
    for chunk in views.iter_slices(50_000):
        for time, *ids in chunk.with_columns(pl.exclude("time").cast(pl.String)).iter_rows():
            yield Request(PUBLISHER, time, True, *ids)


def _read_file(file: Path) -> pl.DataFrame:
    try:
        views = pl.read_csv(
            file, columns=list(_COLUMNS), schema_overrides=dict.fromkeys(_COLUMNS, pl.Int64), glob=False
        )
    except (pl.exceptions.PolarsError, OSError) as error:
        raise UserError(f"{file} is not a Globo file: {str(error).splitlines()[0]}") from None
    return views.select(list(_COLUMNS)).rename(_COLUMNS).drop_nulls("time")
