"""What all readers of libraries share: their limits, and making a library of spectra that are read one by one."""

from collections.abc import Sequence

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.data.bands import Bands
from unmix.data.cube import MOST_BANDS
from unmix.data.library import Library, by_bands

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


def joined(parts: Sequence[Library]) -> Library:
    """`Library.join`, unless the bands would be paired by their order alone, or the result would be too large."""
    firsts = [parts[group[0]] for group in by_bands(parts)]
    if len(firsts) > 1:
        if unplaced := [part for part in firsts if part.bands.wavelengths is None]:
            raise InputError(f"'{unplaced[0].names[0]}' has no wavelengths, so it cannot be joined to the others.")
        wavelengths = np.unique(np.concatenate([part.bands.centres for part in firsts]).round(2))
        check_size(sum(map(len, parts)), len(wavelengths))
    return parts[0].join(*parts[1:])
