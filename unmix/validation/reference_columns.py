"""The fractions in a table or in the attributes of shapes: a column for each class, or one of labels."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from unmix.read.places.records import Records
from unmix.utils.arrays import Bools, Floats
from unmix.utils.cells import is_missing, is_number
from unmix.utils.class_pairing import AMOUNT_AROUND, Pair, Pairing, key_of, listed
from unmix.utils.errors import InputError
from unmix.utils.names import printable
from unmix.validation.known_fractions import (
    LABELS_NOTE,
    MAX_FRACTION,
    PERCENT_NOTE,
    as_fractions,
    by_pair,
    is_label,
    is_out_of_range,
    nodata_to_nan,
)
from unmix.validation.totals import Totals

CLASS_HEADING = re.compile(r"class|label|cover|type|categor|level|zone|material|code|^lc|^dn$", re.I)
AMOUNT_HEADING = re.compile(r"(?:(?:frac|fraction|abundance|proportion|share|cover|percent|pct|%)[\s_()\[\]]*)+", re.I)
ID_HEADING = re.compile(r"(?:.*[\s_]|f|object)?id|index|no|nr|number|", re.I)
NO_CLASS_HEADING = re.compile(rf"plot|class|label|code|{AMOUNT_HEADING.pattern}", re.I)
PERCENT_HEADING = re.compile(r"%|percent|pct", re.I)

Columns = tuple[Floats, Bools]
"""(rows, pairs), with NaN for what is not known; and False for each row that only adds a class to an earlier one."""


def read_fractions(
    records: Records, places: Sequence[Hashable], taken: Collection[int], class_column: str | None, totals: Totals
) -> Columns:
    """``taken`` are the columns that say where a row belongs, and ``places`` is what they say."""
    pairing, free = totals.pairing, [column for column in range(len(records.headings)) if column not in taken]
    if class_column is not None:
        return _from_labels(records, records.require(class_column), places, free, totals)
    numeric = [column for column in free if _is_numeric(records.cells(column))]
    if pairing.pairs([records.headings[column] for column in numeric]):
        named = [column for column in free if column in numeric or pairing.pairs([records.headings[column]])]
        return _from_numbers(records, named, totals)
    if (column := _label_column(records, free, pairing)) is not None:
        return _from_labels(records, column, places, free, totals)
    if not free:
        raise InputError("It has neither a column for each class, nor a column of labels.")
    return _from_numbers(records, free, totals)  # which says what is wrong


def classes_of_table(records: Records, taken: Collection[int], class_column: str | None) -> list[str]:
    """With no materials to pair them with: the columns of fractions, or else of percent, or else a column's labels."""
    free, nothing = [column for column in range(len(records.headings)) if column not in taken], Pairing((), None)
    numeric = [column for column in free if _is_numeric(records.cells(column))]
    for unit in () if class_column else (1, 100):
        values = {own: _like_fractions(records, own, unit) for own in numeric}
        names = [records.headings[own] for own, shares in values.items() if shares is not None and (shares > 0).any()]
        if names := [name for name in names if not NO_CLASS_HEADING.fullmatch(name)]:
            return [AMOUNT_AROUND.sub("", name) or name for name in names]
    if (column := records.require(class_column) if class_column else _label_column(records, free, nothing)) is None:
        raise InputError("It has neither columns of fractions that are filled in, nor a column of labels.")
    return [name for name in dict.fromkeys(_labels(records, column)) if is_label(name, nothing)]


def _is_numeric(cells: Sequence[str]) -> bool:
    """By the majority, so that a bad cell is reported, and does not make its column count as text."""
    given = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, given)) >= len(given)


def _from_numbers(records: Records, columns: list[int], totals: Totals) -> Columns:
    columns = _without_duplicates(records, columns, totals.pairing)
    classes = [records.headings[column] for column in columns]
    pairs, paired = totals.begin(classes, listed("columns", classes), records.headings), totals.paired
    given, unit = _amounts(records, [columns[index] for index in paired], totals)
    fractions = np.full((len(records.rows), len(columns)), np.nan)
    fractions[:, paired] = given
    for index in set(range(len(columns))) - set(paired):
        if (values := _like_fractions(records, columns[index], unit)) is None:
            totals.no_classes.append(classes[index])
        else:
            fractions[:, index] = values
    if (np.isnan(given) & ~np.isnan(given).all(axis=1, keepdims=True)).any():
        totals.notes.append(
            "An empty cell counts as 0 if the rest of its row adds up to the whole, and else as unknown."
        )
    return by_pair(fractions, pairs, paired), np.ones(len(fractions), bool)


def _like_fractions(records: Records, column: int, unit: int) -> Floats | None:
    """An unpaired column's values if it may be a class too, unlike a plot's number, a date or a height."""
    try:
        values = nodata_to_nan(records.numbers([column])[:, 0])
    except InputError:
        return None
    values = np.where(_has_percent_sign(records, [column])[:, 0], values, values / unit)
    return None if ID_HEADING.fullmatch(records.headings[column]) or (np.abs(values - 0.5) > 0.6).any() else values


def _has_percent_sign(records: Records, columns: list[int]) -> Bools:
    """`Records.numbers` has made fractions of these cells."""
    return np.array([[row.cells[column].endswith("%") for column in columns] for row in records.rows], bool)


def _without_duplicates(records: Records, columns: list[int], pairing: Pairing) -> list[int]:
    """Columns are added up only if the user asks. Of 'soil' and 'soil_pct', the first is the class."""
    names = [records.headings[column] for column in columns]
    for pair in pairing.pairs(names):
        unchanged = [index for index in pair.classes if pairing.changed(names[index]) is None]
        exact = [index for index in unchanged if key_of(names[index]) == key_of(pair.name)]
        if len(unchanged) > 1 and len(exact) != 1:
            both = " and ".join(f"'{names[index]}'" for index in unchanged)
            raise InputError(f"The columns {both} are the same class. Keep one of them.")
        if len(unchanged) > 1:
            kept = [column for index, column in enumerate(columns) if index in exact or index not in unchanged]
            return _without_duplicates(records, kept, pairing)
    return columns


def _amounts(records: Records, columns: list[int], totals: Totals) -> tuple[Floats, int]:
    """Fractions from 0 to 1, and the number that stood for the whole: 1 or 100."""
    values = nodata_to_nan(records.numbers(columns))
    has_sign = _has_percent_sign(records, columns)
    bare = np.where(has_sign, 0, np.nan_to_num(values))
    largest, says_percent = bare.max(axis=1), any(PERCENT_HEADING.search(records.headings[c]) for c in columns)
    # One typing error, such as 15 for 0.15, must not turn all the fractions into percent.
    is_usual = 2 * (largest > MAX_FRACTION).sum() >= (largest > 0).sum()
    unit = 100 if (largest > MAX_FRACTION).any() and (is_usual or says_percent) else 1
    if unit == 100:
        values = np.where(has_sign, values, values / unit)
        totals.notes.append(PERCENT_NOTE)
    for index, place in np.argwhere(is_out_of_range(values, unit))[:1].tolist():
        cell, heading = records.rows[index].cells[columns[place]], records.headings[columns[place]]
        scale = "percent from 0 to 100" if unit == 100 else "fractions from 0 to 1, as most of them are"
        raise InputError(f"{records.where(index)} has {cell} for '{heading}'. The values must be {scale}.")
    return values, unit


def _labels(records: Records, column: int) -> list[str]:
    """A spreadsheet may write the code 6 as 6.0."""
    return [re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in printable(records.cells(column))]


def _label_column(records: Records, columns: Sequence[int], pairing: Pairing) -> int | None:
    """The column with the most labels that pair. If none pairs, the one that looks most like classes."""
    ranks = {}
    for column in columns:
        counts, heading = Counter(_labels(records, column)), records.headings[column]
        names = list(counts)
        is_text, is_named = not _is_numeric(names), bool(CLASS_HEADING.search(heading))
        is_coded = all(is_missing(name) or name.isdecimal() for name in names) and not ID_HEADING.fullmatch(heading)
        if is_text or is_coded:
            paired = sum(counts[names[index]] for pair in pairing.pairs(names) for index in pair.classes)
            if paired or is_named or is_text:
                ranks[column] = (paired, is_named, is_text, -len(names))
    return max(ranks, key=ranks.__getitem__, default=None)


def _from_labels(
    records: Records, column: int, places: Sequence[Hashable], free: Sequence[int], totals: Totals
) -> Columns:
    labels, pairing = _labels(records, column), totals.pairing
    present = list(dict.fromkeys(labels))
    classes = [name for name in present if is_label(name, pairing)]
    own = listed("labels", classes) if classes else "no labels"
    described = f"{listed('columns', records.headings)}, with {own} in '{records.headings[column]}'"
    pairs = totals.begin(classes, described, present)
    totals.notes.append(f"The classes are the labels in '{records.headings[column]}'.")
    positions = {name: index for index, name in enumerate(classes)}
    class_of = [positions.get(label, -1) for label in labels]
    for other in free:
        heading = records.headings[other]
        # A 'value' is the code of the class, unless a place has several rows.
        is_amount = AMOUNT_HEADING.fullmatch(heading) or (key_of(heading) == "value" and len(set(places)) < len(places))
        if other != column and is_amount and _is_numeric(records.cells(other)):
            totals.notes.append(f"Their fractions are in '{heading}'.")
            return _gathered(class_of, _amounts(records, [other], totals)[0][:, 0], places, len(classes), pairs)
    totals.has_labels = True
    totals.notes.append(LABELS_NOTE)
    return as_fractions(class_of, pairs), np.ones(len(labels), bool)


def _gathered(
    class_of: Sequence[int], amounts: Floats, places: Sequence[Hashable], count: int, pairs: Sequence[Pair]
) -> Columns:
    """A long table has a row for each class of each place. They come together in the place's first row."""
    fractions = np.full((len(places), count), np.nan)
    first: dict[Hashable, int] = {}
    for row, (index, amount, place) in enumerate(zip(class_of, amounts, places, strict=True)):
        home = first.setdefault(place, row)
        if index >= 0 and not np.isnan(fractions[home, index]):
            raise InputError("It gives one place two fractions of the same class.")
        if index >= 0:
            fractions[home, index] = amount
    return by_pair(fractions, pairs, range(count)), np.isin(range(len(places)), [*first.values()])
