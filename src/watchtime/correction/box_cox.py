"""The Box-Cox transform and its inverse, finite and differentiable for every lambda, 0 included."""

import torch
from torch import Tensor

# Nearer to 0 than this, dividing by lambda loses more than the series does.
_NEAR_ZERO = 1e-3
_SMALLEST = 1e-6


def box_cox(ratio: Tensor, lam: Tensor) -> Tensor:
    """(ratio ** lam - 1) / lam, or log(ratio) at lam = 0."""
    log = ratio.clamp_min(_SMALLEST).log()
    tiny = lam.abs() < _NEAR_ZERO
    safe = torch.where(tiny, 1.0, lam)
    return torch.where(tiny, log * (1 + lam * log / 2), torch.expm1(safe * log) / safe)


def log_inverse_box_cox(z: Tensor, lam: Tensor) -> Tensor:
    """The log of the ratio that `z` stands for. Past the transform's range it holds at an extreme value."""
    tiny = lam.abs() < _NEAR_ZERO
    safe = torch.where(tiny, 1.0, lam)
    return torch.where(
        tiny, z * (1 - (lam * z / 2).clamp(-0.5, 0.5)), (1 + safe * z).clamp(_SMALLEST, 1e30).log() / safe
    )
