"""Tables in long form, with a row for each spectrum and band, as R, pandas and databases write them."""

import re

import numpy as np

from unmix.data.bands import Bands
from unmix.data.headings import (
    BAND_LABEL,
    FWHM_LABEL,
    GOOD_LABEL,
    INDEX_LABEL,
    NAME_LABEL,
    RECORD_LABEL,
    TOTAL_LABEL,
    WAVELENGTH_LABEL,
    BandHeadings,
    band_headings,
    has_words,
    is_malformed_number,
)
from unmix.data.library import Library
from unmix.read.libraries.building import check_band_count, check_size, joined
from unmix.read.libraries.wide_table import are_band_numbers, by_band_number, named_by
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.cells import decimal_sign, is_number, to_numbers
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names, some_of

VALUE_LABEL = re.compile(r"\W*((mean|surface)[ _]?)?(refl\w*|rfl|rho|rrs|radiance|values?|mean)\b.*", re.IGNORECASE)
SPREAD_LABEL = re.compile(r"(.*[\W_])?(sd|se|std\w*|err\w*|unc\w*|var|variance|min|max)([\W_].*)?", re.IGNORECASE)
# What pandas and R call the column of former headings.
MELTED_LABEL = re.compile(r"variable|key|name|x", re.IGNORECASE)
MIN_REPEATED_SHARE = 0.25


def read_long_table(cells: Array, lines: Ints) -> Library | None:
    """Read a table in long form, or return None if it is not one."""
    header = list(cells[0])
    if TOTAL_LABEL.fullmatch(cells[-1, 0]):  # a spreadsheet's last row
        cells, lines = cells[:-1], lines[:-1]
    if (found := _band_column(cells)) is None:
        return None
    axis, labels, headings = found
    rows = np.isin(_codes(cells[:, axis], labels), headings.positions)
    body, passed_over, lines = cells[rows], zip(cells[~rows], lines[~rows, 0], strict=True), lines[rows]
    band = _codes(body[:, axis], [labels[position] for position in headings.positions])
    others = [i for i in range(len(header)) if i != axis and not _describes_bands(header[i], body[:, i])]
    labelled = [i for i in others if VALUE_LABEL.fullmatch(header[i]) and not SPREAD_LABEL.fullmatch(header[i])]
    naming = [i for i in others if NAME_LABEL.fullmatch(header[i]) or RECORD_LABEL.fullmatch(header[i])]

    placed = [cell for cell in body[:, axis] if cell.strip("0.")]  # layers without a wavelength all have 0
    repeats = len(placed) - len(set(placed))
    if repeats < max(2, MIN_REPEATED_SHARE * len(placed)):
        # Each spectrum may have its own wavelengths, or there may be only one spectrum.
        naming = [i for i in naming if 2 * len(set(body[:, i])) <= len(body)]
        if not naming or (len(labelled) != 1 and not (len(others) == 2 and has_words(body[:, naming[0]]))):
            return None

    spectrum = _spectrum_numbers(body, band, naming, [i for i in others if i not in naming + labelled], header)
    first = np.unique(spectrum, return_index=True)[1]
    constant = [i for i in others if i not in labelled and (body[first, i][spectrum] == body[:, i]).all()]
    value = _value_column(labelled or [i for i in others if i not in constant], header, body)
    for row, line in passed_over:
        if is_number(row[value]) and (WAVELENGTH_LABEL.fullmatch(header[axis]) or is_malformed_number(row[axis])):
            raise InputError(f"Line {line} has '{row[axis][:40]}' where a band should be.")
    numbers = [] if headings.numbers is None else headings.numbers
    decimal = decimal_sign([*body[:, value], *numbers])
    check_band_count(int(np.bincount(spectrum).max()))
    names, attributes = named_by({header[i]: tuple(body[first, i]) for i in constant}, len(first))

    values = to_numbers(body[:, value], decimal, lines[:, value])
    of_band = np.unique(band, return_index=True)[1]
    if headings.names is not None:
        bands = Bands(len(of_band), names=headings.names)
        return Library(_spread(values, spectrum, band), names, bands, attributes)
    centres = to_numbers(np.array(numbers, object), decimal, lines[of_band, axis])
    if are_band_numbers(centres, headings.counts_bands or bool(BAND_LABEL.fullmatch(header[axis]))):
        spectra = by_band_number(_spread(values, spectrum, band), centres)
        return Library(spectra, names, Bands(spectra.shape[1]), attributes)

    def listed(label: re.Pattern[str]) -> Floats | None:
        columns = [i for i in range(len(header)) if label.fullmatch(header[i])]
        return to_numbers(_as_flags(body[:, columns[0]]), decimal, lines[:, 0]) if columns else None

    fwhm, good = listed(FWHM_LABEL), listed(GOOD_LABEL)
    if good is not None:
        values = np.where(good == 0, np.nan, values)
    unit = header[axis] if "number" in header[axis].lower() else ""
    library = _on_wavelengths(values, spectrum, centres[band], fwhm, unit)
    return Library(library.spectra, names, library.bands, attributes)


def _band_column(cells: Array) -> tuple[int, list[str], BandHeadings] | None:
    """The column that says which band a row is, its different cells, and the bands among those."""
    for pattern in (WAVELENGTH_LABEL, BAND_LABEL, MELTED_LABEL):
        for axis, label in enumerate(cells[0]):
            if not pattern.fullmatch(label):
                continue
            labels = list(dict.fromkeys(cells[1:, axis]))
            headings = band_headings(labels)
            melted = pattern is MELTED_LABEL
            if len(headings.positions) > 1 and (not melted or any(map(VALUE_LABEL.fullmatch, cells[0]))):
                return axis, labels, headings
    return None


def _codes(cells: Array, labels: list[str] | None = None) -> Ints:
    """Number the different cells, in the order of some labels or of their first appearance."""
    number = {label: index for index, label in enumerate(dict.fromkeys(cells) if labels is None else labels)}
    return np.array([number.get(cell, -1) for cell in cells])


def _describes_bands(label: str, cells: Array) -> bool:
    if any(pattern.fullmatch(label) for pattern in (WAVELENGTH_LABEL, BAND_LABEL, FWHM_LABEL, GOOD_LABEL)):
        return True
    return bool(INDEX_LABEL.fullmatch(label)) and len(set(cells)) == len(cells)


def _as_flags(cells: Array) -> Array:
    return np.array([{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in cells], object)


def _combined(first: Ints, second: Ints) -> Ints:
    return _codes(first * (second.max() + 1) + second)


def _spectrum_numbers(body: Array, band: Ints, naming: list[int], others: list[int], header: list[str]) -> Ints:
    """Which spectrum each row belongs to: split by one column after another until no spectrum has a band twice."""
    worded = [i for i in others if has_words(body[:200, i])]
    numeric = [i for i in others if i not in worded and not SPREAD_LABEL.fullmatch(header[i])]
    spectrum = np.zeros(len(body), int)
    pairs = band.max() + 1
    for column in [*naming, *worded, *numeric]:
        if pairs == len(body) and (spectrum.any() or column not in naming):
            break
        split = _combined(spectrum, _codes(body[:, column]))
        split_pairs = _combined(split, band).max() + 1
        bands_each, bands_before = split_pairs / (split.max() + 1), pairs / (spectrum.max() + 1)
        # A column of row numbers or of measurements would cut the spectra into pieces.
        may_differ = column not in numeric and not spectrum.any()
        if bands_each >= (2 if may_differ else 0.75 * bands_before) and (split_pairs > pairs or column in naming):
            spectrum, pairs = split, split_pairs
    return spectrum if pairs == len(body) else _split_replicates(spectrum, band)


def _split_replicates(spectrum: Ints, band: Ints) -> Ints:
    """Spectra of one name can still be told apart if they follow each other, or take turns, with the same bands."""
    replicate = np.zeros(len(band), int)
    for rows in _rows_of_each(spectrum):
        bands = np.array(list(dict.fromkeys(band[rows])))
        count = len(rows) // len(bands)
        if np.array_equal(band[rows], np.tile(bands, count)):
            replicate[rows] = np.arange(len(rows)) // len(bands)
        elif np.array_equal(band[rows], np.repeat(bands, count)):
            replicate[rows] = np.arange(len(rows)) % count
        else:
            raise InputError(
                "Its wavelengths repeat, but no column tells which spectrum each row belongs to. Add a column 'id'."
            )
    return _combined(spectrum, replicate)


def _rows_of_each(spectrum: Ints) -> list[Ints]:
    return np.split(np.argsort(spectrum, kind="stable"), np.cumsum(np.bincount(spectrum))[:-1])


def _value_column(candidates: list[int], header: list[str], body: Array) -> int:
    numeric = [i for i in candidates if any(map(is_number, body[:, i])) and not SPREAD_LABEL.fullmatch(header[i])]
    numeric = [i for i in numeric if not RECORD_LABEL.fullmatch(header[i])]
    numeric = [i for i in numeric if header[i].lower().startswith("refl")] or numeric
    if len(numeric) != 1:
        among = f" among {some_of([header[i] for i in numeric])}" if numeric else ""
        raise InputError(
            f"It has a row for each spectrum and band, but no one column of values{among}. "
            "Head that column, and no other, 'reflectance'."
        )
    return numeric[0]


def _spread(values: Floats, spectrum: Ints, band: Ints) -> Floats:
    check_size(spectrum.max() + 1, band.max() + 1)
    spectra = np.full((spectrum.max() + 1, band.max() + 1), np.nan)
    spectra[spectrum, band] = values
    return spectra


def _on_wavelengths(values: Floats, spectrum: Ints, centres: Floats, fwhm: Floats | None, unit: str) -> Library:
    """Spectra that share their wavelengths have NaN for a row that is missing. Others are joined as files are."""

    def library_of(rows: Ints) -> Library:
        members, band = _codes(spectrum[rows]), _codes(centres[rows])
        first = rows[np.unique(band, return_index=True)[1]]
        order = np.arange(len(first))
        if np.sum(np.diff(centres[first]) < 0) > 0.05 * len(first):  # a few steps back are detectors that overlap
            order = np.argsort(centres[first])
        widths = None if fwhm is None else fwhm[first[order]]
        bands = Bands.from_file(len(first), centres[first[order]], widths, unit=unit)
        spectra = _spread(values[rows], members, band)[:, order]
        return Library(spectra, numbered_names(len(spectra)), bands)

    if np.bincount(spectrum).min() > 0.75 * len(np.unique(centres)):
        return library_of(np.arange(len(values)))
    return joined([library_of(rows) for rows in _rows_of_each(spectrum)])
