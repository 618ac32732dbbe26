"""Open the raw values that a header describes: check their size, unpack gzip, and infer a missing byte order."""

import gzip
import zlib
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.cube import Source
from unmix.data.grid import Window
from unmix.read.cubes.compressed import UnpackedSource
from unmix.read.cubes.envi.header import Header
from unmix.read.cubes.raw import RawSource
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import as_input_error, first_bytes

GZIP_SIGNATURE = b"\x1f\x8b\x08"
MAX_GZIP_RATIO = 1100  # deflate cannot compress better than this
GZIP_PIECE_BYTES = 1 << 20

DATA_TYPE_SIZE_RATIOS = (0.125, 0.25, 0.5, 2, 4, 8)
"""The ratios between the sizes of two data types. A file that is wrong by one of these may have another type."""

# The byte order is inferred from the middle of a few evenly spaced rows.
PROBED_ROWS = 8
MAX_PROBED_COLUMNS = 4096
SMALLEST_PLAUSIBLE_FLOAT = 1e-12
LARGEST_PLAUSIBLE_FLOAT = 1e12


def open_data_file(path: Path, header: Header) -> tuple[Source, tuple[str, ...]]:
    """Return the values of a data file whose size agrees with its header, and notes on what had to be inferred."""
    layout = RawSource(path, header.shape, header.dtype, header.interleave, header.data_offset)
    actual_bytes = path.stat().st_size
    expected_bytes = header.data_file_bytes

    is_gzipped = _is_gzipped(path, header)
    could_unpack_to_size = is_gzipped and actual_bytes * MAX_GZIP_RATIO > expected_bytes
    if actual_bytes != expected_bytes and not could_unpack_to_size:
        raise _wrong_size_error(layout, actual_bytes, expected_bytes)

    source: Source = layout
    if is_gzipped:
        source = UnpackedSource(layout, unpack=partial(_gunzip, layout, expected_bytes))

    if header.text("byte order") or layout.dtype.itemsize == 1:
        return source, ()

    dtype = _likelier_byte_order(source, header.shape)
    layout.dtype = dtype
    source.dtype = dtype
    source.close()  # an unpacked copy would keep the byte order with which it was probed
    endianness = "big" if dtype.str.startswith(">") else "little"
    return source, (f"The header gives no byte order. The values are plausible as {endianness}-endian.",)


def _is_gzipped(path: Path, header: Header) -> bool:
    """Tell whether a data file is compressed with gzip.

    Raw values may begin with gzip's signature by chance. So a file that has exactly the size of the raw values counts
    as compressed only if its header says so.
    """
    if first_bytes(path, len(GZIP_SIGNATURE)) != GZIP_SIGNATURE:
        return False
    return path.stat().st_size != header.data_file_bytes or header.integer("file compression", default=0) != 0


def _gunzip(layout: RawSource, expected_bytes: int, target: BinaryIO) -> None:
    """Unpack a gzipped data file into an open file, and check the unpacked size."""
    # Up to this size, the error can still suggest a wrong data type. Beyond it, unpacking would only fill the disk.
    max_bytes = max(DATA_TYPE_SIZE_RATIOS) * expected_bytes
    with as_input_error("The gzip data is damaged", EOFError, zlib.error), gzip.open(layout.path) as gzipped:
        while target.tell() <= max_bytes:
            piece = gzipped.read(GZIP_PIECE_BYTES)
            if not piece:
                break
            target.write(piece)
    if target.tell() != expected_bytes:
        raise _wrong_size_error(layout, target.tell(), expected_bytes)


def _wrong_size_error(layout: RawSource, actual_bytes: int, expected_bytes: int) -> InputError:
    """Return the error for a data file whose size disagrees with its header, with the likeliest cause."""
    if actual_bytes < expected_bytes:
        comparison = "shorter"
        advice = "The file may be incomplete."
    else:
        comparison = "longer"
        advice = "Check the header's sizes and offset."

    ratio = (actual_bytes - layout.offset) / (expected_bytes - layout.offset)
    if ratio == 2:
        advice = "That is twice the size, so check the data type."
    elif ratio in DATA_TYPE_SIZE_RATIOS:
        advice = f"That is {ratio:g} times the size, so check the data type."

    rows, cols, bands = layout.shape
    return InputError(
        f"{layout.path.name} is {comparison} than the header says: "
        f"{actual_bytes} bytes, where {rows} lines × {cols} samples × {bands} bands of {layout.dtype.name} "
        f"need {expected_bytes}. {advice}"
    )


def _likelier_byte_order(source: Source, shape: tuple[int, int, int]) -> np.dtype[Any]:
    """Return the source's data type in the byte order in which a sample of its values is more plausible."""
    rows, cols, _ = shape
    width = min(cols, MAX_PROBED_COLUMNS)
    first_col = (cols - width) // 2
    probed_rows = sorted({rows * step // PROBED_ROWS for step in range(PROBED_ROWS)})
    lines = [source.read(Window(row, first_col, height=1, width=width)) for row in probed_rows]
    sample = np.concatenate([line.ravel() for line in lines])

    candidates = [source.dtype, source.dtype.newbyteorder()]
    return min(candidates, key=lambda dtype: _implausibility(sample.view(dtype)))


def _implausibility(values: Array) -> float:
    """Return a score that is higher for values in the wrong byte order.

    In the wrong byte order, floats have extreme exponents, and neighbouring integers differ widely.
    """
    with np.errstate(all="ignore"):
        numbers = values.astype(np.float64)
        if values.dtype.kind == "f":
            magnitudes = np.abs(numbers)
            is_plausible = (magnitudes > SMALLEST_PLAUSIBLE_FLOAT) & (magnitudes < LARGEST_PLAUSIBLE_FLOAT)
            return float(np.mean((numbers != 0) & ~is_plausible))
        jumps = np.abs(np.diff(numbers))
        return float(np.log1p(jumps).sum())
