"""The checked training labels that a head is fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from watchtime.errors import InputError
from watchtime.heads.edges import Floats, quantiles

Column = Tensor | ArrayLike


def as_floats(name: str, column: Column, rows: int | None = None) -> Floats:
    """One number per row, rounded to float32 as it will be when the head runs."""
    if isinstance(column, Tensor):
        column = column.detach().cpu().float().numpy()
    try:
        values = np.asarray(column, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    if values.ndim != 1 or rows not in (None, len(values)):
        raise InputError(f"{name} must have shape [{rows or 'N'}], one value per row, not {list(values.shape)}.")
    return values.astype(np.float64)


def as_amounts(name: str, column: Column, rows: int | None = None) -> Floats:
    """The same, for a column that must be finite and not negative."""
    values = as_floats(name, column, rows)
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise InputError(
            f"{name} is negative, missing or infinite in {len(bad):,} of {len(values):,} rows "
            f"(row {bad[0]} holds {values[bad[0]]:g}). Leave those rows out."
        )
    return np.abs(values)  # turns -0.0 into 0.0


@dataclass(frozen=True)
class Labels:
    """Watch times [N], durations [N] (0 where unknown) and positive weights [N]."""

    seconds: Floats
    duration: Floats
    weight: Floats

    @classmethod
    def check(cls, seconds: Column, duration: Column | None, weight: Column | None) -> Self:
        watched = as_amounts("seconds", seconds)
        rows = len(watched)
        lengths = np.zeros(rows) if duration is None else as_floats("duration", duration, rows)
        weights = np.ones(rows) if weight is None else as_amounts("weight", weight, rows)
        labels = cls(watched, np.where(lengths > 0, lengths, 0.0), weights).where(weights > 0)
        if not labels.seconds.any():
            raise InputError(f"None of the {rows:,} rows has both a watch time and a weight above 0: nothing to fit.")
        return labels

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return type(self)(self.seconds[keep], self.duration[keep], self.weight[keep])

    def distinct(self) -> Self:
        """Each watch time once, in rising order, with its total weight and no duration."""
        seconds, which = np.unique(self.seconds, return_inverse=True)
        return type(self)(seconds, np.zeros_like(seconds), np.bincount(which, self.weight).astype(np.float64))

    def average(self, values: ArrayLike) -> float:
        return float(np.average(np.asarray(values), weights=self.weight))

    def quantiles(self, levels: ArrayLike) -> Floats:
        return quantiles(self.seconds, levels, self.weight)

    @cached_property
    def played(self) -> Self:
        """The rows with a watch time above zero."""
        return self.where(self.seconds > 0)

    @cached_property
    def scale(self) -> float:
        """The unit in which losses measure time: the mean, with the longest 1% of plays capped."""
        return self.average(np.minimum(self.seconds, self.played.quantiles(0.99)))
