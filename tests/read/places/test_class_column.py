"""The one rule by which picks, validation and calibration find the column of classes."""

import pytest

from unmix.read.places.class_column import find_class_column
from unmix.read.places.records import records_of
from unmix.utils.class_pairing import Pairing

REPEATED = ["leaf", "leaf", "soil", "soil"]
OBSERVERS = ["Lee", "Kim", "Lee", "Kim"]
UNIQUE = ["a", "b", "c", "d"]
CODES = [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("columns", "materials", "expected"),
    [
        ({"class": OBSERVERS, "remark": REPEATED}, ["leaf"], "remark"),
        ({"guess": REPEATED, "label": REPEATED}, ["leaf"], "label"),
        ({"id": CODES, "height": [1.5, 1.5, 2, 2], "kind": CODES}, ["1"], "kind"),
        ({"species": REPEATED, "class": CODES}, [], "class"),
        ({"observer": OBSERVERS, "landcover": REPEATED}, [], "landcover"),
        ({"species": REPEATED, "observer": OBSERVERS, "name": UNIQUE}, [], "species"),
        ({"observer": OBSERVERS, "name": REPEATED}, [], "name"),
        ({"code": CODES, "species": REPEATED}, [], "species"),
        ({"name": UNIQUE, "code": CODES}, [], "code"),
        ({"code": [1, 2, 3, 4], "zone": [32, 32, 33, 33], "level": ["2A"] * 4, "name": UNIQUE}, [], "name"),
        ({"height": CODES, "species": UNIQUE}, [], "species"),
        ({"site": UNIQUE, "species": UNIQUE}, [], None),
        ({"height": CODES}, [], None),
    ],
)
def test_the_column_that_is_chosen(columns, materials, expected):
    records = records_of(columns)
    column = find_class_column(records, None, range(len(columns)), Pairing(materials, None))
    assert (None if column is None else records.headings[column]) == expected
