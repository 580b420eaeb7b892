"""Our own head: at each of a ladder of times, does the viewer go on watching?"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from watchtime.heads import options
from watchtime.heads.base import DistributionHead
from watchtime.heads.bins import Binned, Bins, quantile_edges, shares_beyond
from watchtime.heads.edges import Floats
from watchtime.heads.labels import Labels

# Zones of edge / duration. Every cut is a whole number of twentieths, so a division finds the zone with no search.
_ZONE_CUTS = (0.5, 0.8, 1.0, 1.15, 1.4, 2.0, 3.0)
_TICKS = 20
_LAST_TICK = _ZONE_CUTS[-1] * _TICKS
_ZONES = len(_ZONE_CUTS) + 2  # the last is for an unknown duration
# Above 1, edges are denser in the tail, which holds few rows and much of the time.
_TAIL_POWER = 1.6


class Hazard(DistributionHead):
    """One logit per edge: go on watching past it, given that the viewer got there.

    Survival is the running product, so it never rises. Viewers leave when the video ends, so the network also
    gives one term for each zone of edge / duration, which is added to the logits of the edges in that zone.
    The loss is the squared error of the survival curve plus `likelihood_weight` x the negative log-likelihood.

    Args:
        bins: At most this many bins, at label quantiles.
        likelihood_weight: The weight of the likelihood beside the squared error.
        duration_terms: Whether to add the zones' terms.
    """

    edge_weights: Tensor
    edge_ticks: Tensor
    zone_of_tick: Tensor

    def __init__(self, *, bins: int = 40, likelihood_weight: float = 0.3, duration_terms: bool = True) -> None:
        super().__init__("edge_weights", "edge_ticks", "zone_of_tick")
        self.max_bins = options.whole("bins", bins, 2)
        self.likelihood_weight = options.non_negative("likelihood_weight", likelihood_weight)
        self.duration_terms = options.flag("duration_terms", duration_terms)
        self.bins = Bins()

    def _fit(self, labels: Labels) -> Floats:
        shares = self.bins.fit(labels, quantile_edges(labels, self.max_bins, lambda u: 1 - (1 - u) ** _TAIL_POWER))
        zones = np.searchsorted(np.round(np.multiply(_ZONE_CUTS, _TICKS)), np.arange(_LAST_TICK + 1), "right")
        self._store(
            # An error in the curve costs the mean the gap between the bins on either side of the edge.
            edge_weights=np.sqrt(np.diff(self.bins.values[0].cpu().numpy()) / labels.scale),
            edge_ticks=self.bins.edges[0].cpu().numpy() * _TICKS,
            zone_of_tick=np.eye(_ZONES)[:, np.append(zones, _ZONES - 1)],
        )
        return np.append(np.log(shares_beyond(shares) / shares[:-1]), np.zeros(_ZONES if self.duration_terms else 0))

    def _logits(self, z: Tensor, duration: Tensor) -> Tensor:
        if not self.duration_terms:
            return z
        known = duration[:, None] > 0
        # An unknown duration puts every edge on tick 0, and then moves it past the last tick.
        ticks = (self.edge_ticks / torch.where(known, duration[:, None], -1.0)).clamp(0.0, _LAST_TICK)
        ticks = ticks + torch.where(known, 0.0, _LAST_TICK + 1)
        return z[:, :-_ZONES] + (z[:, -_ZONES:] @ self.zone_of_tick).gather(1, ticks.long())

    def _row_loss(self, z: Tensor, seconds: Tensor, duration: Tensor) -> Tensor:
        logits = self._logits(z, duration)
        log_survival = F.logsigmoid(logits).cumsum(1)
        passed = self.bins.passed(seconds)
        squared_error = F.mse_loss(log_survival.exp(), passed, reduction="none") @ self.edge_weights
        # Leaving at an edge is as likely as passing it, divided by the odds of passing it.
        own_bin = passed.sum(1, keepdim=True).long()
        edge = own_bin.clamp_max(logits.shape[1] - 1)
        log_likelihood = log_survival.gather(1, edge) - logits.gather(1, edge) * (own_bin == edge)
        return squared_error - self.likelihood_weight * log_likelihood[:, 0]

    def _distribution(self, z: Tensor, duration: Tensor) -> Binned:
        # Spelled out, because ONNX Runtime's softplus is several times slower and its logsigmoid loses the tails.
        odds_of_leaving = (-self._logits(z, duration)).clamp(-80.0, 80.0).exp()
        return Binned(torch.exp(-(1 + odds_of_leaving).log().cumsum(1)), self.bins)
