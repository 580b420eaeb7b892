import math

import numpy as np
import pytest
from sklearn import metrics as reference

from watchtime import metrics
from watchtime.errors import InputError

POINTWISE = [metrics.mae, metrics.rmse, metrics.tweedie_deviance, metrics.total_ratio, metrics.calibration_error]
rng = np.random.default_rng(0)
PREDICTED = rng.lognormal(2, 1, 500)
ACTUAL = (PREDICTED * rng.exponential(size=500)).round()
WEIGHT = rng.integers(0, 4, 500)


def test_errors_equal_those_of_scikit_learn():
    rows, weighted = (ACTUAL, PREDICTED), {"sample_weight": WEIGHT}
    assert metrics.mae(*rows, WEIGHT) == pytest.approx(reference.mean_absolute_error(*rows, **weighted))
    assert metrics.rmse(*rows, WEIGHT) == pytest.approx(reference.root_mean_squared_error(*rows, **weighted))
    deviance = reference.mean_tweedie_deviance(*rows, **weighted, power=1.5)
    assert metrics.tweedie_deviance(*rows, WEIGHT) == pytest.approx(deviance)


def test_deviance_floors_the_prediction():
    assert metrics.tweedie_deviance([4, 4], [0, -3]) == pytest.approx(4 * 1.9**2 / 0.1)


def test_calibration_error_adds_the_gaps_of_the_deciles():
    gaps = (PREDICTED - ACTUAL)[PREDICTED.argsort()].reshape(10, 50).sum(axis=1)
    assert metrics.calibration_error(ACTUAL, PREDICTED) == pytest.approx(np.abs(gaps).sum() / ACTUAL.sum())


def test_a_constant_at_the_mean_is_calibrated():
    assert metrics.calibration_error([1, 1, 1, 1, 46], [10] * 5) == 0
    assert metrics.total_ratio([1, 1, 1, 1, 46], [1] * 5) == 0.1
    assert math.isnan(metrics.total_ratio([0, 0], [1, 1]))


@pytest.mark.parametrize("metric", POINTWISE)
def test_weights_repeat_rows(metric):
    assert metric(ACTUAL, PREDICTED, WEIGHT) == pytest.approx(metric(ACTUAL.repeat(WEIGHT), PREDICTED.repeat(WEIGHT)))


@pytest.mark.parametrize("metric", [*POINTWISE, metrics.xauc])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, math.nan], [1, 2]), "actual is missing or infinite in 1 of 2 rows, first at position 1"),
        (([1, 2], [None, 2]), "predicted is missing"),
        (([1, 2], [1]), "predicted has 1 rows and actual has 2"),
        (([1, 2], [[1], [2]]), r"shape \(2, 1\)"),
        (([], []), "empty"),
        ((["a", "b"], [1, 2]), "must hold numbers"),
        (([1, 2], [1, 2], [1, -1]), "0 or more"),
        (([1, 2], [1, 2], [0, 0]), "positive weight"),
    ],
)
def test_bad_input_is_named(metric, arguments, message):
    with pytest.raises(InputError, match=message):
        metric(*arguments)
