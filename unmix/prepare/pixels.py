"""A block of stored values on its way into the kernels."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from unmix.data.cube import BLOCK_PIXELS, Cube, unpacked
from unmix.data.grid import Grid, Window
from unmix.kernels.projection import project_by_band, project_by_pixel
from unmix.kernels.screening import find_fill, judge_suspects
from unmix.prepare.screening.rules import ScreeningRules, Status, with_reasons
from unmix.utils.arrays import Array, Bools, Floats


class Pixels:
    """A tile of pixels, as a fitted model gets it. They are numbered row by row.

    The values stay as the file stores them until they are asked for. Then they come in the bands and the unit of the
    model's `Problem`. `project` is the fast way, since it reads each value once and converts no array.

    Attributes
    ----------
    shape : tuple of int
        The tile's rows and columns, with the halo as far as the image reaches.
    count : int
        How many pixels that is.
    uncertainty : Pixels or None
        The stated standard deviation of each value, if the run has them and the model takes them.
    """

    def __init__(self, stored: Array, screen: ScreeningRules, placed: Array | None = None) -> None:
        self.stored, self.screen, self._placed = stored, screen, placed
        self.shape, self.count = stored.shape[:2], stored.shape[0] * stored.shape[1]
        self.uncertainty: Pixels | None = None
        # A column's stride tells the interleave even in a block that is one pixel wide.
        self._by_pixel = not 0 < abs(stored.strides[1]) <= abs(stored.strides[2]) and stored.shape[2] >= 8
        self._lines = _as_lines(stored, self._by_pixel)
        self._flags: tuple[Bools, Bools] | None = None

    @classmethod
    def read(
        cls, cube: Cube, window: Window, screen: ScreeningRules, most: int = BLOCK_PIXELS
    ) -> Iterator[tuple[Window, Self]]:
        """Read a window once, and yield it in parts of bounded size, each with its place in the window."""
        stored, placed = cube.read_stored(window), status_by_place(cube, screen, window)
        for part in cut_into_tiles(window, most):
            yield part, cls(stored[part.slices], screen, None if placed is None else placed[part.slices])

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Wrap values that are already in a model's bands and unit.

        Parameters
        ----------
        values : ndarray
            (pixels, bands), or (rows, cols, bands).

        Returns
        -------
        Pixels
            A tile, in which a pixel with a NaN is not valid.
        """
        return cls(values if values.ndim == 3 else values[None], ScreeningRules.plain(values.shape[-1]))

    def with_values(self, values: Floats) -> Self:
        """Put other values in place of the tile's.

        Parameters
        ----------
        values : ndarray
            (pixels, bands) values.

        Returns
        -------
        Pixels
            A tile of the same shape, in which the same pixels are valid.
        """
        changed = type(self)(values.reshape(*self.shape, -1), ScreeningRules.plain(values.shape[-1]), self.status)
        changed.uncertainty = self.uncertainty
        return changed

    def project(self, basis: Floats, centre: Floats | None = None) -> tuple[Floats, Floats]:
        """Project every pixel, with arithmetic that does not depend on its place in the tile.

        Parameters
        ----------
        basis : ndarray
            (k, bands) directions.
        centre : ndarray, optional
            A spectrum that is subtracted first, which gives x.

        Returns
        -------
        coordinates : ndarray
            ``basis · x``, as (k, pixels).
        energy : ndarray
            ``x · x``. Both are zero for a pixel that is left out.
        """
        coordinates, energy, _ = self._scan(basis, centre)
        if not self.valid.all():
            np.copyto(coordinates, 0.0, where=~self.valid)
            energy[~self.valid] = 0
        return coordinates, energy

    def _scan(self, basis: Floats, centre: Floats | None = None) -> tuple[Floats, Floats, tuple[Bools, Bools]]:
        """The one pass over the values. It also flags the pixels that lack one, and those that need a closer look."""
        screen, bands = self.screen, self._lines.shape[1]
        gain, offset = screen.encoding.gain, screen.encoding.offset.copy()
        if centre is not None:
            offset[screen.used] -= centre
        coordinates, energy = np.empty((len(basis), self.count)), np.empty(self.count)
        suspects, limits = np.empty(self.count, bool), screen.rules.limits if screen.rules else (-np.inf, np.inf)
        shared = (np.flatnonzero(screen.used), gain, offset, screen.ignored, limits)
        if self._by_pixel:
            project_by_pixel(self._lines.reshape(-1, bands), *shared, basis, coordinates, energy, suspects)
        else:
            padded = np.pad(np.ascontiguousarray(basis), ((0, 0), (0, -basis.shape[1] % 4)))
            project_by_band(self._lines, *shared, padded, coordinates, energy, suspects)
        self._flags = ~np.isfinite(energy), suspects
        return coordinates, energy, self._flags

    @cached_property
    def status(self) -> Array:
        """A `Status` for each pixel. It is nearly free after a projection."""
        screen, status, used = self.screen, np.zeros(self.count, np.uint8), np.flatnonzero(self.screen.used)
        missing, suspects = self._flags or self._scan(np.empty((0, len(used))))[2]
        if (rules := screen.rules) and suspects.any():
            beside = rules.brightest_beside_zero
            beside = np.full((2, len(used)), np.inf) if beside is None else beside.take(used, axis=1)
            judge_suspects(
                self._lines, used, suspects, rules.markers, rules.ceilings, rules.flat_top_from, beside, status
            )
        if fill := screen.fill:
            find_fill(self._lines, used, fill.flat_from, fill.negative_from, fill.patterns, status)
        status[missing] = Status.MISSING
        placed = None if self._placed is None else self._placed.ravel()
        if screen.flags:
            flagged = with_reasons(np.zeros(self.shape, np.uint8), screen.flags.reasons(self.stored)).ravel()
            placed = flagged if placed is None else np.where(placed, placed, flagged)
        if placed is None:
            return status
        # A cloud counts as cloud even where it is saturated.
        return np.where((status == 0) | (placed >= Status.NO_DATA.value), placed, status).astype(np.uint8)

    @cached_property
    def valid(self) -> Bools:
        """Which pixels hold a spectrum. A model's outputs for the others are ignored."""
        return np.asarray(self.status == Status.VALID.value)

    def stored_at(self, indices: Array) -> Array:
        """(pixels, bands) stored values."""
        return np.asarray(self.stored[np.divmod(indices, self.stored.shape[1])])

    def values(self) -> Floats:
        """Convert the whole tile.

        Returns
        -------
        ndarray
            (pixels, bands) values, with zeros for pixels that are left out.
        """
        values = np.zeros((self.count, self.screen.used.sum()))
        values[self.valid] = self.screen.physical(self.stored_at(np.flatnonzero(self.valid)))
        return values

    def band(self, index: int) -> Floats:
        """One band's physical values."""
        encoding = self.screen.encoding
        with np.errstate(invalid="ignore"):
            return np.asarray(self._lines[:, index].ravel() * encoding.gain[index] + encoding.offset[index])


def cut_into_tiles(window: Window, pixels: int, least_rows: int = 1) -> Iterator[Window]:
    """Parts of about so many pixels, counted from the window's own corner."""
    height = max(least_rows, pixels // max(window.width, 1))
    return Grid(window[2:]).tiles(height, max(pixels // height, 1))


def status_by_place(cube: Cube, screen: ScreeningRules, window: Window) -> Array | None:
    """A `Status` for each pixel of a window, from the cube's masks and the screen's bad places."""
    placed = screen.places.status_in(window)
    if not cube.left_out:
        return placed
    return with_reasons(np.zeros(window[2:], np.uint8) if placed is None else placed, unpacked(cube.left_out, window))


def _as_lines(stored: Array, by_pixel: bool) -> Array:
    """(rows, cols, bands) as a read-only, C-ordered, native (lines, bands, width), copying only if need be.

    Every array that reaches a kernel passes through here, because each other layout would compile again.
    """
    bands = stored.shape[2]
    if by_pixel:
        lines = stored.reshape(-1, bands, 1)
    elif abs(stored.strides[2]) > abs(stored.strides[0]):
        lines = stored.transpose(2, 0, 1).reshape(1, bands, -1)
    else:
        lines = stored.transpose(0, 2, 1)
    dtype = stored.dtype.newbyteorder("=")
    if dtype.kind == "b" or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
        dtype = np.dtype(np.float64)
    lines = np.require(lines, dtype, ["C", "A"]).view()
    lines.flags.writeable = False
    return lines
