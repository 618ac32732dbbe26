"""Finding the table in a text file, among its titles, comments and footnotes."""

from collections.abc import Iterable

import numpy as np

from unmix.read.libraries.building import NotASpectrumError
from unmix.utils.arrays import Array, Ints
from unmix.utils.cells import Row, is_missing, is_number, split_rows
from unmix.utils.errors import InputError


def table_cells(text: str) -> tuple[Array, Ints]:
    """The table's cells as a rectangle of strings, without empty columns, and the line that each is on."""
    rows = _table_rows(split_rows(text))
    cells = np.array([row.cells for row in rows], object)
    cells = cells[:, (cells != "").any(axis=0)]
    return cells, np.broadcast_to(np.array([row.line for row in rows])[:, None], cells.shape)


def numeric_share(cells: Iterable[str]) -> float:
    """The share of numbers among the cells that hold anything."""
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, present)) / max(len(present), 1)


def _table_rows(rows: list[Row]) -> list[Row]:
    """Leave out titles, comments and footnotes, and check that the rest is rectangular."""
    widths = [row.width for row in rows if any(map(is_number, row.cells))]
    if not widths:
        raise NotASpectrumError("It holds no table of numbers.")
    usual = int(np.quantile(widths, 0.75, method="lower"))

    def belongs(row: Row) -> bool:
        first = next(filter(None, row.cells), "")
        return is_number(first) or row.width >= max(usual - 1, min(usual, 2))

    def is_comment(row: Row) -> bool:
        return row.cells[0].startswith(("#", "//")) and not any(map(is_number, row.cells[1:]))

    for row in rows:  # numpy.savetxt comments its header out
        if is_comment(row) and row.cells[0] == "#" and row.width > 1:
            del row.cells[0]
        if is_comment(row) and row.width == usual:
            row.cells[0] = row.cells[0].lstrip("#/ ")
    rows = [row for row in rows if not is_comment(row)]
    kept = [index for index, row in enumerate(rows) if belongs(row)]
    if len(kept) < 2:
        raise InputError("It holds no table of numbers.")
    header, *body = rows[kept[0] : kept[-1] + 1]
    body += [row for row in rows[kept[-1] + 1 :] if sum(map(is_number, row.cells)) > 1]  # a row cut short
    if all(row.width == len(header.cells) + 1 for row in body):  # R gives the names' column no heading
        header.cells.insert(0, "")
    width = max(header.width, min(usual, len(header.cells)))
    for row in body:
        if row.width > width or (len(row.cells) < width and row.width > 1):
            raise InputError(
                f"Line {row.line} has {row.width} cells, but line {header.line} has {width}. "
                "A name or number with a comma in it must be in quotes."
            )
    return [Row(row.line, [*row.cells, *[""] * width][:width]) for row in (header, *body)]
