"""Commands that erase, back up, restore and migrate the stored data."""

from pathlib import Path
from typing import Annotated

import typer

from readnext import __version__
from readnext.cli.options import Config, Dir, check_known, load_settings, open_stores
from readnext.errors import UserError

commands = typer.Typer()


@commands.command()
def forget(
    readers: Annotated[
        list[str] | None, typer.Argument(help="Their ids, as the feed or the API gave them.")
    ] = None,
    folder: Dir = None,
    config: Config = None,
    publisher: Annotated[str | None, typer.Option(help="Only at this publisher.")] = None,
    pending: Annotated[
        bool, typer.Option("--pending", help="Instead, carry out now the erasures asked for through the API.")
    ] = False,
) -> None:
    """Erase readers from every store, for good."""
    from readnext.operations.draining import drain_spool
    from readnext.workers import erasure

    if bool(readers) == pending:
        raise UserError("give either readers' ids or --pending")
    if "" in (*(readers or ()), publisher):
        raise UserError("an id cannot be empty")
    settings = load_settings(folder, config)
    with open_stores(settings) as stores:
        drain_spool(stores, settings)
        if not readers:
            if not (count := erasure.forget_pending(stores, settings, publisher)) and publisher:
                check_known(stores, publisher)
            print(f"Requests carried out: {count:,}")
            return
        erased = erasure.forget(stores, settings, readers, publisher)
        if publisher and not erased.publishers:
            check_known(stores, publisher)
    if not erased.publishers:
        print("Nothing was stored under that id.")
        return
    print(f"Erased {erased.messages:,} messages and replies, and all that was kept about the reader.")
    print(f"The models learn again from the archive, for: {', '.join(map(repr, erased.publishers))}")


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The ZIP file to write.")],
    folder: Dir = None,
    config: Config = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Save all that cannot be rebuilt. The system may be running."""
    from readnext.operations import backups
    from readnext.operations.draining import drain_spool

    if file.is_dir() or not file.parent.is_dir():
        raise UserError(f"{file} must name a file, in a folder that exists")
    if file.exists() and not replace:
        raise UserError(f"{file} exists: add --replace to overwrite it")
    with open_stores(settings := load_settings(folder, config)) as stores:
        drain_spool(stores, settings)
        manifest = backups.back_up(stores, file)
    print(
        f"Saved {manifest.messages:,} messages and replies to {file} ({file.stat().st_size / 1e6:,.1f} MB)."
    )


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `readnext backup` wrote.")],
    folder: Dir = None,
    config: Config = None,
    replace: Annotated[bool, typer.Option("--replace", help="Delete what the stores hold now.")] = False,
) -> None:
    """Load a backup into a system that is new or stopped."""
    from readnext.local.stores import opened
    from readnext.operations import backups

    settings, manifest = load_settings(folder, config), backups.verify(file)
    with opened(settings, create=True, to_restore=True) as stores:
        count = backups.restore(stores, file, manifest, replace)
    print(f"Restored {count:,} messages and replies. The models are rebuilt at the next start.")


@commands.command()
def migrate(folder: Dir = None, config: Config = None) -> None:
    """Bring the stored data up to this version's format. `up` does so by itself."""
    from readnext.storage import formats

    with open_stores(load_settings(folder, config)):  # opening the stores migrates them
        print(f"The data has format {formats.MONGODB}, which readnext {__version__} uses.")
