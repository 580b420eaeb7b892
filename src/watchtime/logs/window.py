"""A small record of which rows a model learned from, enough to recognise them later."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from watchtime.logs.columns import MISSING_INTEGER
from watchtime.logs.times import DAY, describe_time

_SKETCH_SIZE = 256
_SMALLEST_OVERLAP = 0.05
_MOST_REPEATS = 0.3
_EARLIEST_DATE = 3_653 * DAY  # 1980: smaller times count from some other start, such as day 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Window(BaseModel):
    """A count of rows, their first and last times in microseconds if they have any, and their lowest hashes."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    rows: int
    first: int | None = None
    last: int | None = None
    sketch: tuple[int, ...] = ()

    @classmethod
    def of(cls, times: pl.Series, hashes: pl.Series) -> Self:
        """The window of rows with these times and hashes."""
        first, last = times.to_frame("time").select(pl.min("time"), last=pl.max("time")).row(0)
        lowest = hashes.bottom_k(_SKETCH_SIZE).sort() // 2**16  # 48 bits pass through any JSON reader unrounded
        return cls(rows=len(times), first=first, last=last, sketch=tuple(lowest))

    def merge(self, other: "Window") -> "Window":
        """The window of both sets of rows."""
        times = [time for time in (self.first, self.last, other.first, other.last) if time is not None]
        return Window(
            rows=self.rows + other.rows,
            first=min(times, default=None),
            last=max(times, default=None),
            sketch=tuple(sorted(self.sketch + other.sketch)[:_SKETCH_SIZE]),
        )

    def shares_rows_with(self, other: "Window") -> bool | None:
        """Whether some of `other`'s rows are among these. None if the rows are too few or too alike to tell."""
        if (self.rows, self.sketch) == (other.rows, other.sketch):
            return True
        complete_below = min((max(one.sketch) for one in (self, other) if one.rows > len(one.sketch)), default=2**48)
        ours, theirs = Counter(self.sketch), [value for value in other.sketch if value < complete_below]
        # A new row matches one of these by chance about as often as they match each other (Good and Turing).
        chance = sum(count for count in ours.values() if count > 1) / len(self.sketch)
        if not theirs or chance > _MOST_REPEATS:
            return None
        return sum(value in ours for value in theirs) > (_SMALLEST_OVERLAP + 2 * chance) * len(theirs)

    def __str__(self) -> str:
        if self.first is None or self.last is None:
            return f"{self.rows:,} rows"
        if self.last < _EARLIEST_DATE:
            return f"{self.rows:,} rows, times {self.first / 1e6:.10g} to {self.last / 1e6:.10g}"
        return f"{self.rows:,} rows, {describe_time(self.first)} to {describe_time(self.last)} UTC"


def fingerprints(ids: Sequence[pl.Series], numbers: Sequence[pl.Series]) -> pl.Series:
    """A UInt64 hash of each row. It is saved with models, so it cannot be polars' own, which changes with versions."""
    # Where a user and an item tell rows apart, numbers are rounded, as another export of the same rows may round them.
    steps = 1e2 if len(ids) > 1 else 1e6
    rounded = [(one.cast(pl.Float32).cast(pl.Float64) * steps).round().cast(pl.Int64, strict=False) for one in numbers]
    hashes = np.ones(len(numbers[0]), np.uint64)
    for values in (*map(_id_as_integer, ids), *rounded):
        hashes ^= values.fill_null(MISSING_INTEGER).to_numpy().view(np.uint64)
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)
    return pl.Series(hashes * _MIXER)


def _id_as_integer(ids: pl.Series) -> pl.Series:
    if ids.dtype != pl.String:
        return ids.cast(pl.Int64)
    endings = ids.str.tail(7).str.encode("hex").str.tail(14).str.to_integer(base=16, strict=False)
    return ids.cast(pl.Int64, strict=False).fill_null(endings)
