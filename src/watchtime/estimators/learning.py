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
from watchtime.features.statistics import FOLDS, MOST_IDS, IdStatistics
from watchtime.logs.impressions import SECONDS, TIME, Impressions, exactly
from watchtime.logs.shards import KEY, Shards
from watchtime.logs.spec import Options
from watchtime.training.feed import Feed, in_chunks
from watchtime.training.loop import Schedule, seeded, train
from watchtime.training.predictor import Choices, Predictor, Setup
from watchtime.training.run import Run

_SAMPLE_ROWS, _SLICE_ROWS = 300_000, 32_768
_FOLD = "~fold"
_RUN_LENGTH = 4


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
            state, decided = (self.earlier.state("predictor"), self.earlier.choices) if self.earlier else ({}, {})
            setup = Setup(
                pipeline.encoder, sample, count, state, guide.choices if isinstance(guide, Decisions) else decided
            )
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
                tune["group"] = torch.tensor(group_codes(guide[user]))
            validate = None if schedule.anneal else partial(predictor.tuning_loss, tune)
            epochs = train(predictor, feed, schedule, run, validate)
            choices = predictor.choose(tune)
        predictor.settle(choices, sample)
        if pipeline.statistics is not None:
            pipeline.statistics.forget_folds()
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
        ids = len(spec.id_columns) if self.features.statistics else 0
        inputs = Inputs.fit(rows, columns, spec.id_columns, earlier and earlier.vocabularies, ids and MOST_IDS // ids)
        sample = rows.sample(_SAMPLE_ROWS)
        if not (sample[SECONDS] > 0).any():
            raise InputError(
                f"{self.impressions.name}: column {spec.watch_time!r} is 0 in all the rows to train on. "
                "Check that the spec names the right column."
            )
        fold = _fold(sample).alias(_FOLD)
        paired = self.features.pairs and spec.user is not None

        def encode(frame: pl.DataFrame) -> pl.DataFrame:
            encoded = inputs.encode(frame.with_columns(fold).drop(TIME, KEY))
            return encoded.sort(exactly(str(spec.user)), _FOLD, maintain_order=True) if paired else encoded

        encoded, sample = rows.map(encode), encode(sample)
        encoder = ImpressionEncoder(spec, inputs, self.features, inputs.pack(sample))
        if earlier:
            encoder.load_state_dict(earlier.state("encoder"))
        pipeline = Pipeline(spec, inputs, encoder)
        mean_weight = float(sample[spec.weight].to_numpy().mean()) if spec.weight else 1.0

        def packed(frame: pl.DataFrame) -> Batch:
            return inputs.pack(frame) | ({"fold": frame[_FOLD].to_torch().long()} if _FOLD in frame else {})

        def prepare(frame: pl.DataFrame) -> Batch:
            raw = packed(frame)
            # A pair must share a fold: across folds, each row's statistics hold the other's label.
            group = {"group": raw["codes"][:, 0] * FOLDS + raw["fold"]} if paired and "fold" in raw else {}
            return in_chunks(pipeline.features, raw) | labels_of(frame, spec, mean_weight) | group

        def for_statistics(frame: pl.DataFrame) -> Batch:
            raw = packed(frame)
            batch = encoder.numbers(raw)
            return raw | batch | {"context": encoder.context(batch)} | labels_of(frame, spec, mean_weight)

        if ids:
            pipeline.statistics = statistics = IdStatistics(inputs, ids, for_statistics(sample))
            if earlier:
                earlier.restore_statistics(statistics, inputs)
            slices = (part for frame in encoded for part in frame.iter_slices(_SLICE_ROWS))
            statistics.add_rows(map(for_statistics, slices), rows.team)
        return pipeline, Feed.of(encoded, prepare, _RUN_LENGTH if paired else 1), prepare(sample), prepare


def _fold(sample: pl.DataFrame) -> pl.Expr:
    """Blocks of time, so that a row's statistics miss its whole sitting, as they will when serving; else random."""
    levels = np.arange(1, FOLDS) / FOLDS
    edges = [] if sample[TIME].null_count() else np.unique(np.quantile(sample[TIME].to_numpy(), levels, method="lower"))
    if len(edges) < 2:
        return (pl.col(KEY).hash(4) % FOLDS).cast(pl.Int8)
    return pl.sum_horizontal(pl.col(TIME) > int(edge) for edge in edges).cast(pl.Int8)
