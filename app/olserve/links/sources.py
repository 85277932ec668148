"""The places that the operator has named, and the files in them. Nothing else is ever opened."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

import pyarrow as pa
lazy from pyarrow import fs

from olserve.errors import Conflict, Unreachable
from olserve_core.errors import InputError, Notice, listing

MAX_FILES = 100_000
_MOST_WILDCARDS = 8
_WILDCARD = re.compile(r"\*+|[?\[]")
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Stamp:
    """What shows that a file has changed. S3 keeps times to the second, so its end is checked too."""

    size: int
    modified_ns: int
    tail_checksum: int


@dataclass(frozen=True)
class Source:
    """`root` is a folder or an S3 URL, from the settings. Paths are relative to it. No message shows it."""

    name: str
    root: str

    @property
    def is_remote(self) -> bool:
        return self.root.startswith("s3://")

    def find(self, pattern: str) -> tuple[list[str], list[Notice]]:
        """The files that a pattern matches, in order. A folder stands for the Parquet files under it."""
        parts = _checked(pattern)
        fixed = PurePosixPath(*takewhile(lambda part: not _WILDCARD.search(part), parts))
        rest = parts[len(fixed.parts) :]
        with self.faults_named():
            if not rest and self._info(str(fixed)).is_file:
                return [str(fixed)], []
            rest = rest or ("**", "*.parquet")
            is_deep = len(rest) > 1 or "**" in rest
            links: list[str] = []
            below = self._keys(fixed, is_deep) if self.is_remote else self._files(fixed, is_deep, links)
            paths = []
            for path in below:
                if path.full_match("/".join(rest)) and not any(map(_is_hidden, path.parts)):
                    paths.append(str(fixed / path))
                if len(paths) > MAX_FILES:
                    message = f"'{pattern}' matches over {MAX_FILES:,} files. Link fewer, or merge them."
                    raise InputError("too_many_files", message)
        if not paths:
            raise InputError("no_files", f"No file of the source '{self.name}' matches '{pattern}'.")
        skipped = f"Symbolic links to folders were not followed: {listing(sorted(links))}."
        return sorted(paths), [Notice("links_skipped", skipped)] if links else []

    def open(self, path: str) -> pa.NativeFile:
        filesystem, place = self._locate(path)
        return filesystem.open_input_file(place)

    def stamp(self, path: str, file: pa.NativeFile) -> Stamp:
        size = file.size()
        tail = file.read_at(min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
        return Stamp(size, self._info(path).mtime_ns or 0, zlib.crc32(tail))

    def require_unchanged(self, path: str, stamp: Stamp) -> None:
        try:
            with self.faults_named():
                info = self._info(path)
        except InputError:  # it has become a link that leads outside
            raise self.changed(path) from None
        if not info.is_file or (info.size, info.mtime_ns or 0) != (stamp.size, stamp.modified_ns):
            raise self.changed(path)

    def changed(self, path: str) -> Conflict:
        message = f"'{path}' in the source '{self.name}' has changed or gone since it was linked."
        return Conflict("source_changed", f"{message} Link it again.")

    @contextmanager
    def faults_named(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            message = f"The source '{self.name}' cannot be read. The server's log has the reason."
            raise Unreachable("source_unreachable", message) from error

    def _info(self, path: str) -> fs.FileInfo:
        filesystem, place = self._locate(path)
        return filesystem.get_file_info(place)

    def _locate(self, path: str) -> tuple[fs.FileSystem, str]:
        """Symbolic links are resolved anew each time, since a file may be replaced by one."""
        if self.is_remote:
            filesystem, prefix = _s3(self.root)
            return filesystem, str(PurePosixPath(prefix, path))
        root = Path(self.root).resolve()
        if not (place := (root / path).resolve()).is_relative_to(root):
            raise InputError(
                "invalid_path", f"'{path}' is a link that leads out of the source '{self.name}'."
            )
        return fs.LocalFileSystem(), str(place)

    def _keys(self, folder: PurePosixPath, is_deep: bool) -> Iterator[PurePosixPath]:
        """S3 allows any key, so one with a part such as `..` is passed over."""
        filesystem, place = self._locate(str(folder))
        for info in filesystem.get_file_info(fs.FileSelector(place, allow_not_found=True, recursive=is_deep)):
            key = info.path.removeprefix(f"{place}/")
            if info.is_file and not {"", ".", ".."} & set(key.split("/")):
                yield PurePosixPath(key)

    def _files(self, folder: PurePosixPath, is_deep: bool, links: list[str]) -> Iterator[PurePosixPath]:
        """Linked folders are only noted in `links`: following one could count rows twice, or never end."""
        top = Path(self._locate(str(folder))[1])
        for parent, folders, names in top.walk(on_error=_unless_absent):
            folders[:] = [name for name in folders if is_deep and not _is_hidden(name)]
            for name in names:
                path = PurePosixPath((parent / name).relative_to(top))
                if not (parent / name).is_dir():
                    yield path
                elif is_deep:
                    links.append(str(folder / path))


def _checked(pattern: str) -> tuple[str, ...]:
    path = PurePosixPath(pattern)
    is_plain = pattern.isprintable() and "\\" not in pattern and "://" not in pattern
    if (
        not is_plain
        or path.is_absolute()
        or ".." in path.parts
        or any(len(p.encode()) > 255 for p in path.parts)
    ):
        message = (
            "path is relative to the source, as in 'listings/**/*.parquet'. It has no '..', and is no URL."
        )
        raise InputError("invalid_path", message)
    if len(_WILDCARD.findall(pattern)) > _MOST_WILDCARDS:
        raise InputError("invalid_path", f"path takes up to {_MOST_WILDCARDS} wildcards.")
    return path.parts


def _is_hidden(name: str) -> bool:
    """As `_SUCCESS`, `_temporary` and `.part-0.crc` are, which writers leave beside the data."""
    return name.startswith((".", "_")) and "=" not in name


def _unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


@lru_cache(64)
def _s3(url: str) -> tuple[fs.FileSystem, str]:
    """Credentials come from the AWS SDK's usual places, and so does what the URL's query does not say."""
    if "?" in url:
        return fs.FileSystem.from_uri(url)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(endpoint_override=endpoint), url.removeprefix("s3://")
