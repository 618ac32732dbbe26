"""Rows of attributes, such as field plots: from a table, a workbook, a layer of shapes or a dict."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.read.places.vectors import Vectors, is_vector_file, ogr_errors, read_vectors
from unmix.utils.arrays import Floats, Ints
from unmix.utils.cells import Row, decimal_sign, is_missing, is_number, split_rows, to_number
from unmix.utils.errors import InputError
from unmix.utils.files import existing, read_text, reading
from unmix.utils.names import plain_name, printable, some_of

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".text")
WORKBOOK_SUFFIXES = (".xlsx", ".ods")
FOOTERS = ("total", "sum", "mean", "average")
RARER_VECTOR_SUFFIXES = (".gpx", ".gdb", ".tab", ".mif", ".sqlite", ".geojsonl", ".geojsons")


@dataclass(frozen=True, eq=False)
class Records:
    """Every cell is text, whatever the source, so that one set of rules reads them all."""

    headings: tuple[str, ...]
    rows: Sequence[Row]
    """Each has a cell for every heading."""
    item: str = "row"
    """What users call a row: "row" or "feature"."""
    numbered_as: str = "Line"
    vectors: Vectors | None = None
    """The shape of each row, if it has one."""

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def where(self, index: int) -> str:
        return f"{self.numbered_as} {self.rows[index].line}"

    def find(self, *headings: str) -> int | None:
        """The column of the first heading that is there, in any case, and with or without a unit in brackets."""
        own = [plain_name(re.sub(r"[(\[].*[)\]]", "", heading)) for heading in self.headings]
        return next((own.index(heading) for heading in headings if heading in own), None)

    def require(self, heading: str) -> int:
        for spell in (str, plain_name):
            if spell(heading) in (own := [spell(name) for name in self.headings]):
                return own.index(spell(heading))
        raise InputError(f"It has no column '{heading}'. It has {some_of(self.headings, 20)}.")

    def numbers(self, columns: Sequence[int]) -> Floats:
        """Some columns as (rows, columns), with NaN for empty cells."""
        decimal = decimal_sign(row.cells[column] for row in self.rows for column in columns)
        values = np.empty((len(self.rows), len(columns)))
        for index, row in enumerate(self.rows):
            for place, column in enumerate(columns):
                try:
                    values[index, place] = to_number(row.cells[column], decimal, row.line)
                except InputError:
                    cell, heading = row.cells[column][:40], self.headings[column]
                    raise InputError(f"{self.where(index)} has '{cell}' for '{heading}', which is no number.") from None
        return values

    def take(self, indices: Ints) -> "Records":
        vectors = self.vectors and replace(self.vectors, features=tuple(self.vectors.features[i] for i in indices))
        return replace(self, rows=[self.rows[index] for index in indices], vectors=vectors)

    def transposed(self) -> "Records":
        headings, *columns = zip(self.headings, *(row.cells for row in self.rows), strict=True)
        return Records(headings, [Row(n, list(cells)) for n, cells in enumerate(columns, 2)], "column", "Column")


def holds_records(source: Any) -> bool:
    """Whether a path is a table or a layer of shapes, and not a raster."""
    known = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *RARER_VECTOR_SUFFIXES, ".xls")
    return is_vector_file(source) or Path(source).suffix.lower() in known


def read_records(source: Any) -> Records:
    if is_vector_file(source) or Path(source).suffix.lower() in RARER_VECTOR_SUFFIXES:
        vectors = read_vectors(source)
        with reading(vectors.files[0]):
            fields = dict.fromkeys(field for feature in vectors.features for field in feature.attributes)
            if not fields:
                raise InputError("Its shapes have no attributes." if vectors.features else "It has no features.")
            records = records_of({field: [f.attributes.get(field) for f in vectors.features] for field in fields})
        return replace(records, item="feature", numbered_as="Feature", vectors=vectors)
    path = existing(source)
    with reading(path):
        if path.suffix.lower() == ".xls":
            raise InputError("It is a workbook in Excel's old format. Save it as .xlsx or .csv.")
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        return _under_headings(_workbook_rows(path) if is_workbook else split_rows(read_text(path)))


def records_of(columns: Mapping[Any, Any]) -> Records:
    """From a dict of columns."""
    if any(isinstance(column, str) or not hasattr(column, "__len__") for column in columns.values()):
        raise InputError("Each column of a table must be a list, with a value for every row.")
    if len(lengths := {len(column) for column in columns.values()}) != 1:
        raise InputError(f"A table needs columns of one length, and these have {sorted(lengths) or 'none'}.")
    if lengths == {0}:
        raise InputError("The table has no rows.")
    rows = [Row(n, list(map(as_cell, values))) for n, values in enumerate(zip(*columns.values(), strict=True), 1)]
    return Records(printable(map(str, columns)), rows, numbered_as="Row")


def as_cell(value: Any) -> str:
    """A value as a table would hold it. A whole number has no decimals, since it may be the code of a class."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "" if value is None or str(value) == "<NA>" else str(value).strip()


def read_columns(path: Path, **options: Any) -> dict[str, list[str]]:
    """The first table of a file that GDAL reads, such as a workbook or a dBASE file."""
    from pyogrio import raw

    with ogr_errors("Its table cannot be read"):
        about, _, _, columns = raw.read(path, layer=0, read_geometry=False, datetime_as_string=True, **options)
    return {field: list(map(as_cell, column)) for field, column in zip(about["fields"], columns, strict=True)}


def _workbook_rows(path: Path) -> list[Row]:
    columns = read_columns(path, HEADERS="DISABLE").values()
    rows = (Row(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), 1))
    return [row for row in rows if row.width]


def _under_headings(rows: list[Row]) -> Records:
    """The headings are the first row that is as wide as most. Any title or comment above them is narrower."""
    uncommented = [row for row in rows if not row.cells[0].startswith("#") or row.width > 1]
    if not uncommented:
        raise InputError("It is empty.")
    usual = statistics.median_high(row.width for row in uncommented)
    start = next(index for index, row in enumerate(uncommented) if row.width >= usual)
    if start and uncommented[start - 1].width > 1 and any(map(is_number, uncommented[start].cells)):
        start -= 1  # that is already data, with more cells than there are headings
    top, *rest = uncommented[start:]
    headings, body = top.cells[: top.width], []
    if rest and plain_name(next(filter(None, rest[-1].cells))).rstrip(":") in FOOTERS:
        rest.pop()
    for row in rest:
        if not all(map(is_missing, row.cells[len(top.cells) :])):
            raise InputError(
                f"Line {row.line} has {row.width} cells, and there are {len(top.cells)} headings. "
                "Put quotes around text or numbers that hold the separator."
            )
        if row.cells[: len(headings)] != headings:  # as where tables were joined
            body.append(Row(row.line, (row.cells + [""] * len(headings))[: len(headings)]))
    if not body:
        raise InputError("It has no rows under its headings.")
    return Records(printable([headings[0].lstrip("# "), *headings[1:]]), body)
