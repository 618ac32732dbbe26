"""Find the column of a table or a layer that holds each place's class.

Picks, validation and calibration all follow this one rule.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from unmix.data.headings import has_words
from unmix.read.places.records import Records, is_mostly_numeric
from unmix.read.places.vectors import FOLDER
from unmix.utils.cells import is_missing
from unmix.utils.class_pairing import Pairing
from unmix.utils.names import printable

CLASS_HEADINGS = ("class", "classes", "class name", "classname", "material", "endmember", "label", "category", "type")
"""Headings that say that a column holds classes, with the surest first."""
CLASS_LIKE_HEADING = re.compile(r"class|label|cover|type|categor|level|material|code|^lc|^dn$", re.IGNORECASE)
"""Part of a heading that only suggests classes, as in 'landcover' or 'level_1'."""
ID_HEADING = re.compile(r"(?:.*[\s_]|f|object)?id|index|no|nr|number|", re.IGNORECASE)
DEFAULT_PLACE_NAME = re.compile(
    r"(untitled )?(placemark|polygon|path|point|plot|site|sample|area|roi)?[\W_]*\d*", re.IGNORECASE
)
"""A name such as 'Polygon 1' or 'Untitled Placemark', which says nothing of the class."""


def find_class_column(
    records: Records, class_column: str | None, candidates: Iterable[int], pairing: Pairing | None = None
) -> int | None:
    """Return the column of classes among some candidates, or None if no column stands out.

    The user's ``class_column`` comes first. If materials are known, the column with the most labels that pair with
    them comes next. If no label pairs, as with picks, the headings and the contents decide.
    """
    if class_column is not None:
        return records.require(class_column)
    columns = list(candidates)
    if pairing is not None:
        column = _best_paired_column(records, columns, pairing)
        if column is not None:
            return column
    return _likeliest_column(records, columns)


def labels_in(records: Records, column: int) -> list[str]:
    """Return each row's label in a column. A spreadsheet may write the code 6 as 6.0, which is '6' here."""
    return [re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in printable(records.cells(column))]


def _best_paired_column(records: Records, columns: Sequence[int], pairing: Pairing) -> int | None:
    """Return the column in which the most rows have a label that pairs with a material, if any row has one.

    In a tie, a heading that suggests classes wins, then words win over codes, and then the fewest different labels.
    """
    ranks = {}
    for column in columns:
        heading = records.headings[column]
        row_counts = Counter(labels_in(records, column))
        labels = list(row_counts)
        is_worded = not is_mostly_numeric(labels)
        if not is_worded and not _are_codes(labels, heading):
            continue
        paired_labels = [labels[index] for pair in pairing.pairs(labels) for index in pair.classes]
        paired_rows = sum(row_counts[label] for label in paired_labels)
        if paired_rows:
            is_class_like = CLASS_LIKE_HEADING.search(heading) is not None
            ranks[column] = (paired_rows, is_class_like, is_worded, -len(labels))
    return max(ranks, key=lambda column: ranks[column], default=None)


def _likeliest_column(records: Records, columns: Sequence[int]) -> int | None:
    """Return the column that looks most like classes, by its heading and by whether its labels repeat."""
    for heading in CLASS_HEADINGS:
        column = records.find(heading)
        if column in columns:
            return column

    # Sort the columns by their traits. A column may have several.
    distinct = {column: set(labels_in(records, column)) for column in columns}
    worded = {column for column in columns if has_words(distinct[column])}
    coded = {column for column in columns if _are_codes(distinct[column], records.headings[column])}
    varying = {column for column in columns if len(distinct[column]) > 1}
    repeating = {column for column in varying if len(distinct[column]) < len(records.rows)}
    class_like = {column for column in columns if CLASS_LIKE_HEADING.search(records.headings[column])}
    name = {column for column in columns if column == records.find("name")}
    folder = {column for column in columns if column == records.find(FOLDER)}

    # In KML, names that repeat are classes even within folders, unless some are like 'Polygon 1'.
    for column in name & worded & repeating:
        if not any(map(DEFAULT_PLACE_NAME.fullmatch, distinct[column])):
            folder = set()

    preferences = [
        # Labels that repeat sort the places into groups.
        worded & repeating & class_like,
        folder,
        worded & repeating & name,
        worded & repeating,
        coded & repeating & class_like,
        # Otherwise each place is a class, or all are of one class.
        worded & varying & class_like,
        worded & name,
        worded if len(worded) == 1 else set(),
        (worded | coded) & class_like,
    ]
    for preferred in preferences:
        if preferred:
            return min(preferred)
    return None


def _are_codes(labels: Iterable[str], heading: str) -> bool:
    """Tell whether a column holds whole numbers that may stand for classes, unlike the numbers of plots."""
    are_whole = all(is_missing(label) or label.isdecimal() for label in labels)
    return are_whole and not ID_HEADING.fullmatch(heading)
