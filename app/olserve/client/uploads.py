"""Request bodies from files, bytes and DataFrames."""

import io
import os
import unicodedata
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO
lazy import asyncio

lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq
lazy from pandas import DataFrame, Series

from olserve.client.encoding import encode
from olserve.client.options import ColumnType

File = str | os.PathLike[str] | bytes | IO[Any]
OnProgress = Callable[[float], object]
"""Takes the share of the work that is done, from 0 to 1."""

_CHUNK_BYTES = 1 << 20


class Upload:
    """A body that starts again for each attempt. A file on disk is streamed; a pipe is read once and kept."""

    def __init__(self, file: File, progress: OnProgress | None = None) -> None:
        self._progress = progress
        self._source: Path | bytes
        if isinstance(file, str | os.PathLike):
            path = Path(file).expanduser()
            self._source = path if path.is_file() else path.read_bytes()
        else:
            content = file if isinstance(file, bytes) else file.read()
            self._source = content.encode() if isinstance(content, str) else content
        with self._open() as source:
            self.size = source.seek(0, os.SEEK_END)

    def _open(self) -> BinaryIO:
        return self._source.open("rb") if isinstance(self._source, Path) else io.BytesIO(self._source)

    def _read(self, start: int) -> bytes:
        with self._open() as source:
            if source.seek(0, os.SEEK_END) != self.size:
                raise OSError(f"{self._source!s} changed while it was being sent.")
            source.seek(start)
            return source.read(_CHUNK_BYTES)

    def _starts(self) -> Iterator[int]:
        for start in range(0, self.size, _CHUNK_BYTES):
            yield start
            if self._progress:
                self._progress(min((start + _CHUNK_BYTES) / self.size, 1))

    def __iter__(self) -> Iterator[bytes]:
        return map(self._read, self._starts())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in self._starts():
            yield await asyncio.to_thread(self._read, start)


@dataclass(frozen=True)
class Packed:
    """A file, and the overrides that keep its columns' types."""

    file: File
    types: dict[str, ColumnType]
    keep_na: list[str]


def pack(source: Any) -> Packed:
    if hasattr(source, "columns"):
        return _pack_frame(source)
    return Packed(encode(source) if isinstance(source, list) else source, {}, [])


def _pack_frame(frame: DataFrame) -> Packed:
    """As Parquet. The server types text by its cells, so it is told what pandas holds as text on purpose.

    That is categories, and digits that pandas would have read as numbers. `$1,234.00` is still read as one.
    """
    frame = as_stored(frame)
    names, columns = list(frame.columns), [_arrow(column) for _, column in frame.items()]
    types: dict[str, ColumnType] = {}
    keep_na = []
    for name, column in zip(names, columns):
        is_category = pa.types.is_dictionary(column.type)
        if is_category or column.type in (pa.string(), pa.large_string()):
            texts = pc.unique(column).cast(pa.string())
            if is_category or pc.all(pc.utf8_is_decimal(texts)).as_py():
                types[name] = "text"
            if pc.any(pc.equal(texts, "NA")).as_py():
                keep_na.append(name)
    sink = io.BytesIO()
    repeating = [name for name, column in zip(names, columns) if not pa.types.is_floating(column.type)]
    pq.write_table(pa.table(columns, names=names), sink, use_dictionary=repeating, write_statistics=False)
    return Packed(sink.getvalue(), types, keep_na)


def as_stored(frame: DataFrame) -> DataFrame:
    """With a named index among its columns, and with their names as the server would store them."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return frame.set_axis([unicodedata.normalize("NFC", str(name).strip()) for name in frame.columns], axis=1)


def _arrow(column: Series) -> pa.Array:
    """Mixed types, and pandas' own, such as the intervals of `pd.cut`, go as text."""
    with suppress(pa.ArrowException, OverflowError):
        is_category = column.dtype == "category"  # only an ordered one declares its order in Parquet
        array = pa.array(column.cat.as_ordered() if is_category else column, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    return pa.array(column.map(str, na_action="ignore"), from_pandas=True)
