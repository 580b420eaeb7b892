"""Logs as one table, read a batch at a time, from files or from memory."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import polars as pl

from watchtime.errors import InputError, suggest
from watchtime.logs.files import Partitions, find_files, is_parquet

Logs: TypeAlias = Any
"""A path, glob or folder, a list of those, or a polars, pandas or Arrow table."""

BATCH_ROWS = 250_000
_BATCH_CELLS = 12_000_000


@dataclass(frozen=True)
class Part:
    """One file, or one table in memory."""

    name: str
    schema: pl.Schema
    read: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    count: Callable[[], int]
    untyped: bool = False
    """Whether every cell is text that has yet to be interpreted, as in a CSV file."""


@dataclass(frozen=True)
class Source:
    """The parts that make up one table."""

    parts: tuple[Part, ...]
    paths: tuple[Path, ...] = ()

    @classmethod
    def open(cls, logs: Logs, wanted: Iterable[str] | None = None) -> Self:
        """Open `logs`, reading no rows. Of a pandas table only the `wanted` columns are converted."""
        if isinstance(logs, cls):
            return logs
        if not names_files(logs):
            table = as_polars(logs, wanted)
            return cls((_lazy_part("the table", table.lazy()),))
        files = find_files([logs] if isinstance(logs, str | os.PathLike) else logs)
        if not files:
            raise InputError("The list of logs is empty. Name at least one file.")
        constants = _partition_columns(list(files.values()))
        parts = [_with_constants(_file_part(path), row) for path, row in zip(files, constants, strict=True)]
        # Spark leaves parts with no rows, whose schema may have no columns either.
        if not any(part.schema for part in parts):
            raise InputError(f"{parts[0].name} is empty. Check the export that made it.")
        return cls(tuple(part for part in parts if part.schema), tuple(files))

    @property
    def name(self) -> str:
        """What to call these logs in a message."""
        others = len(self.parts) - 1
        return self.parts[0].name + (f" and {others} more" if others else "")

    @cached_property
    def schema(self) -> pl.Schema:
        """Every part's columns, each with a type that holds all of its values."""
        return self.unify(part.schema for part in self.parts)

    def unify(self, schemas: Iterable[pl.Schema]) -> pl.Schema:
        """One schema for all parts, given one for each."""
        types: dict[str, pl.DataType] = {}
        for part, schema in zip(self.parts, schemas, strict=True):
            for name, dtype in schema.items():
                if types.setdefault(name, dtype) == dtype:
                    continue
                both = [pl.DataFrame(schema={name: each}) for each in (types[name], dtype)]
                try:
                    types[name] = pl.concat(both, how="vertical_relaxed").dtypes[0]
                except pl.exceptions.PolarsError:
                    raise InputError(
                        f"{part.name}: column {name!r} has the type {dtype}, and {types[name]} in earlier files. "
                        "Give it one type."
                    ) from None
        return pl.Schema(types)

    @cached_property
    def height(self) -> int:
        """The number of rows. CSV files are read through to count them."""
        return sum(part.count() for part in self.parts)

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names the first column missing from any part."""
        names = list(names)
        for part in self.parts:
            # With none of the names there, the likely cause is a title or a comment above the header.
            headless = part.untyped and not any(name in part.schema for name in names)
            _require(part.name, part.schema, names, " The column names must be on the first line." if headless else "")

    def batches(self, names: Iterable[str] | None = None) -> Iterator[tuple[Part, pl.DataFrame]]:
        """The rows in order, as they are stored, each batch with the part that it came from."""
        names = None if names is None else list(names)
        self.require(names or ())
        for part in self.parts:
            with _reading(part.name):
                for frame in part.read(part.schema.names() if names is None else names):
                    if frame.height:
                        yield part, frame


def names_files(logs: Logs) -> bool:
    """Whether `logs` is one or more paths, rather than a table."""
    return all(isinstance(path, str | os.PathLike) for path in (logs if isinstance(logs, list | tuple) else [logs]))


def as_polars(table: Any, wanted: Iterable[str] | None = None) -> pl.DataFrame | pl.LazyFrame:
    """A polars view of a polars, pandas or Arrow table."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table
    import narwhals as nw

    try:
        frame = nw.from_native(table, eager_only=True)
    except TypeError:
        raise InputError(
            f"Logs must be paths, or a polars, pandas or Arrow table, not {type(table).__name__}."
        ) from None
    except ValueError as error:
        raise InputError(f"Cannot read the table: {error}") from None
    names = frame.columns if wanted is None else list(wanted)
    _require("the table", frame.columns, names)
    columns = {}
    for name in names:
        try:
            columns[str(name)] = frame.get_column(name).to_polars()
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the table: column {name!r} mixes types ({error}). Give it one type.") from None
    return pl.DataFrame(columns)


def _require(where: str, present: Collection[str], names: Iterable[str], hint: str = "") -> None:
    for name in names:
        if name not in present:
            raise InputError(f"{where} has no column {name!r}. {suggest(name, map(str, present))}{hint}")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise InputError(f"Cannot read {name}: {cause}. Check that it is whole and readable.") from None


def _file_part(path: Path) -> Part:
    with _reading(str(path)):
        if is_parquet(path):
            return _lazy_part(str(path), pl.scan_parquet(path, glob=False, hive_partitioning=False))
        from watchtime.logs.delimited import CsvFile  # pyarrow is slow to import, and Parquet does without it

        file = CsvFile(path)

    def count() -> int:
        with _reading(str(path)):
            return file.count()

    return Part(str(path), pl.Schema(dict.fromkeys(file.names, pl.String)), file.batches, count, untyped=True)


def _lazy_part(name: str, table: pl.LazyFrame) -> Part:
    schema = table.collect_schema()

    def count() -> int:
        with _reading(name):
            return int(table.select(pl.len()).collect().item())

    def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        cells = sum(64 if schema[column].is_nested() else 1 for column in names)
        rows = max(1_000, min(BATCH_ROWS, _BATCH_CELLS // max(cells, 1)))
        return iter(table.select(pl.selectors.by_name(names)).collect_batches(chunk_size=rows))

    return Part(name, schema, read, count)


def _partition_columns(partitions: list[Partitions]) -> list[dict[str, pl.Series]]:
    """Each file's partition values, as integers where every folder's name is one."""
    columns = {}
    for key in dict.fromkeys(key for row in partitions for key in row):
        text = pl.Series(key, [row.get(key) for row in partitions], pl.String)
        integers = text.cast(pl.Int64, strict=False)
        columns[key] = integers if integers.cast(pl.String).equals(text) else text
    return [{key: columns[key][index : index + 1] for key in row} for index, row in enumerate(partitions)]


def _with_constants(part: Part, constants: dict[str, pl.Series]) -> Part:
    constants = {key: value for key, value in constants.items() if key not in part.schema}
    if not constants or not part.schema:
        return part

    def read(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        stored = [name for name in names if name not in constants] or part.schema.names()[:1]
        for frame in part.read(stored):
            repeated = [value.new_from_index(0, frame.height) for value in constants.values()]
            yield frame.with_columns(repeated)[list(names)]

    schema = pl.Schema(part.schema | {key: value.dtype for key, value in constants.items()})
    return Part(part.name, schema, read, part.count, part.untyped)
