"""Making one library of spectra that were read one by one."""

from collections.abc import Sequence

import numpy as np

from unmix.core.errors import InputError
from unmix.data.library import Library, by_bands
from unmix.formats.libraries.refusals import check_size


def joined(parts: Sequence[Library]) -> Library:
    """`Library.join`, unless the bands would be paired by their order alone, or the result would be too large."""
    firsts = [parts[group[0]] for group in by_bands(parts)]
    if len(firsts) > 1:
        if unplaced := [part for part in firsts if part.bands.wavelengths is None]:
            raise InputError(f"'{unplaced[0].names[0]}' has no wavelengths, so it cannot be joined to the others.")
        wavelengths = np.unique(np.concatenate([part.bands.centres for part in firsts]).round(2))
        check_size(sum(map(len, parts)), len(wavelengths))
    return parts[0].join(*parts[1:])
