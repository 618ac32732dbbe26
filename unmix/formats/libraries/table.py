"""Libraries in CSV and other delimited text, with spectra in columns or in rows."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.bands import Bands
from unmix.core.cube import MOST_BANDS
from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.core.names import numbered_names
from unmix.formats.cells import Row, as_text_cell, decimal_sign, is_missing, is_number, split_rows, to_number

UNIT = r"nm|[uµμ]m|nanomet\w+|micromet\w+|microns?"
WAVELENGTH_LABEL = re.compile(
    rf"\W*((cent\w+[ _])?wave ?(length|number).*|(wl|wvl?|wave|lambda|λ|{UNIT})([\W_]*({UNIT}))?\W*)", re.IGNORECASE
)
BAND_LABEL = re.compile(r"\W*(bands?|channel|index)([ _]?(number|no|id|index))?\W*|unnamed: 0|", re.IGNORECASE)
NAME_LABEL = re.compile(r"\W*((spectr(a|um)|sample|material|endmember)[ _]?)?names?|material|endmember", re.IGNORECASE)
SPOILT_NUMBER = re.compile(r"^#|^-?inf$|\d{3}|\d[.,]\d", re.IGNORECASE)
# A band's label in a library with spectra in rows: 450, 450 nm, X450, R_450, Band 3.
NUMBERED_LABEL = re.compile(
    rf"(?:(?:x|b|r|w|wl|wvl|nm|band|refl?|rfl|wavelength)[ _.]?)?(\d[\d.,]*)[ _]?(?:{UNIT})?", re.IGNORECASE
)


def read_table(text: str) -> Library:
    rows = _table_rows(split_rows(text))
    cells = np.array([row.cells for row in rows], object)
    lines = np.broadcast_to(np.array([row.line for row in rows])[:, None], cells.shape)
    filled = (cells != "").any(axis=0)
    cells, lines = cells[:, filled], lines[:, filled]
    if in_rows := _has_spectra_in_rows(cells):
        cells, lines = cells.T.copy(), lines.T
        cells[:, 0] = [found[1] if (found := NUMBERED_LABEL.fullmatch(cell)) else cell for cell in cells[:, 0]]
    return _read_columns(cells, lines, in_rows and not is_number(cells[0, 0]))


def _table_rows(rows: list[Row]) -> list[Row]:
    """Leave out titles, comments and footnotes, and check that the rest is rectangular."""
    widths = [row.width for row in rows if any(map(is_number, row.cells))]
    if not widths:
        raise InputError("It holds no table of numbers.")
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


def _numeric_share(cells: Iterable[str]) -> float:
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, present)) / max(len(present), 1)


def _has_spectra_in_rows(cells: np.ndarray) -> bool:
    header, body = cells[0], cells[1:]
    numbered = sum(bool(NUMBERED_LABEL.fullmatch(cell)) for cell in header)
    for label, column in zip(header, body.T, strict=False):
        is_axis = WAVELENGTH_LABEL.fullmatch(label) or (label and BAND_LABEL.fullmatch(label) and numbered < len(body))
        if is_axis and not NUMBERED_LABEL.fullmatch(label) and _numeric_share(column) > 0.5:
            return False
    return numbered >= 2 and (_numeric_share(body[:, 0]) < 0.5 or numbered > len(body))


def _looks_like_wavelengths(values: Floats) -> bool:
    """Evenly stepped, as no spectrum is."""
    steps = np.diff(values)
    if len(steps) < 2 or not np.isfinite(values).all() or not (usual := np.median(steps)):
        return False
    return bool(np.mean(np.abs(steps / usual - 1) < 0.35) > 0.7 and values.min() >= 0 and values.max() > 0.6)


def _read_columns(cells: np.ndarray, lines: np.ndarray, surely_has_axis: bool) -> Library:
    """Read a table with a row for each band. Its other rows describe the spectra."""
    axis = next((i for i, column in enumerate(cells.T) if any(map(WAVELENGTH_LABEL.fullmatch, column[:3]))), 0)
    is_band = np.array([is_number(cell) for cell in cells[:, axis]])
    for row in np.flatnonzero(~is_band):
        among_bands = is_band[:row].any() and is_band[row:].any()
        spoilt = is_missing(cells[row, axis]) or SPOILT_NUMBER.search(cells[row, axis])
        if (among_bands or spoilt) and _numeric_share(cells[row]) > 0.5 and cells[row, axis] != cells[0, axis]:
            raise InputError(f"Line {lines[row, axis]} has '{cells[row, axis][:40]}' where a number should be.")
    if not 0 < is_band.sum() <= MOST_BANDS:
        raise InputError(f"It has {is_band.sum():,} bands; there must be between 1 and the limit of {MOST_BANDS:,}.")
    described = cells[~is_band]
    headings = described[0] if len(described) else np.full(cells.shape[1], "")
    body, body_lines = cells[is_band], lines[is_band]
    # Columns of words, such as remarks, are not spectra.
    numeric = [i for i, column in enumerate(body.T) if _numeric_share(column[:50]) > 0 or all(map(is_missing, column))]
    decimal = decimal_sign(body[:, numeric].ravel())
    columns = {
        i: np.array([to_number(cell, decimal, line) for cell, line in zip(body[:, i], body_lines[:, i], strict=True)])
        for i in numeric
    }

    def take(label: str) -> Floats | None:
        found = [i for i in columns if re.fullmatch(label, headings[i], re.IGNORECASE)]
        return columns.pop(found[0]) if found else None

    label = next((cell for cell in described[:, axis] if WAVELENGTH_LABEL.fullmatch(cell)), "")
    counted = headings[axis] != "" and BAND_LABEL.fullmatch(headings[axis])
    has_axis = surely_has_axis or label or counted or _looks_like_wavelengths(columns[axis])
    wavelengths = columns.pop(axis) if has_axis else None
    for i in [i for i in columns if BAND_LABEL.fullmatch(headings[i]) and (np.diff(columns[i]) == 1).all()]:
        del columns[i]
    fwhm, good = take(r"fwhm.*"), take(r"bbl|good[ _]?(bands?|wavelengths?)")
    for i in [i for i in columns if label and headings[i].rstrip("._0123456789") == label]:
        if not np.array_equal(columns.pop(i), wavelengths):  # type: ignore[arg-type]
            raise InputError("It has several wavelength columns that differ. Save each spectrum in its own file.")
    if not columns:
        raise InputError("It holds wavelengths but no spectra.")
    if len(columns) > 2 and any(cell.lower() in ("total", "sum") for cell in described[:, max(columns)]):
        del columns[max(columns)]  # a spreadsheet's last row
    spectra = np.array(list(columns.values()))
    if (
        wavelengths is not None
        and (wavelengths == wavelengths.round()).all()
        and 0 <= wavelengths.min() <= (99 if counted else 1)
    ):
        spectra, wavelengths, fwhm, good = _by_band_number(spectra, wavelengths), None, None, None
    names, attributes = _descriptions(described, list(columns), axis)
    unit = label if "number" in label.lower() else ""
    return Library(spectra, names, Bands.from_file(spectra.shape[1], wavelengths, fwhm, good, unit), attributes)


def _by_band_number(spectra: Floats, numbers: Floats) -> Floats:
    if len(np.unique(numbers)) < len(numbers) or numbers.max() > MOST_BANDS:
        raise InputError("Its band numbers repeat, or are too large.")
    positions = numbers.astype(int) - (numbers.min() > 0)
    placed = np.full((len(spectra), positions.max() + 1), np.nan)
    placed[:, positions] = spectra
    return placed


def _descriptions(
    described: np.ndarray, columns: list[int], axis: int
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """The spectra's names, and the table's other fields."""
    fields: dict[str, tuple[str, ...]] = {}
    for row in described:
        if any(row[columns]) and not (fields and re.fullmatch(rf"\W*({UNIT}|units?|)\W*", row[axis], re.IGNORECASE)):
            fields.setdefault(row[axis], tuple(row[columns]))
    worded = [key for key, values in fields.items() if _numeric_share(values) < 1]
    axes = [key for key in fields if WAVELENGTH_LABEL.fullmatch(key)]
    key = next(iter([*filter(NAME_LABEL.fullmatch, fields), *axes, *worded, *fields]), None)
    defaults = numbered_names(len(columns))
    names = (
        defaults if key is None else tuple(name or default for name, default in zip(fields[key], defaults, strict=True))
    )
    if key is not None and (NAME_LABEL.fullmatch(key) or key in axes or BAND_LABEL.fullmatch(key) or axis in columns):
        del fields[key]
    return names, {label: values for label, values in fields.items() if label}


def write_table(path: Path, library: Library, classes: Sequence[str] | None = None) -> None:
    """A column for each spectrum and a row for each band, with a row of classes where they differ from names."""
    wavelengths = library.bands.wavelengths
    axis = range(1, library.bands.count + 1) if wavelengths is None else wavelengths.tolist()
    plain = "".join([*library.names, *(classes or ())]).isascii()
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:  # Excel needs the mark
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["band" if wavelengths is None else "wavelength_nm", *map(as_text_cell, library.names)])
        if classes is not None and tuple(classes) != library.names:
            table.writerow(["class", *map(as_text_cell, classes)])
        for position, values in zip(axis, library.spectra.T.tolist(), strict=True):
            table.writerow([position, *("" if np.isnan(value) else value for value in values)])
