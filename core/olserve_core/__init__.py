"""Linear regression with R's formulas and statistics: frames and arrays in, frozen dataclasses out."""

from olserve_core.document import dump_model, load_model
from olserve_core.errors import InputError, OlserveError
from olserve_core.estimate import fit
from olserve_core.model import Model
from olserve_core.selection.selecting import select
from olserve_core.warmup import warm_up

__all__ = ["InputError", "Model", "OlserveError", "dump_model", "fit", "load_model", "select", "warm_up"]
