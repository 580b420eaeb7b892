"""Times of any usual form, as microseconds since 1970 in UTC."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import polars as pl

from watchtime.logs.cells import CellError, blank_to_null, first, is_text

Clock = Literal["s", "ms", "us", "ns", "days", "digits"]
"""How a numeric time column counts: "days" as spreadsheets do, or "digits" as in 20220501 and 20220501134500."""

DAY = 86_400_000_000
_MICROSECONDS_IN: dict[Clock, float] = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_YEAR_2000, _YEAR_5000 = 9.4e14, 1e17
_SHEET_1970, _SHEET_2000, _SHEET_2100 = 25_569, 36_526, 73_051
_ISO_FORMS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M%#z")


def numeric_times(values: pl.Series) -> pl.Series | None:
    """The values as numbers, or None if they are dates or date-like text."""
    if values.dtype.is_numeric():
        return values.set(~values.is_finite(), None) if values.dtype.is_float() else values
    if is_text(values):
        text = blank_to_null(values)
        for dtype in (pl.Int64, pl.Float64):
            if (numbers := text.cast(dtype, strict=False)).null_count() == text.null_count():
                return numbers
    return None


def guess_clock(lowest: float, highest: float) -> Clock:
    """The clock of a whole column, from its extremes. One clock for all rows keeps their order."""
    if 1e7 < lowest <= highest < 1e14 and len(str(int(lowest))) == len(str(int(highest))):
        dates = _from_digits(pl.Series([int(lowest), int(highest)]))
        if dates.null_count() == 0 and dates.dt.year().is_between(1990, 2099).all():
            return "digits"
    if _SHEET_2000 <= lowest <= highest < _SHEET_2100 and (lowest % 1 or highest % 1):
        return "days"
    low, high = (
        next((clock for clock, size in _MICROSECONDS_IN.items() if abs(value) * size < _YEAR_5000), None)
        for value in (lowest, highest)
    )
    if low is None or high is None or (low != high and lowest * _MICROSECONDS_IN[low] > _YEAR_2000):
        raise CellError(f"mixes units: it runs from {lowest:.0f} to {highest:.0f}. Write all times in one unit")
    return high


def to_microseconds(values: pl.Series, clock: Clock) -> pl.Series:
    """Int64 times, null where missing. Times with no zone are taken as UTC."""
    if isinstance(values.dtype, pl.Date | pl.Datetime):
        return values.dt.epoch("us")
    if values.null_count() == len(values):
        return values.cast(pl.Null).cast(pl.Int64)
    if (numbers := numeric_times(values)) is None:
        if not is_text(values):
            raise CellError(f"has the type {values.dtype}, which is no time. Use epoch numbers, dates or ISO text")
        return _checked(values, _from_iso(blank_to_null(values)))
    if clock == "digits":
        return _checked(values, _from_digits(numbers.cast(pl.Int64)).dt.epoch("us"))
    if clock == "days":  # to the millisecond, since a spreadsheet keeps no more
        return ((numbers - _SHEET_1970) * (DAY / 1000)).round().cast(pl.Int64) * 1000
    size = _MICROSECONDS_IN[clock]
    if numbers.dtype.is_integer():
        return numbers.cast(pl.Int64) * int(size) if size >= 1 else numbers.cast(pl.Int64) // 1000
    return (numbers.cast(pl.Float64) * size).round().cast(pl.Int64)


def describe_time(microseconds: int) -> str:
    """A time as people read it, in UTC."""
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)).strftime("%Y-%m-%d %H:%M:%S")


def _from_digits(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", strict=False)


def _from_iso(text: pl.Series) -> pl.Series:
    # A day-first or month-first date is ambiguous, so it is left unparsed and refused.
    tidy = text.set(~text.str.contains(r"^\d{4}[-/]").fill_null(True), None)
    tidy = tidy.str.replace_all("/", "-").str.replace(" ", "T").str.replace(" ?UTC$", "Z").str.replace_all(" ", "")
    times = pl.Series(text.name, [None], pl.Int64).new_from_index(0, len(text))
    for form in _ISO_FORMS:
        if times.null_count() > tidy.null_count():
            parsed = tidy.str.to_datetime(form, strict=False, time_unit="us").dt.epoch("us")
            times = times.zip_with(times.is_not_null(), parsed)
    return times


def _checked(values: pl.Series, times: pl.Series) -> pl.Series:
    if len(bad := blank_to_null(values.filter(times.is_null())).drop_nulls()):
        raise CellError(
            f"holds {first(bad)}, which is not a time that can be read in only one way. "
            "Write times as 2022-05-01 13:45:00, as 20220501, or as epoch seconds or milliseconds"
        )
    return times
