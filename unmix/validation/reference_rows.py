"""Comparing with a table, points or polygons: finding the results that belong to each row."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.read.places.positions import Place, Position, means_in, places_of, points_of, position_of
from unmix.read.places.records import Records
from unmix.results.reader import Results, joined
from unmix.series.fractions import Fractions
from unmix.utils.arrays import Floats, Ints
from unmix.utils.cells import is_missing
from unmix.utils.class_pairing import key_of
from unmix.utils.dates import dates_of
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.validation.plots import STRATUM, WEIGHT
from unmix.validation.reference_columns import read_fractions
from unmix.validation.totals import MIN_WITH_RESULT, NO_REFERENCE, OUTSIDE, Totals

DATE_HEADINGS = ("date", "day", "time", "datetime", "survey date", "obs date")
NEAREST_DAYS = 30


def compare_by_name(estimates: Results, records: Records, class_column: str | None, totals: Totals) -> None:
    labels, totals.item = estimates.labels, "spectrum"
    spell = next((how for how in (key_of, str.casefold) if len(set(map(how, labels))) == len(set(labels))), str)
    spectra = defaultdict(list)
    for index, label in enumerate(labels):
        spectra[spell(label)].append(index)

    def matches(cells: Sequence[str]) -> int:
        return len(spectra.keys() & set(map(spell, cells)))

    counts = [matches(records.cells(column)) for column in range(len(records.headings))]
    classes_go_down = totals.pairing.pairs(records.cells(0)) and not totals.pairing.pairs(records.headings)
    if classes_go_down and matches(records.headings[1:]) > max(counts):
        return compare_by_name(estimates, records.transposed(), class_column, totals)
    named = records.find("name")
    column = named if named is not None and counts[named] else int(np.argmax(counts))
    if counts[column]:
        names, taken = list(map(spell, records.cells(column))), [column]
    else:
        _require_same_order(records, labels, totals)
        names, taken = list(map(spell, labels)), []
    kept = np.flatnonzero([name in spectra for name in names])
    unknown = dict.fromkeys(records.rows[row].cells[column] for row, name in enumerate(names) if name not in spectra)
    totals.skip("not in the results", len(unknown))
    if unknown:
        totals.notes.append(f"The results have no spectrum named {some_of(list(unknown), 3)}.")
    names = [names[row] for row in kept]
    records = records.take(kept)
    fractions, is_sample = read_fractions(records, names, [*taken, *design_columns(records)], class_column, totals)
    rows, cols = _in_turn(names, np.flatnonzero(is_sample), spectra, labels)
    totals.skip(NO_REFERENCE, len(labels) - len(set(cols.tolist())))
    results = estimates.of_classes(totals.members).at(np.zeros_like(cols), cols)
    return totals.add(fractions[rows], results, _weights(records, totals)[rows])


def design_columns(records: Records) -> tuple[int, ...]:
    """Those of the stratum and the weight, in a table from `sample`. A weight alone may be that of a powder."""
    stratum, weight = records.find(STRATUM), records.find(WEIGHT)
    return () if stratum is None or weight is None else (stratum, weight)


def _weights(records: Records, totals: Totals) -> Floats:
    if not (design := design_columns(records)):
        return np.ones(len(records.rows))
    weights = records.numbers(design[1:])[:, 0]
    if not (is_right := (weights > 0) & (weights < np.inf)).all():
        raise InputError(f"{records.where(int(is_right.argmin()))} needs a weight above 0, as `sample` gave it.")
    totals.notes.append(f"Each {records.item} counts by its weight.")
    return weights


def _require_same_order(records: Records, labels: Sequence[str], totals: Totals) -> None:
    """Rows are taken in order only if the table holds nothing that could be their names."""
    paired = {index for pair in totals.pairing.pairs(records.headings) for index in pair.classes}
    others = [column for column in range(len(records.headings)) if column not in paired]
    if not others and len(records.rows) == len(labels):
        totals.notes.append("The reference has no names, so its rows are taken in the order of the spectra.")
        return
    named = records.find("name")
    own = f"it has {some_of(records.cells(others[0] if named is None else named), 3)}" if others else "it has no names"
    raise InputError(f"No row has the name of a spectrum. The results have {some_of(labels, 3)}, and {own}.")


def _in_turn(
    names: Sequence[str], rows: Ints, spectra: dict[str, list[int]], labels: Sequence[str]
) -> tuple[Ints, Ints]:
    """Rows with their spectra. Where several of both share a name, they are taken in turn."""
    counts, seen = Counter(names[row] for row in rows), Counter[str]()
    pairs = []
    for row in rows:
        name = names[row]
        own = spectra[name]
        if counts[name] > 1 and len(own) > 1:
            if counts[name] != len(own):
                raise InputError(f"It has {counts[name]} rows named '{labels[own[0]]}', for {len(own)} such spectra.")
            own, seen[name] = [own[seen[name]]], seen[name] + 1
        pairs += [(row, spectrum) for spectrum in own]
    return np.array(pairs)[:, 0], np.array(pairs)[:, 1]


def compare_at_places(estimates: Results, records: Records, class_column: str | None, totals: Totals) -> None:
    if records.vectors is not None:
        places = places_of(records.vectors, estimates.grid)
        keys: list[Hashable] = [json.dumps(feature.geometry) for feature in records.vectors.features]
        taken: Sequence[int] = ()
    elif (position := position_of(records, estimates.grid)) is not None:
        places = _places_in_table(estimates, records, position, totals)
        keys, taken = list(zip(*map(records.cells, position.columns), strict=True)), position.columns
    else:
        raise InputError(
            "The results are an image, so the table must say where its rows lie: in 'row' and 'col', 'x' and 'y', "
            f"or 'longitude' and 'latitude'. Its columns are {some_of(records.headings, 12)}."
        )
    totals.item = records.item
    dated = records.find(*DATE_HEADINGS) if estimates.series and estimates.series.stack.is_series else None
    if dated is not None:
        keys, taken = list(zip(keys, records.cells(dated), strict=True)), [*taken, dated]
    fractions, is_sample = read_fractions(records, keys, [*taken, *design_columns(records)], class_column, totals)
    sizes = np.array([place.size for place in places])
    totals.skip("with no point or area", (is_sample & (sizes <= 0)).sum())
    used = np.flatnonzero(is_sample & (sizes > 0))
    means, inside, with_result = means_in(estimates.of_classes(totals.members), [places[index] for index in used])
    # A label holds for every part of its polygon, and a fraction only for the whole.
    least = 0.0 if totals.has_labels else MIN_WITH_RESULT * sizes[used]
    is_inside = (inside > 0) & (inside >= least)
    means[with_result < least] = np.nan
    if estimates.series and dated is not None:
        cells = [records.rows[row].cells[dated] for row in used.tolist()]
        given = iter(dates_of([cell for cell in cells if not is_missing(cell)]))
        days = [0 if is_missing(cell) else next(given).toordinal() for cell in cells]
        means = _at_nearest_dates(estimates.series, [places[index] for index in used], days, least, totals)
    totals.skip(OUTSIDE, (~is_inside).sum())
    totals.add(fractions[used][is_inside], means[is_inside], _weights(records, totals)[used][is_inside])


def _at_nearest_dates(series: Fractions, places: list[Place], days: list[int], least: Any, totals: Totals) -> Floats:
    totals.notes.append(f"Each is compared with its nearest clear date, within {NEAREST_DAYS} days.")
    totals.is_by_date, nearest = True, np.full(len(places), NEAREST_DAYS + 1)
    found = np.full((len(places), totals.estimates.of_classes(totals.members).depth), np.nan)
    for day, scenes in zip(series.days, series.dates, strict=True):
        apart = np.abs(np.subtract(days, day.toordinal()))
        rows, surface = (
            np.flatnonzero(apart < nearest),
            joined(replace(series, stack=scenes)).of_classes(totals.members),
        )
        means, _, with_result = means_in(surface, [places[row] for row in rows])
        is_clear = (with_result > 0) & (with_result >= np.broadcast_to(least, len(places))[rows])
        rows, means = rows[is_clear], means[is_clear]
        found[rows, : means.shape[1] - 2], found[rows, -2:], nearest[rows] = means[:, :-2], means[:, -2:], apart[rows]
    return found


def _places_in_table(estimates: Results, records: Records, position: Position, totals: Totals) -> list[Place]:
    across, down = (records.headings[column] for column in position.columns)
    if not position.in_pixels:
        totals.notes.append(f"The places are in '{across}' and '{down}'.")
        return places_of(points_of(records, position), estimates.grid)
    whole = "the whole cube's, and not the window's, " if estimates.window else ""
    totals.notes.append(f"The rows and columns in '{down}' and '{across}' are {whole}counted from 0.")
    given = records.numbers(position.columns)
    cols, rows = np.floor(np.clip(np.nan_to_num(given), -1, 2**31)).astype(int).T
    centres = np.column_stack(estimates.on_maps(rows, cols)[::-1]) + 0.5
    is_given = np.isfinite(given.sum(axis=1))
    return [Place(centres[row : row + 1] if is_given[row] else centres[:0]) for row in range(len(given))]
