"""Metrics of how close the predicted seconds are."""

import math

import numpy as np
from numpy.typing import ArrayLike

from watchtime.errors import InputError
from watchtime.metrics.inputs import Floats, checked
from watchtime.metrics.ranks import Sorted

DEVIANCE_FLOOR = 0.01  # seconds; without it one prediction of 0 makes the deviance infinite
CALIBRATION_BINS = 10


def mae(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Mean absolute error. The conditional median minimises it."""
    actual, predicted, weight = checked(actual, predicted, weight)
    return float(np.average(absolute_errors(actual, predicted), weights=weight))


def rmse(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Root mean squared error. The conditional mean minimises it."""
    actual, predicted, weight = checked(actual, predicted, weight)
    return math.sqrt(np.average(squared_errors(actual, predicted), weights=weight))


def tweedie_deviance(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Mean Tweedie deviance of power 1.5, with predictions floored at 0.01 s. The conditional mean minimises it."""
    actual, predicted, weight = checked(actual, predicted, weight)
    return float(np.average(deviances(actual, predicted), weights=weight))


def total_ratio(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Total predicted time over total watched time. NaN if nothing was watched."""
    actual, predicted, weight = checked(actual, predicted, weight)
    return share(np.sum(weight * predicted), np.sum(weight * actual))


def calibration_error(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The gaps between predicted and watched time in each decile of the prediction, as a share of watched time."""
    actual, predicted, weight = checked(actual, predicted, weight)
    return share(np.sum(weight * calibration_gaps(actual, Sorted(predicted), weight)), np.sum(weight * actual))


def absolute_errors(actual: Floats, predicted: Floats) -> Floats:
    """Each row's term of the MAE."""
    return np.abs(predicted - actual)


def squared_errors(actual: Floats, predicted: Floats) -> Floats:
    """Each row's term of the mean squared error."""
    return np.square(predicted - actual)


def deviances(actual: Floats, predicted: Floats) -> Floats:
    """Each row's term of the Tweedie deviance."""
    if actual.min() < 0:
        raise InputError(f"actual holds {actual.min():g}, and deviance needs times of 0 or more. Leave such rows out.")
    root = np.sqrt(np.maximum(predicted, DEVIANCE_FLOOR))
    terms: Floats = 4 * np.square(np.sqrt(actual) - root) / root
    return terms


def calibration_gaps(actual: Floats, predicted: Sorted, weight: Floats) -> Floats:
    """Each row's error, signed so that its decile's errors add up to the size of that decile's gap."""
    decile, error = predicted.bins(CALIBRATION_BINS, weight), predicted.values - actual
    return np.where((np.bincount(decile, weight * error) < 0).take(decile), -error, error)


def share(part: float | np.floating, whole: float | np.floating) -> float:
    """`part / whole`, or NaN where there is no whole."""
    return float(part / whole) if whole else math.nan
