"""Per-id statistics: how each user, item or author has differed from what was expected of its rows."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from watchtime.features.inputs import Batch, Inputs
from watchtime.logs.shards import Team

FOLDS = 5
_PRIOR_ROWS = 4.0


class IdStatistics(nn.Module):
    sums: Tensor
    table: Tensor

    def __init__(self, inputs: Inputs, ids: Iterable[str], sample: Batch) -> None:
        super().__init__()
        self._positions = [inputs.categories.index(name) for name in ids]
        self._unseen = [inputs.offsets[name] for name in ids]
        y = sample["seconds"]
        self.register_buffer("knots", y.quantile(torch.linspace(0, 1, 65)[1:-1]))
        self.register_buffer("cap", y.quantile(0.99).clamp_min(1e-6))
        x = self._context(sample).double()
        self.register_buffer(
            "coefficients",
            torch.linalg.solve(x.T @ x + torch.eye(x.shape[1]), x.T @ self._signals(sample).double()).float(),
        )
        self.register_buffer("spread", (self._signals(sample) - x.float() @ self.coefficients).std(0).clamp_min(1e-6))
        codes = 1 + sum(len(v) for v in inputs.vocabularies.values())
        self.register_buffer("sums", torch.zeros(codes, 5))
        self.register_buffer("table", torch.zeros(codes, 5), persistent=False)
        self.width = 5 * len(self._positions)

    def _context(self, batch):
        d = torch.cat([batch["dense"], *([batch["side"]] if "side" in batch else [])], 1)
        return torch.cat([torch.ones_like(d[:, :1]), d, d.relu()], 1)

    def _signals(self, batch):
        y = batch["seconds"]
        return torch.stack(
            [
                torch.bucketize(y, self.knots) / 64,
                y.minimum(self.cap),
                (y >= batch["duration"].clamp(1, 18)).float(),
                (y < 3).float(),
            ],
            1,
        )

    def accumulate(self, batches: Callable[[], Iterable[Batch]], team: Team) -> None:
        self._by_fold = torch.zeros(FOLDS, *self.sums.shape)
        for batch in batches():
            r = (self._signals(batch) - self._context(batch) @ self.coefficients) / self.spread
            r = torch.cat([r, torch.ones_like(r[:, :1])], 1)
            for p in self._positions:
                self._by_fold.view(-1, 5).index_add_(0, batch["fold"] * len(self.sums) + batch["codes"][:, p], r)
        self._by_fold = sum(team.gather(self._by_fold))
        self._by_fold[:, self._unseen] = 0
        self.sums += self._by_fold.sum(0)
        self.table = self._shrink(self.sums)

    def _shrink(self, sums):
        n = sums[..., -1:].clamp_min(0)
        return torch.cat([3 * sums[..., :-1] / (n + _PRIOR_ROWS), n.log1p() / 2], -1)

    def forward(self, batch: Batch) -> Tensor:
        codes = batch["codes"][:, self._positions]
        if "fold" in batch:
            return self._shrink((self.sums[codes] - self._by_fold[batch["fold"][:, None], codes]) * 1.25).flatten(1)
        return self.table[codes].flatten(1)
