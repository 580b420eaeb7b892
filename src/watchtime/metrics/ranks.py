"""A column sorted once, for every metric that needs its order."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from watchtime.metrics.inputs import Codes, Floats


class Sorted:
    """Finite `values` [N], the `order` of rows that sorts them, and the values in that order."""

    def __init__(self, values: Floats) -> None:
        from watchtime.metrics import kernels

        # Sorting integers that carry their row number is several times as fast as argsort. The row number displaces
        # a value's last bits, so near-equal values may come out swapped, and a second pass settles those.
        row_mask = (1 << len(values).bit_length()) - 1
        order = np.empty(len(values), np.int64)
        kernels.pack(values.view(np.int64), row_mask, order)
        order.sort()
        order &= row_mask
        ordered = values.take(order)
        if not kernels.settle(ordered, order):
            order = values.argsort()
            ordered = values.take(order)
        self.values, self.ordered = values, ordered
        self.order: Codes = order

    @cached_property
    def ranks(self) -> Codes:
        """For each row, the number of distinct values below its own."""
        from watchtime.metrics import kernels

        ranks = np.empty(len(self.order), np.uint32)
        kernels.dense_ranks(self.ordered, self.order, ranks)
        return ranks

    @property
    def distinct(self) -> int:
        """The number of distinct values."""
        return int(self.ranks[self.order[-1]]) + 1

    def scaled(self, factor: float) -> Self:
        """These values times a positive factor, without sorting again."""
        scaled = copy(self)
        scaled.values, scaled.ordered = self.values * factor, self.ordered * factor
        return scaled

    def bins(self, count: int, weight: Floats) -> Codes:
        """Each row's bin among `count` of about equal weight, lowest first. Ties stay together; a bin may be empty."""
        mass = np.bincount(self.ranks, weight)
        middle = (mass.cumsum() - mass / 2) / mass.sum()
        bin_of_rank: Codes = np.minimum(middle * count, count - 1).astype(np.int64)
        return bin_of_rank.take(self.ranks)
