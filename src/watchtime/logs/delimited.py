"""Reading a CSV file as text cells, in batches."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv

from watchtime.errors import InputError
from watchtime.progress import logger

_HEADER_LIMIT = 1 << 20
_BLOCK_BYTES = 16 << 20
_TOTAL = r"(?i)^((grand )?totals?|合计|总计):?$"


class CsvFile:
    """A UTF-8 file with a header line, compressed or not. No cell is interpreted here, so `007` stays `007`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.input_stream(path) as stream:
            lines = stream.read(_HEADER_LIMIT).splitlines() or [b""]
        self.names: list[str] = []
        self._rows: int | None = None  # known once the whole file has been read and checked
        self._blank_rows = 0
        if not any(lines):
            return
        try:
            header = lines[0].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is neither Parquet nor UTF-8 text. Save it as Parquet or UTF-8 CSV.") from None
        if not header.strip() or "\0" in header or len(header) > csv.field_size_limit():
            raise InputError(f"{path}: the first line does not name columns. Save it as UTF-8 CSV with a header.")
        try:
            dialect = csv.Sniffer().sniff(header, delimiters=",;\t|")
        except csv.Error:
            dialect = csv.excel  # a single column has no delimiter to find
        self._delimiter, self._padded = dialect.delimiter, dialect.skipinitialspace
        cells = next(csv.reader([header], delimiter=self._delimiter, skipinitialspace=True))
        self.names = [cell.strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path}: the first line names the column {name!r} {count} times. Make the names differ.")

    def count(self) -> int:
        """The number of rows."""
        return sum(frame.height for frame in self.batches(self.names[:1])) if self._rows is None else self._rows

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The named columns as text, an empty cell as null. A line with too few or too many cells is an error."""
        unchecked, rows, lines = self._rows is None, 0, 0
        whole = unchecked or self._blank_rows > 0
        for frame in self._parse(self.names if whole else names):
            lines += frame.height
            if whole and frame.width > 1:  # spreadsheets save rows of bare delimiters below a table
                frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
            if unchecked:
                self._refuse_swallowed_rows(frame)
                self._refuse_totals(frame.to_series().alias("label"))
            rows += frame.height
            frame = frame[list(names)]
            yield frame.select(pl.all().str.strip_chars_start(" ")) if self._padded else frame
        self._rows, self._blank_rows = rows, lines - rows
        if unchecked and self._blank_rows:
            logger.warning("%s: passed over %d lines in which every cell is empty.", self.path, self._blank_rows)

    def _parse(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        try:
            reader = pyarrow.csv.open_csv(
                self.path,
                pyarrow.csv.ReadOptions(column_names=self.names, skip_rows=1, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    include_columns=list(names),
                ),
            )
            yield from map(pl.DataFrame, reader)
        except pa.ArrowInvalid as error:
            if "Empty CSV file" not in str(error) and "Could not skip initial" not in str(error):
                raise InputError(
                    f"{self.path}: {str(error)[:300]}. Save it as UTF-8, with the column names on the first line "
                    "and as many cells on every other line."
                ) from None

    def _refuse_swallowed_rows(self, frame: pl.DataFrame) -> None:
        """A quote that is never closed takes the lines after it into one cell, and the parser does not mind."""
        between = re.escape(self._delimiter)
        whole_row = rf"\n[^{between}\n]*({between}([^ {between}\n][^{between}\n]*)?){{{frame.width - 1}}}(\n|$)"
        for name in frame.columns if frame.width > 1 else ():
            cells = frame[name].alias("cell")  # polars takes some names for patterns
            long = cells.filter(cells.str.len_bytes() > frame.width)
            broken = long.filter(long.str.contains("\n", literal=True))
            if len(broken) and broken.str.contains(whole_row).any():
                raise InputError(
                    f"{self.path}: a cell of column {name!r} opens a quote that takes in the rows after it. "
                    "Close the quote, or export the file again with quoting on."
                )

    def _refuse_totals(self, labels: pl.Series) -> None:
        if labels.tail(1).str.contains(_TOTAL).any() and (labels == labels[-1]).sum() == 1:
            raise InputError(f"{self.path} ends with a row of totals, which is no impression. Delete that row.")
