"""A service for linear regression. `Client` and `AsyncClient` talk to it, and load none of its code."""

from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from olserve.client.clients import AsyncClient, Client
else:

    def __getattr__(name: str) -> object:
        """On first use, because the server and `olserve --help` start sooner without httpx."""
        if name not in ("AsyncClient", "Client"):
            raise AttributeError(f"module 'olserve' has no attribute {name!r}")
        from olserve.client import clients

        return getattr(clients, name)
