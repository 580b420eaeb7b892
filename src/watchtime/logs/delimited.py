"""Reading a CSV file as text cells, in batches."""

import csv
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


class CsvFile:
    """A UTF-8 file with a header line, compressed or not. No cell is interpreted here, so `007` stays `007`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.input_stream(path) as stream:
            lines = stream.read(_HEADER_LIMIT).splitlines() or [b""]
        try:
            header = lines[0].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is neither Parquet nor UTF-8 text. Save it as Parquet or UTF-8 CSV.") from None
        if not header.strip():
            raise InputError(f"{path}: the first line is empty. Put the column names on it.")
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
        self._blank_rows_reported = False

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The named columns as text, an empty cell as null. A line with too few or too many cells is an error."""
        blank_rows = 0
        try:
            reader = pyarrow.csv.open_csv(
                self.path,
                pyarrow.csv.ReadOptions(column_names=self.names, skip_rows=1, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            for block in reader:
                frame = pl.DataFrame(block)
                if frame.width > 1:  # spreadsheets save rows of bare delimiters below a table
                    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
                    blank_rows += block.num_rows - frame.height
                frame = frame[list(names)]
                yield frame.select(pl.all().str.strip_chars_start(" ")) if self._padded else frame
        except pa.ArrowInvalid as error:
            if "Empty CSV file" not in str(error) and "Could not skip initial" not in str(error):
                raise InputError(
                    f"{self.path}: {str(error)[:300]}. Save it as UTF-8, with the column names on the first line "
                    "and as many cells on every other line."
                ) from None
        if blank_rows and not self._blank_rows_reported:
            logger.warning("%s: passed over %d lines in which every cell is empty.", self.path, blank_rows)
            self._blank_rows_reported = True
