"""Tables with a column for each spectrum and a row for each band. One with spectra in rows is turned first."""

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import MOST_BANDS
from unmix.data.headings import (
    ATTRIBUTE_MARK,
    BAND_LABEL,
    COORDINATE_LABEL,
    FWHM_LABEL,
    GOOD_LABEL,
    INDEX_LABEL,
    NAME_LABEL,
    RECORD_LABEL,
    SHORTEST_NM,
    TIME_LABEL,
    TOTAL_LABEL,
    UNIT_LABEL,
    WAVELENGTH_LABEL,
    BandHeadings,
    are_consecutive_years,
    band_headings,
    has_words,
    is_malformed_number,
    naming_field,
)
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.cells import decimal_sign, is_number, numeric_share, to_numbers
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names, some_of

LARGEST_BAND_NUMBER_TO_START = 99
HEADING_ADVICE = "Head each band with its wavelength or its name, such as 665 or B4."


def read_wide_table(cells: Array, lines: Ints, transposed: bool) -> Library:
    """Read a table with a row for each band. Its other rows describe the spectra."""
    axis = _axis_column(cells, transposed)
    bands = _band_rows(cells, lines, axis, transposed)
    described = np.delete(cells, bands.positions, axis=0)
    headings = described[0] if len(described) else np.full(cells.shape[1], "")
    body, body_lines = cells[bands.positions], lines[bands.positions]
    if bands.numbers is not None:
        body[:, axis] = bands.numbers
    # Columns of words, such as remarks, are not spectra.
    numeric = [i for i, column in enumerate(body.T) if any(map(is_number, column[:50])) or not has_words(column)]
    if bands.names is not None and axis in numeric:
        numeric.remove(axis)
    values = to_numbers(body[:, numeric], decimal_sign(body[:, numeric].flat), body_lines[:, numeric])
    columns = dict(zip(numeric, values.T, strict=True))

    label = next((cell for cell in described[:, axis] if WAVELENGTH_LABEL.fullmatch(cell)), "")
    counted = bands.counts_bands or bool(BAND_LABEL.fullmatch(headings[axis])) or headings[axis].lower() == "index"
    sure = bool(label or counted or bands.names or (transposed and (len(described) or len(columns) > len(body))))
    wavelengths = None
    if bands.names is None and (sure or _looks_like_wavelengths(columns[axis], values)):
        wavelengths = columns.pop(axis)
    fwhm, good = _take_band_lists(columns, headings, label, wavelengths)
    _drop_units_and_totals(columns, described, transposed)
    if not columns:
        raise NotASpectrumError("It holds wavelengths but no spectra.")
    spectra = np.array(list(columns.values()))
    if not transposed and (not sure or headings[axis].lower() == "index"):
        _check_holds_spectra(spectra, headings, list(columns), wavelengths is None and len(numeric) < len(headings))
    if wavelengths is not None and not label and are_consecutive_years(wavelengths):
        raise NotASpectrumError(f"It holds values by year, not spectra. {HEADING_ADVICE}")

    band_names = bands.names or _names_beside_wavelengths(body, headings, numeric)
    if wavelengths is not None and are_band_numbers(wavelengths, counted):
        spectra, wavelengths, fwhm, good, band_names = by_band_number(spectra, wavelengths), None, None, None, None
    names, attributes = _descriptions(described, list(columns), axis)
    unit = label if "number" in label.lower() else ""
    return Library(
        spectra, names, Bands.from_file(spectra.shape[1], wavelengths, fwhm, good, unit, band_names), attributes
    )


def _axis_column(cells: Array, transposed: bool) -> int:
    """The column of wavelengths, or else of band names or numbers."""
    if BAND_LABEL.fullmatch(cells[0, 0]) and not transposed:  # as `write_table` begins, before any attributes
        cells = cells[:1]
    labelled = [i for i, column in enumerate(cells.T) if any(map(WAVELENGTH_LABEL.fullmatch, column[:3]))]
    if transposed:  # a field that says 'nm' for every spectrum marks no row of wavelengths
        return labelled[0] if len(labelled) == 1 else 0
    return next(iter(labelled or [i for i, label in enumerate(cells[0]) if BAND_LABEL.fullmatch(label)]), 0)


def _band_rows(cells: Array, lines: Ints, axis: int, transposed: bool) -> BandHeadings:
    labels = list(cells[:, axis])
    bands = band_headings(labels)
    if not transposed and BAND_LABEL.fullmatch(labels[0]):  # under the heading 'band', any name is a band's
        rows = [row for row in range(1, len(labels)) if not _is_description(cells[row, axis:])]
        if bands.names is not None or 2 * len(bands.positions) < len(rows):
            rows = sorted({*rows, *bands.positions})
            return BandHeadings(rows, names=tuple(labels[row] for row in rows))
    if not bands.positions:
        headings = some_of(list(cells[0]))
        raise NotASpectrumError(f"It holds no spectra: none of its headings ({headings}) is a band. {HEADING_ADVICE}")
    check_band_count(len(bands.positions))
    if bands.names is not None:
        return bands
    for row in sorted(set(range(1, len(labels))) - set(bands.positions)):
        label = labels[row]
        if label == labels[0] or is_number(label) or numeric_share(cells[row, :200]) < 0.5:
            continue
        among_bands = bands.positions[0] < row < bands.positions[-1]
        if is_malformed_number(label) or (among_bands and (label[0].isdigit() or not transposed)):
            raise InputError(f"Line {lines[row, axis]} has '{label[:40]}' where a number should be.")
    return bands


def _is_description(row: Array) -> bool:
    label = row[0]
    if label == "class" or label.startswith(ATTRIBUTE_MARK) or has_words(row[1:50]):
        return True
    return bool(TOTAL_LABEL.fullmatch(label) or UNIT_LABEL.fullmatch(label))


def _looks_like_wavelengths(values: Floats, table: Floats) -> bool:
    """Evenly stepped, as no spectrum is, or ascending and far above the table's other numbers."""
    steps = np.diff(values)
    if (steps > 0).all() and (values >= SHORTEST_NM).all() and (table >= SHORTEST_NM).sum() == len(values) < table.size:
        return True
    if len(steps) < 2 or not np.isfinite(values).all() or not (usual := np.median(steps)):
        return False
    return bool(np.mean(np.abs(steps / usual - 1) < 0.35) > 0.7 and values.min() >= 0 and values.max() > 0.6)


def _take_band_lists(
    columns: dict[int, Floats], headings: Array, label: str, wavelengths: Floats | None
) -> tuple[Floats | None, Floats | None]:
    """Remove the columns that describe the bands, and return the widths and the good-band flags among them."""
    fwhm = good = None
    for i in list(columns):
        counts = BAND_LABEL.fullmatch(headings[i]) or INDEX_LABEL.fullmatch(headings[i])
        if counts and (np.diff(columns[i]) == 1).all():
            del columns[i]
        elif fwhm is None and FWHM_LABEL.fullmatch(headings[i]):
            fwhm = columns.pop(i)
        elif good is None and GOOD_LABEL.fullmatch(headings[i]):
            good = columns.pop(i)
        elif label and wavelengths is not None and headings[i].rstrip("._0123456789") == label:
            again = columns.pop(i)
            if not np.array_equal(again, wavelengths):
                raise InputError("It has several wavelength columns that differ. Save each spectrum in its own file.")
    return fwhm, good


def _drop_units_and_totals(columns: dict[int, Floats], described: Array, transposed: bool) -> None:
    """A spreadsheet may have a row of units below its headings, and one of sums at its end."""
    if not len(described):
        return
    naming = [row for index, row in enumerate(described) if index == 0 or NAME_LABEL.fullmatch(row[0])]
    if transposed and 1 in columns and np.isnan(columns[1]).all() and not any(row[1] for row in naming):
        del columns[1]
    if len(columns) > 2 and any(TOTAL_LABEL.fullmatch(row[max(columns)]) for row in naming):
        del columns[max(columns)]


def _check_holds_spectra(spectra: Floats, headings: Array, columns: list[int], has_text: bool) -> None:
    """With no heading that says 'wavelength' or 'band', any table of numbers could pass for spectra."""
    first = headings[0]
    kind = None
    totals = spectra.sum(axis=0)
    if sum(bool(COORDINATE_LABEL.fullmatch(headings[i])) for i in columns) > 1:
        kind = "coordinates"
    elif min(spectra.shape) > 1 and any(np.mean(np.abs(totals / whole - 1) < 0.02) > 0.9 for whole in (1, 100)):
        kind = "fractions that sum to one"
    elif columns == [1, 2, 3] and len(headings) == 5 and not any(headings):
        kind = "the centres, widths and numbers of AVIRIS's bands"
    elif has_text or any(pattern.fullmatch(first) for pattern in (RECORD_LABEL, NAME_LABEL, TIME_LABEL)):
        kind = "a record in each row"
    if kind:
        raise NotASpectrumError(f"It holds no spectra, but {kind}. No heading is a band. {HEADING_ADVICE}")


def _names_beside_wavelengths(body: Array, headings: Array, numeric: list[int]) -> tuple[str, ...] | None:
    worded = [i for i in range(len(headings)) if i not in numeric and BAND_LABEL.fullmatch(headings[i])]
    return tuple(body[:, worded[0]]) if worded else None


def are_band_numbers(numbers: Floats, counted: bool) -> bool:
    """Whether whole numbers count the bands. Among wavelengths, a 0 stands for a layer that has none."""
    positive = numbers[numbers > 0]
    if not (numbers == numbers.round()).all() or numbers.min() < 0 or not len(positive):
        return False
    return bool(positive.min() <= (LARGEST_BAND_NUMBER_TO_START if counted else 1))


def by_band_number(spectra: Floats, numbers: Floats) -> Floats:
    """Put each value at its band's number, with NaN in the bands that are not listed."""
    if len(np.unique(numbers)) < len(numbers) or numbers.max() > MOST_BANDS:
        raise InputError("Its band numbers repeat, or are too large.")
    positions = numbers.astype(int) - (numbers.min() > 0)
    placed = np.full((len(spectra), positions.max() + 1), np.nan)
    placed[:, positions] = spectra
    return placed


def _descriptions(
    described: Array, columns: list[int], axis: int
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """The spectra's names, and the table's other fields."""
    fields: dict[str, tuple[str, ...]] = {}
    for row in described:
        is_unit = fields and UNIT_LABEL.fullmatch(row[axis])
        if (any(row[columns]) or row[axis].startswith(ATTRIBUTE_MARK)) and not is_unit and row[axis] != ".geo":
            fields.setdefault(row[axis], tuple(row[columns]))
    return named_by(fields, len(columns), headed=axis in columns)


def named_by(
    fields: dict[str, tuple[str, ...]], count: int, headed: bool = False
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """Choose the spectra's names among their fields, and keep the others as attributes."""
    names = numbered_names(count)
    if (key := naming_field(fields)) is not None:
        names = tuple(name or default for name, default in zip(fields[key], names, strict=True))
        if headed or any(pattern.fullmatch(key) for pattern in (NAME_LABEL, WAVELENGTH_LABEL, BAND_LABEL, INDEX_LABEL)):
            fields = {label: cells for label, cells in fields.items() if label != key}
    return names, {label.removeprefix(ATTRIBUTE_MARK): cells for label, cells in fields.items() if label}
