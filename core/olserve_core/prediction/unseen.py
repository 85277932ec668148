"""Naming what a priced row holds that training did not: levels, pooled levels and the items of lists."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import isfinite

from olserve_core.design.census import codes_by_column, factor_calls
from olserve_core.design.factors import label_of
from olserve_core.errors import Notice, listing
from olserve_core.model import FittedModel
from olserve_core.prediction.cells import Cells
from olserve_core.prediction.results import Predictions, Reduced
from olserve_core.spellings.words import as_text

_LONGEST_SHOWN = 80


class UnseenWarnings:
    """A value of under five rows is treated as an unseen one, so that no warning confirms a guess."""

    def __init__(self, model: FittedModel) -> None:
        feeds = model.layout.program.feeds
        pooled = dict(_familiar_in_pools(model))
        self._pools = [
            (number, feed.column, pooled[feed.column])
            for number, feed in enumerate(feeds)
            if feed.column in pooled and not feed.test
        ]

    def add(self, cells: Cells, result: Predictions) -> None:
        """These come first among a row's warnings."""
        for row, name, items in cells.unseen_items:
            message = (
                f"'{name}' lists {listing([_quoted(item) for item in items])}, which training saw rarely or "
                "never. The model has no price for that."
            )
            result.warnings.setdefault(row, []).insert(0, Notice("unseen_item", message))
        for feed, name, familiar in self._pools:
            codes = cells.feeds[:, feed].tolist()
            for row, code in enumerate(() if familiar.issuperset(codes) else codes):
                if (
                    code not in familiar
                    and isfinite(code)
                    and not _is_named(name, result.warnings.get(row, ()))
                ):
                    message = (
                        f"'{name}' has the level {_quoted(cells.raw(row, name))}, which training saw rarely "
                        "or never. It is priced as the rare levels are."
                    )
                    result.warnings.setdefault(row, []).insert(0, Notice("unseen_level", message))


def with_levels[N: Notice](notice: N, columns: list[str], cells: Cells, rows: Iterable[int]) -> Iterator[N]:
    """The notice for each row, starting with its levels of some columns, which are unseen."""
    by_levels: dict[str, N] = {"": notice}
    for row in rows:
        levels = listing([f"{name} {_quoted(cells.raw(row, name))}" for name in columns]) if columns else ""
        if levels not in by_levels:
            by_levels[levels] = replace(notice, message=f"Training never saw {levels}. {notice.message}")
        yield by_levels[levels]


def _is_named(column: str, warnings: Iterable[Notice]) -> bool:
    """As when another term takes the column unpooled, and the row was priced without that term."""
    return any(isinstance(each, Reduced) and column in each.unseen for each in warnings)


def _quoted(value: object) -> str:
    return f"'{as_text(value)[:_LONGEST_SHOWN]}'"


def _familiar_in_pools(model: FittedModel) -> Iterator[tuple[str, frozenset[float]]]:
    """For each pooled column, the feeds of the values that are common or have a level of their own."""
    learned = model.blueprint.learned
    for variable in model.layout.variables:
        for name, call in factor_calls(variable):
            known = learned.inputs[name]
            if call.function != "pool" or known.type == "boolean":
                continue
            labels = {*learned.levels[f"common {call.text}"], *model.common_values(name)}
            if known.levels is None:
                codes = codes_by_column(model.layout).get(name, ())
                yield name, frozenset(code for code in codes if label_of(code, known.type) in labels)
            else:
                yield name, frozenset(code for code, level in enumerate(known.levels) if level in labels)
