"""The estimator that trains a watch-time model from scratch."""

from typing import Any

from watchtime.errors import InputError
from watchtime.estimators.estimator import Estimator
from watchtime.estimators.head_model import HeadModel, HeadSettings, make_head
from watchtime.features.impressions import FeatureChoice
from watchtime.logs.spec import Spec
from watchtime.training.predictor import Predictor, Setup


class Regressor(Estimator):
    """Trains any watch-time head on a network over the spec's features.

    The spec's `prediction` and `logits` come from another model, so they are not used.

        model = Regressor(Spec.from_toml("spec.toml"), head="cread", options={"bins": 20}).fit("logs.parquet")

    Args:
        head: A name in `watchtime.heads.HEADS`.
        settings: `network`, `hidden`, `embedding`, `auxiliary`, `statistics`, `decode`, `options`, `epochs`,
            `batch_size`, `learning_rate` and `refit`.
    """

    kind = "head"
    settings: HeadSettings

    def __init__(
        self, spec: Spec, head: str = "hazard", *, seed: int = 0, device: str = "auto", **settings: Any
    ) -> None:
        super().__init__(spec, head, HeadSettings, seed, device, settings)
        kept = tuple(name for name in spec.vouched if name not in (spec.prediction, *spec.logits))
        self.spec = spec.model_copy(update={"prediction": None, "logits": (), "vouched": kept})
        make_head(head, self.settings, self.spec)
        if not self.features.input_names(self.spec):
            raise InputError("The spec names no feature to learn from. Add a duration, ids or other features.")

    @property
    def features(self) -> FeatureChoice:
        return FeatureChoice(id_count=None, statistics=True) if self.settings.statistics else FeatureChoice()

    def _build(self, setup: Setup) -> Predictor:
        return HeadModel(setup, self.method, self.settings, self.spec)
