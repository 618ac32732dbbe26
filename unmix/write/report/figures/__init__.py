"""Draw a result as Matplotlib figures. An image gets maps, and a table of spectra gets bars."""

from unmix.write.report.figures.result import (
    abundances,
    count,
    error,
    fits,
    output,
    quicklook,
    scene,
    spectra,
    uncertainty,
)

__all__ = ["abundances", "count", "error", "fits", "output", "quicklook", "scene", "spectra", "uncertainty"]
