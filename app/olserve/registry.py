"""The features that make up the service."""

from olserve.datasets import routes as datasets
from olserve.feature import Feature
from olserve.models import routes as models
from olserve.predictions import open_inference
from olserve.predictions import routes as predictions
from olserve.web import aliases, status

FEATURES: list[Feature] = [
    datasets.FEATURE,
    models.FEATURE,
    predictions.FEATURE,
    open_inference.FEATURE,
    aliases.FEATURE,
    status.FEATURE,
]
