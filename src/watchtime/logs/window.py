"""A small record of which rows a model learned from, enough to recognise them later."""

from typing import Self

import polars as pl
from pydantic import BaseModel, ConfigDict

from watchtime.logs.times import describe_time

_SKETCH_SIZE = 256
_CHANCE_OVERLAP = 0.05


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
        # 48 bits pass through any JSON reader unrounded.
        return cls(rows=len(times), first=first, last=last, sketch=(hashes // 2**16).bottom_k(_SKETCH_SIZE).to_list())

    def merge(self, other: "Window") -> "Window":
        """The window of both sets of rows."""
        times = [time for time in (self.first, self.last, other.first, other.last) if time is not None]
        return Window(
            rows=self.rows + other.rows,
            first=min(times, default=None),
            last=max(times, default=None),
            sketch=tuple(sorted({*self.sketch, *other.sketch})[:_SKETCH_SIZE]),
        )

    def shares_rows_with(self, other: "Window") -> bool:
        """Whether some of `other`'s rows are among these, judging by the hashes that both kept."""
        limit = min(max(self.sketch, default=0), max(other.sketch, default=0))
        comparable = {value for value in other.sketch if value <= limit}
        return len(comparable & set(self.sketch)) > _CHANCE_OVERLAP * len(comparable)

    def __str__(self) -> str:
        if self.first is None or self.last is None:
            return f"{self.rows:,} rows"
        return f"{self.rows:,} rows, {describe_time(self.first)} to {describe_time(self.last)} UTC"
