"""A model taken as the truth, on the rows of a scope that strategies select from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from olserve_core.design import Design, TermColumns, prepare
from olserve_core.design.source import Source
from olserve_core.errors import InputError, Notice, listing
from olserve_core.formula import Name
from olserve_core.moments import Sample, Scope, Solution
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options
from olserve_core.table import Column, Table


class Truth:
    """`design` is the scope on the rows that the model has too, and `mean` is their true expected response.

    `has_term` marks the scope's terms that are true, and `lacking` names the true terms outside it.
    """

    def __init__(self, model: Model, table: Table, formula: str) -> None:
        if not model.fit.sigma:
            message = "The model fits its rows exactly, so it has no errors to draw. Use a smaller model."
            raise InputError("invalid_request", message)
        recipe, own = model.recipe, model.design(table)
        scope, _ = prepare(formula, table, recipe.where, recipe.weights, recipe.group)
        if scope.layout.blueprint.response != model.blueprint.response:
            message = f"The formula must have the model's response, {model.blueprint.response}."
            raise InputError("different_responses", message)
        rows, in_own, in_scope = np.intersect1d(own.rows, scope.rows, True, return_indices=True)
        if not len(rows):
            raise InputError(
                "no_rows", "None of the model's rows is complete in the formula. Use fewer terms."
            )
        self.design, self.sigma = scope.take(in_scope), model.fit.sigma
        if scope.layout.width > len(rows) and not _solve(self.design, scope.layout.terms).df_residual:
            message = f"The formula fits all {len(rows):,} rows exactly. Use fewer terms."
            raise InputError("saturated_scope", message)
        self.mean = own.take(in_own).linear(model.estimate.coefficients, model.estimate.moments.shift)
        if model.estimate.pricing:  # its coefficients leave out the similarity
            priced = model.predictor.predict(model.predictor.reader.table(table.take(rows)), Options())
            linear = priced.value if priced.linear is None else priced.linear
            self.mean = np.where(np.isfinite(linear), linear, self.mean)
        true_keys, keys = (
            [term.term.key for term in layout.terms] for layout in (model.layout, scope.layout)
        )
        self.has_term = np.array([key in true_keys for key in keys], bool)
        self.lacking = [term.label for term in model.layout.terms if term.term.key not in keys]
        self._n_lost = len(own) - len(rows)

    def with_own_response(self) -> tuple[Design, np.ndarray]:
        """The scope, and the array by table row that it reads as its response: at first, the true mean."""
        old, table = self.design, self.design.source.table
        name, values = max(table.names, key=len) + "_", np.zeros(table.n_rows)
        values[old.rows] = self.mean

        def load(wanted: str) -> Column:
            return Column("number", values) if wanted == name else table[wanted]

        formula = replace(old.layout.formula, response=Name.of(name, 1))
        source = Source(Table((*table.names, name), table.n_rows, load))
        design = replace(old, layout=replace(old.layout, formula=formula), source=source)
        return design.with_terms(formula.terms), values

    def coefficients(self) -> np.ndarray:
        """The fit of the scope's columns to the true mean, however the model codes its own."""
        design, _ = self.with_own_response()
        terms = [term for term, is_true in zip(design.layout.terms, self.has_term) if is_true or self.lacking]
        solution = _solve(design, terms)
        return np.append(solution.triangle.intercept, solution.coefficients[1:])

    def warnings(self) -> Iterator[Notice]:
        if self.lacking:
            message = (
                f"The formula lacks the true {listing(self.lacking)}. Biases are measured from its best fit."
            )
            yield Notice("truth_outside_scope", message)
        if self._n_lost:
            yield Notice(
                "rows_dropped", f"{self._n_lost:,} of the model's rows are incomplete in the formula."
            )


def _solve(design: Design, terms: Sequence[TermColumns]) -> Solution:
    return Sample(Scope(design)).solve(design.layout.columns_of(terms))
