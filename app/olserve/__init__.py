"""A service for linear regression. `Client` and `AsyncClient` talk to it, and load none of its code."""

from olserve.client.clients import AsyncClient, Client
from olserve.client.predictions import Prediction, Predictions
from olserve.client.problems import Problem
from olserve.client.results import (
    Comparison,
    Dataset,
    Diagnostics,
    Evaluation,
    Model,
    Score,
    Selection,
    Simulation,
    Validation,
)

__all__ = [
    "AsyncClient",
    "Client",
    "Comparison",
    "Dataset",
    "Diagnostics",
    "Evaluation",
    "Model",
    "Prediction",
    "Predictions",
    "Problem",
    "Score",
    "Selection",
    "Simulation",
    "Validation",
]
