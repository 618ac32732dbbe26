"""The lines of charts: spectra, and the histogram of errors."""

from typing import NamedTuple

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import classes_of
from unmix.data.maps import Maps
from unmix.utils.arrays import Floats
from unmix.write.colours import MOST_SHOWN, display_limit, material_colours, shown_materials, spectrum_colours

SPECTRA_PER_CLASS, MOST_LINES = 25, 150


class Line(NamedTuple):
    colour: str
    x: Floats
    y: Floats
    width: int
    is_dashed: bool = False


def band_axis(bands: Bands) -> str:
    return "Band" if bands.wavelengths is None else "Wavelength (nm)"


def with_gaps(bands: Bands, values: Floats) -> tuple[Floats, Floats]:
    """A spectrum in the order of its wavelengths, broken where the file itself skips some."""
    x = np.arange(1.0, bands.count + 1) if bands.wavelengths is None else bands.wavelengths
    order = np.argsort(x, kind="stable")
    order = order[x[order] > 0]  # a layer that is no reflectance has no wavelength
    steps = np.diff(x[order])
    gaps = np.flatnonzero(steps > (3 * np.median(steps) if len(steps) > 20 else np.inf)) + 1
    return np.insert(x[order], gaps, np.nan), np.insert(values[order], gaps, np.nan)


def rmse_histogram(result: Maps, bins: int) -> tuple[Floats, Floats]:
    """The percentage of the pixels in each bin, and the edges. The last bin holds all larger errors."""
    limit = 1.5 * display_limit(result.rmse)
    counts, edges = np.histogram(np.minimum(result.rmse[np.isfinite(result.rmse)], limit), bins, (0, limit))
    return 100 * counts / max(counts.sum(), 1), edges


def spectrum_lines(result: Maps) -> list[Line]:
    """As many spectra of the commonest materials as a chart shows; then, dashed, their closest library spectra."""
    library, colours, lines = result.library, material_colours(result.names), []
    classes = np.array(classes_of(library))
    shown = [index for index in shown_materials(result) if index < len(result.materials)]
    for index in shown:
        members = library.spectra[classes == result.names[index]]
        members = members[:: 1 + len(members) // min(SPECTRA_PER_CLASS, MOST_LINES // len(shown))]
        lines += [Line(colours[index], *with_gaps(library.bands, own), 1 if len(members) > 1 else 2) for own in members]
    for origin, colour in zip(library.origins[:MOST_SHOWN], spectrum_colours(result), strict=False):
        lines += [Line(colour, *with_gaps(library.bands, own.spectrum), 1, True) for own in origin.matches[:1]]
    return lines
