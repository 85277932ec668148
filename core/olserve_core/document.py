"""A model as versioned JSON, for storage and export."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from math import prod
from typing import Any

import msgspec
import numpy as np

from olserve_core.errors import InputError, OlserveError
from olserve_core.limits import MAX_COEFFICIENTS
from olserve_core.model import Model

FORMAT = "olserve-model"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Header:
    format: str
    format_version: int


@dataclass(frozen=True)
class _Document(_Header):
    model: Model


@dataclass(frozen=True)
class _Array:
    """In base64: a bit for each cell, set if it is stored, then those cells as little-endian float64.

    Zeros are not stored, nor the lower triangle of a symmetric matrix.
    """

    shape: tuple[int, ...]
    symmetric: bool
    stored: str
    values: str


def dump_model(model: Model) -> bytes:
    return msgspec.json.encode(_Document(FORMAT, FORMAT_VERSION, model), enc_hook=_pack)


def load_model(document: bytes) -> Model:
    """Read a document, and check that its parts agree: it may come from anywhere."""
    try:
        header = msgspec.json.decode(document, type=_Header)
        if header.format != FORMAT:
            raise ValueError(f"its format is not '{FORMAT}'")
        if header.format_version != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {header.format_version}, and this release reads {FORMAT_VERSION}. "
                "A model from a newer release needs that release."
            )
        model = msgspec.json.decode(document, type=_Document, dec_hook=_unpack).model
        _check(model)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, OlserveError) as error:
        raise InputError("invalid_model", f"The model cannot be read: {error}") from None
    return model


def _pack(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array.item()
    symmetric = array.ndim == 2 and np.array_equal(array, array.T)
    stored = np.triu(array != 0) if symmetric else array != 0
    bits, values = np.packbits(stored).tobytes(), array[stored].astype("<f8").tobytes()
    return _Array(array.shape, symmetric, b64encode(bits).decode(), b64encode(values).decode())


def _unpack(kind: type, value: Any) -> np.ndarray:
    packed = msgspec.convert(value, _Array)
    if not (0 < len(packed.shape) < 3 and all(0 <= size <= MAX_COEFFICIENTS + 2 for size in packed.shape)):
        raise ValueError("an array has an impossible shape")
    bits = np.frombuffer(b64decode(packed.stored, validate=True), np.uint8)
    stored = np.unpackbits(bits)[: prod(packed.shape)].reshape(packed.shape).view(bool)
    array = np.zeros(packed.shape)
    array[stored] = values = np.frombuffer(b64decode(packed.values, validate=True), "<f8")
    if packed.symmetric:
        array.T[stored] = values
    return array


def _check(model: Model) -> None:
    gram, width, law, bands = model.gram, model.layout.width, model.residual_law, model.calibration
    shapes = [
        (gram.hi, (width, width)),
        (gram.lo, (width, width)),
        (gram.shift, (width,)),
        (gram.norms, (width,)),
    ]
    if law:
        shapes += [(law.nodes, (law.weights.size,)), (law.weights, (law.nodes.size,))]
    if bands:
        shapes += [
            (bands.centres, (len(bands.quantiles),)),
            (bands.quantiles, (bands.centres.size, bands.GRID)),
        ]
    if any(
        array is not None and not (array.shape == shape and np.isfinite(array).all())
        for array, shape in shapes
    ):
        raise ValueError("its arrays do not fit its terms")
    if not (0 < gram.n == model.fit.n_obs < 1 << 62 and gram.hi[0, 0] > 0 and (gram.norms >= 0).all()):
        raise ValueError("its row count does not fit its cross-products")
    if model.robust_root is not None and (model.robust_root.ndim, len(model.robust_root)) != (2, width):
        raise ValueError("its covariance does not fit its terms")
    columns, solution = model.layout.columns_of(), model.solution
    if [row.name for row in model.summary.coefficients] != [model.layout.names[column] for column in columns]:
        raise ValueError("its coefficients do not fit its terms")
    stated = np.array([row.estimate or 0 for row in model.summary.coefficients])
    slack = 1e-6 * np.linalg.norm(solution.unshift(solution.inverse), axis=1)[columns] * gram.norms[-1] ** 0.5
    if not np.allclose(stated, solution.estimates[columns], rtol=1e-6, atol=slack):
        raise ValueError("its coefficients do not follow from its cross-products")
