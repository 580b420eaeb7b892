"""DADF (arXiv 2605.17863): a learned Box-Cox of the ratio, and one expert, for each duration segment."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from watchtime.correction.auxiliary import Auxiliary
from watchtime.correction.box_cox import box_cox, log_inverse_box_cox
from watchtime.correction.log_ratio import huber_term
from watchtime.correction.method import Method
from watchtime.correction.settings import DadfSettings
from watchtime.features.inputs import Batch
from watchtime.heads import DurationGroups
from watchtime.metrics import mae, xauc
from watchtime.networks.embedder import Embedder
from watchtime.networks.mlp import MLP
from watchtime.training.loop import Schedule
from watchtime.training.predictor import Choices, Setup, early_stopped, weighted_mean

_EXPERT = (32, 16)
_MOMENT_WEIGHT, _AUXILIARY_WEIGHT = 0.05, 0.10
_FIRST_LAMBDA = 0.1
_KEPT_RATIOS, _KEPT_Z, _KEPT_Z_FOR_MOMENTS = (0.001, 100.0), 4.0, 6.0
_FEWEST_ROWS_FOR_MOMENTS = 4


class Dadf(Method):
    """Predicts Z, the Box-Cox of watch time / base, with the expert of the row's duration segment."""

    estimates, judged_by = "near the geometric mean", "mae"
    settings_type = DadfSettings
    starts_over_up_to = 0  # its order peaks early, and the same epochs over more rows overshoot

    start: Tensor

    def __init__(self, setup: Setup, settings: DadfSettings) -> None:
        super().__init__(setup, settings)
        sample, self._transforms = setup.sample, settings.box_cox
        self.segments = setup.fit("segments", DurationGroups(settings.segments), sample["duration"], sample["weight"])
        count = self.segments.count
        self.free_lambdas = nn.Parameter(torch.full((count,), math.atanh(_FIRST_LAMBDA)))
        self.embedder = Embedder(setup.encoder.slots, settings.embedding, setup.width("dense") + count)
        self.trunk = MLP(self.embedder.width, settings.hidden)
        self.auxiliary = Auxiliary(setup, self.trunk.width) if settings.auxiliary else None
        inputs = self.trunk.width + (self.auxiliary.width if self.auxiliary else 0)
        self.experts = nn.ModuleList(MLP(inputs, _EXPERT, 1) for _ in range(count if settings.routing else 1))
        with torch.no_grad():  # an expert that never gets a row then still gives the typical ratio
            z, kept = self._target(sample, self.lambdas[self.segments(sample["duration"])])
            self.register_buffer("start", weighted_mean(z, sample["weight"] * kept))
        self._dropped = 0.0

    @property
    def lambdas(self) -> Tensor:
        """Each segment's lambda, inside [-1, 1]. At 1 the transform only shifts the ratio."""
        return self.free_lambdas.tanh() if self._transforms else torch.ones_like(self.free_lambdas)

    def schedule(self, rows: int) -> Schedule:
        # The paper's batch, as far as the rows allow. Short epochs also let early stopping find the narrow peak.
        return early_stopped(rows, batch_size=min(max(rows // 32, 32), 2048))

    def loss(self, batch: Batch) -> Tensor:
        predicted, segment, logits = self._predict(batch)
        lam = self.lambdas[segment]
        z, kept = self._target(batch, lam)
        weight = batch["weight"] * kept
        multiplier = log_inverse_box_cox(predicted, lam).clamp(*map(math.log, self.clip)).exp()
        loss = weighted_mean((predicted - z).square(), weight) + huber_term(multiplier, batch, self.scale, weight)
        if self._transforms:
            member = F.one_hot(segment, self.segments.count) * (z.detach().abs() <= _KEPT_Z_FOR_MOMENTS)[:, None]
            loss = loss + _MOMENT_WEIGHT * moment_penalty(z, member * batch["weight"][:, None])
        if self.auxiliary and logits is not None:
            loss = loss + _AUXILIARY_WEIGHT * self.auxiliary.loss(logits, batch)
        return loss

    def multiplier(self, batch: Batch) -> Tensor:
        predicted, segment, _ = self._predict(batch)
        return log_inverse_box_cox(predicted, self.lambdas[segment]).exp()

    def tuning_loss(self, tune: Batch) -> float:
        """The paper's two metrics, each by its relative change. XAUC alone is too noisy on small logs."""
        rows = tune["seconds"].numpy(), self.corrected(tune), tune["weight"].numpy()
        order = xauc(*rows)
        return mae(*rows) / (order if order > 0 else 0.5)

    @torch.no_grad()
    def settle(self, choices: Choices, sample: Batch) -> None:
        _, kept = self._target(sample, self.lambdas[self.segments(sample["duration"])])
        self._dropped = 1 - float(kept.float().mean())

    def details(self) -> dict[str, dict[str, float]]:
        bounds = pairwise([0.0, *self.segments.edges, math.inf])
        names = [f"over {low:.5g} s" if high == math.inf else f"{low:.5g} to {high:.5g} s" for low, high in bounds]
        return {
            "Box-Cox lambda by duration": dict(zip(["unknown", *names], self.lambdas.tolist(), strict=True)),
            "DADF's sample filter": {"share of training rows left out of the loss": self._dropped},
        }

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | None]:
        segment, logits = self.segments(batch["duration"]), None
        one_hot = (segment[:, None] == torch.arange(self.segments.count, device=segment.device)).float()
        hidden = self.trunk(self.embedder(batch, batch["dense"], one_hot))
        if self.auxiliary:
            fused, logits = self.auxiliary(batch, hidden)
            hidden = torch.cat([hidden, fused], 1)
        if len(self.experts) == 1:
            return self.start + self.experts[0](hidden)[:, 0], segment, logits
        z = torch.zeros_like(batch["base"])
        for index, expert in enumerate(self.experts):
            rows = (segment == index).nonzero()[:, 0]
            z = z.scatter(0, rows, expert(hidden.index_select(0, rows))[:, 0])
        return self.start + z, segment, logits

    def _target(self, batch: Batch, lam: Tensor) -> tuple[Tensor, Tensor]:
        """Z, and which rows the published filter keeps. It drops every zero-length play."""
        ratio = batch["seconds"] / batch["base"].clamp_min(1e-6)
        z = box_cox(ratio, lam)
        kept = (ratio >= _KEPT_RATIOS[0]) & (ratio <= _KEPT_RATIOS[1])
        return z, kept & (z.detach().abs() <= _KEPT_Z) if self._transforms else kept


def moment_penalty(z: Tensor, member: Tensor) -> Tensor:
    """How far `z` [N] is from mean 0, variance 1 and skew 0 in each segment that has enough rows, on average.

    `member` [N, segments] holds each row's weight under its segment, and 0 elsewhere.
    """
    shares = member / member.sum(0).clamp_min(1e-12)
    mean = z @ shares
    centred = (z[:, None] - mean) * (member > 0)
    variance = (shares * centred.square()).sum(0)
    skew = (shares * centred**3).sum(0) / (variance + 1e-6) ** 1.5
    penalty = mean.square() + 0.8 * (variance - 1).square() + 0.6 * skew.abs()
    return weighted_mean(penalty, ((member > 0).sum(0) >= _FEWEST_ROWS_FOR_MOMENTS).float())
