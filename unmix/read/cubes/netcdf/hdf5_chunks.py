"""Inflating HDF5's chunks outside h5py, which holds a lock and so uses one core."""

import itertools
import math
from typing import Any

import numpy as np

from unmix.utils.arrays import Array

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for its filters
MIN_CHUNK_BYTES = 8 << 10  # below it, the loop here costs more than it saves


def can_inflate(dataset: Any) -> bool:
    """Whether its chunks are plain values under gzip. A checksum or any other filter is left to h5py."""
    import h5py

    if not dataset.chunks or dataset.dtype.kind not in "fiu":
        return False
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    return (
        filters in ([DEFLATE], [SHUFFLE, DEFLATE])
        and math.prod(dataset.chunks) * dataset.dtype.itemsize >= MIN_CHUNK_BYTES
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    )


def read_inflated(dataset: Any, index: tuple[int | slice, ...]) -> Array:
    """``dataset[index]``, for a whole number or a slice without a step along each axis."""
    chunks, dtype, is_shuffled = dataset.chunks, dataset.dtype, dataset.shuffle
    spans = [
        range(size)[own] if isinstance(own, slice) else range(own, own + 1)
        for own, size in zip(index, dataset.shape, strict=True)
    ]
    values = np.empty([len(span) for span in spans], dtype)
    starts = (range(span.start // size * size, span.stop, size) for span, size in zip(spans, chunks, strict=True))
    for corner in itertools.product(*starts):
        part = [
            slice(max(start, span.start), min(start + size, span.stop))
            for start, size, span in zip(corner, chunks, spans, strict=True)
        ]
        chunk = _inflated(dataset, corner, math.prod(chunks), dtype, is_shuffled)
        found = dataset[tuple(part)] if chunk is None else chunk.reshape(chunks)[_from(corner, part)]
        values[_from([span.start for span in spans], part)] = found
    return values[tuple(slice(None) if isinstance(own, slice) else 0 for own in index)]


def _from(corner: Any, part: list[slice]) -> tuple[slice, ...]:
    return tuple(slice(own.start - start, own.stop - start) for own, start in zip(part, corner, strict=True))


def _inflated(
    dataset: Any, corner: tuple[int, ...], count: int, dtype: np.dtype[Any], is_shuffled: bool
) -> Array | None:
    """None for a chunk that was never written, skips a filter or is damaged. h5py knows what to do with those."""
    import deflate

    try:
        skipped_filters, packed = dataset.id.read_direct_chunk(corner)
        data = np.frombuffer(deflate.zlib_decompress(packed, count * dtype.itemsize), np.uint8)
    except (OSError, RuntimeError, ValueError, deflate.DeflateError):
        return None
    if skipped_filters or len(data) != count * dtype.itemsize:
        return None
    if is_shuffled:
        data = np.column_stack(tuple(data.reshape(dtype.itemsize, count)))
    return data.view(dtype)
