"""Mistakes that would give a confident wrong model: a wrong unit, or a feature that leaks the label."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from watchtime.errors import InputError
from watchtime.logs.impressions import SECONDS, Impressions
from watchtime.logs.spec import SECONDS_IN

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS_FOR_LEAKS = 20
_NEAR_COPY = 0.99
_VOUCH = "or, if it is right, list it under `vouched` in the spec"

Floats = NDArray[np.float64]


def check_impressions(impressions: Impressions, *, leaks: bool = True) -> None:
    """Raise an error that names the likely mistake, judging from a sample."""
    sample = impressions.shards.sample(_SAMPLE_ROWS)
    _check_units(impressions, sample)
    if leaks:
        _check_outcomes(impressions, sample)
        _check_leaks(impressions, sample)


def _floats(values: pl.Series) -> Floats:
    return values.cast(pl.Float64).to_numpy()


def _check_units(impressions: Impressions, sample: pl.DataFrame) -> None:
    spec, seconds = impressions.spec, _floats(sample[SECONDS])
    for role in ("prediction", "duration"):
        name = getattr(spec, role)
        if name is None or name in spec.vouched:
            continue
        other = _floats(sample[name]) * SECONDS_IN[getattr(spec.units, role)]
        usable = np.isfinite(other) & (other > 0)
        watched, other = seconds[usable], other[usable]
        if not watched.any():
            continue
        times = watched.mean() / other.mean()
        # A few huge plays can move the mean alone; a wrong unit moves ordinary rows too.
        ratios = (watched / other)[watched > 0]
        too_long = times > (15 if role == "prediction" else 8) and np.quantile(ratios, 0.4) > 3
        too_short = times < 1 / 20 if role == "prediction" else np.quantile(ratios, 0.99) < 1 / 25
        if too_long or too_short:
            raise InputError(
                f"{impressions.name}: column {spec.watch_time!r} averages {watched.mean():,.4g} s and column {name!r} "
                f"{other.mean():,.4g} s, so one of them is probably in another unit. "
                f'Set each to "s", "ms" or "min" under [units], {_VOUCH}.'
            )


def _check_outcomes(impressions: Impressions, sample: pl.DataFrame) -> None:
    for name in impressions.spec.outcomes:
        values = _floats(sample[name])
        if (values < 0).any():
            raise InputError(
                f"{impressions.name}: outcome {name!r} holds {np.nanmin(values):g}. "
                "Write outcomes as 0 and 1; any count above 0 is taken as 1."
            )


def _check_leaks(impressions: Impressions, sample: pl.DataFrame) -> None:
    spec = impressions.spec
    labels = {f"the watch time {spec.watch_time!r}": _floats(sample[SECONDS])}
    if spec.duration:
        duration = _floats(sample[spec.duration]) * SECONDS_IN[spec.units.duration]
        ratio = _floats(sample[SECONDS]) / np.where(duration > 0, duration, np.nan)
        labels["watch time / duration"] = ratio
        labels["watch time / duration, capped at 1"] = np.minimum(ratio, 1)
    labels |= {f"the outcome {name!r}": _floats(sample[name]) for name in spec.outcomes}
    ranked = {description: _ranks(label) for description, label in labels.items()}

    for name, feature in _ordered_features(impressions, sample):
        distinct = np.unique(feature[np.isfinite(feature)])
        ranks = _ranks(feature)
        leak = next(
            (
                f"it follows {description} almost exactly"
                for description, label in ranked.items()
                if _follows(ranks, label, two_valued=len(distinct) == 2)
            ),
            None,
        )
        if leak is None and name in spec.logits and distinct.tolist() == [0, 1]:
            leak = "it holds only 0 and 1, like an outcome and unlike a logit"
        if leak:
            raise InputError(
                f"{impressions.name}: column {name!r} looks like a leak: {leak}. A model cannot know that "
                f"when it serves. Remove the column from the inputs {_VOUCH}."
            )


def _ordered_features(impressions: Impressions, sample: pl.DataFrame) -> Iterator[tuple[str, Floats]]:
    spec = impressions.spec
    for name in (*spec.numeric, *spec.logits, *spec.categorical):
        column, values = impressions.columns[name], sample[name]
        if name in spec.vouched or column.listed:
            continue
        if column.is_category:
            values = values.set(values == column.missing, None)
        if column.kind != "text":
            yield name, _floats(values)
        elif values.drop_nulls().n_unique() == 2:
            yield name, _floats(values.rank("dense"))


def _ranks(values: Floats) -> Floats:
    return _floats(pl.Series(values).fill_nan(None).rank())


def _follows(feature: Floats, label: Floats, two_valued: bool) -> bool:
    """Whether a feature's ranks nearly copy a label's, or a flag is just a threshold on the label."""
    both = ~np.isnan(feature + label)
    feature, label = feature[both], label[both]
    if len(feature) < _FEWEST_ROWS_FOR_LEAKS or np.ptp(feature) == 0 or np.ptp(label) == 0:
        return False
    if not two_valued:
        return bool(abs(np.corrcoef(feature, label)[0, 1]) > _NEAR_COPY)
    on, off = label[feature == feature.max()], label[feature != feature.max()]
    enough = min(len(on), len(off)) >= _FEWEST_ROWS_FOR_LEAKS / 2
    return enough and any(np.quantile(low, 0.995) < np.quantile(high, 0.005) for low, high in ((on, off), (off, on)))
