"""The features that make up the service."""

from olserve.datasets import routes as datasets
from olserve.diagnostics import routes as diagnostics
from olserve.evaluations import routes as evaluations
from olserve.feature import Feature
from olserve.inference import routes as inference
from olserve.links import routes as links
from olserve.models import routes as models
from olserve.pages import routes as pages
from olserve.predictions import open_inference
from olserve.predictions import routes as predictions
from olserve.selections import routes as selections
from olserve.validations import routes as validations
from olserve.web import aliases, status

FEATURES: list[Feature] = [
    datasets.FEATURE,
    links.FEATURE,
    models.FEATURE,
    diagnostics.FEATURE,
    inference.FEATURE,
    selections.FEATURE,
    predictions.FEATURE,
    evaluations.FEATURE,
    open_inference.FEATURE,
    validations.FEATURE,
    pages.FEATURE,
    aliases.FEATURE,
    status.FEATURE,
]
