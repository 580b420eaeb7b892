"""DADF's auxiliary representation: what the other behaviours' heads know, without training them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from watchtime.features.inputs import Batch
from watchtime.networks.mlp import MLP
from watchtime.training.predictor import Setup, outcome_loss

_EXPANSIONS, _TOWER, _FUSED = 8, (32, 16), 64
_SHORT_PLAY, _EFFECTIVE_PLAY, _LONG_PLAY = 3.0, 7.0, 18.0  # seconds


def expand(logits: Tensor) -> Tensor:
    """The eight fixed functions of each logit: [N, L] to [N, 8 L]."""
    positive = logits.relu()
    functions = [logits, positive, logits.sigmoid(), (logits.tanh() + 1) / 2, logits * logits]
    return torch.cat([*functions, (positive + 1e-6).sqrt(), (1 + positive).log(), F.softplus(logits)], 1)


def behaviours(batch: Batch) -> Tensor:
    """Labels [N, 4 + outcomes]: short play, finished, effective play, long play, then the declared outcomes."""
    seconds, known = batch["seconds"], batch["duration"] > 0
    end = torch.where(known, batch["duration"], torch.inf)
    finished = torch.where(known, (seconds >= end).float(), torch.nan)
    reached = [(seconds >= end.clamp_max(length)).float() for length in (_EFFECTIVE_PLAY, _LONG_PLAY)]
    cut = torch.stack([(seconds <= _SHORT_PLAY).float(), finished, *reached], 1)
    return torch.cat([cut, batch["outcomes"]], 1) if "outcomes" in batch else cut


class Auxiliary(nn.Module):
    """Fuses the logged logits, or else those of light heads of its own, with hidden states and logged vectors."""

    width = _FUSED

    def __init__(self, setup: Setup, trunk_width: int) -> None:
        super().__init__()
        own = 0 if setup.width("logits") else behaviours(setup.sample).shape[1]
        self.towers = nn.ModuleList(MLP(trunk_width, _TOWER) for _ in range(own))
        self.heads = nn.ModuleList(nn.Linear(_TOWER[-1], 1) for _ in range(own))
        inputs = _EXPANSIONS * (own + setup.width("logits")) + own * _TOWER[-1] + setup.width("side")
        self.fusion = MLP(inputs, (_FUSED,))

    def forward(self, batch: Batch, trunk: Tensor) -> tuple[Tensor, Tensor]:
        """The representation [N, width], which passes no gradient back to the heads, and the logits [N, L]."""
        states = [tower(trunk) for tower in self.towers]
        own = [head(state) for head, state in zip(self.heads, states, strict=True)]
        logits = torch.cat(own, 1) if own else batch["logits"]
        known = [expand(logits.detach()), *states, *([batch["side"]] if "side" in batch else [])]
        return self.fusion(torch.cat(known, 1).detach()), logits

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The light heads' cross-entropy. Logged logits have nothing to learn."""
        return outcome_loss(logits, behaviours(batch), batch["weight"]) if self.towers else logits.new_zeros(())
