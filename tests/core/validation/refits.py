"""Random tables, and the plain loop that every fast path must equal: fit on some rows, predict the others."""

import numpy as np
import pandas as pd

import olserve_core
from olserve_core.design.splits import Scheme
from olserve_core.validation.validating import ValidationStudy


def listings(seed, n=60):
    """`f` has rare levels, its reference among them, and `f:g` has rare cells."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 4)), columns=["a", "b", "c", "d"]).assign(
        f=random.permutation([*"AzyY", *random.choice(list("pqrs"), n - 4)]),
        g=random.choice(list("uv"), n, p=[0.7, 0.3]),
        host=random.integers(0, n // 3, n),
        day=random.integers(0, 30, n),
        w=random.uniform(0.5, 2, n),
    )
    mean = 3 + 0.3 * data.a + 0.1 * data.b + 0.3 * (data.f == "p") + 0.2 * (data.g == "u")
    return data.assign(y=np.exp(mean + random.normal(0, 0.2, n)))


def training_rows(model, data, **options):
    """Each split's training rows, with their copies, and its test rows."""
    splits = ValidationStudy(model, data, Scheme(**options)).splits
    everything = np.arange(len(data))
    for split in splits.each(range(len(splits))):
        taken = np.delete(everything, split.test) if split.counts is None else everything.repeat(split.counts)
        yield taken, split.test


def refit_and_predict(terms, train, test, weights=None):
    """log(y) on the terms whose cells training has. Gives the values, means, and which rows lost terms."""

    def is_known(term, row):
        factors = [name for name in term.split(":") if name in ("f", "g")]
        return (train[factors] == row[factors]).all(axis=1).any()

    kept = [tuple(term for term in terms if is_known(term, row)) for _, row in test.iterrows()]
    values = np.empty(len(test))
    for own in [*set(kept) - {tuple(terms)}, tuple(terms)]:
        rows = np.array([each == own for each in kept])
        x, new = np.split(_columns(own, pd.concat([train, test[rows]])), [len(train)])
        root = np.sqrt(train[weights].to_numpy()) if weights else np.ones(len(train))
        coefficients = np.linalg.lstsq(x * root[:, None], np.log(train.y) * root, rcond=1e-9)[0]
        values[rows] = np.exp(new @ coefficients)
    means = values * np.average(train.y / np.exp(x @ coefficients), weights=root**2)  # by the last, full fit
    return values, means, np.array([len(each) < len(terms) for each in kept])


def selected_terms(scope, train, method, criterion, **options):
    return olserve_core.select(scope, train, method, criterion, **options).selected.terms


def _columns(terms, data):
    """Redundant indicators of every cell, which leaves estimable predictions as they are."""
    blocks = [np.ones((len(data), 1))]
    for term in terms:
        factors = [name for name in term.split(":") if name in ("f", "g")]
        cells = pd.get_dummies(data[factors].sum(axis=1)).to_numpy(float) if factors else 1
        numbers = data[[name for name in term.split(":") if name not in factors]].prod(axis=1)
        blocks.append(cells * numbers.to_numpy(float)[:, None])
    return np.hstack(blocks)
