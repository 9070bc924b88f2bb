"""The process that runs a stopped system's stores for as long as any command uses them."""

import pickle
import sys

from readnext import process
from readnext.errors import UserError
from readnext.local.locks import Locks, stop_when_unused
from readnext.local.stores import await_stores, store_processes
from readnext.local.supervisor import Supervisor
from readnext.settings import Settings
from readnext.storage.stores import Stores


def run(settings: Settings) -> None:
    """It has inherited its locks from the command that started it, and holds them until it ends."""
    stopping, users = process.begin("stores"), Locks(settings.dir).users
    with Supervisor(stopping) as supervisor:
        supervisor.start(store_processes(settings))
        with Stores(settings.redis, settings.mongodb) as stores:
            await_stores(supervisor, settings, stores)
        stop_when_unused(supervisor, users)


if __name__ == "__main__":
    try:
        run(pickle.load(sys.stdin.buffer))
    except UserError as error:
        sys.exit(str(error))
