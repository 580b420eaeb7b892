"""Weighted quantiles, equal-frequency edges, and finding a value's bin.

Bins are closed on the right everywhere: a value on an edge belongs to the bin below it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Floats = NDArray[np.float64]


def quantiles(values: Floats, levels: ArrayLike, weight: Floats | None = None) -> Floats:
    """Quantiles that are always among the values, so that a weight of 2 equals a repeated row."""
    return np.asarray(np.quantile(values, np.asarray(levels), weights=weight, method="inverted_cdf"), np.float64)


def midpoints(count: int) -> Floats:
    """The levels at the middle of `count` equal slices of (0, 1)."""
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def occupied_edges(values: Floats, edges: ArrayLike) -> Floats:
    """Those of `edges` that leave no bin empty, strictly rising and exact in float32."""
    rising = np.unique(np.asarray(edges, np.float32)).astype(np.float64)
    occupied = np.flatnonzero(np.bincount(np.searchsorted(rising, values.astype(np.float32))))
    return rising[occupied[:-1]]


def equal_frequency_edges(values: Floats, bins: int, weight: Floats | None = None) -> Floats:
    """At most `bins - 1` inner edges: fewer where values tie."""
    return occupied_edges(values, quantiles(values, np.arange(1, bins) / bins, weight))


def bin_index(values: Tensor, edges: Tensor) -> Tensor:
    """How many of `edges` [..., E] lie below each of `values` [...]. NaN gives 0.

    Comparing and summing exports to ONNX, where it gives the same answer to the last bit.
    """
    # The axis is counted from the front because ONNX Runtime ignores a negative one on empty input.
    # It also sums floats several times faster than integers.
    return (values.unsqueeze(-1) > edges).float().sum(values.dim()).long()
