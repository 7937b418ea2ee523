"""Where the table lies in a text file: its separator, its header, and the title lines above them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from genofactor.errors import InputError

SEPARATORS = "\t;,| "  # ties go to the earlier: a semicolon file may hold decimal commas, and any file spaces
HEAD_LINES = 200

_BED_TITLES = ("track", "browser")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: list[str]
    first_row: int  # how many lines stand above the data
    decimal: str


def head_lines(data: bytes) -> list[str]:
    """The comments at the top of a file, and the first lines below them."""
    content = re.search(rb'(?m)^(?!"?#).*[^\s;,|"]', data)
    if not content:
        raise InputError("there are no rows of data")
    count = data.count(b"\n", 0, content.start()) + HEAD_LINES
    return [line.decode().rstrip("\n") for line in islice(io.BytesIO(data), count)]


def find_layout(lines: list[str], header: bool | None) -> Layout:
    """The layout that the first lines of a file show; ``header`` is as for ``read_table``."""
    numbers = [number for number, line in enumerate(lines) if _is_content(line)]
    # Illumina's files keep their table below a [Data] line.
    section = next((number for number in numbers[:-1] if lines[number].startswith("[Data]")), -1)
    numbers = [number for number in numbers if number > section]
    separator = _separator([lines[number] for number in numbers])
    rows = [split(lines[number], separator) for number in numbers]
    titles = _count_titles(rows, separator)
    top, (first, *below) = numbers[titles], rows[titles:]
    decimal = "," if separator != "," and _has_decimal_commas([cell for row in below for cell in row[-20:]]) else "."

    if header is not False and (names := _commented_header(lines[:top], first, separator)):
        return Layout(separator, names, top, decimal)
    if header is False or (header is None and not _is_header(first, below)):
        width = max(len(first), _usual([len(row) for row in rows])[0])
        return Layout(separator, [str(number + 1) for number in range(width)], top, decimal)
    has_row_names = all(len(row) == len(first) + 1 for row in below) and any(row[-1] for row in below)
    return Layout(separator, [""] * has_row_names + first, top + 1, decimal)


def split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_content(line: str) -> bool:
    return bool(line.strip(SEPARATORS + '"')) and not line.startswith(("#", '"#'))


def _usual(counts: list[int]) -> tuple[int, int]:
    """The commonest count and how often it occurs; among equals the latest, since titles come first."""
    return Counter(reversed(counts)).most_common(1)[0]


def _separator(lines: list[str]) -> str:
    """The separator that splits most lines into one number of cells. Spaces count only if no other does."""

    def agreement(separator: str) -> int:
        widths = [len(split(line, separator)) for line in lines if separator in line]
        return _usual(widths)[1] if widths and _usual(widths)[0] > 1 else 0

    for candidates in (SEPARATORS[:-1], " "):
        best = max(
            candidates, key=lambda mark: sum(mark in line for line in lines) if mark == "\t" else agreement(mark)
        )
        if 2 * sum(best in line.strip(" ") for line in lines) > len(lines):
            return best
    return "\t"


def _count_titles(rows: list[list[str]], separator: str) -> int:
    """How many rows stand above the table. A title fills fewer cells than a row; a header may leave out just one."""
    usual = _usual([sum(map(bool, row)) for row in rows])[0]

    def is_title(row: list[str]) -> bool:
        filled = sum(map(bool, row))
        is_sentence = separator == " " and filled > usual
        return filled < max(usual - 1, min(usual, 2)) or is_sentence or row[0].split(" ")[0] in _BED_TITLES

    return next((number for number, row in enumerate(rows) if not is_title(row)), 0)


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether ``row`` leaves the column of names unnamed, or has text above the first column of numbers after it."""
    if not row[0]:
        return True
    for name, *cells in list(zip(row, *below, strict=False))[1:]:
        if all(map(_NUMBER.fullmatch, cells)):
            return bool(cells) and not _NUMBER.fullmatch(name)
    return False


def _commented_header(above: list[str], row: list[str], separator: str) -> list[str] | None:
    """The names in a line such as ``#CHROM POS``. Several such lines only describe a header, as in cBioPortal."""
    fitting = [line for line in above if line.startswith("#") and len(split(line.lstrip("# "), separator)) == len(row)]
    if not fitting or fitting[-1] != above[-1]:
        return None
    names = split(above[-1].lstrip("# "), separator)
    is_prose = above[-1].startswith("# ") and separator != "\t"
    if not all(names) or ((len(fitting) > 1 or is_prose or len(row) == 1) and not _is_header(names, [row])):
        return None
    return names


def _has_decimal_commas(cells: list[str]) -> bool:
    """Whether a cell such as 0,5 or 12,75 shows it; 1,234 could be either, and alone it is refused later."""
    return any(
        re.fullmatch(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?", cell) for cell in cells if "," in cell
    ) and not any(re.fullmatch(r"[-+]?\d+\.\d{1,2}", cell) for cell in cells if "." in cell)
