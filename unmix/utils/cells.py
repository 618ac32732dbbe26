"""Delimited text as spreadsheets save it: splitting it into cells, reading them as numbers, and writing it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.files import refusing

DELIMITERS = ("\t", ";", "|", ",", " ")  # on a tie, the comma is more likely a decimal sign
MISSING = {"", "-", "--", "—", "–", ".", "?", "na", "n/a", "#n/a", "#nv", "nan", "-nan", "null", "none", "\\n"}
PLAIN_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
NUMBER = re.compile(r"[-+−]?(?:\d[\d.,'’ \u202f]*|[.,]\d+)(?:[eE][-+−]?\d+)? ?%?")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?:([.,'’ \u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass
class Row:
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Up to the last cell that is not empty."""
        if self.cells and self.cells[-1]:
            return len(self.cells)
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def split_rows(text: str) -> list[Row]:
    """The rows that are not blank, split at whichever delimiter yields the most numbers."""
    if declared := re.match(r'\s*"?sep=(.)"?.*', text):
        return _split(text[declared.end() :], declared[1])
    sample = "\n".join(line[:2000] for line in text.strip().split("\n", 100)[:100])

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [row for row in _split(sample, delimiter) if len(row.cells) > 1]
        numbers = sum(is_number(cell) for row in rows for cell in row.cells)
        if delimiter == " ":  # which also lies within names, so it divides only what is mostly numbers
            return (numbers if 2 * numbers > sum(len(row.cells) for row in rows) else -1), 0
        return numbers, len(rows)

    return _split(text, max(DELIMITERS, key=merit))


def _split(text: str, delimiter: str) -> list[Row]:
    if delimiter == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    with refusing("It is not a table", csv.Error, ValueError):
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [Row(reader.line_num, [_tidy(cell) for cell in cells]) for cells in reader]
    return [row for row in rows if row.width]


def _tidy(cell: str) -> str:
    if cell[-1:].isdigit() and cell[0].isdigit() and cell.isascii():  # as nearly all are
        return cell
    cell = cell.strip().strip("\ufeff\u200b")
    if not cell.isascii() and is_number(plain := unicodedata.normalize("NFKC", cell)):  # full-width digits
        return plain
    if cell.startswith('="') and cell.endswith('"'):  # how exports keep Excel from reformatting a value
        return cell[2:-1]
    if cell.startswith("'") and (cell[1:].lstrip(" \n").startswith(FORMULA_STARTS) or is_number(cell[1:])):
        return cell[1:]
    return cell


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    path.write_bytes(as_csv(rows))


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """A table for a spreadsheet. Strings stay text, and None and NaN become empty cells."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_as_cell, row) for row in rows)
    text = buffer.getvalue()
    encoding = "utf-8" if text.isascii() else "utf-8-sig"  # Excel needs the byte order mark
    return text.encode(encoding, errors="replace")


def _as_cell(value: object) -> object:
    if not isinstance(value, str):
        return value if value == value else None  # NaN differs from itself
    text = value.replace("\r\n", "\n").replace("\r", "\n")  # csv does not quote a lone CR, which would end the row
    # The apostrophe keeps a spreadsheet from running the text as a formula. `split_rows` takes it off again.
    return "'" + text if text.lstrip(" \n").startswith(FORMULA_STARTS) else text


def is_number(cell: str) -> bool:
    if PLAIN_NUMBER.fullmatch(cell):
        return True
    if not NUMBER.fullmatch(cell):
        return False
    digits = cell.rstrip("% ")
    return sum(not character.isalnum() and character not in "+-−" for character in digits) <= 1 or bool(
        GROUPED.fullmatch(digits)
    )


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def decimal_sign(cells: Iterable[str]) -> str:
    """The sign that the whole table uses. ``1,234`` alone could be either of two numbers."""
    seen: dict[str, str] = {}
    doubtful = None
    for cell in cells:
        if ("," in seen or "," not in cell) and ("." in seen or "." not in cell):
            continue
        if not is_number(cell):
            continue
        sign = cell[max(cell.rfind("."), cell.rfind(","))]
        grouped = GROUPED.fullmatch(cell.rstrip("% "))
        if not grouped or grouped[1] != sign:
            seen.setdefault(sign, cell)
        elif sign == ",":
            doubtful = cell
    if len(seen) == 2:
        raise InputError(f"It mixes decimal points and commas, as in '{seen['.']}' and '{seen[',']}'.")
    if doubtful and not seen:
        raise InputError(
            f"The comma in '{doubtful}' could mark decimals or thousands. Save numbers with a decimal point "
            "and without separators."
        )
    return next(iter(seen), ".")


def to_number(cell: str, decimal: str, line: int) -> float:
    """A cell's value, or NaN where it says that there is none."""
    if cell[-1:].isdigit() and "_" not in cell and (decimal == "." or "." not in cell):
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            pass
    if is_missing(cell):
        return np.nan
    plain = re.sub(rf"[^\deE+\-{decimal}]", "", cell.replace("−", "-")).replace(",", ".")
    if not is_number(cell) or plain.count(".") > 1 or (" " in cell.rstrip("% ") and not GROUPED.match(cell)):
        raise InputError(f"Line {line} has '{cell[:40]}' where a number should be.")
    return float(plain) / (100 if cell.endswith("%") else 1)


def to_numbers(cells: Array, decimal: str, lines: Ints) -> Floats:
    """`to_number` for an array of cells, with the line of each."""
    if decimal == "." and "_" not in "".join(cells.flat):
        with suppress(ValueError):
            if np.isfinite(values := cells.astype(float)).all():
                return values
    numbers = [to_number(cell, decimal, line) for cell, line in zip(cells.flat, lines.ravel().tolist(), strict=True)]
    return np.array(numbers, float).reshape(cells.shape)


def number_rows(rows: Sequence[Row], width: int) -> Floats:
    """Rows that must each hold so many numbers, as a (rows, width) array."""
    for row in rows:
        if len(row.cells) != width:
            raise InputError(f"Line {row.line} has {len(row.cells)} values for {width} columns.")
    cells = np.array([row.cells for row in rows], object).reshape(len(rows), width)
    lines = np.broadcast_to(np.array([row.line for row in rows], int)[:, None], cells.shape)
    return to_numbers(cells, decimal_sign(cells.flat), lines)


def spaced_rows(lines: Sequence[str], start: int) -> list[Row]:
    """The lines from a position on that are not blank, split at white space."""
    return [Row(number, line.split()) for number, line in enumerate(lines[start:], start + 1) if line.strip()]
