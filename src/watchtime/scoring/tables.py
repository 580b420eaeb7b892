"""Adding scores to the user's table or files, keeping every row and cell as it was."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from watchtime.atomic import check_file_target, new_file
from watchtime.errors import InputError
from watchtime.logs.cells import CellError, to_text
from watchtime.logs.columns import blaming
from watchtime.logs.source import Logs, Part, Source, as_polars, names_files
from watchtime.logs.survey import stored_types
from watchtime.progress import track

Score = Callable[[pl.DataFrame, str, bool], list[pl.Series]]
"""New columns for a frame, given the frame, what to call it in an error, and whether it is untyped text."""


def add_scores(logs: Logs, needed: Iterable[str], score: Score) -> Any:
    """`logs` with the new columns, as the kind of table that was given. Paths give a polars DataFrame."""
    needed = list(needed)
    if names_files(logs):
        source = Source.open(logs)
        source.require(needed)
        schema = stored_types(source)
        added = _added_schema(source, schema, needed, score)
        return pl.concat([pl.DataFrame(schema=schema | added), *_scored(source, schema, added, score)])
    if isinstance(logs, pl.LazyFrame):
        return add_scores(logs.collect(), needed, score).lazy()
    frame = as_polars(logs, needed).lazy().collect() if not isinstance(logs, pl.DataFrame) else logs
    if not set(needed) <= set(frame.columns):
        Source.open(frame).require(needed)
    columns = score(frame, "the table", False)
    if isinstance(logs, pl.DataFrame):
        _refuse_clashes("the table", logs.columns, columns)
        return logs.hstack(columns)
    import narwhals as nw

    table = nw.from_native(logs, eager_only=True)
    _refuse_clashes("the table", table.columns, columns)
    if table.implementation.is_pandas_like():  # narwhals would take the table apart, at more than the cost of scoring
        cells = (column.to_list() if column.dtype.is_nested() else column.to_numpy(writable=True) for column in columns)
        return logs.assign(**{column.name: values for column, values in zip(columns, cells, strict=True)})
    new = [nw.new_series(column.name, column.to_arrow(), backend=table.implementation) for column in columns]
    return table.with_columns(new).to_native()


def write_scores(logs: Logs, needed: Iterable[str], score: Score, target: Path) -> None:
    """Stream `logs` with the new columns to a Parquet or CSV file, which appears only when it is whole."""
    as_csv = target.suffix.lower() == ".csv"
    if not as_csv and target.suffix.lower() != ".parquet":
        raise InputError(f"Cannot tell what format {target} should have. End its name in .parquet or .csv.")
    source = Source.open(logs)
    check_file_target(target, source.paths)
    source.require(needed := list(needed))
    schema = source.schema if as_csv else stored_types(source)
    added = _added_schema(source, schema, needed, score)
    lists = _lists_as_text(source.name, pl.Schema(schema | added)) if as_csv else []

    def batches() -> Iterator[pl.DataFrame]:
        with track("Scoring", source.height) as advance:
            for frame in _scored(source, schema, added, score):
                advance(frame.height)
                yield frame

    def sink(scored: pl.LazyFrame) -> None:
        try:
            if as_csv:
                scored.with_columns(lists).sink_csv(draft)
            else:
                scored.sink_parquet(draft, compression="snappy")
        except (pl.exceptions.PolarsError, OSError) as error:
            raise OSError(f"Cannot write {target}: {str(error).splitlines()[0]}. Check the disk's room.") from None

    with new_file(target) as draft:
        _stream(batches(), pl.Schema(schema | added), sink)


def _stream(batches: Iterator[pl.DataFrame], schema: pl.Schema, sink: Callable[[pl.LazyFrame], None]) -> None:
    """Feed one of polars' sinks, which encodes a batch while the next is scored."""
    failures: list[BaseException] = []

    def until_failure(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from takewhile(lambda _: not failures, batches)
        except Exception as error:  # polars would wrap it in an error of its own
            failures.append(error)

    # The sink has a thread of its own, so that this one stays free to hear a signal and stop it.
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(sink, register_io_source(until_failure, schema=schema)).result()
        except BaseException as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _added_schema(source: Source, schema: pl.Schema, needed: list[str], score: Score) -> pl.Schema:
    added = score(pl.DataFrame(schema={name: schema[name] for name in needed}), source.name, True)
    _refuse_clashes(source.name, schema, added)
    return pl.Schema({column.name: column.dtype for column in added})


def _scored(source: Source, schema: pl.Schema, added: pl.Schema, score: Score) -> Iterator[pl.DataFrame]:
    for part, frame in source.batches():
        new = [column.cast(added[column.name]) for column in score(frame, part.name, part.untyped)]
        yield pl.DataFrame([*(_as_stored(frame, name, dtype, part) for name, dtype in schema.items()), *new])


def _as_stored(frame: pl.DataFrame, name: str, dtype: pl.DataType, part: Part) -> pl.Series:
    """One of a part's own columns, in the type that it has across all parts."""
    if name not in frame:
        return pl.Series(name, dtype=dtype).extend_constant(None, frame.height)
    if frame[name].dtype == dtype:
        return frame[name]
    values = frame[name].alias("cell")  # polars takes some names for patterns
    with blaming(part.name, name):
        stored = (to_text(values, untyped=True) if part.untyped else values).cast(dtype)
        if (
            values.dtype.is_integer()
            and dtype.is_float()
            and not stored.cast(values.dtype, strict=False).equals(values)
        ):
            raise CellError(
                "holds floats in other files, and as floats its integers would be rounded. Give it one type"
            )
    return stored.alias(name)


def _refuse_clashes(where: str, existing: Iterable[str], added: list[pl.Series]) -> None:
    if clash := sorted(set(existing) & {column.name for column in added}):
        raise InputError(
            f"{where} already has a column {clash[0]!r}, which scoring would overwrite. Rename or drop it."
        )


def _lists_as_text(where: str, schema: pl.Schema) -> list[pl.Expr]:
    for name, dtype in schema.items():
        cell = dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype
        if cell.is_nested() or cell in (pl.Binary, pl.Duration, pl.Object):
            raise InputError(f"{where}: column {name!r} has the type {dtype}, which CSV cannot hold. Write .parquet.")
    return [
        pl.format("[{}]", pl.nth(index).cast(pl.List(pl.String)).list.join(",")).alias(name)
        for index, (name, dtype) in enumerate(schema.items())
        if isinstance(dtype, pl.List | pl.Array)
    ]
