"""The samples that a result was calibrated with, which are no test of it."""

from collections.abc import Sequence

import numpy as np

from unmix.results.reader import Results
from unmix.utils.arrays import Bools, Floats

SAME_FRACTION = 0.001  # the record rounds them


class Learnt:
    """A sample was learnt from if it has the place or the name of one that was, and the same known fractions."""

    def __init__(self, estimates: Results, members: Sequence[Sequence[int]]) -> None:
        from scipy.spatial import KDTree

        stored, self._estimates = estimates.result.record["model"]["learning"], estimates
        self._places = KDTree(np.array(stored["places"], float))
        names = (*estimates.materials, *estimates.unchosen)
        summed = np.array([np.isin(stored["materials"], [names[index] for index in own]) for own in members]).T

        def of_classes(values: Floats) -> Floats:
            """NaN for a class that has been given another name since."""
            return np.array([values[:, own].sum(axis=1) if own.any() else values[:, 0] * np.nan for own in summed.T]).T

        self._known = of_classes(np.array(stored["known"], float))
        self._shifts = of_classes(np.array(stored["held_out"], float) - np.array(stored["after"], float))

    def among(self, reference: Floats, cells: Floats) -> tuple[Bools, Floats]:
        """Which samples were learnt from, and how much their estimates change when they are held out."""
        distances, rows = self._places.query(np.nan_to_num(self._estimates.places(cells)))
        differs = (np.abs(reference - self._known[rows]) > SAME_FRACTION).any(axis=1)
        is_learnt = (distances < self._estimates.pixel_size / 2) & ~differs
        return is_learnt, np.where(is_learnt[:, None], self._shifts[rows], 0)
