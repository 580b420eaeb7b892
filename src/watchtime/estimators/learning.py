"""Learning a pipeline from one set of rows: preparing them, training the predictor, and making its choices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl
from pydantic import PositiveFloat, PositiveInt

from watchtime.estimators.pipeline import Pipeline
from watchtime.estimators.preparation import Preparation
from watchtime.estimators.warm_start import Earlier
from watchtime.features.impressions import FeatureChoice
from watchtime.features.inputs import Batch
from watchtime.logs.impressions import Impressions
from watchtime.logs.shards import Shards
from watchtime.logs.spec import Options
from watchtime.training.loop import Schedule, seeded, train
from watchtime.training.predictor import Choices, Predictor, Setup
from watchtime.training.run import Run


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
        prepared = Preparation(self.impressions, rows, self.features, self.earlier)
        pipeline, feed, sample = prepared.pipeline, prepared.feed(), prepared.sample()
        count = sum(run.team.gather(sum(feed.sizes)))
        state, decided = (self.earlier.state("predictor"), self.earlier.choices) if self.earlier else ({}, {})
        setup = Setup(
            pipeline.encoder, sample, count, state, guide.choices if isinstance(guide, Decisions) else decided
        )
        with seeded(run.seed):
            pipeline.predictor = predictor = self.build(setup)
        if self.earlier:
            self.earlier.restore(predictor, pipeline)
        schedule = self._schedule(predictor, count)

        if isinstance(guide, Decisions):
            if not schedule.anneal:
                schedule = schedule.model_copy(update={"epochs": guide.epochs})
            epochs, choices = train(predictor, feed, schedule, run), guide.choices
        else:
            tune = prepared.held_out(guide)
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
