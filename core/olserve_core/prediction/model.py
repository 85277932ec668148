"""The model that users hold: a fitted one that can price rows."""

from functools import cached_property
from typing import Any

lazy import pandas as pd

from olserve_core.model import FittedModel
from olserve_core.model.document import read_model
from olserve_core.prediction.predictor import Predictor
from olserve_core.prediction.price_predictor import PricePredictor
from olserve_core.prediction.results import Options
from olserve_core.table import Data


class Model(FittedModel):
    @cached_property
    def predictor(self) -> Predictor:
        return (PricePredictor if self.estimate.pricing else Predictor)(self)

    def predict(self, data: Data, **options: Any) -> pd.DataFrame:
        """One row of results for each row of data. The options are those of `Options`."""
        predictor = self.predictor
        return predictor.predict(predictor.reader.table(data), Options(**options)).frame()


def load_model(document: bytes) -> Model:
    """Read what `dump_model` wrote, in this release or an earlier one."""
    return read_model(document, Model)
