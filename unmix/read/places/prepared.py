"""A table of samples that were prepared with known amounts of each material."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from unmix.read.places.records import Records
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import Pairing, key_of
from unmix.utils.errors import InputError
from unmix.utils.names import some_of

SUM_TOLERANCE = 0.03


def prepared_fractions(records: Records, materials: Sequence[str], labels: Sequence[str]) -> tuple[list[str], Floats]:
    """Each sample's name, and its fractions of ``materials``. ``labels`` are the names that it may have."""
    pairing, keys = Pairing(materials, None), set(map(key_of, labels))
    if pairing.pairs(records.cells(0)) and not pairing.pairs(records.headings):
        records = records.transposed()
    columns = {index: pair.classes for pair in pairing.pairs(records.headings) for index in pair.materials}
    if lacking := [name for index, name in enumerate(materials) if index not in columns]:
        raise InputError(f"It has no column for {some_of(lacking)}. Its columns are {some_of(records.headings, 12)}.")
    if twice := [name for index, name in enumerate(materials) if len(columns[index]) > 1]:
        raise InputError(f"It has more than one column for {some_of(twice)}. Keep one of them.")
    used = [columns[index][0] for index in range(len(materials))]
    named = {
        column: len(keys & set(map(key_of, records.cells(column))))
        for column in range(len(records.headings))
        if column not in used
    }
    if not any(named.values()):
        raise InputError(f"No row has the name of one of the data's spectra, such as {some_of(labels, 3)}.")
    names = records.cells(max(named, key=named.__getitem__))
    if repeated := [name for name, count in Counter(map(key_of, names)).items() if count > 1]:
        raise InputError(f"It has more than one row for '{next(own for own in names if key_of(own) == repeated[0])}'.")
    return names, _as_fractions(records, records.numbers(used))


def _as_fractions(records: Records, amounts: Floats) -> Floats:
    """Amounts may be fractions, percent or weighings. Where most rows add up to one whole, all must."""
    totals = np.nansum(amounts, axis=1)
    whole = next((whole for whole in (1, 100) if np.mean(np.abs(totals / whole - 1) < SUM_TOLERANCE) > 0.5), None)
    for index, (own, total) in enumerate(zip(amounts, totals, strict=True)):
        if (own < 0).any() or not 0 < total < np.inf:
            raise InputError(f"{records.where(index)} has no amounts, or a negative one.")
        if whole and abs(total / whole - 1) >= SUM_TOLERANCE:
            raise InputError(f"{records.where(index)} adds up to {total:g}, and most rows to {whole}.")
    return np.asarray(np.nan_to_num(amounts) / totals[:, None])
