"""Random small selection problems, and least squares on their subsets by plain NumPy."""

from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations

import numpy as np
import pandas as pd


@dataclass(eq=False)
class Problem:
    data: pd.DataFrame
    terms: list[str]
    intercept: bool
    weights: str | None

    @property
    def formula(self):
        return "y ~ " + " + ".join(["1" if self.intercept else "0", *self.terms])

    def matrix(self, terms):
        """Every factor has all its dummies, so the span owes nothing to a choice of contrasts."""
        blocks = [np.ones((len(self.data), int(self.intercept)))]
        for term in terms:
            parts = [pd.get_dummies(self.data[[name]]).to_numpy(float) for name in term.split(":")]
            blocks.append(reduce(lambda a, b: np.einsum("ni,nj->nij", a, b).reshape(len(a), -1), parts))
        return np.hstack(blocks)

    def __post_init__(self):
        self.fit = cache(self._fit)
        self._blocks = {term: self.matrix([term]) for term in self.terms}
        self._scale = np.sqrt(self.data[self.weights].to_numpy()) if self.weights else np.ones(len(self.data))
        self._y = self.data.y.to_numpy() * self._scale

    def _fit(self, terms):
        """The size, RSS and leave-one-out error of a frozenset of terms."""
        x = (
            np.hstack([self.matrix([]), *(self._blocks[term] for term in sorted(terms))])
            * self._scale[:, None]
        )
        u, singular, _ = np.linalg.svd(x / np.maximum(np.linalg.norm(x, axis=0), 1e-300), full_matrices=False)
        q = u[:, singular > 1e-10]
        residuals, spare = self._y - q @ (q.T @ self._y), 1 - (q * q).sum(axis=1)
        cv = np.mean((residuals / spare) ** 2) if spare.min() > 1e-9 else np.inf
        return q.shape[1] - self.intercept, residuals @ residuals, cv

    def margins(self, term):
        return {other for other in self.terms if set(other.split(":")) < set(term.split(":"))}

    def removable(self, terms, keep):
        return [
            t
            for t in self.terms
            if t in terms and t not in keep and not any(t in self.margins(u) for u in terms)
        ]

    def subsets(self, keep, max_size):
        """Those with their margins and the kept terms, from which no term could go without loss of rank."""
        for count in range(len(self.terms) + 1):
            for terms in map(frozenset, combinations(self.terms, count)):
                if keep <= terms and all(self.margins(term) <= terms for term in terms):
                    size = self.fit(terms)[0]
                    if size <= max_size and all(
                        self.fit(terms - {t})[0] < size for t in self.removable(terms, keep)
                    ):
                        yield terms

    def score(self, terms, criterion):
        size, rss, cv = self.fit(terms)
        n, p = len(self.data), size + self.intercept
        if criterion == "cp":
            full_size, full_rss, _ = self.fit(frozenset(self.terms))
            return rss / full_rss * (n - full_size - self.intercept) - n + 2 * p
        if criterion == "adj_r2":
            return rss / (n - p) / self.fit(frozenset())[1] * (n - self.intercept) - 1
        return cv if criterion == "cv" else n * np.log(rss / n) + p * (2 if criterion == "aic" else np.log(n))


def random_problem(rng, n_terms):
    """Correlated numbers, some duplicate, dependent or nearly so; factors, some nested; and interactions."""
    n = int(rng.integers(45, 90))
    columns, common = {}, rng.normal(size=n) * rng.uniform(0, 2)
    numbers, factors = [], []
    n_interactions = int(rng.integers(0, 3))
    for index in range(n_terms - n_interactions):
        kind, name = (
            rng.choice(["plain", "factor", "copy", "sum", "near"], p=[0.55, 0.24, 0.07, 0.07, 0.07]),
            f"v{index}",
        )
        if kind == "factor" and len(factors) < 3:
            codes = rng.integers(0, rng.integers(2, 6), n)
            if factors and rng.random() < 0.2:
                codes = pd.factorize(columns[factors[-1]])[0] % 2
            columns[name] = np.array(list("abcde"))[codes]
            factors.append(name)
            continue
        values = (rng.normal(size=n) + common * rng.choice([-1, 1])) * 10 ** rng.uniform(-2, 3)
        if len(numbers) > 1 and kind in ("copy", "sum", "near"):
            a, b = (
                columns[other] / columns[other].std() for other in rng.choice(numbers[:3], 2, replace=False)
            )
            noise = rng.normal(size=n) * 10 ** rng.uniform(-5.5, -2)
            values = {"copy": 2 * a, "sum": a - b, "near": a + noise}[kind]
        columns[name] = values
        numbers.append(name)
    data = pd.DataFrame(columns)
    pairs = list(combinations(columns, 2))
    interactions = [":".join(pairs[i]) for i in sorted(rng.choice(len(pairs), n_interactions, replace=False))]
    x = pd.get_dummies(data).to_numpy(float)
    slopes = rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.6)
    data["y"] = x / np.maximum(x.std(axis=0), 1e-9) @ slopes + rng.normal(size=n) * rng.uniform(0.3, 3) + 3
    data["w"] = rng.uniform(0.2, 3, n)
    return Problem(data, [*columns, *interactions], rng.random() < 0.8, "w" if rng.random() < 0.3 else None)


def random_limits(rng, problem):
    """Terms to keep, the same with their margins, and a largest size that they fit in."""
    keep = [term for term in problem.terms if rng.random() < 0.07]
    closed = frozenset(keep).union(*map(problem.margins, keep))
    return keep, closed, problem.fit(closed)[0] + int(rng.integers(1, 9)) if rng.random() < 0.4 else None


def correlated(seed, n, p, k):
    """p normal columns with correlation 0.5^|i-j|, of which k have slope 1."""
    rng, lags = np.random.default_rng(seed), np.arange(p)
    x = rng.standard_normal((n, p)) @ np.linalg.cholesky(0.5 ** abs(lags[:, None] - lags)).T
    y = x[:, rng.choice(p, k, replace=False)].sum(axis=1) + 5 * rng.standard_normal(n)
    return pd.DataFrame(np.column_stack([x, y]), columns=[*(f"x{j}" for j in lags), "y"])
