"""The features that make up the service."""

from olserve.feature import Feature
from olserve.web import aliases, status
from olserve_core import warm_up

FEATURES: list[Feature] = [
    Feature(warm_up=[warm_up]),
    aliases.FEATURE,
    status.FEATURE,
]
