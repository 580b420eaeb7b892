"""95% intervals that treat users, not rows, as the independent draws.

To first order, a metric's sampling error is a sum of one term per user: that user's influence. The spread of those
terms gives the standard error. Two predictions are judged on the same users, so their influences subtract.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from watchtime.metrics.inputs import Codes, Floats
from watchtime.metrics.pointwise import share

MIN_CLUSTERS = 20
MIN_EFFECTIVE_CLUSTERS = 5


class Interval(NamedTuple):
    """A value and its 95% interval. The ends are NaN when there are too few users to tell."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A value, each cluster's `influence` on it [C], and each cluster's `mass` in it [C]."""

    value: float
    influence: Floats
    mass: Floats

    def __sub__(self, other: Self) -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence, self.mass)

    def __truediv__(self, other: Self) -> "Estimate":
        ratio = share(self.value, other.value)
        return Estimate(ratio, (self.influence - ratio * other.influence) * share(1, other.value), self.mass)

    def root(self) -> "Estimate":
        """The estimate of this one's square root."""
        value = math.sqrt(self.value)
        return Estimate(value, self.influence / (2 * value or 1), self.mass)

    def interval(self) -> Interval:
        """Student's interval. A few heavy users lower its degrees of freedom, since they count for many."""
        effective = share(self.mass.sum() ** 2, np.square(self.mass).sum())
        if np.count_nonzero(self.mass) < MIN_CLUSTERS or effective < MIN_EFFECTIVE_CLUSTERS:
            return Interval(self.value, math.nan, math.nan)
        error = math.sqrt(np.square(self.influence).sum() * effective / (effective - 1))
        reach = _student_quantile(effective - 1) * error
        return Interval(self.value, self.value - reach, self.value + reach)


class Clusters:
    """Rows with their `weight` [N], and the `codes` [N] of the users whose rows vary together. None: each row alone."""

    def __init__(self, codes: Codes | None, weight: Floats) -> None:
        self.codes = np.arange(len(weight)) if codes is None else codes
        self.weight = weight
        self.mass = np.bincount(self.codes, weight).astype(np.float64, copy=False)

    def sums(self, values: Floats) -> Floats:
        """Each cluster's weighted sum of `values` [N]."""
        return np.bincount(self.codes, self.weight * values).astype(np.float64, copy=False)

    def mean(self, values: Floats) -> Estimate:
        """The weighted mean of `values` [N]."""
        return mean_of(self.sums(values), self.mass)


def mean_of(sums: Floats, mass: Floats) -> Estimate:
    """The mean of rows whose clusters have these weighted `sums` [C] and total weights [C]."""
    value = share(sums.sum(), mass.sum())
    return Estimate(value, (sums - value * mass) * share(1, mass.sum()), mass)


def _student_quantile(freedom: float) -> float:
    """The 97.5% point of Student's t, by its Cornish-Fisher series: within 0.1% from 4 degrees of freedom up."""
    return 1.959964 + (2.372272 + (2.822499 + (2.555850 + 1.589534 / freedom) / freedom) / freedom) / freedom
