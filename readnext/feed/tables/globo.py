"""The hourly page-view files of Globo.com's G1 portal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from readnext.errors import UserError
from readnext.feed.files import OnProgress
from readnext.feed.messages import Request

if TYPE_CHECKING:
    import polars as pl

PUBLISHER = "1"
_CHUNK = 5000

# The session columns describe a visit as a whole, so they would leak its future.
COLUMNS = {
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


def read(files: Sequence[Path]) -> "pl.DataFrame":
    """The views in time order, which the files are not."""
    import polars as pl

    return pl.concat(map(_read_file, files)).sort("time", maintain_order=True)


def requests(views: "pl.DataFrame", on_progress: OnProgress) -> Iterator[Request]:
    """Each view, as the request that its page would make."""
    import polars as pl

    as_text = pl.exclude("time").cast(pl.String)
    for start in range(0, len(views), _CHUNK):
        on_progress(start / len(views))
        for time, *ids in views.slice(start, _CHUNK).with_columns(as_text).iter_rows():
            yield Request(PUBLISHER, time, True, *ids)


def _read_file(file: Path) -> "pl.DataFrame":
    import polars as pl

    try:
        views = pl.read_csv(
            file, columns=list(COLUMNS), schema_overrides=dict.fromkeys(COLUMNS, pl.Int64), glob=False
        )
    except (pl.exceptions.PolarsError, OSError) as error:
        raise UserError(f"{file} is not a Globo file: {str(error).splitlines()[0]}") from None
    return views.select(list(COLUMNS)).rename(COLUMNS).drop_nulls("time")
