"""Adding scores to the user's table or files, keeping every row and cell as it was."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from watchtime.atomic import check_file_target, new_file
from watchtime.errors import InputError
from watchtime.logs.cells import to_text
from watchtime.logs.source import Logs, Source, as_polars, names_files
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
        return pl.concat([_scored_schema(source, schema, needed, score).to_frame(), *_scored(source, schema, score)])
    if isinstance(logs, pl.LazyFrame):
        return add_scores(logs.collect(), needed, score).lazy()
    frame = as_polars(logs, needed).lazy().collect() if not isinstance(logs, pl.DataFrame) else logs
    if not set(needed) <= set(frame.columns):
        Source.open(frame).require(needed)
    added = score(frame, "the table", False)
    if isinstance(logs, pl.DataFrame):
        _refuse_clashes("the table", logs.columns, added)
        return logs.hstack(added)
    import narwhals as nw

    table = nw.from_native(logs, eager_only=True)
    _refuse_clashes("the table", table.columns, added)
    backend = nw.get_native_namespace(table)
    new = [
        nw.new_series(one.name, one.to_list() if one.dtype.is_nested() else one.to_numpy(), backend=backend)
        for one in added
    ]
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
    scored_schema = _scored_schema(source, schema, needed, score)
    failures: list[BaseException] = []

    def batches(*_: object) -> Iterator[pl.DataFrame]:
        try:
            with track("Scoring", source.height) as advance:
                for frame in _scored(source, schema, score):
                    advance(frame.height)
                    yield frame
        except (InputError, KeyboardInterrupt) as error:  # polars would wrap it in an error of its own
            failures.append(error)

    scored = register_io_source(batches, schema=scored_schema)
    with new_file(target) as draft:
        try:
            if as_csv:
                scored.with_columns(_lists_as_text(scored_schema)).sink_csv(draft)
            else:
                scored.sink_parquet(draft, compression="snappy")
        except pl.exceptions.PolarsError as error:
            raise OSError(f"Cannot write {target}: {str(error).splitlines()[0]}") from None
        if failures:
            raise failures[0]


def _scored_schema(source: Source, schema: pl.Schema, needed: list[str], score: Score) -> pl.Schema:
    added = score(pl.DataFrame(schema={name: schema[name] for name in needed}), source.name, True)
    _refuse_clashes(source.name, schema, added)
    return pl.Schema(schema | {column.name: column.dtype for column in added})


def _scored(source: Source, schema: pl.Schema, score: Score) -> Iterator[pl.DataFrame]:
    for part, frame in source.batches():
        kept = pl.DataFrame([_as_stored(frame, name, dtype, part.untyped) for name, dtype in schema.items()])
        yield kept.hstack(score(frame if part.untyped else kept, part.name, part.untyped))


def _as_stored(frame: pl.DataFrame, name: str, dtype: pl.DataType, untyped: bool) -> pl.Series:
    if name not in frame:
        return pl.Series(name, dtype=dtype).extend_constant(None, frame.height)
    return (to_text(frame[name], untyped) if untyped and dtype != pl.String else frame[name]).cast(dtype)


def _refuse_clashes(where: str, existing: Iterable[str], added: list[pl.Series]) -> None:
    if clash := sorted(set(existing) & {column.name for column in added}):
        raise InputError(
            f"{where} already has a column {clash[0]!r}, which scoring would overwrite. Rename or drop it."
        )


def _lists_as_text(schema: pl.Schema) -> list[pl.Expr]:
    return [
        pl.format("[{}]", pl.nth(index).cast(pl.List(pl.String)).list.join(",")).alias(name)
        for index, (name, dtype) in enumerate(schema.items())
        if isinstance(dtype, pl.List | pl.Array)
    ]
