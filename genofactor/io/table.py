"""The one table reader and writer."""

import csv
import gzip
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from genofactor.columns import MISSING, find_column, listed, refuse_cells, to_numbers
from genofactor.errors import InputError
from genofactor.io.files import read_utf8
from genofactor.io.layout import HEAD_LINES, find_layout, head_lines

# Text that a spreadsheet would run. A signed number or a bare sign is harmless, and stays as it is.
_FORMULA = r"(?![-+]?[\d.]*$)\s*[-+=@]"


class Table:
    """A file's table. Columns are parsed when asked for, as text or as numbers, so nothing is guessed from values.

    Attributes:
        path: The file.
        columns: Names as the header spells them. An unnamed column, or each of a headerless table, has its number,
            from ``"1"``; in brackets if another column has that name.
        row_names: The first column if it has no name, which is how R and pandas write the names of rows.
        lines: The line in the file of each row, and the index of what ``text`` returns.
    """

    def __init__(self, path: Path, data: bytes, *, header: bool | None, short_rows: bool) -> None:
        self.path = path
        self.ends_in_line_end = data.endswith(b"\n")
        head = head_lines(data)
        self._layout = layout = find_layout(head, header)
        self._names = [
            name or (f"({number})" if str(number) in layout.columns else str(number))
            for number, name in enumerate(layout.columns, start=1)
        ]
        self._data = _rows_only(data, head[: layout.first_row], layout.separator)
        self.lines = self._checked_lines(short_rows)
        # Unnamed columns at the right are what a separator at the end of each line leaves.
        named = max(number for number, name in enumerate(layout.columns) if name)
        self.columns = [re.sub(f"^'(?={_FORMULA})", "", name) for name in self._names[: named + 1]]
        self.row_names = None if layout.columns[0] else self.columns[0]

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *spellings: str) -> str | None:
        """The column that matches the earliest spelling, whatever its letter case and punctuation."""
        with naming(self.path):
            return find_column(self.columns, *spellings)

    def require(self, *spellings: str) -> str:
        """As ``find``, but a missing column is an error."""
        if (column := self.find(*spellings)) is None:
            raise self.error(f"there is no {spellings[0]!r} column among {listed(self.columns)}: add or rename one")
        return column

    def text(self, column: str) -> pd.Series:
        """A categorical of the cells as written, less outer spaces: ``007``, ``NA`` and ``""`` all stay."""
        return self.texts([column])[column]

    def texts(self, columns: Sequence[str]) -> pd.DataFrame:
        """As ``text``, for several columns in one pass."""
        frame = self._parse(columns, dtype=object, na_filter=False)
        with naming(self.path):
            return pd.DataFrame({column: _tidied(frame[column]) for column in columns})

    def numbers(self, columns: str | Sequence[str], *, dtype: DTypeLike = np.float64) -> np.ndarray:
        """``(rows,)`` floats for one column, ``(rows, columns)`` for a list. Missing is NaN; other text is an error."""
        if isinstance(columns, str):
            return self.numbers([columns], dtype=dtype)[:, 0]
        decimal = self._layout.decimal
        with suppress(ValueError):  # a cell that the fast parser does not know gets a closer look
            return self._parse(columns, dtype=dtype, na_values=MISSING, decimal=decimal).to_numpy(copy=True)
        with naming(self.path):
            cells = self._parse(columns, dtype=object, na_filter=False)
            return np.stack([to_numbers(cells[column], decimal=decimal) for column in columns], axis=1, dtype=dtype)

    def is_numeric(self, columns: Sequence[str]) -> list[bool]:
        """For each column, whether most filled cells of its first rows are numbers. ``numbers`` reports the rest."""
        cells = self._parse(columns, dtype=object, na_values=MISSING, nrows=HEAD_LINES).to_numpy()
        text = pd.Series(cells.ravel(), dtype="string").str.replace(",", ".").str.replace("−", "-")
        numbers = pd.to_numeric(text, errors="coerce").notna().to_numpy().reshape(cells.shape)
        return (2 * numbers.sum(axis=0) >= pd.notna(cells).sum(axis=0)).tolist()

    def error(self, message: str, *, row: int | None = None) -> InputError:
        """An error to raise, which names the file and, given a row number from 0, its line."""
        return InputError(f"{self.path}{'' if row is None else f', line {self.lines[row]}'}: {message}")

    def _checked_lines(self, short_rows: bool) -> pd.Index:
        """Count each row's cells, since the parser would pad or cut a ragged row in silence."""
        width = len(self._names)
        widths = np.fromiter(map(len, self._records()), dtype=np.int32)
        lines = pd.Index(np.flatnonzero(widths) + self._layout.first_row + 1, name="line")
        if not len(lines):
            raise InputError("there are no rows of data")
        if widths[-1]:  # the empty line that ends the data was swallowed
            raise InputError(f"line {lines[-1]} has a quotation mark that is never closed: remove it")
        named = max(number + 1 for number, name in enumerate(self._layout.columns) if name)
        suspect = (widths > width) | ((widths > 0) & (widths < named) & (not short_rows))
        for number, cells in enumerate(self._records() if suspect.any() else ()):
            if suspect[number] and (len(cells) < width or "".join(cells[width:]).strip()):
                line = number + self._layout.first_row + 1
                remedy = "copy it again if it is truncated" if line == lines[-1] else "look for a stray separator"
                raise InputError(f"line {line} has {len(cells)} cells, but the table has {width} columns: {remedy}")
        return lines

    def _records(self) -> Iterator[list[str]]:
        text = io.TextIOWrapper(io.BytesIO(self._data), encoding="utf-8", newline="")
        return csv.reader(text, delimiter=self._layout.separator, skipinitialspace=True)

    def _parse(self, columns: Sequence[str], **options: Any) -> pd.DataFrame:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.columns):
            numbers.setdefault(name, []).append(number)
        if twice := [column for column in columns if len(numbers[column]) > 1]:
            raise self.error(f"more than one column is called {listed(twice[:1])}: rename or remove all but one")
        used = [numbers[column][0] for column in columns]
        # A header line of full width lets the parser take rows that are short, or that end in a separator.
        header = self._layout.separator.join(map(str, range(len(self._names)))).encode() + b"\n"
        frame = pd.read_csv(
            io.BytesIO(header + self._data),
            sep=self._layout.separator,
            usecols=used,
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            **options,
        )
        return frame[list(map(str, used))].set_axis(columns, axis=1).set_axis(self.lines[: len(frame)])


def read_table(path: str | Path, *, header: bool | None = True, short_rows: bool = False) -> Table:
    """Read a table, plain or gzip, with any usual separator. Titles, ``#`` comments and empty rows are passed over.

    Args:
        header: Whether there is a row of names. None finds out, by text above a column of numbers.
        short_rows: Take rows that leave out their last cells, as hand-typed sheets do.
    """
    data = read_utf8(Path(path))
    with naming(path):
        try:
            return Table(Path(path), data, header=header, short_rows=short_rows)
        except csv.Error as error:
            raise InputError(f"this is no table, or a quotation mark is left open ({error})") from None


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Put a file's name before any ``InputError`` that lacks it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path}:", f"{path},")):
            raise
        raise InputError(f"{path}{',' if str(error).startswith('line ') else ':'} {error}") from None


def _rows_only(data: bytes, above: list[str], separator: str) -> bytes:
    """The lines below the header, with comments, rows of bare separators and repeats of the header made empty."""
    body = b"".join([b"\n", memoryview(data)[sum(len(line.encode()) + 1 for line in above) :], b"\n\n"])
    if separator == " ":
        body = re.sub(rb" +(?=\n)", b"", body)
    header = re.escape(above[-1].encode()) if above and above[-1] else b"#"
    return re.sub(rb'\n(?:"?#.*|[ \t;,|"]+|%b)(?=\n)' % header, b"\n", body)[1:]


def _tidied(cells: pd.Series) -> pd.Series:
    codes, written = pd.factorize(cells)
    refuse_cells(cells, written.str.contains("\ufffd")[codes], "is not UTF-8 text: save the file as UTF-8")
    merged, names = pd.factorize(written.str.strip().str.replace(f"^'(?={_FORMULA})", "", regex=True))
    return pd.Series(pd.Categorical.from_codes(merged[codes], names), index=cells.index)


def write_table(
    frame: pd.DataFrame, path: Path, *, header: bool = True, decimals: int | None = None, append: bool = False
) -> None:
    """Write tab-separated text, or commas for ``.csv``, gzipped for ``.gz``; equal frames give equal bytes.

    Truth values become 0 and 1, and missing values NA. Text that a spreadsheet would run as a formula gets a leading
    apostrophe, which ``read_table`` takes off again.
    """
    import duckdb

    separator = "," if ".csv" in path.suffixes[-2:] else "\t"
    cells = pd.DataFrame({f"c{n}": _writable(frame.iloc[:, n], decimals) for n in range(frame.shape[1])}, copy=False)
    names = io.StringIO()
    csv.writer(names, delimiter=separator, lineterminator="\n").writerow(map(_inert, frame.columns))
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch, duckdb.connect(config={"threads": 1}) as database:
        rows = Path(scratch).resolve() / "rows"
        rows.touch()
        try:
            if len(cells):
                database.from_df(cells).write_csv(str(rows), sep=separator, header=False, na_rep="NA")
        except duckdb.IOException as error:
            code = re.search(r'"errno":"(\d+)"', str(error))
            raise OSError(f"cannot write {path.name}: {os.strerror(int(code[1])) if code else error}") from None
        # Level 1 is several times faster than the default, for a file a fifth larger.
        mode = "ab" if append else "wb"
        opened = gzip.GzipFile(path, mode, compresslevel=1, mtime=0) if path.suffix == ".gz" else path.open(mode)
        with opened as target, rows.open("rb") as source:
            target.write(names.getvalue().encode() if header else b"")
            shutil.copyfileobj(source, target)


def _writable(column: pd.Series, decimals: int | None) -> Any:
    if pd.api.types.is_bool_dtype(column):
        return column.astype("Int8").array
    if pd.api.types.is_numeric_dtype(column):
        return (column if decimals is None else column.round(decimals)).array
    codes, names = pd.factorize(column)
    merged, inert = pd.factorize(pd.Index([_inert(name) for name in names] or [""]))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], inert)


def _inert(value: object) -> str:
    text = str(value)
    return f"'{text}" if re.match(_FORMULA, text) else text
