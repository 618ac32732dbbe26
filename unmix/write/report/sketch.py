"""Compress the spectra of some pixels, so that the page can draw any of them beside its fit.

The compressed copy is called the sketch. It is made in the same pass that unmixes the pixels. A pixel's fit and its
residual are each projected on principal axes, and the coordinates are stored as small integers with one factor.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.data.maps import Tile
from unmix.endmembers.groups import PixelGroups
from unmix.models.base import FittedModel
from unmix.prepare.screening.rules import ScreeningRules, Status
from unmix.utils.arrays import Array, Floats, Ints

# These limits keep a page under 8 MB.
MOST_PAGE_VALUES = 1_350_000  # in all its maps
MOST_SKETCH_PIXELS = 40_000
MOST_SKETCH_BYTES = 2_200_000
MOST_SKETCH_BANDS = 1000
MOST_FIT_AXES = 24

# The axes are found from so many pixels and library spectra.
TRAINING_PIXELS = 1000
TRAINING_SPECTRA = 100
LEAST_RELATIVE_VARIANCE = 1e-13  # a weaker axis holds only rounding errors

FLOAT_BYTES = 4
FIT_CODE_BYTES = 2


@dataclass(frozen=True, eq=False)
class Sketch:
    """Which pixels and bands a page holds the spectra of, and how they are compressed.

    Attributes
    ----------
    step : int
        The sketch holds one row and column in so many.
    bands : ndarray of int
        The positions, among the used bands, of those that the sketch holds.
    fit_axes : ndarray
        The (axes, bands) principal axes of the fits.
    residual_axes : ndarray or None
        The same for the residuals, or None if the page has space for every band of them.
    """

    step: int
    bands: Ints
    fit_axes: Floats
    residual_axes: Floats | None

    @classmethod
    def of(cls, model: FittedModel, sample: Floats, shape: tuple[int, int], step: int) -> "Sketch":
        """Find the axes from a (pixels, bands) sample of a scene, and keep as many as the page has space for."""
        band_count = sample.shape[1]
        bands = np.arange(0, band_count, _band_step(band_count))
        fits = np.nan_to_num(model.reconstruct(sample))
        spectra = model.spectra[:: 1 + len(model.spectra) // TRAINING_SPECTRA]
        fit_axes = _principal_axes(np.vstack([fits, spectra])[:, bands], MOST_FIT_AXES)

        # A pixel has two factors and the codes of its fit. What is left is for the residuals, at a byte for each code.
        pixel_count = math.prod(thinned_shape(shape, step))
        bytes_per_pixel = 2 * FLOAT_BYTES + FIT_CODE_BYTES * len(fit_axes)
        free_bytes = MOST_SKETCH_BYTES - pixel_count * bytes_per_pixel - FLOAT_BYTES * fit_axes.size
        if free_bytes >= pixel_count * len(bands):
            return cls(step, bands, fit_axes, residual_axes=None)

        bytes_per_axis = pixel_count + FLOAT_BYTES * len(bands)
        most_axes = max(free_bytes // bytes_per_axis, 1)
        residual_axes = _principal_axes((sample - fits)[:, bands], most_axes)
        return cls(step, bands, fit_axes, residual_axes)

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Return an array for the codes of some pixels. A pixel's factors stay NaN if it gets no codes."""
        residual_length = len(self.bands)
        if self.residual_axes is not None:
            residual_length = len(self.residual_axes)
        fields = [
            ("factors", "<f4", (2,)),  # of the fit, and of the residual
            ("fit", "<i2", (len(self.fit_axes),)),
            ("residual", "i1", (residual_length,)),
        ]
        codes = np.zeros(shape, fields)
        codes["factors"] = np.nan
        return codes

    def of_tile(self, tile: Tile, model: FittedModel, screen: ScreeningRules) -> tuple[Ints, Ints, Array]:
        """Encode a tile's valid pixels on the sketch's grid. Return their rows and columns there, and their codes."""
        assert tile.stored is not None
        window = tile.window
        row_grid, col_grid = np.meshgrid(
            _thinned_positions(window.row, window.height, self.step),
            _thinned_positions(window.col, window.width, self.step),
            indexing="ij",
        )
        rows = row_grid.ravel()
        cols = col_grid.ravel()

        in_tile = (rows * self.step - window.row, cols * self.step - window.col)
        status = tile.status.reshape(tile.stored.shape[:2])
        is_valid = status[in_tile] == Status.VALID.value
        if is_valid.any():
            codes = self._encode(model, screen.physical(tile.stored[in_tile][is_valid]))
        else:
            codes = self.empty((0,))
        return rows[is_valid], cols[is_valid], codes

    def _encode(self, model: FittedModel, spectra: Floats) -> Array:
        """Encode (pixels, bands) spectra. Where no model fits, the fit is zero and the residual is the spectrum."""
        band_step = _band_step(spectra.shape[1])
        fits = model.reconstruct(spectra)[:, ::band_step]
        if not np.isfinite(fits.sum()):
            fits = np.nan_to_num(fits)
        residuals = spectra[:, ::band_step] - fits
        if self.residual_axes is not None:
            residuals = residuals @ self.residual_axes.T

        codes = self.empty((len(spectra),))
        codes["fit"], codes["factors"][:, 0] = _quantise(fits @ self.fit_axes.T, codes["fit"].dtype)
        codes["residual"], codes["factors"][:, 1] = _quantise(residuals, codes["residual"].dtype)
        return codes


class NotablePixel(NamedTuple):
    """A pixel that the page holds even if thinning would skip it."""

    row: int
    col: int
    values: Mapping[str, Array]
    """The pixel's bands in each output."""


class PageDetails(NamedTuple):
    """What a page shows beyond the preview's maps."""

    sketch: Sketch
    codes: Array
    """The (rows, cols) codes of the sketch's pixels."""
    unit: float
    """What the sketch's values are multiplied by to give the cube's units."""
    status: Array
    """The `Status` of each of the preview's pixels."""
    notable: Mapping[int | str, NotablePixel]
    """The "best" and the "worst" fit, and under each material's position the pixel that has the most of it."""
    groups: PixelGroups | None = None
    """The groups of similar pixels that a blind run proposes."""


def thinned_shape(shape: tuple[int, int], step: int) -> tuple[int, int]:
    """Return how many rows and columns are left when one in ``step`` is kept."""
    rows, cols = shape
    return math.ceil(rows / step), math.ceil(cols / step)


def thinning_step(shape: tuple[int, int], most: int, multiple_of: int = 1) -> int:
    """Return the least step between rows and columns that leaves at most so many pixels."""
    step = multiple_of
    while math.prod(thinned_shape(shape, step)) > most:
        step += multiple_of
    return step


def _thinned_positions(start: int, length: int, step: int) -> Ints:
    """Return the positions, counted after thinning, of the rows or columns that are kept from a range."""
    return np.arange(math.ceil(start / step), math.ceil((start + length) / step))


def _band_step(band_count: int) -> int:
    """Return the step between the bands that the sketch holds."""
    return math.ceil(band_count / MOST_SKETCH_BANDS)


def _principal_axes(spectra: Floats, most: int) -> Floats:
    """Return the strongest axes of (spectra, bands) values, about zero and not about their mean, as (axes, bands)."""
    variances, axes = np.linalg.eigh(spectra.T @ spectra)  # in ascending order
    useful_count = np.sum(variances > LEAST_RELATIVE_VARIANCE * variances[-1])
    strongest_first = axes.T[::-1]
    return strongest_first[: np.clip(useful_count, 1, most)]


def _quantise(values: Floats, integer_type: np.dtype[np.integer]) -> tuple[Floats, Floats]:
    """Scale each row of values to fill an integer type. Return the rounded rows, and the factor that restores each."""
    factors = np.abs(values).max(axis=1) / np.iinfo(integer_type).max
    divisors = np.where(factors > 0, factors, 1)
    return np.rint(values / divisors[:, None]), factors
