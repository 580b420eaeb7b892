"""Scored rows, checked and sorted once, on which any number of predictions are measured."""

from functools import cached_property

import numpy as np

from watchtime.analysis.measures import Change, MeasureName
from watchtime.analysis.results import Result
from watchtime.analysis.scored import Numbers, ScoredRows
from watchtime.metrics.inputs import codes, numbers, weights
from watchtime.metrics.intervals import Estimate
from watchtime.metrics.order import Grouping, Ties
from watchtime.metrics.paired import Judge
from watchtime.metrics.ranks import Sorted

Estimates = dict[MeasureName, Estimate]
Changes = dict[MeasureName, Change]


class GroupsUsed(Result):
    """Of all users or requests, those with at least two different watch times."""

    used: int
    groups: int


class Panel:
    """The labels, weights and groups that all predictions of `rows` share."""

    def __init__(self, rows: ScoredRows, ties: Ties = "exclude") -> None:
        self._ties = ties
        self.actual = numbers("actual", rows.actual)
        self.weight = weights(rows.weight, len(self.actual))
        self.groupings: dict[MeasureName, Grouping] = {}  # the finest first
        if rows.request is not None:
            self.groupings["request_xauc"] = Grouping(codes("request", rows.request, len(self.actual)), self.weight)
        if rows.user is not None:
            self.groupings["user_xauc"] = Grouping(codes("user", rows.user, len(self.actual)), self.weight)
        coarsest = next(reversed(self.groupings.values()), None)
        self.judge = Judge(self.actual, self.weight, coarsest.groups if coarsest else None)
        self.groups_used: dict[MeasureName, GroupsUsed] = {}  # filled in by `measure`
        self._duration = rows.duration

    @property
    def users(self) -> int | None:
        """The number of users, if the rows name them."""
        return self.groupings["user_xauc"].count if "user_xauc" in self.groupings else None

    @cached_property
    def duration(self) -> Numbers:
        """Each row's video duration, NaN where it is unknown."""
        if self._duration is None:
            return np.full(len(self.actual), np.nan)
        return np.where(np.isfinite(self._duration) & (self._duration > 0), self._duration, np.nan)

    def sort(self, name: str, predicted: Numbers) -> Sorted:
        """A prediction of these rows, checked and ready to measure."""
        return Sorted(numbers(name, predicted, len(self.actual)))

    def measure(self, scores: Sorted, same_order_as: Estimates | None = None) -> Estimates:
        """Every metric of one prediction. Order is not counted again if `same_order_as` already holds it."""
        judge = self.judge
        estimates: Estimates = {
            "mae": judge.mae(scores),
            "rmse": judge.rmse(scores),
            "deviance": judge.tweedie_deviance(scores),
            "calibration_error": judge.calibration_error(scores),
            "total_ratio": judge.total_ratio(scores),
        }
        if same_order_as:
            return same_order_as | estimates
        estimates["xauc"] = judge.xauc(scores, self._ties)
        for name, grouping in self.groupings.items():
            estimates[name], used = judge.grouped_xauc(scores, grouping, self._ties)
            self.groups_used[name] = GroupsUsed(used=used, groups=grouping.count)
        return estimates

    def measure_multiple(self, base: Sorted, measured: Estimates, factor: float) -> Estimates:
        """Every metric of `factor` times a base that is already measured."""
        if factor > 0:
            return self.measure(base.scaled(factor), same_order_as=measured)
        return self.measure(self.sort("constant", base.values * factor))


def changes(before: Estimates, after: Estimates) -> Changes:
    """Each metric's paired change."""
    return {name: Change.between(name, before[name], after[name]) for name in after}


def within_groups(changed: Changes) -> list[Change]:
    """The changes of order within requests and within users, where the rows define them."""
    names: tuple[MeasureName, ...] = ("request_xauc", "user_xauc")
    return [changed[name] for name in names if name in changed and changed[name].value is not None]


def order_change(changed: Changes) -> Change:
    """The change that judges order: within requests, else within users, else over all rows."""
    return min(within_groups(changed), key=lambda change: change.low is None, default=changed["xauc"])
