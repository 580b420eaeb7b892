"""Learning a pipeline from one set of rows: vocabularies, scaling, statistics, and then the predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import torch
from pydantic import PositiveFloat, PositiveInt

from watchtime.errors import InputError
from watchtime.estimators.judging import group_codes
from watchtime.estimators.pipeline import Pipeline
from watchtime.estimators.warm_start import Earlier
from watchtime.features.impressions import FeatureChoice, ImpressionEncoder, labels_of
from watchtime.features.inputs import Batch, Inputs
from watchtime.features.statistics import FOLDS, IdStatistics
from watchtime.logs.impressions import SECONDS, TIME, Impressions
from watchtime.logs.shards import KEY, Shards
from watchtime.logs.spec import Options
from watchtime.training.feed import Feed, in_chunks
from watchtime.training.loop import Schedule, seeded, train
from watchtime.training.predictor import Choices, Predictor, Setup
from watchtime.training.run import Run

_SAMPLE_ROWS = 300_000


class TrainingSettings(Options):
    """Overrides of a method's own schedule, and whether to learn from all rows once the model is judged."""

    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    refit: bool = True


@dataclass(frozen=True)
class Decisions:
    """What the tuning rows decided."""

    epochs: int
    choices: Choices


@dataclass(frozen=True)
class Learned:
    """A trained pipeline, a sample of its training rows, and what was decided along the way."""

    pipeline: Pipeline
    sample: Batch
    decisions: Decisions


@dataclass(frozen=True)
class Learner:
    """Learns one kind of model from any part of some impressions."""

    impressions: Impressions
    features: FeatureChoice
    build: Callable[[Setup], Predictor]
    settings: TrainingSettings
    earlier: Earlier | None = None

    def learn(self, rows: Shards, run: Run, guide: pl.DataFrame | Decisions) -> Learned:
        """Learn from `rows`. `guide` is either tuning rows, which make the decisions, or decisions already made."""
        with seeded(run.seed):
            pipeline, feed, sample, prepare = self._prepare(rows)
            count = sum(run.team.gather(sum(feed.sizes)))
            setup = Setup(pipeline.encoder, sample, count, self.earlier.state("predictor") if self.earlier else {})
            pipeline.predictor = predictor = self.build(setup)
        if self.earlier:
            self.earlier.restore(predictor, pipeline)
        schedule = self._schedule(predictor, count)

        if isinstance(guide, Decisions):
            if not schedule.anneal:
                schedule = schedule.model_copy(update={"epochs": guide.epochs})
            epochs, choices = train(predictor, feed, schedule, run), guide.choices
        else:
            tune, user = prepare(pipeline.inputs.encode(guide)), self.impressions.spec.user
            if user:
                tune["user"] = torch.tensor(group_codes(guide[user]))
            validate = None if schedule.anneal else partial(predictor.tuning_loss, tune)
            epochs = train(predictor, feed, schedule, run, validate)
            choices = predictor.choose(tune)
        predictor.settle(choices, sample)
        return Learned(pipeline.eval(), sample, Decisions(epochs, choices))

    def _schedule(self, predictor: Predictor, rows: int) -> Schedule:
        schedule = predictor.schedule(rows)
        if self.earlier:
            schedule = self.earlier.gentler(schedule)
        overrides = self.settings.model_dump(exclude_none=True, exclude={"refit"})
        return schedule.model_copy(update=overrides if schedule.epochs else {})

    def _prepare(self, rows: Shards) -> tuple[Pipeline, Feed, Batch, Callable[[pl.DataFrame], Batch]]:
        """The fixed part of the pipeline, the training rows, a sample of them, and a way to prepare other rows."""
        spec, earlier = self.impressions.spec, self.earlier
        columns = [self.impressions.columns[name] for name in self.features.input_names(spec)]
        inputs = Inputs.fit(rows, columns, spec.id_columns, earlier.vocabularies if earlier else None)
        encoded = rows.map(inputs.encode)
        sample = encoded.sample(_SAMPLE_ROWS)
        if not (sample[SECONDS] > 0).any():
            raise InputError(
                f"{self.impressions.name}: column {spec.watch_time!r} is 0 in all the rows to train on. "
                "Check that the spec names the right column."
            )
        pipeline = Pipeline(spec, inputs, ImpressionEncoder(spec, inputs, self.features, inputs.pack(sample)))
        if earlier:
            pipeline.encoder.load_state_dict(earlier.state("encoder"))
        mean_weight = float(sample[spec.weight].to_numpy().mean()) if spec.weight else 1.0
        fold_of = _folds(sample)

        def prepare(frame: pl.DataFrame, training: bool = False) -> Batch:
            packed = inputs.pack(frame) | ({"fold": fold_of(frame)} if training else {})
            return in_chunks(pipeline.features, packed) | labels_of(frame, spec, mean_weight)

        def for_statistics(frame: pl.DataFrame) -> Batch:
            packed = inputs.pack(frame) | {"fold": fold_of(frame)}
            return packed | in_chunks(pipeline.encoder, packed) | labels_of(frame, spec, mean_weight)

        if self.features.statistics and spec.id_columns:
            statistics = IdStatistics(inputs, spec.id_columns, for_statistics(sample))
            if earlier:
                earlier.restore_statistics(statistics, inputs)
            statistics.accumulate(lambda: map(for_statistics, encoded), rows.team)
            pipeline.statistics = statistics
        return pipeline, Feed.of(encoded, partial(prepare, training=True)), prepare(sample, training=True), prepare


def _folds(sample: pl.DataFrame) -> Callable[[pl.DataFrame], torch.Tensor]:
    """Blocks of time, so that a row's statistics miss its whole sitting, as they will when serving; else random."""
    levels = np.arange(1, FOLDS) / FOLDS
    edges = [] if sample[TIME].null_count() else np.unique(np.quantile(sample[TIME].to_numpy(), levels, method="lower"))
    if len(edges) < 2:
        return lambda frame: torch.tensor((frame[KEY].hash(4) % FOLDS).cast(pl.Int64).to_numpy())
    return lambda frame: torch.tensor(np.searchsorted(edges, frame[TIME].to_numpy()))
