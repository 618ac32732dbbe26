"""The one pass over a pixel's bands: convert stored values, notice missing ones, and project.

Each kernel writes ``coordinates[k, pixel] = basis[k] · x`` and ``energy[pixel] = x · x``, where ``x = stored * gain +
offset``. A pixel that holds the ignore value in a used band gets NaN. One that holds a zero there, or a value at or
beyond the limits, is a suspect, for `judge_suspects` to look at; the limits may be infinite where nothing will. Inner
loops have one length for all pixels, so no result depends on where a block begins.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unmix.core.arrays import Array, Bools, Floats, Ints
from unmix.kernels.compiler import kernel

LANES = 128


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, values: Any, index: Any) -> Any:
    """Ask for the memory at a flat index, so that it arrives during the arithmetic. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read, keep_close, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep_close, data])

    return types.void(values, types.intp), generate


@kernel
def project_by_pixel(
    stored: Array,
    used: Bools,
    gain: Floats,
    offset: Floats,
    ignored: float,
    limits: tuple[float, float],
    basis: Floats,
    coordinates: Floats,
    energy: Floats,
    suspects: Bools,
) -> None:
    """For (pixels, bands) values. The basis is zero in unused bands, and may be padded with more zeros."""
    pixels, bands = stored.shape
    padded, (low, high) = basis.shape[1], limits
    x = np.zeros((4, padded))
    # Four pixels share each load of the basis. Later pixels are fetched a part at a time, between the sums.
    line = 64 // stored.itemsize
    part = -(-4 * bands // (line * (len(basis) + 1))) * line
    for first in range(0, pixels, 4):
        count, ahead = min(4, pixels - first), (first + 16) * bands
        second, third, fourth = min(first + 1, pixels - 1), min(first + 2, pixels - 1), min(first + 3, pixels - 1)
        for place in range(0, part, line):
            _prefetch(stored, ahead + place)
        e0 = e1 = e2 = e3 = 0.0
        for band in range(bands):
            rule = gain[band], offset[band], ignored, used[band]
            x0, x1 = _physical(stored[first, band], *rule), _physical(stored[second, band], *rule)
            x2, x3 = _physical(stored[third, band], *rule), _physical(stored[fourth, band], *rule)
            x[0, band], x[1, band], x[2, band], x[3, band] = x0, x1, x2, x3
            e0, e1, e2, e3 = e0 + x0 * x0, e1 + x1 * x1, e2 + x2 * x2, e3 + x3 * x3
        energy[first], energy[second], energy[third], energy[fourth] = e0, e1, e2, e3
        for pixel in range(first, first + count):
            odd = False
            for band in range(bands if low > -np.inf else 0):
                value = np.float64(stored[pixel, band])
                odd |= used[band] & ((value <= low) | (value == 0) | (value >= high))
            suspects[pixel] = odd
        for k in range(len(basis)):
            for place in range(0, part, line):
                _prefetch(stored, ahead + (k + 1) * part + place)
            s0 = s1 = s2 = s3 = 0.0
            for band in range(padded):
                weight = basis[k, band]
                s0, s1 = s0 + weight * x[0, band], s1 + weight * x[1, band]
                s2, s3 = s2 + weight * x[2, band], s3 + weight * x[3, band]
            coordinates[k, first], coordinates[k, second] = s0, s1
            coordinates[k, third], coordinates[k, fourth] = s2, s3


@kernel
def _physical(stored: float, gain: float, offset: float, ignored: float, is_used: bool) -> float:
    value = np.float64(stored)
    physical = np.nan if value == ignored else value * gain + offset
    return physical if is_used else 0.0


@kernel
def project_by_band(
    stored: Array,
    used: Ints,
    gain: Floats,
    offset: Floats,
    ignored: float,
    limits: tuple[float, float],
    basis: Floats,
    coordinates: Floats,
    energy: Floats,
    suspects: Bools,
) -> None:
    """For (lines, bands, width) values. The basis has a column per used band, padded to a multiple of 4."""
    lines, bands, width = stored.shape
    size, (low, high) = len(basis), limits
    x = np.zeros((4, LANES))
    sums, odd = np.zeros((size + 1, LANES)), np.zeros(LANES)
    for line in range(lines):
        for left in range(0, width, LANES):
            count = min(LANES, width - left)
            sums.fill(0.0)
            odd.fill(0.0)
            for first in range(0, len(used), 4):
                for slot in range(4):
                    if first + slot >= len(used):
                        for lane in range(LANES):
                            x[slot, lane] = 0.0
                        continue
                    band = used[first + slot]
                    scale, shift = gain[band], offset[band]
                    for lane in range(0, LANES, 64 // stored.itemsize):
                        _prefetch(stored, (line * bands + band + 8) * width + left + lane)
                    for lane in range(count):
                        # An unsigned index needs no test for counting from the end, and so vectorises.
                        value = np.float64(stored[line, band, np.uint64(left + lane)])
                        odd[lane] = 1.0 if (value <= low) | (value == 0) | (value >= high) else odd[lane]
                        physical = value * scale + shift
                        x[slot, lane] = np.nan if value == ignored else physical
                for lane in range(LANES):
                    sums[size, lane] += x[0, lane] ** 2 + x[1, lane] ** 2 + x[2, lane] ** 2 + x[3, lane] ** 2
                for k in range(size):
                    w0, w1 = basis[k, first], basis[k, first + 1]
                    w2, w3 = basis[k, first + 2], basis[k, first + 3]
                    for lane in range(LANES):
                        sums[k, lane] += w0 * x[0, lane] + w1 * x[1, lane] + w2 * x[2, lane] + w3 * x[3, lane]
            start = line * width + left
            for lane in range(count):
                energy[np.uint64(start + lane)] = sums[size, lane]
                suspects[np.uint64(start + lane)] = odd[lane] > 0
            for k in range(size):
                for lane in range(count):
                    coordinates[k, np.uint64(start + lane)] = sums[k, lane]
