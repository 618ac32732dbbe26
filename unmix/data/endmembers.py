"""Spectra that were found in a scene, with where they came from and how much they vary."""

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

    It knows how its spectra vary, which widens their error bars. `Library.save` and `read_library` keep all of
    this.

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
    extractor : str or None
        The method that found them.
    """

    origins: tuple[Origin, ...] = field()
    deviations: Floats
    count: Count | None = None
    extractor: str | None = None

    def take(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        origins = tuple(self.origins[index] for index in chosen)
        return replace(super().take(chosen), origins=origins, deviations=self.deviations[chosen])

    def moved(self, move: Callable[[Floats], Floats], bands: Bands) -> Self:
        origins = [
            replace(origin, matches=tuple(replace(own, spectrum=move(own.spectrum[None])[0]) for own in origin.matches))
            for origin in self.origins
        ]
        deviations = move(self.deviations.reshape(-1, self.bands.count)).reshape(len(self), -1, bands.count)
        return replace(super().moved(move, bands), origins=tuple(origins), deviations=deviations)

    def _as_part_of(self, whole: Library, start: int) -> "Endmembers":
        own, rows = self.resample(whole.bands), slice(start, start + len(self))
        whole = as_endmembers(whole, own.deviations.shape[1])
        origins, deviations = list(whole.origins), whole.deviations.copy()
        origins[rows], deviations[rows] = own.origins, own.deviations
        return replace(whole, origins=tuple(origins), deviations=deviations)


def as_endmembers(library: Library, draws: int) -> Endmembers:
    """A library as endmembers that come from nowhere and do not vary."""
    if isinstance(library, Endmembers):
        return library
    deviations = np.zeros((len(library), draws, library.bands.count))
    return Endmembers(**vars(library), origins=(NO_ORIGIN,) * len(library), deviations=deviations)
