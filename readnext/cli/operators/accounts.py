"""Commands for the dashboard's accounts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, new_or_old, open_stores
from readnext.cli.output import print_json, print_table, remark
from readnext.errors import UserError

if TYPE_CHECKING:
    from readnext.storage.mongo.dashboard import Account, Accounts, PasswordHash

commands = typer.Typer()
account = typer.Typer(help="Manage who may log in to the dashboard.", no_args_is_help=True)
commands.add_typer(account, name="account")


class Role(StrEnum):
    viewer = "viewer"
    editor = "editor"
    admin = "admin"


_ROLE = typer.Option(help="A viewer looks, an editor also sets rules, and an admin changes everything.")
_Publishers = Annotated[list[str] | None, typer.Option("--publisher", help="One that it may see. Repeat it.")]
_All = Annotated[bool, typer.Option("--all-publishers", help="Every one, and the system's own figures.")]


@account.command()
def add(
    name: str,
    role: Annotated[Role, _ROLE] = Role.viewer,
    publishers: _Publishers = None,
    everyone: _All = False,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Make an account. Its password is asked for, or read from standard input."""
    from readnext.storage.mongo.dashboard import Account

    settings, scope = new_or_old(load_settings(folder, config)), _scope(publishers, everyone)
    if name == (settings.dashboard_login or "").partition(":")[0]:
        raise UserError(f"{name!r} is the name in dashboard_login: choose another")
    with _accounts(folder, config, create=True) as accounts:
        if accounts.find(name):
            raise UserError(f"the account {name!r} exists: see `readnext account change`")
        _save(accounts, Account(name, role.value, scope, _read_password()))
    if not settings.dashboard_login:
        remark(
            "Until dashboard_login is set, the dashboard asks nobody to log in, and serves only this machine."
        )


@account.command()
def change(
    name: str,
    role: Annotated[Role | None, _ROLE] = None,
    publishers: _Publishers = None,
    everyone: _All = False,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new password.")] = False,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Replace an account's role, publishers or password."""
    if not (role or publishers or everyone or password):
        raise UserError("give --role, --publisher, --all-publishers or --password")
    with _accounts(folder, config) as accounts:
        old = accounts.named(name)
        changed = old._replace(
            role=role.value if role else old.role,
            publishers=_scope(publishers, everyone) if publishers or everyone else old.publishers,
            password=_read_password() if password else old.password,
        )
        _save(accounts, changed)


@account.command()
def remove(name: str, folder: Dir = None, config: Config = None) -> None:
    """Remove an account, from its next request on."""
    with _accounts(folder, config) as accounts:
        accounts.remove(name)
    print(f"Removed the account {name}.")


@account.command("list")
def list_accounts(folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """List the accounts."""
    with _accounts(folder, config) as accounts:
        found = accounts.listed()
    if as_json:
        print_json([{"name": each.name, "role": each.role, "publishers": each.publishers} for each in found])
    else:
        print_table(("Name", "Role", "Publishers"), ((each.name, each.role, _whose(each)) for each in found))


@contextmanager
def _accounts(folder: Path | None, config: Path | None, create: bool = False) -> Iterator["Accounts"]:
    from readnext.storage.mongo.dashboard import Accounts

    with open_stores(load_settings(folder, config), create) as stores:
        yield Accounts(stores.mongo)


def _scope(publishers: list[str] | None, everyone: bool) -> tuple[str, ...] | None:
    if bool(publishers) == everyone or "" in (publishers or ()):
        raise UserError("give either --publisher, once for each, or --all-publishers")
    return tuple(dict.fromkeys(publishers)) if publishers else None


def _read_password() -> "PasswordHash":
    """Never an argument, which other users of the machine can see."""
    from readnext.storage.mongo.dashboard import PasswordHash

    if sys.stdin.isatty():
        return PasswordHash.of(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return PasswordHash.of(sys.stdin.readline().rstrip("\r\n"))


def _save(accounts: "Accounts", saved: "Account") -> None:
    accounts.save(saved)
    print(f"{saved.name} is now {saved.role} of {_whose(saved)}.")


def _whose(each: "Account") -> str:
    return ", ".join(each.publishers or ["all publishers"])
