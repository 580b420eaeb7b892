"""Functions that ONNX lacks, written with operators that it has and accurate far into their tails."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from watchtime.heads.edges import Floats

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

# Coefficients, highest power first. The Chebyshev fit to erfc has a relative error below 1.2e-7 everywhere.
_ERFC = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)
# Odeh and Evans's fit to the normal quantile is within 1.5e-8 for tails down to 1e-20.
_QUANTILE_ABOVE = (-0.453642210148e-4, -0.0204231210245, -0.342242088547, -1.0, -0.322232431088)
_QUANTILE_BELOW = (0.38560700634e-2, 0.103537752850, 0.531103462366, 0.588581570495, 0.0993484626060)


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def normal_cdf(x: Tensor) -> Tensor:
    return (0.5 + 0.5 * torch.erf(x / math.sqrt(2))).clamp(0.0, 1.0)


def normal_log_cdf(x: Tensor) -> Tensor:
    size = x.abs() / math.sqrt(2)
    t = 1 / (1 + size / 2)
    log_tail = (t / 2).log() - size * size + _polynomial(t, _ERFC)
    return torch.where(x < 0, log_tail, (-log_tail.exp()).log1p())


def normal_quantile_of_log(log_level: Tensor) -> Tensor:
    """The standard normal quantile at exp(`log_level`). Finite at levels 0 and 1 too."""
    level = log_level.exp()
    lower = level < 0.5
    log_tail = torch.where(lower, log_level, (1 - level).clamp(1e-30, 1.0).log())
    t = (-2 * log_tail.clamp(-1e4, 0.0)).sqrt()
    size = t + _polynomial(t, _QUANTILE_ABOVE) / _polynomial(t, _QUANTILE_BELOW)
    return torch.where(lower, -size, size)


def inverse_softplus(values: ArrayLike) -> Floats:
    positive = np.asarray(values, np.float64)
    return np.asarray(positive + np.log(-np.expm1(-positive)))
