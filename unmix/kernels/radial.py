"""Run the loops of the regressions: features, sums of radial basis functions, and the misfit to a library."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, lanes_in, load, repeated, square_root, store, workspace
from unmix.utils.arrays import Floats

FARTHEST = 1e4  # a coordinate beyond this is as good as infinite, and the product of four distances could overflow


def radial_sums(points: Floats, centres: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Evaluate ``Σ weights[:, c] / (1 + ‖point − centres[c]‖²)`` at (d, pixels) points, for (count, d) centres.

    The weights have a row for each output and a column for each centre. Any further columns are for a point's d
    coordinates, and last for a constant.

    Return the (outputs, pixels) sums, and each point's squared distance from the nearest centre. Both have the
    precision of the weights.
    """
    count, dimensions = centres.shape
    output_count, weight_count = weights.shape
    dtype = weights.dtype

    # The kernel takes four centres at a time, so the last one is repeated, with no weight.
    padding = -count % 4
    centres = np.vstack([centres] + [centres[-1]] * padding)
    term_count = count + padding + dimensions + 1
    term_weights = np.zeros((output_count, term_count), dtype)
    term_weights[:, :count] = weights[:, :count]
    term_weights[:, count + padding : weight_count + padding] = weights[:, count:]

    # 1 + ‖p − c‖² = ‖p‖² + p · (−2c) + (1 + ‖c‖²)
    expanded_centres = np.column_stack([-2 * centres, 1 + (centres**2).sum(axis=1)]).astype(dtype)
    scratch = workspace(term_count, dtype)
    scratch.fill(1)  # the last term is the constant, and is never overwritten
    result = np.empty((output_count + 1, points.shape[1]), dtype)
    _radial_sums(np.ascontiguousarray(points, dtype), expanded_centres, term_weights, result, scratch)
    return result[:-1], result[-1]


@kernel
def _radial_sums(points: Floats, centres: Floats, weights: Floats, result: Floats, scratch: Floats) -> None:
    """Fill the result of `radial_sums`, whose last row is for the nearest centre.

    For speed, both halves are written out four times over. Four centres share each load and one division, and then
    four outputs share each load of a term.
    """
    dimensions = len(points)
    output_count = len(weights)
    # The terms are one for each centre, then the point's coordinates, and then the constant.
    terms = lanes_in(scratch, 0)
    point = lanes_in(scratch, len(centres))

    for first in range(0, points.shape[1], LANES):
        zero = repeated(centres[0, 0]) * 0  # in the precision of the arrays
        squared_length = zero
        for axis in range(dimensions):
            value = min(max(load(points, axis, first), -FARTHEST), FARTHEST)
            point[axis] = value
            squared_length += value * value

        # Here a, b, c and d are 1 + ‖point − centre‖² for four centres.
        least = squared_length + np.inf
        for group in range(np.uint64(len(centres) // 4)):
            row_a = np.uint64(4 * group)
            row_b = np.uint64(4 * group + 1)
            row_c = np.uint64(4 * group + 2)
            row_d = np.uint64(4 * group + 3)
            a = squared_length + centres[row_a, dimensions]
            b = squared_length + centres[row_b, dimensions]
            c = squared_length + centres[row_c, dimensions]
            d = squared_length + centres[row_d, dimensions]
            for axis in range(dimensions):
                value = point[axis]
                a += value * centres[row_a, axis]
                b += value * centres[row_b, axis]
                c += value * centres[row_c, axis]
                d += value * centres[row_d, axis]
            least = min(least, min(min(a, b), min(c, d)))
            one_over_abcd = 1 / ((a * b) * (c * d))
            one_over_ab = one_over_abcd * (c * d)
            one_over_cd = one_over_abcd * (a * b)
            terms[row_a] = b * one_over_ab
            terms[row_b] = a * one_over_ab
            terms[row_c] = d * one_over_cd
            terms[row_d] = c * one_over_cd
        store(result, output_count, first, max(least - 1, 0))

        # Past the last output, that output is repeated.
        for output in range(0, output_count, 4):
            output0 = np.uint64(output)
            output1 = np.uint64(min(output + 1, output_count - 1))
            output2 = np.uint64(min(output + 2, output_count - 1))
            output3 = np.uint64(min(output + 3, output_count - 1))
            sum0 = sum1 = sum2 = sum3 = zero
            for term in range(np.uint64(weights.shape[1])):
                value = terms[term]
                sum0 += value * weights[output0, term]
                sum1 += value * weights[output1, term]
                sum2 += value * weights[output2, term]
                sum3 += value * weights[output3, term]
            store(result, output0, first, sum0)
            store(result, output1, first, sum1)
            store(result, output2, first, sum2)
            store(result, output3, first, sum3)


def features(points: Floats, black: float, matrix: Floats, dtype: type = np.float64) -> tuple[Floats, Floats]:
    """Divide (d, pixels) points by the square root of their brightness, and multiply them by a matrix.

    The brightness is √(‖point‖² + black). The matrix is (k, d + 1), and its last column is a constant that is added.
    Return the (k, pixels) features, and each ‖point‖.
    """
    result: Floats = np.empty((len(matrix) + 1, points.shape[1]), dtype)
    _features(np.ascontiguousarray(points, dtype), black, matrix.astype(dtype), result)
    return result[:-1], result[-1]


@kernel
def _features(points: Floats, black: float, matrix: Floats, result: Floats) -> None:
    """Fill the result of `features`, whose last row is for the lengths."""
    for first in range(0, points.shape[1], LANES):
        zero = repeated(matrix[0, 0]) * 0  # in the precision of the arrays
        squared_length = zero
        for axis in range(len(points)):
            value = load(points, axis, first)
            squared_length += value * value
        brightness = square_root(squared_length + black)
        scale = 1 / square_root(brightness)
        for row in range(len(matrix)):
            total = zero
            for axis in range(len(points)):
                total += matrix[row, axis] * load(points, axis, first)
            store(result, row, first, total * scale + matrix[row, -1])
        store(result, len(matrix), first, square_root(squared_length))


def distances_from_cone(coordinates: Floats, energy: Floats, box: Floats, faces: Floats, dark_length: float) -> Floats:
    """Return the squared distances of pixels from a cone, from their (d, pixels) coordinates and squared lengths.

    Within the span of the coordinates, the distance is from a (d, 5) ``box`` or from one of some (faces, d + 1) planes,
    whichever is farthest. The number of planes is a multiple of four. See models/regression/cone.py for the columns.
    """
    result = np.empty((1, len(energy)))
    scratch = workspace(len(coordinates) + 1)
    _distances_from_cone(np.ascontiguousarray(coordinates), energy[None], box, faces, 1 / dark_length, result, scratch)
    return np.asarray(result[0])


@kernel
def _distances_from_cone(
    coordinates: Floats, energy: Floats, box: Floats, faces: Floats, per_length: float, result: Floats, scratch: Floats
) -> None:
    """Fill the result of `distances_from_cone`. For speed, four faces share each load."""
    dimensions = len(coordinates)
    point = lanes_in(scratch, 0)  # the coordinates, and then the darkness
    for first in range(0, coordinates.shape[1], LANES):
        outside_span = load(energy, 0, first)
        length = square_root(outside_span)
        darkness = min(max(2 - length * per_length, 0), 1)
        point[dimensions] = darkness

        outside_box = repeated(0)
        for axis in range(dimensions):
            value = load(coordinates, axis, first)
            least = box[axis, 0] * length + box[axis, 2] * darkness
            most = box[axis, 1] * length + box[axis, 3] * darkness
            excess = value - min(max(value * box[axis, 4], least), most)
            outside_box += excess * excess
            outside_span -= value * value
            point[axis] = value

        farthest = repeated(0)
        for group in range(np.uint64(len(faces) // 4)):
            a = b = c = d = repeated(0)
            for axis in range(dimensions + 1):
                value = point[axis]
                a += value * faces[np.uint64(4 * group), axis]
                b += value * faces[np.uint64(4 * group + 1), axis]
                c += value * faces[np.uint64(4 * group + 2), axis]
                d += value * faces[np.uint64(4 * group + 3), axis]
            farthest = max(farthest, max(max(a, b), max(c, d)))
        store(result, 0, first, max(outside_span, 0) + max(farthest * farthest, outside_box))
