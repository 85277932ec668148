"""Fits the scikit-learn pipeline that `onnx_peer` serves."""

from pathlib import Path

import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def answer(data: pd.DataFrame, destination: str) -> None:
    factors = list(data.select_dtypes("category"))
    x = data.drop(columns="y").astype(dict.fromkeys(factors, str))
    dummies = OneHotEncoder(drop="first", sparse_output=False)
    encoder = make_column_transformer((dummies, factors), remainder="passthrough")
    pipeline = make_pipeline(encoder, LinearRegression()).fit(x, data["y"])
    inputs = [(name, (StringTensorType if name in factors else FloatTensorType)([None, 1])) for name in x]
    Path(destination).write_bytes(to_onnx(pipeline, initial_types=inputs).SerializeToString())
