"""MessagePack for published lists and model snapshots, with numpy arrays and without pickle."""

from collections import deque
from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np
from msgspec.msgpack import Decoder, Encoder, Ext

from readnext.durations import Duration

T = TypeVar("T")

_ARRAY = 1


def _to_builtin(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Ext(_ARRAY, pack((value.dtype.str, value.shape, value.tobytes())))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Duration):
        return int(value)
    if isinstance(value, deque):
        return value.maxlen, list(value)
    raise NotImplementedError(f"a {type(value).__name__} cannot be published or saved")


def to_array(_code: int, data: memoryview) -> Any:
    dtype, shape, items = msgspec.msgpack.decode(data, type=tuple[str, list[int], bytearray])
    return np.frombuffer(items, dtype).reshape(shape)


def _from_builtin(kind: Any, value: Any) -> Any:
    if get_origin(kind) is deque:
        return deque(value[1], value[0])
    return Duration(value) if kind is Duration else value


pack = Encoder(enc_hook=_to_builtin).encode
unpack_list = Decoder(ext_hook=to_array).decode


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, ext_hook=to_array, dec_hook=_from_builtin)
