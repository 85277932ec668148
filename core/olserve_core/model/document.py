"""A model as versioned JSON, for storage and export."""

from dataclasses import dataclass

import msgspec
import numpy as np

from olserve_core.errors import InputError, OlserveError
from olserve_core.estimators.pricing.estimator import PriceEstimator
from olserve_core.formula import Role
from olserve_core.model.fitted import FittedModel
from olserve_core.model.format1 import read_format_1
from olserve_core.model.packing import Packed, Packer, Unpacker
from olserve_core.model.summary import reported_columns

FORMAT = "olserve-model"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class _Document:
    format: str
    format_version: int
    model: msgspec.Raw
    arrays: tuple[Packed, ...] = ()


def dump_model(model: FittedModel) -> bytes:
    packer = Packer()
    text = msgspec.Raw(msgspec.json.encode(model, enc_hook=packer))
    return msgspec.json.encode(_Document(FORMAT, FORMAT_VERSION, text, tuple(packer.arrays)))


def read_model[M: FittedModel](text: bytes, kind: type[M]) -> M:
    """Read a document, and check that its parts agree: it may come from anywhere."""
    try:
        model = _decode(msgspec.json.decode(text, type=_Document), kind)
        _check(model)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, OlserveError) as error:
        raise InputError("invalid_model", f"The model cannot be read: {error}") from None
    return model


def _decode[M: FittedModel](document: _Document, kind: type[M]) -> M:
    if document.format != FORMAT:
        raise ValueError(f"its format is not '{FORMAT}'")
    if document.format_version == 1:
        return read_format_1(document.model, kind)
    if document.format_version != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {document.format_version}, and this release reads up to "
            f"{FORMAT_VERSION}. A model from a newer release needs that release."
        )
    return msgspec.json.decode(document.model, type=kind, dec_hook=Unpacker(document.arrays))


def _check(model: FittedModel) -> None:
    layout, fit = model.layout, model.estimate
    shapes: list[tuple[np.ndarray, tuple[int, ...]]] = []
    if law := model.residual_law:
        shapes += [(law.nodes, (law.weights.size,)), (law.weights, (law.nodes.size,))]
    _ = model.conditions, model.weight  # compiling them fails if they lack something
    for bands in filter(None, (model.calibration, model.calibration and model.calibration.unit_weight)):
        shapes += [
            (bands.centres, (len(bands.quantiles),)),
            (bands.quantiles, (bands.centres.size, bands.GRID)),
        ]
        if bands.spread:
            shapes += [(bands.spread.coefficients, (layout.width,))]
    for term in layout.terms:
        if term.role != Role.FIXED:
            shapes.append((model.level_counts[term.term.variables[-1].text], (len(term.columns),)))
    are_sound = all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
    if not (are_sound and fit.is_sound(layout) and fit.moments.n == model.fit.n_obs):
        raise ValueError("its arrays do not fit its terms")
    if (fit.pricing is None) == isinstance(model.estimator, PriceEstimator):
        raise ValueError("its fit does not follow its formula")
    if (fit.path is None) != (model.estimator.recipe.penalty is None):
        raise ValueError("its fit does not follow its recipe")
    columns = reported_columns(layout)
    if [row.name for row in model.summary.coefficients] != [layout.names[column] for column in columns]:
        raise ValueError("its coefficients do not fit its terms")
    stated = np.array([row.estimate or 0 for row in model.summary.coefficients])
    slack = 1e-6 * np.sqrt(fit.root.variances_of(fit.unshifting(columns)) * fit.moments.norms[-1])
    if not np.allclose(stated, fit.estimates[columns], rtol=1e-6, atol=slack):
        raise ValueError("its table of coefficients is not that of its fit")
