"""Take samples from a table, points or polygons: find the spectra or the pixels that belong to each row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.data.surface import Surface
from unmix.read.places.known_fractions import ReferenceClasses, paired_classes
from unmix.read.places.layout import PixelLayout
from unmix.read.places.positions import (
    Place,
    PositionColumns,
    find_position_columns,
    means_in,
    places_at_coordinates,
    places_at_pixels,
    places_of,
)
from unmix.read.places.records import Records
from unmix.read.places.samples import MIN_SHARE_WITH_RESULT, NO_REFERENCE, OUTSIDE, ReadingLog, SampleBlock
from unmix.read.places.table_fractions import read_table_fractions
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.class_pairing import Pairing, key_of
from unmix.utils.errors import InputError
from unmix.utils.names import quote_names

# The columns in which `sample` says how it drew its plots.
STRATUM = "stratum"
WEIGHT = "weight"
DATE_HEADINGS = ("date", "day", "time", "datetime", "survey date", "obs date")


@dataclass(frozen=True, eq=False)
class NamedRows:
    """A located table whose rows belong to spectra. Each match of a row with a spectrum is a sample."""

    classes: ReferenceClasses
    fractions: Floats
    """(samples, pairs)."""
    spectra: Ints
    """The index of each sample's spectrum."""
    weights: Floats
    records: Records
    rows: Ints
    """Each sample's row of the records."""
    log: ReadingLog

    def sample(self, surface: Surface) -> Iterator[SampleBlock]:
        """Yield the samples with the values of a surface, in one block."""
        values = surface.at(np.zeros_like(self.spectra), self.spectra)
        yield self.log.keep_usable(self.fractions, values, self.weights, self.rows)


def locate_rows_by_name(
    records: Records, layout: PixelLayout, pairing: Pairing, class_column: str | None, log: ReadingLog
) -> NamedRows:
    """Match the rows of a table with spectra by their names, and pair its classes with the materials."""
    assert layout.labels is not None
    log.item = "spectrum"
    spectra = _SpectrumNames(layout.labels)
    if _has_column_for_each_spectrum(records, spectra, pairing):
        records = records.transposed()

    name_column = _find_name_column(records, spectra)
    if name_column is None:
        _require_same_order(records, layout.labels, pairing, log)
        names = layout.labels
        reserved_columns = []
    else:
        records = _without_unknown_names(records, name_column, spectra, log)
        names = records.cells(name_column)
        reserved_columns = [name_column]
    keys = [spectra.key_of(name) for name in names]
    reserved_columns += design_columns(records)
    table = read_table_fractions(records, keys, reserved_columns, pairing, class_column, log)

    rows, spectrum_indices = _match_rows(keys, np.flatnonzero(table.is_sample), spectra)
    log.skip(NO_REFERENCE, len(layout.labels) - len(set(spectrum_indices.tolist())))
    weights = _read_weights(records, log)
    return NamedRows(table.classes, table.fractions[rows], spectrum_indices, weights[rows], records, rows, log)


class _SpectrumNames:
    """The names of some spectra, which are compared as loosely as still tells them apart."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.key_of = _loosest_key(labels)
        indices = defaultdict(list)
        for index, label in enumerate(labels):
            indices[self.key_of(label)].append(index)
        self.indices: Mapping[str, list[int]] = dict(indices)
        """The spectra that have each key."""

    def __contains__(self, name: str) -> bool:
        return self.key_of(name) in self.indices

    def count_among(self, cells: Sequence[str]) -> int:
        """Count the different names of spectra that occur in some cells."""
        return len(self.indices.keys() & set(map(self.key_of, cells)))


def _loosest_key(labels: Sequence[str]) -> Callable[[str], str]:
    """Choose to ignore case and spacing, only case, or nothing, so that different labels keep different keys."""
    for key in (key_of, str.casefold):
        if len(set(map(key, labels))) == len(set(labels)):
            return key
    return str


def _count_names_in_columns(records: Records, spectra: _SpectrumNames) -> list[int]:
    """Count the names of spectra in each column."""
    return [spectra.count_among(records.cells(column)) for column in range(len(records.headings))]


def _has_column_for_each_spectrum(records: Records, spectra: _SpectrumNames, pairing: Pairing) -> bool:
    """Tell whether a table is transposed, with the classes in its first column and the spectra as its headings."""
    if not pairing.pairs(records.cells(0)) or pairing.pairs(records.headings):
        return False
    return spectra.count_among(records.headings[1:]) > max(_count_names_in_columns(records, spectra))


def _find_name_column(records: Records, spectra: _SpectrumNames) -> int | None:
    """Find the column with the names of spectra: 'name' if it has any, or else the one that has the most."""
    counts = _count_names_in_columns(records, spectra)
    column = records.find("name")
    if column is None or not counts[column]:
        column = int(np.argmax(counts))
    return column if counts[column] else None


def _without_unknown_names(records: Records, name_column: int, spectra: _SpectrumNames, log: ReadingLog) -> Records:
    """Leave out the rows whose name no spectrum has, and log them."""
    names = records.cells(name_column)
    unknown_names = list(dict.fromkeys(name for name in names if name not in spectra))
    if unknown_names:
        log.skip("not in the results", len(unknown_names))
        log.notes.append(f"The results have no spectrum named {quote_names(unknown_names, 3)}.")
    return records.take(np.flatnonzero([name in spectra for name in names]))


def _require_same_order(records: Records, labels: Sequence[str], pairing: Pairing, log: ReadingLog) -> None:
    """Accept a table without names only if it has a row for each spectrum, and no column that could hold names."""
    class_columns = paired_classes(pairing.pairs(records.headings))
    other_columns = [column for column in range(len(records.headings)) if column not in class_columns]
    if not other_columns and len(records.rows) == len(labels):
        log.notes.append("The reference has no names, so its rows are taken in the order of the spectra.")
        return
    table_names = "no names"
    if other_columns:
        name_column = records.find("name")
        if name_column is None:
            name_column = other_columns[0]
        table_names = quote_names(records.cells(name_column), 3)
    raise InputError(
        f"No row has the name of a spectrum. The results have {quote_names(labels, 3)}, "
        f"and the table has {table_names}."
    )


def _match_rows(keys: Sequence[str], rows: Ints, spectra: _SpectrumNames) -> tuple[Ints, Ints]:
    """Return the row and the spectrum of each match. Where several of both share a name, they are taken in turn."""
    rows_per_key = Counter(keys[row] for row in rows)
    turns: Counter[str] = Counter()
    matched_rows = []
    matched_spectra = []
    for row in rows:
        key = keys[row]
        indices = spectra.indices[key]
        if rows_per_key[key] > 1 and len(indices) > 1:
            if rows_per_key[key] != len(indices):
                name = spectra.labels[indices[0]]
                raise InputError(
                    f"The table has {rows_per_key[key]} rows named '{name}', for {len(indices)} such spectra."
                )
            indices = [indices[turns[key]]]
            turns[key] += 1
        for index in indices:
            matched_rows.append(row)
            matched_spectra.append(index)
    return np.array(matched_rows), np.array(matched_spectra)


@dataclass(frozen=True, eq=False)
class PlacedRows:
    """A located table or layer whose rows lie in an image. Each place that has a point or an area is a sample."""

    classes: ReferenceClasses
    fractions: Floats
    """(samples, pairs)."""
    places: list[Place]
    least_sizes: Floats
    """How many pixels of each place must have values."""
    dates: list[str] | None
    """Each sample's date as it is written, if the values are a series and the table has a column of dates."""
    records: Records
    rows: Ints
    """Each sample's row of the records."""
    log: ReadingLog

    def sample(self, surface: Surface) -> Iterator[SampleBlock]:
        """Yield the samples with the means of a surface, in one block."""
        means, is_inside = self.average(surface)
        yield self.with_values(means, is_inside)

    def average(self, surface: Surface) -> tuple[Floats, Bools]:
        """Return a surface's (samples, depth) means, and whether enough of each place lies inside the image.

        The means are NaN where too little of the place has values.
        """
        means, size_in_image, size_with_values = means_in(surface, self.places)
        means[size_with_values < self.least_sizes] = np.nan
        is_inside = (size_in_image > 0) & (size_in_image >= self.least_sizes)
        return means, is_inside

    def with_values(self, means: Floats, is_inside: Bools) -> SampleBlock:
        """Join the known fractions with (samples, depth) means, and count the samples that are left out."""
        self.log.skip(OUTSIDE, (~is_inside).sum())
        weights = _read_weights(self.records, self.log)[self.rows]
        return self.log.keep_usable(
            self.fractions[is_inside], means[is_inside], weights[is_inside], self.rows[is_inside]
        )


def locate_rows_by_place(
    records: Records, layout: PixelLayout, pairing: Pairing, class_column: str | None, log: ReadingLog
) -> PlacedRows:
    """Lay shapes, or the rows of a table with positions, on the maps, and pair their classes with the materials."""
    places, place_keys, position_columns = find_places(records, layout, log)
    log.item = records.item
    reserved_columns = [*position_columns, *design_columns(records)]
    date_column = records.find(*DATE_HEADINGS) if layout.is_series else None
    if date_column is not None:  # a place is another sample on each date
        place_keys = list(zip(place_keys, records.cells(date_column), strict=True))
        reserved_columns.append(date_column)
    table = read_table_fractions(records, place_keys, reserved_columns, pairing, class_column, log)

    sizes = np.array([place.size for place in places])
    log.skip("with no point or area", (table.is_sample & (sizes <= 0)).sum())
    rows = np.flatnonzero(table.is_sample & (sizes > 0))
    if table.classes.are_labels:  # a label holds for every part of its polygon, and a fraction only for all of it
        least_sizes = np.zeros(len(rows))
    else:
        least_sizes = MIN_SHARE_WITH_RESULT * sizes[rows]
    dates = None
    if date_column is not None:
        dates = [records.rows[row].cells[date_column] for row in rows.tolist()]
    return PlacedRows(
        classes=table.classes,
        fractions=table.fractions[rows],
        places=[places[row] for row in rows],
        least_sizes=least_sizes,
        dates=dates,
        records=records,
        rows=rows,
        log=log,
    )


class RowPlaces(NamedTuple):
    """Where the rows of a table or a layer lie."""

    places: list[Place]
    keys: Sequence[Hashable]
    """A value for each row, which is equal for rows of the same place."""
    position_columns: tuple[int, ...]


def find_places(records: Records, layout: PixelLayout, log: ReadingLog) -> RowPlaces:
    """Lay each row on the maps, by its shape or by its position."""
    if records.vectors is not None:
        geometries = [feature.geometry for feature in records.vectors.features]
        return RowPlaces(places_of(records.vectors, layout.grid), geometries, position_columns=())

    position = find_position_columns(records, layout.grid)
    if position is None:
        raise InputError(
            "The results are an image, so the table must say where its rows lie: in 'row' and 'col', 'x' and 'y', "
            f"or 'longitude' and 'latitude'. The table's columns are {quote_names(records.headings, 12)}."
        )
    x_column, y_column = position.columns
    x_heading, y_heading = records.headings_of(position.columns)
    if position.in_pixels:
        note = f"The rows and columns in '{y_heading}' and '{x_heading}' are counted from 0"
        if layout.window is not None:
            note += " in the whole cube, and not in the window"
        log.notes.append(f"{note}.")
        places = _places_at_cube_pixels(records, position, layout)
    else:
        log.notes.append(f"The places are in '{x_heading}' and '{y_heading}'.")
        places = places_at_coordinates(records, position, layout.grid)
    keys = list(zip(records.cells(x_column), records.cells(y_column), strict=True))
    return RowPlaces(places, keys, position.columns)


def _places_at_cube_pixels(records: Records, position: PositionColumns, layout: PixelLayout) -> list[Place]:
    """Lay a table with rows and columns of the whole cube on the maps."""
    numbers = records.numbers(position.columns)
    is_known = np.isfinite(numbers.sum(axis=1))
    # Clipping keeps a pixel that is outside the cube outside it, and makes its numbers fit an integer.
    cols, rows = np.floor(np.clip(np.nan_to_num(numbers), -1, 2**31)).astype(int).T
    map_rows, map_cols = layout.cells_of_pixels(rows, cols)
    return places_at_pixels(map_cols, map_rows, is_known)


def design_columns(records: Records) -> tuple[int, ...]:
    """Return the columns of the stratum and the weight in a table from `sample`, or no columns.

    A weight without a stratum does not count, since it may be that of a powder.
    """
    stratum_column = records.find(STRATUM)
    weight_column = records.find(WEIGHT)
    if stratum_column is None or weight_column is None:
        return ()
    return stratum_column, weight_column


def _read_weights(records: Records, log: ReadingLog) -> Floats:
    """Return each row's weight, which is 1 unless the table comes from `sample`."""
    columns = design_columns(records)
    if not columns:
        return np.ones(len(records.rows))
    _, weight_column = columns
    weights = records.numbers([weight_column])[:, 0]
    is_valid = (weights > 0) & (weights < np.inf)
    if not is_valid.all():
        raise InputError(f"{records.where(int(is_valid.argmin()))} needs a weight above 0, as `sample` gave it.")
    log.notes.append(f"Each {records.item} counts by its weight.")
    return weights
