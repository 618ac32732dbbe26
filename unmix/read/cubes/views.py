"""Show the values of other sources transposed, flipped, joined or masked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.cube import Cube, Source
from unmix.data.grid import Window
from unmix.utils.arrays import Array, Ints

TRANSPOSED_CHUNK_ROWS = 256
"""How many rows of a transposed file are read together. Fewer would take a few values from very many places."""


def stored_dtype(source: Source) -> np.dtype[Any]:
    """Return the type of the values in a source's file. A source that masks pixels with NaN has a wider type."""
    return np.dtype(getattr(source, "stored_dtype", source.dtype))


def with_nodata(cube: Cube, nodata_by_band: Sequence[float | None]) -> Cube:
    """Return the cube with a no-data value, or None, declared for each band.

    An encoding holds only one such value. If the good bands differ in theirs, the values are replaced by NaN instead.
    """
    nodata = np.array(nodata_by_band, float)  # None becomes NaN
    if cube.bands.good.any():
        distinct_values = np.unique(nodata[cube.bands.good])
    else:
        distinct_values = np.unique(nodata)

    if len(distinct_values) > 1:
        masked_source = MaskedSource(cube.source, nodata=[nodata])
        return replace(cube, source=masked_source, encoding=replace(cube.encoding, nodata=None))
    if all(value is None for value in nodata_by_band):
        return cube
    return replace(cube, encoding=replace(cube.encoding, nodata=float(distinct_values[0])))


class View(Source):
    """A source that reads from one other source. Unless a subclass changes them, both have the same type and chunks."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.dtype = source.dtype
        self.chunk = source.chunk
        self.stored_dtype = stored_dtype(source)

    def close(self) -> None:
        """Release the files of the underlying source."""
        self.source.close()


class TransposedSource(View):
    """An image of ``rows`` rows, from a file that stores it column by column."""

    def __init__(self, source: Source, rows: int) -> None:
        super().__init__(source)
        if source.chunk == (1, 1):
            self.chunk = (min(rows, TRANSPOSED_CHUNK_ROWS), 1)
        else:
            self.chunk = source.chunk[::-1]

    def read(self, window: Window) -> Array:
        """Return the stored values of a window, as (rows, cols, bands)."""
        in_file = Window(row=window.col, col=window.row, height=window.width, width=window.height)
        return self.source.read(in_file).swapaxes(0, 1)


class FlippedSource(View):
    """An image of ``rows`` rows with north at the top, from a file that stores the southernmost row first."""

    def __init__(self, source: Source, rows: int) -> None:
        super().__init__(source)
        self.rows = rows

    def read(self, window: Window) -> Array:
        """Return the stored values of a window, as (rows, cols, bands)."""
        in_file = window._replace(row=self.rows - window.row - window.height)
        return self.source.read(in_file)[::-1]


class MaskedSource(View):
    """A source with NaN wherever its file marks values as missing, beyond the one value that an encoding can hold.

    Parameters
    ----------
    source : Source
        The stored values.
    alpha : sequence of int
        The bands that hold transparency. A pixel is missing unless all of these bands are positive.
    nodata : sequence
        Values that mean missing. Each entry is one value for all bands, or an array with a value for each band.
    valid_range : tuple of float, optional
        The least and the greatest valid value.
    mask : Source, optional
        An image of one band. A pixel is missing where this image is 0.
    mask_is_flag : bool
        If True, a pixel is missing where ``mask`` is not 0 instead.
    """

    def __init__(
        self,
        source: Source,
        alpha: Sequence[int] = (),
        nodata: Any = (),
        valid_range: tuple[float, float] | None = None,
        mask: Source | None = None,
        mask_is_flag: bool = False,
    ) -> None:
        super().__init__(source)
        self.dtype = np.result_type(source.dtype, np.float32)
        self.alpha = alpha
        self.valid_range = valid_range
        self.mask = mask
        self.mask_is_flag = mask_is_flag
        with np.errstate(over="ignore"):
            self.nodata = np.array(nodata, self.dtype)

    def read(self, window: Window) -> Array:
        """Return the stored values of a window as floats (rows, cols, bands), with NaN for the missing ones."""
        values = self.source.read(window).astype(self.dtype)
        for band in self.alpha:
            is_opaque = values[..., band] > 0
            values[~is_opaque] = np.nan
        for nodata in self.nodata:
            values[values == nodata] = np.nan
        if self.valid_range is not None:
            least, greatest = self.valid_range
            values[(values < least) | (values > greatest)] = np.nan
        if self.mask is not None:
            mask = self.mask.read(window)[..., 0]
            if self.mask_is_flag:
                values[mask != 0] = np.nan
            else:
                values[mask == 0] = np.nan
        return values

    def close(self) -> None:
        """Release the files of the values and of the mask."""
        super().close()
        if self.mask is not None:
            self.mask.close()


class JoinedSource(Source):
    """The bands of several sources of the same size, one source after the other.

    Parameters
    ----------
    parts : sequence of (Source, array of int or None)
        Each source with the indices of the bands to take from it. None takes all its bands.
    """

    def __init__(self, parts: Sequence[tuple[Source, Ints | None]]) -> None:
        sources = [source for source, _ in parts]
        self.parts = parts
        self.dtype = np.result_type(*[source.dtype for source in sources])
        self.stored_dtype = np.result_type(*[stored_dtype(source) for source in sources])
        self.chunk = max(source.chunk for source in sources)

    def read(self, window: Window) -> Array:
        """Return the stored values of a window, as (rows, cols, bands)."""
        blocks = []
        for source, bands in self.parts:
            block = source.read(window).transpose(0, 2, 1)  # (rows, bands, cols)
            if bands is not None:
                block = block[:, bands]
            blocks.append(block)
        return np.concatenate(blocks, axis=1).transpose(0, 2, 1)

    def close(self) -> None:
        """Release the files of all the sources."""
        for source, _ in self.parts:
            source.close()
