"""Reads a feed in a process of its own, with little memory and time.

A small feed can unfold to any size, as by XML's entities, and its worker also passes on withdrawals.
"""

import resource
import subprocess
import sys

from msgspec import msgpack

from readnext.errors import UserError
from readnext.feed import syndication
from readnext.feed.syndication import Contents, Origin

_MAX_BYTES = 256 * 2**20
_MAX_SECONDS = 30
_TOO_COSTLY = f"reading it takes over {_MAX_BYTES >> 20} MiB or {_MAX_SECONDS} s of CPU"


def read(origin: Origin, content: bytes, content_type: str) -> Contents:
    given = msgpack.encode((origin, content, content_type))
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=given, capture_output=True)
    found = _TOO_COSTLY if done.returncode else msgpack.decode(done.stdout, type=Contents | str)
    if isinstance(found, str):
        raise UserError(found)
    return found


def _parse(given: bytes) -> Contents | str:
    try:
        return syndication.read(*msgpack.decode(given, type=tuple[Origin, bytes, str]))
    except UserError as error:
        return _TOO_COSTLY if isinstance(error.__context__, MemoryError) else str(error)


if __name__ == "__main__":
    if sys.platform == "linux":  # elsewhere this limit does not cover mapped memory
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_BYTES, _MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_MAX_SECONDS, _MAX_SECONDS))
    sys.stdout.buffer.write(msgpack.encode(_parse(sys.stdin.buffer.read())))
