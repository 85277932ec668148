"""Bytes taken many at a time, inside kernels. A word is eight bytes, with the first as its lowest."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from olserve_core.kernels import kernel as compiled

STRIDE = 64
"""The bytes that `matches` takes. Nothing checks bounds, so an array needs this many to spare at its end."""

kernel = compiled()
helper = register_jitable(error_model="numpy", _nrt=False, forceinline=True)


def as_word(text: str) -> int:
    return int.from_bytes(text.encode(), "little")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    """Of `data[at]`, the first two arguments."""
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), kind.as_pointer())


def _word_at(context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return types.uint64(data, types.int64), generate


def _put_word(context: Any, data: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return types.void(data, types.int64, types.uint64), generate


def _matches(context: Any, data: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the next 64 bytes, set where it is `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, positions = ir.VectorType(ir.IntType(8), STRIDE), ir.VectorType(ir.IntType(32), STRIDE)
        first = builder.insert_element(lanes(None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, positions(None))
        found = builder.load(_address(context, builder, signature, arguments, lanes), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", found, wanted), ir.IntType(STRIDE))

    return types.uint64(data, types.int64, types.uint8), generate


def _lowest_bit(context: Any, word: Any) -> Any:
    """Its position, or 64 if no bit is set."""
    return types.int64(types.uint64), lambda _, builder, __, words: builder.cttz(words[0], ir.IntType(1)(0))


def _bit_count(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


word_at: Any = intrinsic(_word_at)
put_word: Any = intrinsic(_put_word)
matches: Any = intrinsic(_matches)
lowest_bit: Any = intrinsic(_lowest_bit)
bit_count: Any = intrinsic(_bit_count)


@helper
def is_among(data: np.ndarray, at: int, size: int, words: np.ndarray) -> bool:
    """Whether the next `size` bytes, at most seven, are one of the words."""
    word = np.int64(word_at(data, at)) & ((1 << 8 * size) - 1)
    for index in range(len(words)):  # noqa: SIM110
        if words[index] == word:
            return True
    return False
