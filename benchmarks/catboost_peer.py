"""The peer for automatic models: CatBoost with its defaults, on the log of the price."""

import time

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor


def answer(data: pd.DataFrame) -> tuple[float, list[float]]:
    """The seconds of one fit to the rows that have a `price`, and its prices for the others."""
    x, is_known = data.drop(columns="price"), data.price.notna()
    levels = [name for name in x if name.startswith("level")]
    model = CatBoostRegressor(cat_features=levels, verbose=0, allow_writing_files=False)
    started = time.perf_counter()
    model.fit(x[is_known], np.log(data.price[is_known]))
    return time.perf_counter() - started, np.exp(model.predict(x[~is_known])).tolist()
