"""What the heads with one output, the log of the mean, have in common."""

import math

import torch
from torch import Tensor

from watchtime.heads.base import Head
from watchtime.heads.labels import Labels


class LogMeanHead(Head):
    """One output, log(mean / scale). A subclass gives the loss."""

    estimates = "mean"

    def _fit(self, labels: Labels) -> list[float]:
        return [math.log(labels.average(labels.seconds) / labels.scale)]

    def _decode(self, z: Tensor, duration: Tensor) -> Tensor:
        return torch.minimum(z[:, 0].exp() * self.scale, self.ceiling)
