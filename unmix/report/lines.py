"""The lines of charts: spectra, and the histogram of errors."""

from collections.abc import Iterator

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.bands import Bands
from unmix.data.library import classes_of
from unmix.data.maps import Maps
from unmix.report.colours import display_limit, material_colours, shown_materials

SPECTRA_PER_CLASS, MOST_LINES = 25, 150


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


def spectra_by_material(result: Maps) -> Iterator[tuple[str, Floats]]:
    """The colour of each of the commonest materials, with as many of its spectra as a chart shows."""
    classes, colours = np.array(classes_of(result.library)), material_colours(result.names)
    shown = [index for index in shown_materials(result) if index < len(result.materials)]
    for index in shown:
        members = result.library.spectra[classes == result.names[index]]
        yield colours[index], members[:: 1 + len(members) // min(SPECTRA_PER_CLASS, MOST_LINES // len(shown))]
