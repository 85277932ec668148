"""Typed views of JSON. A subclass declares the fields that it offers, and `json` keeps them all."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

lazy import pandas as pd

Json = Mapping[str, Any]
field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


class Record:
    def __init__(self, json: Json) -> None:
        self.json = json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.json == other.json

    def __repr__(self) -> str:
        fields = [name for name in field_types(type(self)) if name in self.json]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in fields)})"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *field_types(type(self))]

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt field

        def __getattr__(self, name: str) -> object:
            if name not in field_types(type(self)):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}. `.json` has the reply.")
            return _typed(self.json.get(name), field_types(type(self))[name])


def _typed(value: Any, kind: Any) -> object:
    if get_origin(kind) is list:
        return [_typed(item, get_args(kind)[0]) for item in value or ()]
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _typed(value, get_args(kind)[0])
    return kind(value) if get_origin(kind) is None and issubclass(kind, Record) else value


class Table:
    """A field that holds a list of objects, read as a DataFrame."""

    def __init__(self, index: str | None = None) -> None:
        self.index = index

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, record: Record | None, owner: type) -> pd.DataFrame:
        if record is None:
            return self
        return table(record.json.get(self.name) or (), self.index)


def table(records: Sequence[Json], index: str | None = None) -> pd.DataFrame:
    """Nested objects become columns such as `metrics.rmse`, and undefined numbers NaN."""
    is_nested = any(isinstance(value, dict) for record in records[:1] for value in record.values())
    frame = pd.json_normalize(list(records)) if is_nested else pd.DataFrame(records)
    frame = frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))
    return frame.set_index(index) if index in frame else frame
