"""Sources that show other sources in another way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.cube import Cube, Source
from unmix.data.grid import Window
from unmix.utils.arrays import Array, Ints

TRANSPOSED_ROWS = 256


def stored_dtype(source: Source) -> np.dtype[Any]:
    """The file's own type. A source that masks pixels with NaN has a wider one."""
    return np.dtype(getattr(source, "stored_dtype", source.dtype))


class View(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.dtype, self.chunk = source, source.dtype, source.chunk
        self.stored_dtype = stored_dtype(source)

    def close(self) -> None:
        self.source.close()


class TransposedSource(View):
    """For files that store an image column by column."""

    def __init__(self, source: Source, rows: int) -> None:
        super().__init__(source)
        # A block of few rows would take a few values from each of very many places in the file.
        self.chunk = (min(rows, TRANSPOSED_ROWS), 1) if source.chunk == (1, 1) else source.chunk[::-1]

    def read(self, window: Window) -> Array:
        return self.source.read(Window(window.col, window.row, window.width, window.height)).swapaxes(0, 1)


class FlippedSource(View):
    """For files that store the southernmost row first."""

    def __init__(self, source: Source, rows: int) -> None:
        super().__init__(source)
        self.rows = rows

    def read(self, window: Window) -> Array:
        return self.source.read(window._replace(row=self.rows - window.row - window.height))[::-1]


class JoinedSource(Source):
    """Chosen bands of several sources, one after the other. None chooses all."""

    def __init__(self, parts: Sequence[tuple[Source, Ints | None]]) -> None:
        self.parts, self.dtype = parts, np.result_type(*(source.dtype for source, _ in parts))
        self.chunk = max(source.chunk for source, _ in parts)
        self.stored_dtype = np.result_type(*(stored_dtype(source) for source, _ in parts))

    def read(self, window: Window) -> Array:
        lines = [source.read(window).transpose(0, 2, 1)[:, ... if own is None else own] for source, own in self.parts]
        return np.concatenate(lines, axis=1).transpose(0, 2, 1)

    def close(self) -> None:
        for source, _ in self.parts:
            source.close()


class MaskedSource(View):
    """NaN for whatever a file marks as holding no data, beyond the one value that an encoding has."""

    def __init__(
        self,
        source: Source,
        alpha: Sequence[int] = (),
        nodata: Any = (),
        valid_range: tuple[float, float] | None = None,
        mask: Source | None = None,
        mask_is_flag: bool = False,
    ) -> None:
        """Each entry of ``nodata`` is one value, or one for each band. A mask drops its zeros, a flag the rest."""
        super().__init__(source)
        self.dtype = np.result_type(source.dtype, np.float32)
        self.alpha, self.valid_range, self.mask, self.mask_is_flag = alpha, valid_range, mask, mask_is_flag
        with np.errstate(over="ignore"):
            self.nodata = np.array(nodata, self.dtype)

    def read(self, window: Window) -> Array:
        values = self.source.read(window).astype(self.dtype)
        for band in self.alpha:
            values[~(values[..., band] > 0)] = np.nan
        for nodata in self.nodata:
            values[values == nodata] = np.nan
        if self.valid_range:
            values[(values < self.valid_range[0]) | (values > self.valid_range[1])] = np.nan
        if self.mask is not None:
            values[(self.mask.read(window)[..., 0] != 0) == self.mask_is_flag] = np.nan
        return values

    def close(self) -> None:
        super().close()
        if self.mask is not None:
            self.mask.close()


def with_nodata(cube: Cube, values: Sequence[float | None]) -> Cube:
    """Declare a no-data value, or none, for each band."""
    each = np.array(values, float)
    distinct = np.unique(each[cube.bands.good] if cube.bands.good.any() else each)
    if len(distinct) > 1:
        return replace(
            cube, source=MaskedSource(cube.source, nodata=[each]), encoding=replace(cube.encoding, nodata=None)
        )
    if all(value is None for value in values):
        return cube
    return replace(cube, encoding=replace(cube.encoding, nodata=float(distinct[0])))
