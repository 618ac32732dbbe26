"""Decompress the chunks of HDF5 datasets outside h5py, which holds a lock and so uses only one core."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from unmix.utils.arrays import Array

# HDF5's numbers for its filters.
DEFLATE = 1
SHUFFLE = 2

MIN_CHUNK_BYTES = 8 << 10
"""For smaller chunks, the loop in `read_inflated` costs more time than it saves."""


def can_inflate(dataset: Any) -> bool:
    """Tell whether a dataset's chunks are plain numbers under gzip. A checksum or any other filter is left to h5py."""
    import h5py

    if not dataset.chunks or dataset.dtype.kind not in "fiu":
        return False
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]):
        return False
    if math.prod(dataset.chunks) * dataset.dtype.itemsize < MIN_CHUNK_BYTES:
        return False
    is_stored_as_in_numpy: bool = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return is_stored_as_in_numpy


def read_inflated(dataset: Any, index: tuple[int | slice, ...]) -> Array:
    """Return ``dataset[index]``. For each axis, the index must have an integer or a slice without a step."""
    chunk_shape = dataset.chunks
    dtype = dataset.dtype
    is_shuffled = dataset.shuffle
    chunk_size = math.prod(chunk_shape)

    wanted = [_as_range(item, length) for item, length in zip(index, dataset.shape, strict=True)]
    wanted_corner = [span.start for span in wanted]
    values = np.empty([len(span) for span in wanted], dtype)

    chunk_starts = [_chunk_starts(span, length) for span, length in zip(wanted, chunk_shape, strict=True)]
    for chunk_corner in itertools.product(*chunk_starts):
        overlap = _overlap(wanted, chunk_corner, chunk_shape)
        chunk = _inflate_chunk(dataset, chunk_corner, chunk_size, dtype, is_shuffled)
        if chunk is None:
            piece = dataset[overlap]
        else:
            piece = chunk.reshape(chunk_shape)[_relative_to(chunk_corner, overlap)]
        values[_relative_to(wanted_corner, overlap)] = piece

    # As in NumPy, an integer in the index removes its axis.
    integer_axes = tuple(axis for axis, item in enumerate(index) if not isinstance(item, slice))
    return values.squeeze(axis=integer_axes)


def _as_range(item: int | slice, axis_length: int) -> range:
    """Return the positions along an axis that an integer or a slice selects."""
    if isinstance(item, slice):
        return range(axis_length)[item]
    return range(item, item + 1)


def _chunk_starts(span: range, chunk_length: int) -> range:
    """Return where each chunk starts that a range of positions along an axis touches."""
    first_start = span.start // chunk_length * chunk_length
    return range(first_start, span.stop, chunk_length)


def _overlap(wanted: Sequence[range], chunk_corner: Sequence[int], chunk_shape: Sequence[int]) -> tuple[slice, ...]:
    """Return the wanted part of one chunk, as slices of the dataset."""
    return tuple(
        slice(max(start, span.start), min(start + length, span.stop))
        for span, start, length in zip(wanted, chunk_corner, chunk_shape, strict=True)
    )


def _relative_to(corner: Sequence[int], slices: Sequence[slice]) -> tuple[slice, ...]:
    """Return slices of the dataset as slices of an array that starts at a corner of the dataset."""
    return tuple(slice(part.start - start, part.stop - start) for part, start in zip(slices, corner, strict=True))


def _inflate_chunk(
    dataset: Any, corner: tuple[int, ...], chunk_size: int, dtype: np.dtype[Any], is_shuffled: bool
) -> Array | None:
    """Return the ``chunk_size`` values of one chunk as a flat array.

    The result is None for a chunk that was never written, skips a filter or is damaged. h5py knows what to do then.
    """
    import deflate

    chunk_bytes = chunk_size * dtype.itemsize
    try:
        skipped_filters, compressed = dataset.id.read_direct_chunk(corner)
        data = np.frombuffer(deflate.zlib_decompress(compressed, chunk_bytes), np.uint8)
    except (OSError, RuntimeError, ValueError, deflate.DeflateError):
        return None
    if skipped_filters or len(data) != chunk_bytes:
        return None

    if is_shuffled:
        # The shuffle filter stores the first bytes of all values, then their second bytes, and so on.
        byte_planes = data.reshape(dtype.itemsize, chunk_size)
        data = np.column_stack(tuple(byte_planes))
    return data.view(dtype)
