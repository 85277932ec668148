"""Dataclasses, plain values and arrays as MessagePack."""

from io import BytesIO
from typing import Any

import msgspec
import numpy as np


def pack(value: object) -> bytes:
    def save(array: np.ndarray) -> memoryview:
        np.save(buffer := BytesIO(), array, allow_pickle=False)
        return buffer.getbuffer()

    return msgspec.msgpack.encode(value, enc_hook=save)


def unpack[T](data: bytes, kind: type[T]) -> T:
    def load(_: type, saved: Any) -> np.ndarray:
        return np.load(BytesIO(saved), allow_pickle=False)

    return msgspec.msgpack.decode(data, type=kind, dec_hook=load)
