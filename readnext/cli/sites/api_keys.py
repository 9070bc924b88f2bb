"""Commands for the keys of the JSON API."""

from enum import StrEnum
from typing import Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, new_or_old, open_stores
from readnext.cli.output import print_json, print_table
from readnext.errors import UserError

commands = typer.Typer()
key = typer.Typer(help="Create, list and revoke the keys of the JSON API.", no_args_is_help=True)
commands.add_typer(key, name="key")


class Scope(StrEnum):
    write = "write"
    public = "public"


@key.command()
def create(
    publisher: Annotated[str, typer.Argument(help="Any short name for the site.")],
    scope: Annotated[
        Scope, typer.Option(help="A write key is a secret for your servers. A public key is for browsers.")
    ],
    origin: Annotated[
        list[str] | None,
        typer.Option(
            help="Where a public key's pages are, as in https://news.example; repeats. [default: local]"
        ),
    ] = None,
    rate: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help="A public key's calls and events a minute, for one address. [default: 600]"
        ),
    ] = None,
    name: Annotated[str, typer.Option(help="A note of what it is for.")] = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from readnext.storage.mongo.api_keys import DEFAULT_RATE, ApiKeys

    if scope is Scope.write and (origin or rate):
        raise UserError("--origin and --rate are for public keys: a write key must never reach a browser")
    with open_stores(new_or_old(load_settings(folder, config)), create=True) as stores:
        secret = ApiKeys(stores).create(publisher, scope.value, origin or (), rate or DEFAULT_RATE, name)
    where = f" on {', '.join(origin or ['pages of this machine'])}" if scope is Scope.public else ""
    print(f"A {scope} key for {publisher}{where}, shown only now: {secret}")


@key.command("list")
def list_keys(
    publisher: Annotated[str | None, typer.Argument(help="[default: every publisher]")] = None,
    folder: Dir = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """List the keys, by their ids."""

    from readnext.storage.mongo.api_keys import ApiKeys

    with open_stores(load_settings(folder, config)) as stores:
        keys = ApiKeys(stores).listed(publisher)
    if as_json:
        print_json([each._asdict() for each in keys])
        return
    rows = (
        (
            each.id,
            each.publisher,
            each.scope,
            f"{', '.join(each.origins) or 'this machine'}; {each.rate} a minute"
            if each.scope == "public"
            else "",
            each.name,
            f"{each.created:%F}",
            f"{each.revoked:%F}" if each.revoked else "",
        )
        for each in keys
    )
    print_table(("Id", "Publisher", "Scope", "Limits", "Name", "Created", "Revoked"), rows)


@key.command()
def revoke(
    words: Annotated[list[str], typer.Argument(metavar="[PUBLISHER] KEY", help="The key, or its id.")],
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Revoke a key, at every gateway within a second."""
    from readnext.storage.mongo.api_keys import ApiKeys

    if len(words) > 2:
        raise UserError("revoke one key at a time")
    with open_stores(load_settings(folder, config)) as stores:
        revoked = ApiKeys(stores).revoke(*reversed(words))
    print(f"Revoked the {revoked.scope} key {revoked.id} of {revoked.publisher}")
