"""One day of a model's traffic, checked against the figures that were saved with it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from watchtime.analysis.drift_baseline import (
    FEWEST_ROWS,
    Baseline,
    Feature,
    bins_of,
    comparable,
    error_variance,
    unseen_shares,
)
from watchtime.analysis.drift_features import MISSING, OTHER, Bins, moved_share
from watchtime.analysis.drift_scores import Statistic
from watchtime.analysis.evaluation import Evaluation
from watchtime.analysis.measures import MEASURES, Change
from watchtime.analysis.panel import Panel, changes, order_change
from watchtime.analysis.results import Number, Result
from watchtime.analysis.scored import ScoredRows
from watchtime.logs.spec import Spec
from watchtime.scoring.graph import Arrays

_DEVIATIONS = 4.0  # a month of daily checks makes hundreds of comparisons, and none should fail by chance
_HARMLESS: dict[Statistic, float] = {"level": 0.04, "scatter": 0.1, "imprint": 0.4}
"""Departures too small to wake anyone for, however many rows show them."""
_HARMLESS_TOTAL, _HARMLESS_LOSS = 0.2, 0.005
_MORE_CLIPPED = _MORE_UNCHANGED = 0.1
_MORE_MISSING, _MORE_UNKNOWN, _LARGE_DRIFT = 0.25, 0.5, 0.5


class Check(Result):
    """A figure, what it was at fitting, and the limits beyond which it is an alarm."""

    value: float
    usual: float
    low: Number = None
    high: Number = None

    @classmethod
    def around(cls, value: float, usual: float, harmless: float, variance: float) -> Self:
        """A figure that may stray either way, by what is harmless and by what chance explains."""
        reach = math.hypot(harmless, _DEVIATIONS * math.sqrt(variance))
        return cls(value=value, usual=usual, low=usual - reach, high=usual + reach)

    @classmethod
    def of_share(cls, value: float, usual: float, rise: float, rows: int) -> Self:
        """A share of rows that may take over `rise` of the rest."""
        limit = usual + rise * (1 - usual)
        return cls(value=value, usual=usual, high=limit + _DEVIATIONS * math.sqrt(limit * (1 - limit) / rows))

    @property
    def fails(self) -> bool:
        """Whether the figure is beyond a limit."""
        return (self.low is not None and self.value < self.low) or (self.high is not None and self.value > self.high)


class FeatureDrift(Result):
    """Shares of rows: that changed bins, that lack a value, and whose number is outside the range at fitting."""

    drift: Check
    missing: Check
    out_of_range: Check | None


class Accuracy(Result):
    """The model against the base, or a trained head against the best constant, on a day's labelled rows."""

    rows: int
    gain: Change
    lost: bool
    total_ratio: Check | None


class Day(Result):
    """A day's figures. `scores` holds the statistics of `ScoreModel.measure`, where there are rows for them."""

    day: str
    rows: int
    judged_rows: int
    partial: bool
    mean_score: Number
    """In seconds: the base's, or a trained head's own."""
    scores: dict[Statistic, Check]
    corrected_level: Number
    """The level that scores would show on this day if they were already corrected."""
    clipped: Check | None
    unchanged: Check | None
    unseen: dict[str, Check]
    features: dict[str, FeatureDrift]
    accuracy: Accuracy | None


@dataclass(frozen=True)
class Checker:
    """Checks days against a model's baseline, and against its evaluation at fitting."""

    spec: Spec
    baseline: Baseline
    at_fit: Evaluation

    def day(self, name: str, rows: int, whole: bool, frame: pl.DataFrame, outputs: Arrays, scored: ScoredRows) -> Day:
        """Check `frame`, drawn from a day's `rows`. `scored.actual` is NaN where a row has no label."""
        baseline, corrects = self.baseline, scored.base is not None
        bins = bins_of(self.spec, [feature.binning for feature in baseline.features], frame)
        score = scored.predicted if scored.base is None else scored.base
        scores, corrected_level = self._scores(frame, bins, whole)

        def rate(flag: str, usual: float, rise: float) -> Check | None:
            return Check.of_share(float(outputs[flag].mean()), usual, rise, frame.height) if corrects else None

        return Day(
            day=name,
            rows=rows,
            judged_rows=frame.height,
            partial=not whole,
            mean_score=float(score[known].mean()) if (known := np.isfinite(score)).any() else None,
            scores=scores,
            corrected_level=corrected_level,
            clipped=rate("clipped", baseline.clipped, _MORE_CLIPPED),
            unchanged=rate("unchanged", baseline.unchanged, _MORE_UNCHANGED),
            unseen={
                column: Check.of_share(share, baseline.unseen[column], _MORE_UNKNOWN, frame.height)
                for column, share in unseen_shares(list(baseline.unseen), outputs).items()
            },
            features={
                feature.binning.column.name: _feature_drift(feature, each, whole)
                for feature, each in zip(baseline.features, bins, strict=True)
            },
            accuracy=self._accuracy(scored),
        )

    def _scores(self, frame: pl.DataFrame, bins: Bins, whole: bool) -> tuple[dict[Statistic, Check], float | None]:
        if (saved := self.baseline.scores) is None:
            return {}, None
        rows, _ = comparable(self.spec, [each.binning for each in self.baseline.features], saved.item, frame, bins)
        if len(rows) < FEWEST_ROWS // 2:
            return {}, None
        checks = {}
        for name, found in saved.model.measure(rows).items():
            if usual := saved.usual.get(name):
                variance = usual.variance(found, "day" if whole else "hours")
                checks[name] = Check.around(found.value - usual.value, 0.0, _HARMLESS[name], variance)
        if "imprint" in checks:  # only towards 1 does it mean anything
            checks["imprint"] = checks["imprint"].model_copy(update={"low": None})
        return checks, saved.model.corrected_level(rows)

    def _accuracy(self, scored: ScoredRows) -> Accuracy | None:
        weight = np.ones(len(scored.actual)) if scored.weight is None else scored.weight
        usable = np.isfinite(scored.actual + scored.predicted + weight) & (scored.actual >= 0) & (weight > 0)
        if usable.sum() < FEWEST_ROWS // 2:
            return None
        actual, predicted, fit = scored.actual[usable], scored.predicted[usable], self.at_fit
        user, request = (None if codes is None else codes[usable] for codes in (scored.user, scored.request))
        panel = Panel(ScoredRows(actual, predicted, user=user, request=request, weight=weight[usable]))
        reference = np.full(len(actual), fit.constant) if scored.base is None else scored.base[usable]
        before, after = panel.sort("base", reference), panel.sort("predicted", predicted)
        if fit.judged_by == "order":
            gain = order_change(changes(panel.measure(before), panel.measure(after)))
        else:
            measure = panel.judge.mae if fit.judged_by == "mae" else panel.judge.tweedie_deviance
            gain = Change.between(fit.judged_by, measure(before), measure(after))

        total, usual, check = panel.judge.total_ratio(after), fit.metrics[fit.subject]["total_ratio"], None
        if usual is not None and math.isfinite(total.value):
            # The figure at fitting has an error too, which shrinks with its rows as this one's does.
            variance = error_variance(total) * (1 + len(actual) / fit.rows)
            check = Check.around(total.value, usual, _HARMLESS_TOTAL * usual, variance)
        return Accuracy(rows=len(actual), gain=gain, lost=_is_loss(gain), total_ratio=check)


def _is_loss(gain: Change) -> bool:
    if gain.value is None or gain.high is None or gain.before is None:
        return False
    error = (gain.high - gain.value) / 1.96
    return -MEASURES[gain.metric].better * gain.value > math.hypot(_HARMLESS_LOSS * gain.before, _DEVIATIONS * error)


def _feature_drift(feature: Feature, bins: Bins, whole: bool) -> FeatureDrift:
    shares, usual, largest = feature.binning.shares(bins), feature.shares, feature.largest_drift
    # The mix of a few hours is unlike a day's, and a short fit window cannot say how much days differ.
    limit = max(_LARGE_DRIFT, 2 * largest) if whole and largest is not None else None
    outside = Check.of_share(shares[OTHER], usual[OTHER], _MORE_UNKNOWN, len(bins))
    return FeatureDrift(
        drift=Check(value=moved_share(usual, shares), usual=largest or 0.0, high=limit),
        missing=Check.of_share(shares[MISSING], usual[MISSING], _MORE_MISSING, len(bins)),
        out_of_range=None if feature.binning.column.is_category else outside,
    )
