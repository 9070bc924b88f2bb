"""The options that say how to read a publisher's tables, for `evaluate` and `import`."""

from pathlib import Path
from typing import Annotated

import typer

from readnext.cli.options import option
from readnext.errors import UserError

Data = Annotated[
    list[Path],
    typer.Argument(help="Files or folders: views as CSV, JSON or Parquet, access logs, or ORP logs."),
]
Articles = Annotated[Path | None, option("--articles", "FILE", "A second table, of the articles.")]
Columns = Annotated[
    list[str] | None,
    option(
        "--column",
        "ROLE=NAME",
        "A column of the views, by name or by position from 1. Roles: reader, article, time, "
        "publisher, title, categories, previous, event and more. An empty name turns a role off.",
    ),
]
ArticleColumns = Annotated[
    list[str] | None,
    option(
        "--article-column",
        "ROLE=NAME",
        "Likewise for the articles: article, published, title, text and more. "
        "properties=A,B names the columns for filters.",
    ),
]
Where = Annotated[
    list[str] | None,
    option(
        "--where",
        "NAME=A,B",
        "Keep only such rows; also NAME!=A, NAME~REGEX and NAME!~REGEX. Repeats. On the event, status or "
        "user agent, it replaces the default of page views by people.",
    ),
]
PublisherId = Annotated[str, option("--publisher", "ID", "For views that name no publisher. [default: 1]")]
Timezone = Annotated[
    str | None,
    option(
        "--timezone",
        "ZONE",
        "The publisher's, and of times that name none. [default: UTC; Europe/Berlin for ORP]",
    ),
]
TimeFormat = Annotated[
    str | None, option("--time-format", "FORMAT", "Of unusual times, as in '%d/%m/%Y %H:%M'.")
]
Encoding = Annotated[str, option("--encoding", "NAME", "Of CSV and JSON tables. [default: utf-8]")]
SkipBadLines = Annotated[bool, typer.Option("--skip-bad-lines", help="Count unreadable lines and go on.")]


def by_role(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise UserError(f"cannot read {pair!r}: write ROLE=NAME, as in reader=cookie")
    return {role.strip(): name for role, name in (pair.split("=", 1) for pair in pairs or ())}
