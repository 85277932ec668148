"""The features that make up the service."""

from olserve.datasets import routes as datasets
from olserve.feature import Feature
from olserve.web import aliases, status
from olserve_core import warm_up

FEATURES: list[Feature] = [
    Feature(warm_up=[warm_up]),
    datasets.FEATURE,
    aliases.FEATURE,
    status.FEATURE,
]
