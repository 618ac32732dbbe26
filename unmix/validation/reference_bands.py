"""The fractions in a raster: a band for each class, or one band of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.read.places.categories import Legend, read_legends
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import Pairing, key_of, listed
from unmix.utils.errors import InputError
from unmix.utils.names import printable, some_of
from unmix.validation.known_fractions import (
    MAX_FRACTION,
    PERCENT_NOTE,
    as_fractions,
    by_pair,
    is_label,
    is_out_of_range,
    nodata_to_nan,
)
from unmix.validation.totals import Totals

MAX_CLASSES = 1000
UNNAMED = ("", "band", "layer")


@dataclass(frozen=True)
class ValueRange:
    least: float
    most: float
    codes: list[int] | None
    """The values, if they are few enough whole numbers to be classes."""


def read_bands(cube: Cube, within: Window, class_column: str | None, is_extracted: bool, totals: Totals) -> Surface:
    """The fraction of each paired class. Only the part ``within`` decides what the values mean."""
    good = np.flatnonzero(cube.bands.good)

    def read(window: Window) -> Floats:
        return nodata_to_nan(cube.read(window)[..., good])

    stored, pairing = Surface(cube.grid, cube.bands.count, read, cube.source.chunk), totals.pairing
    names = list(printable(cube.bands.names[band] if cube.bands.names else "" for band in good))
    is_named = any(key_of(name).rstrip("0123456789") not in UNNAMED for name in names)
    if len(good) == 1:
        found, legends = _value_range(stored, within, [0]), read_legends(cube.files)
        own = [*(names if is_named else ()), *printable(path.stem for path in cube.files[:1]), "1"]
        names = [next((name for name in own[:-1] if pairing.pairs([name])), own[0])]
        names_codes = any(old.lstrip("-").isdecimal() for old in pairing.changes)
        if found.codes is not None and (legends or names_codes or names == ["1"] or not pairing.pairs(names)):
            legend = _chosen(legends, class_column, pairing)
            return _from_classes(stored, found.codes, legend, totals)
    elif not is_named:
        names = _unnamed(len(good), is_extracted, totals)
    if class_column is not None:
        raise InputError("`class_column` chooses among columns of labels, and this raster holds fractions.")
    return _from_fractions(stored, within, names, totals)


def classes_of_raster(cube: Cube, class_column: str | None, rename: Mapping[str, str]) -> list[str]:
    """With no materials to pair them with: the names of its bands, of its legend, or that the user gave to numbers."""
    if numbers := [old for old in rename if old.lstrip("-").isdecimal()]:
        return numbers
    nothing, names = Pairing((), None), printable(cube.bands.names or ())
    if cube.bands.count == 1 and (legend := _chosen(read_legends(cube.files), class_column, nothing)):
        return [name for name in legend.values() if is_label(name, nothing)]
    if not any(key_of(name).rstrip("0123456789") not in UNNAMED for name in names):
        raise InputError("Its bands or classes have no names. Give them as NUMBER=NAME with `rename`.")
    return list(names)


def _value_range(stored: Surface, within: Window, bands: Sequence[int]) -> ValueRange:
    least, most = np.inf, -np.inf
    codes: set[int] | None = set() if len(bands) == 1 else None
    for block in stored.blocks(within):
        values = stored.read(block)[..., bands]
        values = values[~np.isnan(values)]
        least, most = min(least, values.min(initial=np.inf)), max(most, values.max(initial=-np.inf))
        if codes is not None:
            distinct = np.unique(values)
            is_few = len(codes) + len(distinct) <= 2 * MAX_CLASSES and (distinct == distinct.round()).all()
            codes = codes | set(map(int, distinct)) if is_few else None
    if least > most:
        raise InputError("It has no data where the results lie.")
    return ValueRange(float(least), float(most), None if codes is None else sorted(codes))


def _unnamed(count: int, is_extracted: bool, totals: Totals) -> list[str]:
    """Bands without names follow the library's order, or else go by their numbers."""
    materials = totals.pairing.mapped
    numbers = [str(number) for number in range(1, count + 1)]
    if any(totals.pairing.changed(number) is not None for number in numbers):
        return numbers
    if count != len(materials) or is_extracted:
        cause = "extracted endmembers come in no set order" if count == len(materials) else "they differ in number"
        raise InputError(
            f"Its {count} bands have no names, and cannot be paired with {some_of(materials, 12)}: {cause}. "
            "Pair them by their numbers from 1 with `rename`, as NUMBER=MATERIAL."
        )
    totals.notes.append("The reference's bands have no names, so they are taken in the order of the materials.")
    return list(materials)


def _from_fractions(stored: Surface, within: Window, names: list[str], totals: Totals) -> Surface:
    pairs = totals.begin(names, listed("bands", names))
    for pair in pairs:
        if len(same := [names[index] for index in pair.classes if totals.pairing.changed(names[index]) is None]) > 1:
            raise InputError(f"The bands {some_of(same)} are the same class. Keep one of them.")
    found = _value_range(stored, within, totals.paired)
    unit = 100 if found.most > MAX_FRACTION else 1
    # A map in percent may come from unmixing too, and overshoot. But 127 is the no-data value of signed bytes.
    if is_out_of_range(np.array([found.least, found.most]) / unit, 1).any() or found.most == np.iinfo(np.int8).max:
        raise InputError(
            f"Its values run from {found.least:g} to {found.most:g}, so they are neither fractions nor percent. "
            "Declare its no-data value or its scale in the file."
        )
    if unit == 100:
        totals.notes.append(PERCENT_NOTE)

    def read(window: Window) -> Floats:
        return by_pair(stored.read(window) / np.float64(unit), pairs, totals.paired)

    return Surface(stored.grid, len(pairs), read, stored.chunk, stored.depth)


def _chosen(legends: list[tuple[str, Legend]], class_column: str | None, pairing: Pairing) -> Legend:
    """The names that were asked for, or those of which most pair."""
    if class_column is not None:
        sources = [source for source, _ in legends]
        legends = [(source, legend) for source, legend in legends if key_of(source) == key_of(class_column)]
        if not legends:
            raise InputError(f"It has no column '{class_column}' of class names. It has {some_of(sources) or 'none'}.")

    def paired(legend: Legend) -> int:
        return sum(len(pair.classes) for pair in pairing.pairs(list(legend.values())))

    return max((legend for _, legend in legends), key=paired, default={})


def _from_classes(stored: Surface, codes: list[int], legend: Legend, totals: Totals) -> Surface:
    pairing = totals.pairing
    # A value goes by its number if it has no name, or if the user names it by that.
    names = {code: legend.get(code, str(code)) if pairing.changed(str(code)) is None else str(code) for code in codes}
    labelled = [code for code in codes if is_label(names[code], pairing)]
    # In a mask of 0 and 1, 0 is everything else. Among more classes it is what nobody labelled.
    if names.get(0) == "0" and pairing.changed("0") is None:
        if set(codes) <= {0, 1}:
            totals.notes.append("The value 0 is taken as any other cover. If it is unlabelled, give `rename='0='`.")
        else:
            labelled.remove(0)
            totals.notes.append("The value 0 is taken as unlabelled. If it is a class, name it with `rename`.")
    if not labelled:
        raise InputError("It has no labelled pixel where the results lie.")
    classes = [names[code] for code in labelled]
    absent = [*legend.values(), *names.values(), *(old for old in pairing.changes if old.lstrip("-").isdecimal())]
    pairs = totals.begin(classes, listed("classes" if legend else "values", classes), absent)
    class_of = {code: index for index, code in enumerate(labelled)}
    meanings = as_fractions([*(class_of.get(code, -1) for code in codes), -1], pairs).astype(np.float32)
    totals.has_labels, ordered = True, np.array([*codes, np.nan], np.float32)

    def read(window: Window) -> Floats:
        values = stored.read(window)[..., 0]
        index = np.searchsorted(ordered, values)
        return np.asarray(meanings.take(np.where(ordered[index] == values, index, -1), axis=0))

    return Surface(stored.grid, len(pairs), read, stored.chunk)
