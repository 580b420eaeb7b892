"""The default corrector: model the whole distribution of watch time, and read from it what the user needs."""

import numpy as np
from torch import Tensor

from watchtime.correction.constant import JUDGED_BY, best_constant, resolve_target
from watchtime.correction.curve import Curve
from watchtime.correction.method import Method
from watchtime.correction.restraint import supported_share
from watchtime.correction.settings import CorrectionSettings
from watchtime.features.impressions import FeatureChoice
from watchtime.features.inputs import Batch
from watchtime.heads import Distribution, Hazard
from watchtime.networks.embedder import Embedder
from watchtime.networks.mlp import MLP
from watchtime.training.feed import in_chunks
from watchtime.training.loop import Schedule
from watchtime.training.predictor import Choices, Setup, forecast, present

_DENSE = ("dense", "side", "statistics")
_LEVELS = np.r_[0, 0.001, 0.004, np.linspace(0.01, 0.99, 33), 0.996, 0.999, 1]


class DistributionCorrector(Method):
    targets = ("auto", "mean", "median", "rank")
    features = FeatureChoice(category_count=20, id_count=None, statistics=True)

    def __init__(self, setup: Setup, settings: CorrectionSettings) -> None:
        super().__init__(setup, settings)
        sample = setup.sample
        self.head = setup.fit("head", Hazard(), sample["seconds"], sample["duration"], sample["weight"])
        self.embedder = Embedder(setup.encoder.slots, 4, setup.width(*_DENSE))
        self.network = MLP(self.embedder.width, (96, 48), self.head.width, smooth=True)
        self.onto_base = Curve()
        self.estimates = resolve_target(settings.target, sample)
        self._constant = best_constant(sample, JUDGED_BY[self.estimates])
        self._level, self._share, self._rank_per_log_base = 1.0, 1.0, 0.0

    @property
    def forecasts(self) -> bool:
        return True

    def schedule(self, rows: int) -> Schedule:
        return Schedule(
            epochs=4 if rows < 1e6 else 1,
            batch_size=512 if rows < 1e6 else 2048,
            learning_rate=4e-3,
            weight_decay=0.05,
            anneal=True,
        )

    def loss(self, batch: Batch) -> Tensor:
        return self.head.loss(self._output(batch), batch["seconds"], batch["duration"], batch["weight"])

    def forward(self, batch: Batch) -> Batch:
        distribution = self.head.distribution(self._output(batch), batch["duration"])
        return self._outputs(self._restrained(self._read(distribution), batch["base"]), batch) | forecast(
            distribution, batch
        )

    def choose(self, tune: Batch) -> Choices:
        base, reading = tune["base"], self._readings(tune)
        if self.estimates == "rank":
            slope = _spread_ratio(reading, base)
            share = supported_share(lambda share: _mixed_rank(reading, base, share, slope).numpy(), tune, "xauc")
            return {"target": "rank", "level": 1.0, "share": share}
        metric = "mae" if self.estimates == "median" else "tweedie_deviance"
        level = self._constant ** supported_share(lambda share: (base * self._constant**share).numpy(), tune, metric)
        share = supported_share(
            lambda share: (base * _mixed(reading, base, share, level).clamp(*self.clip)).numpy(), tune, metric
        )
        return {"target": self.estimates, "level": level, "share": share}

    def settle(self, choices: Choices, sample: Batch) -> None:
        self.estimates, self._level, self._share = choices["target"], choices["level"], choices["share"]
        self.judged_by = JUDGED_BY[self.estimates]
        if self.estimates == "rank":
            base, reading = sample["base"], self._readings(sample)
            self._rank_per_log_base = _spread_ratio(reading, base)
            scores = _mixed_rank(reading, base, self._share, self._rank_per_log_base)
            self.onto_base.fit(np.quantile(scores.numpy(), _LEVELS), np.quantile(base.numpy(), _LEVELS))

    def details(self) -> dict[str, dict[str, float]]:
        return {
            "What the tuning rows supported": {
                "constant factor": self._level,
                "share of the full correction": self._share,
            }
        }

    def _output(self, batch: Batch) -> Tensor:
        output: Tensor = self.network(self.embedder(batch, *present(batch, *_DENSE)))
        return output

    def _read(self, distribution: Distribution) -> Tensor:
        return {"mean": distribution.mean, "median": distribution.median, "rank": distribution.rank}[self.estimates]()

    def _readings(self, rows: Batch) -> Tensor:
        def read(batch: Batch) -> Batch:
            return {"reading": self._read(self.head.distribution(self._output(batch), batch["duration"]))}

        return in_chunks(read, rows)["reading"]

    def _restrained(self, reading: Tensor, base: Tensor) -> Tensor:
        if self.estimates != "rank" or not self._share:
            return _mixed(reading, base, self._share, self._level)
        mapped: Tensor = self.onto_base(_mixed_rank(reading, base, self._share, self._rank_per_log_base))
        return mapped / base


def _mixed(reading: Tensor, base: Tensor, share: float, level: float) -> Tensor:
    return (1 - share) * level + share * reading / base


def _mixed_rank(rank: Tensor, base: Tensor, share: float, rank_per_log_base: float) -> Tensor:
    return share * rank + (1 - share) * rank_per_log_base * base.log()


def _spread_ratio(rank: Tensor, base: Tensor) -> float:
    return float(rank.std(correction=0) / base.log().std(correction=0).clamp_min(1e-3))
