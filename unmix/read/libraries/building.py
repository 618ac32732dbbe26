"""What all readers of libraries share: their limits, and making a library of spectra that are read one by one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import MOST_BANDS
from unmix.data.library import Library, by_bands
from unmix.data.resampling import resample
from unmix.data.sensors import identify
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

MAX_LIBRARY_VALUES = 100_000_000


class NotASpectrumError(InputError):
    """A valid file that holds something else, such as wavelengths or coordinates. In a folder it is skipped."""


def check_size(spectra: int, bands: int) -> None:
    if spectra * bands > MAX_LIBRARY_VALUES:
        raise InputError(
            f"Its {spectra:,} spectra of {bands:,} bands have {spectra * bands:,} values, "
            f"and the limit is {MAX_LIBRARY_VALUES:,}."
        )


def check_band_count(bands: int) -> None:
    if not 0 < bands <= MOST_BANDS:
        raise InputError(f"It has {bands:,} bands; there must be between 1 and the limit of {MOST_BANDS:,}.")


def one_spectrum(name: str, wavelengths: Floats, values: Floats, unit: str = "", **attributes: str) -> Library:
    check_band_count(len(wavelengths))
    bands = Bands.from_file(len(wavelengths), wavelengths, unit=unit)
    return Library(np.array([values], float), (name,), bands, {key: (text,) for key, text in attributes.items()})


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Collection(Library):
    """Spectra from several instruments, on the wavelengths of all. Each is resampled from its own bands and widths."""

    own_bands: tuple[Bands, ...]
    """For each spectrum as it was read, so by its entry in ``rows``."""

    def resample(self, bands: Bands) -> Any:
        spectra, groups = np.empty((len(self), bands.count)), defaultdict(list)
        for index, own in enumerate(self.own_bands[row] for row in self.rows):
            groups[np.asarray(own.wavelengths).tobytes(), None if own.fwhm is None else own.fwhm.tobytes()].append(
                index
            )
        for rows in groups.values():
            own, source = self.own_bands[self.rows[rows[0]]], self.bands
            columns: Any = slice(None)
            if bands.wavelengths is not None or identify(bands)[0].wavelengths is not None:
                columns, source = (
                    np.searchsorted(np.asarray(source.wavelengths), np.asarray(own.wavelengths).round(2)),
                    own,
                )
            spectra[rows] = resample(self.spectra[rows][:, columns], source, bands)
        return Library(spectra, self.names, bands, self.attributes, self.rows, self.files, self.notes, self.factor)


def joined(parts: Sequence[Library]) -> Library:
    """`Library.join`, unless the bands would be paired by their order alone, or the result would be too large."""
    firsts = [parts[group[0]] for group in by_bands(parts)]
    if len(firsts) > 1:
        if unplaced := [part for part in firsts if part.bands.wavelengths is None]:
            raise InputError(f"'{unplaced[0].names[0]}' has no wavelengths, so it cannot be joined to the others.")
        wavelengths = np.unique(np.concatenate([part.bands.centres for part in firsts]).round(2))
        check_size(sum(map(len, parts)), len(wavelengths))
    whole = parts[0].join(*parts[1:])
    if len(firsts) == 1 or type(whole) is not Library:
        return whole
    given = {own.name: getattr(whole, own.name) for own in fields(Library) if own.init}
    return Collection(**given, own_bands=tuple(part.bands for part in parts for _ in part.names))
