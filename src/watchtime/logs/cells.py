"""What stored cells mean: numbers, integers, text and lists, whatever type a file gave them."""

import polars as pl

_MISSING_TEXT = ["", "\\N", "NULL"]
_MISSING_NUMBER = [*_MISSING_TEXT, "null", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"]
_BOOLEANS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_EXACT_FLOAT_INTEGERS = {"Float16": 2.0**11, "Float32": 2.0**24, "Float64": 2.0**53}


class CellError(ValueError):
    """A column holds something that its role cannot use. The caller adds the file and the column."""


def first(values: pl.Series) -> str:
    """The first value, short enough for a message."""
    return repr(values[0])[:80]


def is_text(values: pl.Series) -> bool:
    """Whether the values are strings, dictionary-encoded or not."""
    return isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum)


def blank_to_null(text: pl.Series) -> pl.Series:
    """Text meant as a number or a time, trimmed, with every usual spelling of "missing" as null."""
    text = text.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(_MISSING_NUMBER), None)


def to_numbers(values: pl.Series) -> pl.Series:
    """Floats, null where missing. Float columns keep their precision."""
    if values.dtype in (pl.Float32, pl.Float64):
        return values
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        return values.cast(pl.Float64)
    if not is_text(values):
        raise CellError(f"has the type {values.dtype}, where numbers are needed. Convert it to numbers")
    numbers = values.cast(pl.String).cast(pl.Float64, strict=False)
    if numbers.null_count() == values.null_count():
        return numbers
    text = blank_to_null(values).replace(_BOOLEANS)
    numbers = text.cast(pl.Float64, strict=False)
    if len(bad := text.filter(numbers.is_null() & text.is_not_null())):
        raise CellError(
            f"holds {first(bad)}, which is not a number. "
            "Write numbers with a decimal point and no separators or units, and leave missing ones empty"
        )
    return numbers


def to_integers(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Int64 values, and the cells that are present but are not exactly such an integer, like `007` or `1.5`."""
    if is_text(values):
        values = values.cast(pl.String)
        integers = values.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).equals(values):
            return integers, values.clear()
        # pandas writes an integer column that has gaps as 7.0.
        values = blank_to_null(values).replace(_BOOLEANS).str.replace(r"^(-?\d{1,15})\.0+$", "${1}")
        integers = values.cast(pl.Int64, strict=False)
        exact = integers.cast(pl.String).eq_missing(values)
    elif values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        values = values.fill_nan(None) if values.dtype.is_float() else values
        integers = values.cast(pl.Int64, strict=False)
        exact = integers.cast(values.dtype).eq_missing(values)
    else:
        return pl.Series(values.name, [None], pl.Int64).new_from_index(0, len(values)), values.drop_nulls()
    return integers.set(~exact, None), values.filter(~exact)


def to_text(values: pl.Series, untyped: bool) -> pl.Series:
    """Strings, null where missing. A value has one spelling whatever its type: 7.0 is `7`, and midnight a date."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise CellError(f"has the type {values.dtype}, where single values are needed. Convert it to text or integers")
    if values.dtype.is_float() or values.dtype.is_decimal():
        return without_trailing_zeros((values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String))
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    text = values.cast(pl.String)
    return text.set(text.is_in(_MISSING_TEXT), None) if untyped else text


def without_trailing_zeros(text: pl.Series) -> pl.Series:
    """`7.0` as `7` and `1.50` as `1.5`. Other text stays as it is."""
    return text.str.replace(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", "${1}${2}")


def to_lists(values: pl.Series) -> pl.Series:
    """A List column, from lists, arrays, or text such as `[27, 9]`."""
    if isinstance(values.dtype, pl.Array):
        return values.arr.to_list()
    if isinstance(values.dtype, pl.List):
        return values
    if values.null_count() == len(values):
        return values.cast(pl.Null).cast(pl.List(pl.Int64))
    if not is_text(values) or not looks_like_lists(values):
        raise CellError(f"holds {first(values.drop_nulls())}, where lists are needed. Write each cell like [1, 2]")
    item = pl.element().str.strip_chars(" \"'")
    return blank_to_null(values).str.strip_chars("[] ").str.split(",").list.eval(item.filter(item != ""))


def looks_like_lists(text: pl.Series) -> bool:
    """Whether every cell that is present is written in square brackets."""
    return bool(blank_to_null(text).str.contains(r"^\[.*\]$").all())


def refuse_rounded_ids(values: pl.Series) -> None:
    """Refuse ids that passed through a float too narrow for them: neighbouring ids may have merged."""
    if limit := _EXACT_FLOAT_INTEGERS.get(str(values.dtype)):
        suspects = values.filter(values.is_not_nan() & (values.abs() >= limit))
    elif values.dtype == pl.String:
        suspects = values.filter(values.str.contains(r"^-?(\d\.\d+[eE]\+?\d{1,2}|\d{16,}\.0+)$"))
    else:
        return
    if len(suspects):
        raise CellError(
            f"holds ids as floats, such as {first(suspects)}, which may have been rounded. "
            "Export it again as integers or text"
        )
