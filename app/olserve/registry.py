"""The features that make up the service."""

from olserve.datasets import routes as datasets
from olserve.feature import Feature
from olserve.web import aliases, status

FEATURES: list[Feature] = [
    datasets.FEATURE,
    aliases.FEATURE,
    status.FEATURE,
]
