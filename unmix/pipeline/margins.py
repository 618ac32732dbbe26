"""Reading windows that overlap, without decompressing a file's chunks again for each neighbour."""

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.utils.arrays import Array


class Margins:
    """Keeps the last rows and columns of each window that is read, for the windows below it and to its right.

    It only saves time: what it lacks, because another thread or machine has that window, is read from the file.
    """

    def __init__(self) -> None:
        self._kept: dict[Window, Array] = {}

    def read(self, cube: Cube, window: Window, overlap: int) -> Array:
        if not overlap or cube.source.chunk == (1, 1) or min(window.height, window.width) <= overlap:
            return cube.read_stored(window)
        above = self._kept.get(window._replace(height=overlap))
        top = 0 if above is None else overlap
        beside = self._kept.get(Window(window.row + top, window.col, window.height - top, overlap))
        left = 0 if beside is None else overlap
        rest = cube.read_stored(Window(window.row + top, window.col + left, window.height - top, window.width - left))
        values = np.empty_like(rest, shape=(window.height, window.width, rest.shape[2]))
        for part, place in ((above, np.s_[:top]), (beside, np.s_[top:, :left]), (rest, np.s_[top:, left:])):
            if part is not None:
                values[place] = part

        for passed in [kept for kept in list(self._kept) if kept.row < window.row]:
            self._kept.pop(passed, None)
        (_, bottom), (_, right) = window.ranges
        self._kept[Window(bottom - overlap, window.col, overlap, window.width)] = values[-overlap:].copy()
        self._kept[Window(window.row + top, right - overlap, len(rest), overlap)] = values[top:, -overlap:].copy()
        return values
