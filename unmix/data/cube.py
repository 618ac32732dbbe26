"""A cube of pixels that is read a window at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unmix.data.bands import Bands
from unmix.data.grid import Grid, Window
from unmix.data.quality import Flags
from unmix.utils.arrays import Array, Bools, Floats, as_floats
from unmix.utils.errors import InputError

MOST_BANDS = 20_000
MOST_ROWS_OR_COLUMNS = 2_000_000
BLOCK_BYTES = 12 << 20
BLOCK_PIXELS = 32_000


def check_dimensions(rows: int, cols: int, bands: int) -> None:
    """Refuse sizes that no real file has, before anything is allocated for them."""
    for size, name, limit in [
        (rows, "rows", MOST_ROWS_OR_COLUMNS),
        (cols, "columns", MOST_ROWS_OR_COLUMNS),
        (bands, "bands", MOST_BANDS),
    ]:
        if not 1 <= size <= limit:
            raise InputError(f"It declares {size:,} {name}; there must be between 1 and the limit of {limit:,}.")


class Source(ABC):
    """Stored values. A source may be read from many threads, and pickles without its open files."""

    dtype: np.dtype[Any]
    chunk: tuple[int, int] = (1, 1)
    """The rows and columns that are decompressed together."""

    @abstractmethod
    def read(self, window: Window) -> Array:
        """Stored values as (rows, cols, bands): a view of whatever interleave is cheapest."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Release open files."""


class ArraySource(Source):
    """Values that are already in memory, or mapped into it."""

    def __init__(self, values: Array) -> None:
        self.values, self.dtype = values, values.dtype
        # Then no block is ever copied, so its size costs no memory.
        self.is_read_in_place = (
            type(values) is np.ndarray and values.flags.carray and values.dtype in (np.float32, np.float64)
        )

    def read(self, window: Window) -> Array:
        block = self.values[window.slices]
        if isinstance(block, np.ma.MaskedArray):
            return np.asarray(np.ma.filled(block.astype(np.result_type(block.dtype, np.float32)), np.nan))
        return np.asarray(block)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How stored values become physical ones: ``stored * gain + offset``, unless they equal ``nodata``."""

    gain: Floats
    offset: Floats
    nodata: float | None = None

    @classmethod
    def of(cls, count: int, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0, nodata: float | None = None) -> Self:
        """Take one value or one per band."""
        lists = []
        for given, name in [(gain, "gains"), (offset, "offsets")]:
            values = as_floats(given, name).ravel()
            if values.size not in (1, count):
                raise InputError(f"There are {values.size} {name} for {count} bands.")
            if not np.isfinite(values).all():
                raise InputError(f"The {name} must all be numbers.")
            lists.append(np.broadcast_to(values, count).copy())
        return cls(lists[0], lists[1], nodata)

    @property
    def converts(self) -> bool:
        """Whether a scale or an offset was declared."""
        return bool((self.gain != 1).any() or self.offset.any())

    @property
    def has_positive_offset(self) -> bool:
        return bool((self.offset > 0).any())

    def divided(self, unit: float) -> Self:
        return replace(self, gain=self.gain / unit, offset=self.offset / unit)

    def nodata_as(self, dtype: np.dtype[Any]) -> float:
        """The ignore value as that type stores it, or NaN. Headers round float32's minimum, for one."""
        if self.nodata is None:
            return np.nan
        if dtype.kind != "f":
            return float(self.nodata)
        largest = float(np.finfo(dtype).max)
        if abs(abs(self.nodata) / largest - 1) < 1e-3:
            return float(np.copysign(largest, self.nodata))
        return float(dtype.type(self.nodata)) if abs(self.nodata) < largest else np.nan


@dataclass(frozen=True)
class Layout:
    """How an array that is not one plain image was laid into a cube's rows and columns."""

    shape: tuple[int, ...]
    """The axes of its pixels, in the order in which they were flattened."""
    order: tuple[int, ...] | None = None
    """What turns those axes back into the caller's order."""
    has_neighbours: bool = False
    """Whether the last two axes are the rows and columns of images."""
    labels: tuple[str, ...] | None = None
    """For a table, the name of each spectrum."""

    def restore(self, values: Array) -> Array:
        """Give (rows, cols, ...) values the caller's own leading axes."""
        values = values.reshape((*self.shape, *values.shape[2:]))
        return values.transpose(*self.order, *range(len(self.order), values.ndim)) if self.order else values


@dataclass(frozen=True)
class Provenance:
    """What a satellite product's name or metadata says of a cube."""

    name: str = ""
    """The scene's, where it has several files."""
    sensor: str | None = None
    is_settled: bool = False
    """Whether the encoding is the product's own, so that nothing is left to guess."""
    offset: float | None = None
    """The offset in reflectance that its processing baseline or date implies, unless someone has taken it off."""


@dataclass(frozen=True, eq=False)
class Cube:
    """An image with a spectrum in every pixel, read a window at a time. `open_cube` makes one.

    Use it in a ``with`` block, or `close` it, to release its files.

    Attributes
    ----------
    bands : Bands
        The wavelengths and widths of its bands.
    grid : Grid
        Its size and georeferencing.
    format : str
        The name of its file's format.
    files : tuple of Path
        The files that it is read from.
    notes : tuple of str
        What had to be assumed about them.
    """

    source: Source
    bands: Bands
    grid: Grid
    encoding: Encoding
    format: str = "array"
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    origin: tuple[int, int] = (0, 0)
    """The source's row and column at this cube's top left."""
    left_out: Mapping[str, Array] = field(default_factory=dict)
    """For the user's mask and each reason of a quality layer, one bit per pixel. The first that is set counts."""
    layout: Layout | None = None
    quality: "Cube | None" = None
    """The product's quality layer, unless that is among the bands."""
    flags: Flags | None = None
    """Those that leave pixels out, of a quality layer that is among the bands."""
    product: Provenance = Provenance()
    day: date | None = None
    """When it was taken, if its metadata says."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, columns and bands."""
        return (*self.grid.shape, self.bands.count)

    @property
    def has_neighbours(self) -> bool:
        """Whether its pixels lie side by side, as those of a table of spectra do not."""
        return self.layout is None or self.layout.has_neighbours

    @property
    def image_height(self) -> int:
        """Its rows or, for a stack of images that lie one below the other, the rows of each."""
        is_stack = self.layout is not None and len(self.layout.shape) > 2 and self.has_neighbours
        return self.layout.shape[-2] if self.layout and is_stack else self.grid.shape[0]

    def read_stored(self, window: Window) -> Array:
        return self.source.read(window.moved(*self.origin))

    def read(self, window: tuple[int, int, int, int] | None = None) -> Floats:
        """Read pixels into memory.

        Parameters
        ----------
        window : tuple of int, optional
            The first row and column, the height and the width. By default, the whole cube.

        Returns
        -------
        ndarray
            Physical values as float32 (rows, cols, bands), with NaN for the declared ignore value.
        """
        area = self.grid.whole if window is None else Window(*window)
        self.grid.crop(area)
        stored = self.read_stored(area)
        values = np.empty(stored.shape, np.float32)
        nodata = self.encoding.nodata_as(self.source.dtype)
        for row, line in zip(values, stored, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                row[:] = np.where(line == nodata, np.nan, line * self.encoding.gain + self.encoding.offset)
        return values

    def masked(self, window: Window) -> Bools | None:
        """Which pixels of a window are left out, by the user's mask or a quality layer."""
        return np.any(list(unpacked(self.left_out, window).values()), axis=0) if self.left_out else None

    def crop(self, window: tuple[int, int, int, int]) -> "Cube":
        """Cut a rectangle out, without reading it.

        Parameters
        ----------
        window : tuple of int
            The first row and column, the height and the width.

        Returns
        -------
        Cube
            Those pixels, with their georeferencing.
        """
        area = Window(*window)
        grid, quality = self.grid.crop(area), self.quality
        packed = {reason: np.packbits(pixels, axis=1) for reason, pixels in unpacked(self.left_out, area).items()}
        if quality and quality.grid.transform is None:  # on a map, it finds its own place
            quality = quality.crop(area)
        return replace(self, grid=grid, origin=area.moved(*self.origin)[:2], left_out=packed, quality=quality)

    @property
    def block_pixels(self) -> int:
        """How many pixels are read at a time, by default."""
        source = self.source
        if isinstance(source, ArraySource) and source.is_read_in_place:
            return BLOCK_PIXELS
        return max(1, min(BLOCK_PIXELS, BLOCK_BYTES // (self.bands.count * self.source.dtype.itemsize)))

    def blocks(self, pixels: int | None = None, least_rows: int = 1) -> list[Window]:
        """Windows of bounded size that cover the cube and split no compressed chunk."""
        rows, cols, _ = self.shape
        chunk_rows, chunk_cols = self.source.chunk
        chunk_rows *= -(-least_rows // chunk_rows)
        pixels = pixels or self.block_pixels
        width = max(1, pixels // (chunk_rows * chunk_cols)) * chunk_cols
        height = max(1, pixels // (chunk_rows * max(cols, chunk_cols))) * chunk_rows
        return [
            Window(top, left, tall, wide)
            for top, tall in _spans(self.origin[0], rows, height)
            for left, wide in ([(0, cols)] if width >= cols else _spans(self.origin[1], cols, width))
        ]

    def bytes_in(self, windows: Sequence[Window]) -> int:
        """The stored size of the largest of some windows."""
        return max((w.height * w.width for w in windows), default=0) * self.bands.count * self.source.dtype.itemsize

    def close(self) -> None:
        """Release its files, and remove any unpacked copy."""
        self.source.close()
        if self.quality:
            self.quality.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        rows, cols, bands = self.shape
        return f"<Cube: {self.format}, {rows} rows, {cols} columns, {bands} bands>"


def unpacked(planes: Mapping[str, Array], window: Window) -> dict[str, Bools]:
    """A window of images that have one bit for each pixel."""
    (start, stop), skipped = window.ranges[1], window.col % 8
    parts = {
        key: np.unpackbits(bits[window.slices[0], start // 8 : -(-stop // 8)], axis=1) for key, bits in planes.items()
    }
    return {key: part[:, skipped : skipped + window.width].view(bool) for key, part in parts.items()}


def _spans(origin: int, length: int, step: int) -> list[tuple[int, int]]:
    """Starts and lengths that cut a range at the source's multiples of a step."""
    return [
        (max(start, 0), min(start + step, length) - max(start, 0)) for start in range(-(origin % step), length, step)
    ]


def cube_from_array(pixels: ArrayLike) -> Cube:
    """Wrap (..., bands) values without copying them. Anything but an image becomes one row, with no neighbours."""
    try:
        values = np.asanyarray(pixels)
    except ValueError as error:
        raise InputError(f"The pixels must be an array of shape (..., bands): {error}") from error
    if values.dtype.kind not in "fiub" or values.ndim == 0 or values.shape[-1] == 0:
        raise InputError(
            f"The pixels must be real numbers of shape (..., bands), not {values.dtype} of shape {values.shape}."
        )
    count, layout = values.shape[-1], None
    if values.ndim != 3:
        layout = Layout(values.shape[:-1])
        values = (values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)).reshape(1, -1, count)
    return Cube(ArraySource(values), Bands(count), Grid(values.shape[:2]), Encoding.of(count), layout=layout)
