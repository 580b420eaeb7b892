"""Any head on an MLP or DCN-v2, with optional auxiliary heads for the declared outcomes."""

import inspect
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from watchtime.errors import InputError, suggest
from watchtime.features.inputs import Batch
from watchtime.heads import HEADS, WLR, DistributionHead, Head
from watchtime.logs.spec import SECONDS_IN, Options, Spec
from watchtime.networks.dcn import DCNv2
from watchtime.networks.embedder import Embedder
from watchtime.networks.mlp import MLP, quiet_linear
from watchtime.training.feed import in_chunks
from watchtime.training.loop import Schedule
from watchtime.training.predictor import Predictor, Setup, early_stopped, forecast, outcome_loss, present

_DENSE = ("dense", "side", "statistics")
_AUXILIARY_WEIGHT = 0.1


class HeadSettings(Options):
    """The network under a head, and what is read from it."""

    network: Literal["mlp", "dcn"] = "mlp"
    hidden: tuple[PositiveInt, ...] = (256, 128, 64)
    embedding: PositiveInt = 16
    auxiliary: bool = False
    """Also train a head for each of the spec's outcomes."""
    statistics: bool = False
    """Give the network per-id statistics in place of id embeddings."""
    decode: Literal["own", "mean", "median"] = "own"
    """The method's own decode, or for a head with a distribution its mean or median."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the head, such as {"bins": 30}."""


def make_head(name: str, settings: HeadSettings, spec: Spec) -> Head:
    """An unfitted head, after checking that it can do what the settings ask."""
    if name not in HEADS:
        raise InputError(f"There is no head {name!r}. {suggest(name, HEADS)}")
    known = inspect.signature(HEADS[name]).parameters
    if unknown := [option for option in settings.options if option not in known]:
        hint = suggest(unknown[0], known) if known else "It takes none."
        raise InputError(f"The head {name} has no option {unknown[0]!r}. {hint}")
    head = HEADS[name](**settings.options)
    if settings.decode != "own" and not isinstance(head, DistributionHead):
        raise InputError(f"The head {name} has no distribution to read a {settings.decode} from. Leave decode out.")
    if (settings.auxiliary or _needs_clicks(head)) and not spec.outcomes:
        raise InputError("These settings need `outcomes` in the spec. For WLR's click form, list the click first.")
    return head


class HeadModel(Predictor):
    """Outputs "predicted" in the label's unit, "hidden", "logits", and what else the head and settings allow."""

    def __init__(self, setup: Setup, name: str, settings: HeadSettings, spec: Spec) -> None:
        super().__init__()
        labels = present(setup.sample, "seconds", "duration", "weight")
        self.head = setup.fit("head", make_head(name, settings, spec), *labels)
        self.embedder = Embedder(setup.encoder.slots, settings.embedding, setup.width(*_DENSE))
        self.network = (DCNv2 if settings.network == "dcn" else MLP)(self.embedder.width, settings.hidden)
        self.output = quiet_linear(self.network.width, self.head.width)
        self.outcomes = quiet_linear(self.network.width, len(spec.outcomes)) if settings.auxiliary else None
        self._decode, self._spec = settings.decode, spec
        self.estimates = self.head.estimates if settings.decode == "own" else settings.decode
        self.judged_by = "deviance" if self.estimates.startswith("mean") else "mae"

    @property
    def forecasts(self) -> bool:
        return isinstance(self.head, DistributionHead)

    def schedule(self, rows: int) -> Schedule:
        return early_stopped(rows)

    def loss(self, batch: Batch) -> Tensor:
        hidden = self._hidden(batch)
        loss = self._head_loss(hidden, batch)
        if self.outcomes:
            loss = loss + _AUXILIARY_WEIGHT * outcome_loss(self.outcomes(hidden), batch["outcomes"], batch["weight"])
        return loss

    def tuning_loss(self, tune: Batch) -> float:
        def total(batch: Batch) -> Batch:
            return {"loss": (self._head_loss(self._hidden(batch), batch) * batch["weight"].sum())[None]}

        return float(in_chunks(total, tune, self.device)["loss"].sum() / tune["weight"].sum())

    def forward(self, batch: Batch) -> Batch:
        hidden, duration = self._hidden(batch), batch["duration"]
        logits = self.output(hidden)
        seconds = getattr(self.head, "decode" if self._decode == "own" else self._decode)(logits, duration)
        outputs = {"predicted": seconds / SECONDS_IN[self._spec.units.watch_time], "hidden": hidden, "logits": logits}
        if self.outcomes:
            outputs["outcome_logits"] = self.outcomes(hidden)
        if isinstance(self.head, DistributionHead):
            distribution = self.head.distribution(logits, duration)
            outputs |= forecast(distribution, batch)
            if self._spec.duration:  # just short of the end, so that stopping exactly there counts
                finish = distribution.survival(duration[:, None] * 0.9999)[:, 0]
                outputs["finish"] = torch.where(duration > 0, finish, torch.nan)
        return outputs

    def _hidden(self, batch: Batch) -> Tensor:
        hidden: Tensor = self.network(self.embedder(batch, *present(batch, *_DENSE)))
        return hidden

    def _head_loss(self, hidden: Tensor, batch: Batch) -> Tensor:
        clicks = {"clicked": batch["outcomes"][:, 0].nan_to_num()} if _needs_clicks(self.head) else {}
        return self.head.loss(self.output(hidden), batch["seconds"], batch["duration"], batch["weight"], **clicks)


def _needs_clicks(head: Head) -> bool:
    return isinstance(head, WLR) and head.form == "clicks"
