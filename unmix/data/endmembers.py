"""Define `Endmembers`: spectra that were found in a scene, with where they came from and how much they vary."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.data.origins import NO_ORIGIN, Count, Origin
from unmix.utils.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Endmembers(Library):
    """A library that was extracted from a scene. `extract_endmembers` makes one.

    It knows how its spectra vary, which widens the error bars of their fractions. `Library.save` and `read_library`
    keep all of these attributes.

    Attributes
    ----------
    origins : tuple
        For each endmember: its source ``pixels``, their map ``positions``, its ``support`` (how many pixels it
        rests on), its ``variation`` in degrees between starts or halves of the pixels, a ``hint`` from its shape,
        and its ``matches`` in a library.
    deviations : ndarray
        (n, draws, bands) ways in which each material may differ from its spectrum.
    count : Count or None
        If the materials were counted: the ``reason`` for their number, and the ``curve`` of evidence.
    scene_count : int or None
        The number of materials that their scene shows, which ``endmembers="auto"`` finds. It is the same whichever
        number was asked for.
    extractor : str or None
        The method that found the endmembers.
    """

    origins: tuple[Origin, ...] = field()  # without field(), it would inherit a library's empty default
    deviations: Floats
    count: Count | None = None
    scene_count: int | None = None
    extractor: str | None = None

    def take(self, indices: Iterable[int]) -> Self:
        """Pick endmembers by their positions, with their origins and deviations."""
        rows = list(indices)
        origins = tuple(self.origins[row] for row in rows)
        taken = replace(super().take(rows), origins=origins, deviations=self.deviations[rows])
        if len(taken) == len(self):
            return taken
        # Some of the endmembers are no answer to how many materials the scene has.
        return replace(taken, scene_count=None)

    def moved(self, move: Callable[[Floats], Floats], bands: Bands) -> Self:
        """Apply ``move`` as `Library.moved` does, and also to the deviations and to the spectra of the matches."""
        origins = tuple(_with_moved_matches(origin, move) for origin in self.origins)
        all_draws = self.deviations.reshape(-1, self.bands.count)
        deviations = move(all_draws).reshape(len(self), -1, bands.count)
        return replace(super().moved(move, bands), origins=origins, deviations=deviations)

    def _add_details_to(self, joined: Library, first_row: int) -> "Endmembers":
        """Give the rows of a joined library that came from these endmembers their origins and deviations."""
        resampled = self.resample(joined.bands)
        joined = as_endmembers(joined, draws=resampled.deviations.shape[1])
        rows = slice(first_row, first_row + len(self))

        origins = list(joined.origins)
        origins[rows] = resampled.origins
        deviations = joined.deviations.copy()
        deviations[rows] = resampled.deviations
        return replace(joined, origins=tuple(origins), deviations=deviations)


def _with_moved_matches(origin: Origin, move: Callable[[Floats], Floats]) -> Origin:
    """Apply a function of (n, bands) values to the spectrum of each of an origin's matches."""
    matches = tuple(replace(match, spectrum=move(match.spectrum[None])[0]) for match in origin.matches)
    return replace(origin, matches=matches)


def as_endmembers(library: Library, draws: int) -> Endmembers:
    """Turn a plain library into endmembers that have no origin, and ``draws`` deviations of zero."""
    if isinstance(library, Endmembers):
        return library
    deviations = np.zeros((len(library), draws, library.bands.count))
    return Endmembers(**vars(library), origins=(NO_ORIGIN,) * len(library), deviations=deviations)
