"""Libraries in CSV, other delimited text and workbooks: telling their layout."""

from pathlib import Path

import numpy as np

from unmix.data.band_names import is_band_name
from unmix.data.headings import (
    BAND_LABEL,
    INDEX_LABEL,
    NAME_LABEL,
    RECORD_LABEL,
    SHORTEST_NM,
    WAVELENGTH_LABEL,
    band_headings,
    rough_value,
)
from unmix.data.library import Library
from unmix.read.libraries.long_table import read_long_table
from unmix.read.libraries.table_cells import numeric_share, table_cells
from unmix.read.libraries.wide_table import read_wide_table
from unmix.read.places.vectors import ogr_errors
from unmix.utils.arrays import Array
from unmix.utils.cells import as_csv, is_number
from unmix.utils.errors import InputError
from unmix.utils.names import some_of


def read_table(text: str) -> Library:
    """Read spectra in columns, in rows, or in long form with a row for each value."""
    cells, lines = table_cells(text)
    if _is_named_rows_without_headings(cells):
        headings = ["name", *(f"band {number}" for number in range(1, cells.shape[1]))]
        cells, lines = np.vstack([np.array(headings, object), cells]), np.vstack([lines[:1], lines])
    if _has_spectra_in_rows(cells):
        return read_wide_table(cells.T, lines.T, transposed=True)
    library = read_long_table(cells, lines)
    return read_wide_table(cells, lines, transposed=False) if library is None else library


def read_workbook(path: Path) -> Library:
    """The first sheet that holds spectra."""
    from pyogrio import list_layers, raw

    found, errors = {}, []
    with ogr_errors("The workbook cannot be read"):
        for sheet, _ in list_layers(path):
            options = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING"}
            columns = raw.read(path, layer=sheet, read_geometry=False, **options)[3]
            try:
                found[sheet] = read_table("sep=,\n" + as_csv(zip(*columns, strict=True)).decode("utf-8-sig"))
            except InputError as error:
                errors.append(error)
    if not found:
        raise errors[0] if errors else InputError("It is empty.")
    first, *others = found
    return found[first].noting(*[f"Only the sheet '{first}' is read, and not {some_of(others)}."] * bool(others))


def _is_named_rows_without_headings(cells: Array) -> bool:
    """Whether the first row is a spectrum like the others, as in ``grass,0.04,0.09,0.05``."""
    first, numbers = cells[0, 0], cells[0, 1:]
    patterns = (NAME_LABEL, RECORD_LABEL, INDEX_LABEL, WAVELENGTH_LABEL, BAND_LABEL)
    if is_number(first) or any(pattern.fullmatch(first) for pattern in patterns):
        return False
    if len(numbers) < 3 or not all(map(is_number, numbers)) or numeric_share(cells[:, 0]) > 0:
        return False
    if list(numbers) == sorted(numbers) and rough_value(numbers[0]) > 1:  # wavelengths, sorted as text
        return False
    values = np.array([rough_value(number) for number in numbers])
    steps = np.diff(values)
    return bool(values.max() < 0.6 or max(np.mean(steps > 0), np.mean(steps < 0)) < 0.9)


def _has_spectra_in_rows(cells: Array) -> bool:
    header, body = cells[0], cells[1:]
    headings = band_headings(header)
    count = len(headings.positions)
    if count < 2:
        return False
    for label, column in zip(header, body.T, strict=True):
        is_axis = WAVELENGTH_LABEL.fullmatch(label) or BAND_LABEL.fullmatch(label)
        listed = [cell for cell in column if is_number(cell) or is_band_name(cell)] if is_axis else []
        # A field such as 'wavelength_max' has one value for many spectra.
        if len(set(listed)) > 1 and (count < 3 or 2 * len(set(listed)) > len(listed)):
            return False
    if headings.names is not None or headings.prefix:
        return not _first_column_is_wavelengths(cells, headings.positions)
    if count > len(body) or numeric_share(body[:, 0]) < 0.5:
        return True
    # Many spectra of few bands, with no names in front: only the headings can tell.
    values = np.array([rough_value(header[position]) for position in headings.positions])
    if values.min() < SHORTEST_NM or _first_column_is_wavelengths(cells, headings.positions):
        return False
    if count < len(header):
        return True
    stand_out = all(rough_value(cell) < SHORTEST_NM for cell in body[:100].flat)
    return bool((np.diff(values) > 0).all()) and (stand_out or count >= 6)


def _first_column_is_wavelengths(cells: Array, bands: list[int]) -> bool:
    """As under the heading 'x', beside spectra that are named like bands."""
    label, column = cells[0, 0], cells[1:, 0]
    if 0 in bands or RECORD_LABEL.fullmatch(label) or NAME_LABEL.fullmatch(label) or not all(map(is_number, column)):
        return False
    values = np.array([rough_value(cell) for cell in column])
    counts = values[0] < SHORTEST_NM and (values == values.round()).all()
    return len(values) > len(bands) and not counts and bool(np.mean(np.diff(values) > 0) > 0.9)
