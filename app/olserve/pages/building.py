"""What the form that builds a model starts with."""

import re
from dataclasses import dataclass, field, replace

from olserve.context import Context
from olserve.datasets.schemas import ColumnProfile, DatasetSummary
from olserve.models.store import open_model
from olserve.storage.resources import resolve
from olserve_core import Model

_PRICE_WORDS = re.compile(r"price|(?<![a-z])(rent|cost|amount|fare|preis|prix|precio|prijs|cena)", re.I)


@dataclass(frozen=True)
class Choices:
    name: str | None = None
    target: str | None = None
    group: str | None = None
    time: str | None = None
    formula: str | None = None
    where: str | None = None
    covariance: str = "classical"
    uses: dict[str, str] = field(default_factory=dict)
    """By column: `exclude`, or the one direction in which it may move the target."""
    options: dict[str, object] = field(default_factory=dict)
    """The rest of a request, for which the form has no control."""


def likely_target(summary: DatasetSummary) -> ColumnProfile | None:
    """The number with the shortest name that speaks of a price, or else the only one in a currency."""
    numbers = [each for each in summary.columns if each.type == "number" and each.n_distinct > 1]
    named = [each for each in numbers if _PRICE_WORDS.search(each.name)]
    money = [each for each in numbers if each.spelling.unit in ("$", "€", "£", "¥")]
    if named:
        return min(named, key=lambda each: ("price" not in each.name.lower(), len(each.name)))
    return money[0] if len(money) == 1 else None


def choices_for(context: Context, summary: DatasetSummary, like: str | None) -> Choices:
    """Those of the model `like`, for its next version."""
    if like is None:
        target = likely_target(summary)
        return Choices(target=target.name if target else None)
    resource = resolve(context.db, "model", like)
    model = open_model(context, resource)
    recipe = model.recipe
    common = Choices(
        name=resource.name,
        target=model.inverse.column,
        group=recipe.group,
        where=recipe.where,
        uses=dict(recipe.monotone),
        options={"weights": recipe.weights} if recipe.weights else {},
    )
    return _of_formula(common, model) if model.summary.excluded is None else _of_automatic(common, model)


def _of_automatic(common: Choices, model: Model) -> Choices:
    """New data has placeholders of its own, so the condition that set the old ones aside is dropped."""
    summary = model.summary
    left_out = [each.column for each in summary.excluded or () if each.reason.startswith("requested")]
    where = common.where
    if where and summary.set_aside and (kept := summary.set_aside.kept):
        # It is either that condition alone, or "(the request's) & (that)".
        end = where.rfind(") & (", 0, where.rfind(kept))
        where = where[1:end] if end > 0 else None
    is_additive = summary.importance is not None and "similar()" not in summary.formula
    return replace(
        common,
        time=next(
            (term.inputs[0] for term in model.layout.terms if term.label.startswith("timeline(")), None
        ),
        where=where,
        uses=common.uses | dict.fromkeys(left_out, "exclude"),
        options=common.options | ({"interactions": False} if is_additive else {}),
    )


def _of_formula(common: Choices, model: Model) -> Choices:
    recipe = model.recipe
    options = dict(common.options)
    if recipe.cluster:
        options["cluster"] = recipe.cluster
    if recipe.loss != "squared":
        options["loss"] = recipe.loss
    if recipe.penalty:
        options["penalty"] = {"alpha": recipe.penalty.alpha, "lambda": recipe.penalty.strength}
    return replace(common, formula=model.summary.formula, covariance=recipe.covariance, options=options)
