"""Read the table of groups that a blind run proposes, after the analyst has named some of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Grid
from unmix.read.places.class_column import labels_in
from unmix.read.places.picks import Pick, PickedPlaces
from unmix.read.places.records import Records, is_mostly_numeric
from unmix.utils.arrays import Ints
from unmix.utils.cells import is_missing
from unmix.utils.errors import InputError
from unmix.utils.names import unify_spellings

GROUP_HEADINGS = ("group", "row", "col", "class")


def holds_groups(records: Records) -> bool:
    """Tell whether a table is a ``groups.csv``, and not some other picks that have a column of that name.

    Such picks have a class on every row, and seldom the same columns in the same order.
    """
    columns = [records.find(heading) for heading in GROUP_HEADINGS]
    group_column, row_column, col_column, class_column = columns
    if group_column is None or row_column is None or col_column is None or class_column is None:
        return False
    has_first_columns = columns == list(range(len(GROUP_HEADINGS)))
    has_unnamed_rows = any(map(is_missing, records.cells(class_column)))
    return is_mostly_numeric(records.cells(group_column)) and (has_first_columns or has_unnamed_rows)


@dataclass(frozen=True, eq=False)
class NamedGroups(PickedPlaces):
    """Picks that are groups of pixels. A class on any row names its whole group, and other groups are left out."""

    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        """Yield each named group's pick with the flat indices of its pixels in a cube."""
        columns = [self._column("row"), self._column("col")]
        for pick, table_rows in self._rows_of_picks().items():
            places = np.floor(self.records.take(np.array(table_rows)).numbers(columns))
            is_inside = ((places >= 0) & (places < grid.shape)).all(axis=1)
            rows, cols = places[is_inside].astype(np.int64).T
            yield pick, rows * grid.shape[1] + cols

    def _picks(self) -> list[Pick]:
        """Return a pick for each named group."""
        return list(self._rows_of_picks())

    def _rows_of_picks(self) -> dict[Pick, list[int]]:
        """Return the table's rows for each named group, or raise an error if no group has a name."""
        class_column = self._column("class")
        if self.class_column is not None:
            class_column = self.records.require(self.class_column)
        classes = unify_spellings(labels_in(self.records, class_column))

        rows_of_picks = {}
        for group, rows in self._rows_of_groups().items():
            material = self._class_of(group, rows, classes)
            if material is not None:
                rows_of_picks[Pick(material, f"'{material}' ({group})", group)] = rows
        if not rows_of_picks:
            raise InputError(
                f"No group has a name. Type a material in the column '{self.records.headings[class_column]}' for each "
                "group that you recognise; one row of a group is enough. The run's report.html shows the groups."
            )
        return rows_of_picks

    def _rows_of_groups(self) -> dict[str, list[int]]:
        """Return the table's rows under a name such as 'group 3'. A row that the user added without a group is one."""
        rows_of_groups = defaultdict(list)
        for row, number in enumerate(labels_in(self.records, self._column("group"))):
            if is_missing(number):
                rows_of_groups[self.records.where(row).lower()].append(row)
            else:
                rows_of_groups[f"group {number}"].append(row)
        return rows_of_groups

    def _class_of(self, group: str, rows: list[int], classes: tuple[str, ...]) -> str | None:
        """Return the one class that some rows have, or None if they have none."""
        named_rows = [row for row in rows if not is_missing(classes[row])]
        if not named_rows:
            return None
        first_row = named_rows[0]
        for row in named_rows:
            if classes[row] != classes[first_row]:
                raise InputError(
                    f"{group.capitalize()} has two names: '{classes[first_row]}' "
                    f"({self.records.where(first_row).lower()}) and '{classes[row]}' "
                    f"({self.records.where(row).lower()}). Give each group one name. "
                    "To give each row its own class, delete the column 'group'."
                )
        return classes[first_row]

    def _column(self, heading: str) -> int:
        """Return the position of one of `GROUP_HEADINGS`."""
        column = self.records.find(heading)
        assert column is not None  # see `holds_groups`
        return column
