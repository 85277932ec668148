"""The peer for predictions: a scikit-learn pipeline in onnxruntime, behind FastAPI and pydantic."""

import os

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel, create_model

onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["ONNX_MODEL"], options)
TYPES = {each.name: str if each.type == "tensor(string)" else float for each in session.get_inputs()}
Listing = create_model("Listing", **{name: (kind, ...) for name, kind in TYPES.items()})
app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False})


class Request(BaseModel):
    rows: list[Listing]


class Reply(BaseModel):
    predictions: list[float]


@app.post("/predict")
async def predict(request: Request) -> Reply:
    feeds = {
        name: np.array([getattr(row, name) for row in request.rows], object if kind is str else np.float32)[
            :, None
        ]
        for name, kind in TYPES.items()
    }
    return Reply(predictions=session.run(None, feeds)[0].ravel().tolist())
