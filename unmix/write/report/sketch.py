"""A compressed copy of some pixels' fits and residuals, for the report. It is made in the pass that unmixes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.data.maps import Tile
from unmix.models.base import FittedModel
from unmix.prepare.screening.rules import ScreeningRules, Status
from unmix.utils.arrays import Array, Floats, Ints

PAGE_VALUES = 1_350_000  # what a page has room for in its maps
MOST_PIXELS = 40_000
MOST_BYTES = 2_200_000
MOST_BANDS, MOST_FIT_AXES = 1000, 24
TRAINING_PIXELS = 1000


def thinned_shape(shape: tuple[int, int], step: int) -> tuple[int, int]:
    """The rows and columns that are left with one in ``step``."""
    return -(-shape[0] // step), -(-shape[1] // step)


def step_for(shape: tuple[int, int], most: int, multiple_of: int = 1) -> int:
    """The least step between rows and columns that leaves at most so many pixels."""
    step = multiple_of
    while math.prod(thinned_shape(shape, step)) > most:
        step += multiple_of
    return step


@dataclass(frozen=True, eq=False)
class Sketch:
    step: int
    """It holds one row and column in so many."""
    bands: Ints
    """The positions, among the used bands, of those that it holds."""
    fit_axes: Floats
    residual_axes: Floats | None
    """None if there is room for every band."""

    @classmethod
    def of(cls, model: FittedModel, sample: Floats, shape: tuple[int, int], step: int) -> "Sketch":
        """The axes are the principal ones of a sample, and as many as the page has room for."""
        count = sample.shape[1]
        bands = np.arange(0, count, _band_step(count))
        fits = np.nan_to_num(model.reconstruct(sample))
        fit_axes = _axes(np.vstack([fits, model.spectra[:: 1 + len(model.spectra) // 100]])[:, bands], MOST_FIT_AXES)
        pixels = math.prod(thinned_shape(shape, step))
        room = MOST_BYTES - pixels * (2 * len(fit_axes) + 8) - 4 * fit_axes.size
        if room >= pixels * len(bands):
            return cls(step, bands, fit_axes, None)
        return cls(step, bands, fit_axes, _axes((sample - fits)[:, bands], max(room // (pixels + 4 * len(bands)), 1)))

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Room for the codes of some pixels. Each part has whole numbers and a factor, which is NaN for none."""
        residuals = len(self.bands if self.residual_axes is None else self.residual_axes)
        fields = [("factors", "<f4", (2,)), ("fit", "<i2", (len(self.fit_axes),)), ("residual", "i1", (residuals,))]
        codes = np.zeros(shape, fields)
        codes["factors"] = np.nan
        return codes

    def of_tile(self, tile: Tile, model: FittedModel, screen: ScreeningRules) -> tuple[Ints, Ints, Array]:
        """The rows and columns in the sketch of a tile's valid pixels, and their codes."""
        assert tile.stored is not None
        along = (np.arange(-(-start // self.step), -(-stop // self.step)) for start, stop in tile.window.ranges)
        rows, cols = (own.ravel() for own in np.meshgrid(*along, indexing="ij"))
        inside = rows * self.step - tile.window.row, cols * self.step - tile.window.col
        valid = tile.status.reshape(tile.stored.shape[:2])[inside] == Status.VALID.value
        codes = self._encode(model, screen.physical(tile.stored[inside][valid])) if valid.any() else self.empty((0,))
        return rows[valid], cols[valid], codes

    def _encode(self, model: FittedModel, values: Floats) -> Array:
        """Where no model fits, the fit is zero and the residual is the whole spectrum."""
        held = slice(None, None, _band_step(values.shape[1]))
        fits = model.reconstruct(values)[:, held]
        fits = fits if np.isfinite(fits.sum()) else np.nan_to_num(fits)
        residuals, codes = values[:, held] - fits, self.empty((len(values),))
        parts = fits @ self.fit_axes.T, residuals if self.residual_axes is None else residuals @ self.residual_axes.T
        for index, (name, part) in enumerate(zip(("fit", "residual"), parts, strict=True)):
            factors = np.abs(part).max(axis=1, keepdims=True) / np.iinfo(codes[name].dtype).max
            codes[name], codes["factors"][:, index] = np.rint(part / np.where(factors > 0, factors, 1)), factors[:, 0]
        return codes


class Notable(NamedTuple):
    """A pixel that the page holds even where it is thinned, with the bands of each output."""

    row: int
    col: int
    values: Mapping[str, Array]


class Details(NamedTuple):
    """What a page shows beyond the preview."""

    sketch: Sketch
    codes: Array
    unit: float
    status: Array
    notable: Mapping[int | str, Notable]


def _band_step(count: int) -> int:
    return -(-count // MOST_BANDS)


def _axes(values: Floats, most: int) -> Floats:
    strengths, axes = np.linalg.eigh(values.T @ values)
    return axes.T[::-1][: np.clip(np.sum(strengths > 1e-13 * strengths[-1]), 1, most)]
