"""From a sample of rows to a fit. To add an estimator, write its file and list it here."""

from olserve_core.design import Layout
from olserve_core.estimators.elastic_net import ElasticNet
from olserve_core.estimators.estimator import Estimator, Fit
from olserve_core.estimators.huber import Huber
from olserve_core.estimators.least_squares import LeastSquares
from olserve_core.estimators.penalised import Penalised
from olserve_core.estimators.pricing.estimator import PriceEstimator
from olserve_core.recipe import Recipe

__all__ = ["Estimator", "Fit", "PriceEstimator", "estimator_for"]

_ESTIMATORS: tuple[type[Estimator], ...] = (PriceEstimator, ElasticNet, Huber, Penalised, LeastSquares)


def estimator_for(recipe: Recipe, layout: Layout) -> Estimator:
    """The first that applies. Making it checks that the recipe's options go together."""
    return next(kind for kind in _ESTIMATORS if kind.applies(recipe, layout))(recipe, layout)
