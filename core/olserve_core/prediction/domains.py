"""What each input column can be, and usually is, from the model alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import floor, isclose, log10

import msgspec
import numpy as np
from scipy.special import ndtri

from olserve_core.design import Input
from olserve_core.design.blueprint import Shares
from olserve_core.design.census import N_QUANTILES, codes_by_column, factor_calls
from olserve_core.design.factors import label_of
from olserve_core.design.text import compared_texts
from olserve_core.formula import Name, Role, quote
from olserve_core.prediction.model import Model

N_DRAWS = 32
ANY_TEXT = "anything else"
_MOST_TRIED = 100
_POINTS = 25
_REACH = 3
"""A quantity is tried within this many standard deviations on each side of its mean."""

Cell = str | float | bool | None


@dataclass(frozen=True)
class Domain:
    """The `tried` values of a quantity lie at `x`, and any others have `labels`."""

    column: str
    known: Input
    typical: Cell
    tried: tuple[Cell, ...]
    draws: tuple[Cell, ...]
    """With their `weights`, they stand for the training rows."""
    weights: tuple[float, ...]
    x: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    levels: tuple[Cell, ...] = ()
    """The values that may be shown, if it is a factor."""
    n_levels: int = 0
    """All of them, shown or not."""
    items: tuple[str, ...] = ()
    """What the model looks for, if it is a list."""
    nullable: bool = False


def domains_of(model: Model, with_rare: bool = True) -> tuple[Domain, ...]:
    """Without `with_rare`, they hold no level, item or word of under five training rows."""
    inputs = model.blueprint.learned.inputs
    coded = codes_by_column(model.layout)
    not_nullable = {*_not_nullable(model), *divisor_inputs(model)}

    def domain(name: str, known: Input) -> Domain:
        if known.type == "boolean":
            return replace(_of_two(name, known, False, True), levels=(False, True))
        if known.levels is not None:
            return _of_levels(model, name, known.levels, with_rare)
        if name in coded:
            return _of_levels(model, name, [label_of(code, known.type) for code in coded[name]], with_rare)
        return _of_tests(model, name, with_rare) if known.type == "text" else _of_quantity(model, name)

    names = dict.fromkeys((*model.layout.inputs, *divisor_inputs(model)))
    return tuple(replace(domain(name, inputs[name]), nullable=name not in not_nullable) for name in names)


def divisor_inputs(model: Model) -> tuple[str, ...]:
    """Such as `area`, for a response of `price / area`."""
    return tuple(model.inverse.divisor.learned.inputs) if model.inverse.divisor else ()


def plain_number(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _not_nullable(model: Model) -> set[str]:
    """The inputs of the variables that have no value in a row of nulls."""
    program = model.layout.program
    is_finite = np.isfinite(program.execute(np.full((1, len(program.feeds)), np.nan))[:, 0])
    lost = (each for each in model.layout.variables if not is_finite[program.locate(each.steps)].all())
    offset = model.layout.offset
    offsets = () if offset is None or is_finite[offset] else model.layout.formula.offsets
    return {name for node in (*(each.node for each in lost), *offsets) for name in node.columns}


def _of_two(name: str, known: Input, low: float, high: float) -> Domain:
    share = ((known.mean or 0) - low) / (high - low) if high > low else 0
    both = tuple(dict.fromkeys((low, high)))
    labels = tuple(label_of(float(value), known.type) for value in both)
    weights = (1 - share, share)[: len(both)]
    return Domain(name, known, high if share > 0.5 else low, both, both, weights, labels=labels)


def _of_levels(model: Model, name: str, labels: Sequence[str], with_rare: bool) -> Domain:
    """Even `with_rare`, only a level that has a coefficient is listed for all its rarity."""
    known = model.blueprint.learned.inputs[name]
    common = model.common_values(name)
    own, is_fixed, is_pooled = _own_levels(model, name)
    labels = own if own and set(own) < set(labels) else labels
    if with_rare and not is_pooled and (is_fixed or not common):
        shares = dict(zip(known.levels or (), known.shares)) or dict.fromkeys(labels, 1e-6) | common
        common = dict(islice(sorted(shares.items(), key=lambda each: -each[1]), None if is_fixed else 1))
    shown = [label for label in labels if label in common]
    tried = list(islice(filter(set(shown).__contains__, common), _MOST_TRIED))

    def cells(texts: Sequence[str]) -> tuple[Cell, ...]:
        return tuple(plain_number(float(text)) if known.type == "number" else text for text in texts)

    made_up: dict[str, Cell] = {"text": ANY_TEXT, "number": 0, "date": "2000-01-01"}
    return Domain(
        name,
        known,
        typical=cells(tried)[0] if tried else made_up[known.type],
        tried=cells(tried),
        draws=cells(tried[:N_DRAWS]),
        weights=tuple(common[label] for label in tried[:N_DRAWS]),
        labels=tuple(tried),
        levels=cells(shown),
        n_levels=len(labels),
    )


def _own_levels(model: Model, name: str) -> tuple[Sequence[str], bool, bool]:
    """A column's fitted levels, if it is a factor as it is; whether they are fixed; and whether pooled."""
    layout = model.layout
    variables = [variable for variable in layout.variables if name in variable.inputs]
    as_it_is = (quote(name), f"factor({quote(name)})")
    own = (each.levels for each in variables if isinstance(each.node, Name) or each.node.text in as_it_is)
    is_fixed = any(term.role == Role.FIXED and name in term.inputs for term in layout.terms)
    calls = (call for each in variables for column, call in factor_calls(each) if column == name)
    return next(own, None) or (), is_fixed, any(call.function == "pool" for call in calls)


def _of_quantity(model: Model, name: str) -> Domain:
    known = model.blueprint.learned.inputs[name]
    low, high, mean, sd = (number or 0.0 for number in (known.low, known.high, known.mean, known.sd))
    if known.type == "number" and isclose(sd**2, (mean - low) * (high - mean)):  # only two values do that
        return _of_two(name, known, plain_number(low), plain_number(high))
    whole = known.type == "date" or (low.is_integer() and high.is_integer() and high - low > 1)
    low, high = model.blueprint.learned.numbers.get(f"clip({quote(name)})", (low, high))
    centre = mean if low <= mean <= high else (low + high) / 2
    start, stop = max(low, centre - _REACH * sd), min(high, centre + _REACH * sd)
    x = np.linspace(start, stop, _POINTS)
    if known.type == "date" or (whole and stop - start >= 4):
        x = np.unique(np.floor(x) if known.type == "date" else x.round())
    draws = known.census.quantiles
    median = draws[len(draws) // 2] if draws else round(centre) if whole else centre
    if len(set(draws)) < 2:
        normal = ndtri((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES)
        draws = tuple((centre + sd * normal).clip(low, high).tolist())

    def cells(numbers: Sequence[float]) -> tuple[Cell, ...]:
        return tuple(label_of(n, "date") if known.type == "date" else plain_number(n) for n in numbers)

    spread = min(sd, max(draws) - min(draws))
    typical = max(floor(median), low) if known.type == "date" else _rounded(median, spread, low, high)
    weights = (1.0,) * len(draws)
    points = tuple(x.tolist())
    return Domain(name, known, cells([float(typical)])[0], cells(points), cells(draws), weights, x=points)


def _rounded(number: float, spread: float, low: float, high: float) -> float:
    """To the first digit that varies, so that it is no row's own, but still in range."""
    coarsest = -floor(log10(min(spread or 1, abs(number) / 2 or 1)))
    candidates = (round(number, digits) for digits in range(coarsest, coarsest + 17))
    return next((each for each in candidates if low <= each <= high), number)


def _of_tests(model: Model, name: str, with_rare: bool) -> Domain:
    """Text that the model only asks questions of: a list, words, or text that it compares."""
    known = model.blueprint.learned.inputs[name]
    tests = [(feed.test, feed.argument) for feed in model.layout.program.feeds if feed.column == name]
    is_list = any(test in ("has", "n_items") for test, _ in tests)
    arguments = [argument for test, argument in tests if test == ("has" if is_list else "has_word")]
    flags = {each: known.census.flags.get(each, 0) for each in arguments}
    flags = {label: share for label, share in flags.items() if share or with_rare}
    if is_list:
        return _of_list(name, known, flags, is_counted=("n_items", "") in tests)
    values = known.census.values
    compared = [text for text in compared_texts(tests) if with_rare or text in values]
    tried = tuple(dict.fromkeys((*compared, *flags, ANY_TEXT)))
    usual = " ".join(word for word, share in flags.items() if share > 0.5)
    typical = next(iter(values), usual or (compared or [ANY_TEXT])[0])
    if flags:
        draws = {" ".join(words) or ANY_TEXT: 1.0 for words in _random_subsets(flags)}
    else:
        draws = dict(islice(values.items(), N_DRAWS)) or dict.fromkeys(tried[:N_DRAWS], 1.0)
    return Domain(name, known, typical, tried, tuple(draws), tuple(draws.values()), labels=tried)


def _of_list(name: str, known: Input, flags: Shares, is_counted: bool) -> Domain:
    """Where the model counts the items, a list is filled to a usual length with common ones."""
    lengths = known.census.quantiles or (0,)
    fillers = [item for item in known.census.items or () if item not in flags]

    def filled(items: list[str], length: float) -> list[str]:
        return [*items, *fillers[: max(int(length) - len(items), 0)]]

    usual = [item for item, share in flags.items() if share > 0.5]
    if is_counted and known.census.items:
        usual = list(known.census.items[: int(lengths[len(lengths) // 2])])
    lists = {"typical list": usual}
    for item in flags:
        if item in usual:
            lists[f"without {item}"] = [other for other in usual if other != item]
        else:
            lists[f"with {item}"] = [*usual, item]
    if is_counted:
        lists["with 5 other items"] = [*usual, *(f"other item {n}" for n in range(5))]
    subsets = enumerate(_random_subsets(flags))
    draws = tuple(_as_cell(filled(items, lengths[n % len(lengths)])) for n, items in subsets)
    tried = tuple(map(_as_cell, lists.values()))
    return Domain(name, known, tried[0], tried, draws, (1.0,) * N_DRAWS, labels=(*lists,), items=(*flags,))


def _random_subsets(shares: Shares) -> Iterator[list[str]]:
    """Each label is in its share of the subsets, and in one at least."""
    random = np.random.default_rng(0)
    ranks = random.permuted(np.tile(np.arange(N_DRAWS), (len(shares), 1)), axis=1)
    for own in ranks.T.tolist():
        yield [label for label, rank in zip(shares, own) if rank <= shares[label] * (N_DRAWS - 1)]


def _as_cell(items: list[str]) -> str:
    return msgspec.json.encode(items).decode()
