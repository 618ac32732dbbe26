"""Read the table of classes that lies beside an ENVI library, and match its rows to the spectra."""

import difflib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unmix.read.libraries.building import Fields
from unmix.utils.cells import is_number, split_rows
from unmix.utils.errors import InputError
from unmix.utils.files import files_beside, read_text, reading

SPECTRA_PER_MISSPELLING = 20  # with more names that differ, the table's rows are taken to be in another order
LEAST_SIMILARITY = 0.8  # of a misspelt name to the right one, as difflib measures it


class ClassTable(NamedTuple):
    """A table of classes, with its rows in the order of the spectra."""

    path: Path
    attributes: Fields


def find_class_table(data_path: Path, names: tuple[str, ...], required_rows: list[int]) -> ClassTable | None:
    """Read the CSV file that is named like a library's binary file, if it describes the spectra of these names.

    The table must have a row for each of the spectra at ``required_rows``.
    """
    for path in files_beside(data_path, f"{data_path.stem}.csv", f"{data_path.name}.csv"):
        with reading(path):
            attributes = _read_attributes(path, names, required_rows)
        if attributes is not None:
            return ClassTable(path, attributes)
    return None


def _read_attributes(path: Path, names: tuple[str, ...], required_rows: list[int]) -> Fields | None:
    """Match a table's rows to the spectra by the column that has their names. Return None for an unrelated table."""
    table = _read_cells(path)
    columns = {cells[0]: cells[1:] for cells in zip(*table, strict=False) if cells[0]}
    library_names = [_comparable(name) for name in names]
    shared_name_counts = {}
    for label, cells in columns.items():
        shared_name_counts[label] = len(set(library_names) & set(map(_comparable, cells)))

    if not any(shared_name_counts.values()):
        has_row_for_each = len(table) == len(names) + 1 and not is_number(table[1][0])
        return columns if has_row_for_each else None

    names_label = max(columns, key=lambda label: shared_name_counts[label])
    table_names = [_comparable(cell) for cell in columns.pop(names_label)]
    if _differ_only_in_spelling(table_names, library_names):
        table_names = library_names
    for row in required_rows:
        if library_names[row] not in table_names:
            raise InputError(f"This table of classes has no row for the spectrum '{names[row]}'.")

    table_rows = _table_row_of_each(library_names, table_names)
    attributes = {}
    for label, cells in columns.items():
        attributes[label] = tuple(cells[row] for row in table_rows)
    return attributes


def _read_cells(path: Path) -> list[list[str]]:
    """Read the rows that have more than a title. Each is padded, so that none is narrower than the usual row."""
    rows = split_rows(read_text(path))
    if not rows:
        return []
    usual_width = int(np.median([row.width for row in rows]))
    padding = [""] * usual_width
    return [row.cells + padding for row in rows if row.width >= min(usual_width, 2)]


def _comparable(name: str) -> str:
    """Spell a name without differences of letter case, spaces, commas, semicolons and hyphens."""
    return re.sub(r"[\s,;-]+", " ", name).strip().casefold()


def _differ_only_in_spelling(table_names: list[str], library_names: list[str]) -> bool:
    """Tell whether a table lists the spectra in their order, with at most a few names spelt a little differently."""
    if len(table_names) != len(library_names):
        return False
    mismatch_count = 0
    for table_name, library_name in zip(table_names, library_names, strict=True):
        if table_name == library_name:
            continue
        mismatch_count += 1
        is_similar = difflib.get_close_matches(table_name, [library_name], n=1, cutoff=LEAST_SIMILARITY)
        if table_name in library_names or not is_similar:
            return False
    return mismatch_count <= len(library_names) // SPECTRA_PER_MISSPELLING


def _table_row_of_each(library_names: list[str], table_names: list[str]) -> list[int]:
    """Return the table's row for each spectrum. Spectra of one name take its rows in turn, and then keep the last."""
    unused_rows_by_name = defaultdict(list)
    for row, name in enumerate(table_names):
        unused_rows_by_name[name].append(row)

    table_rows = []
    for name in library_names:
        unused_rows = unused_rows_by_name[name]
        if len(unused_rows) > 1:
            table_rows.append(unused_rows.pop(0))
        elif unused_rows:
            table_rows.append(unused_rows[0])
        else:
            table_rows.append(0)  # any row will do for what is no spectrum, since that is left out
    return table_rows
