"""A publisher's own embedding of an article, as messages hold it: 16-bit floats, scaled to length one."""

import struct
from collections.abc import Sequence
from math import hypot, inf

MAX_DIMENSIONS = 4096


def pack(numbers: Sequence[float]) -> bytes:
    """Empty if they are all zero, which says nothing of an article."""
    if not (length := hypot(*numbers)):
        return b""
    return pack_scaled([number / length for number in numbers])


def pack_scaled(numbers: Sequence[float]) -> bytes:
    """For what `unpack` gave, which scaling again could round differently."""
    return struct.pack(f"<{len(numbers)}e", *numbers)


def unpack(packed: bytes) -> tuple[float, ...] | None:
    """None unless it is usable: an ORP message may hold any bytes."""
    numbers = struct.unpack_from(f"<{len(packed) // 2}e", packed)
    return numbers if 0 < hypot(*numbers) < inf else None
