"""MESMA's search over models of up to three spectra and shade, in Gram form."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats, Ints

LANES = 256
DEPENDENT = 1e-12  # a Gram determinant this small beside its diagonal has no unique fractions


@kernel
def search_models(
    gram: Floats,
    models: Ints,
    targets: Floats,
    energy: Floats,
    limits: tuple[float, float, float, float, float],
    run_limit: tuple[float, int],
    spectra: Floats,
    pixels: Floats,
    best: Ints,
    best_error: Floats,
    best_fractions: Floats,
) -> None:
    """Find each pixel's valid model with the least squared error, among (models, k) library rows.

    ``limits`` bound a fraction, the shade and the squared error. Where ``run_limit`` has a number of bands,
    no residual may reach its size in so many in a row; only that test reads ``spectra`` and ``pixels``.
    """
    least, most, least_shade, most_shade, most_error = limits
    size = models.shape[1]
    b = np.zeros((len(gram) + 1, LANES))  # the last row stands for "no spectrum"
    total, lowest, error = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    inverse, rows = np.zeros((3, 3)), np.full(3, len(gram))
    # The fraction of "no spectrum" is 0, which must pass whatever the limits.
    absent1, absent2 = size < 2, size < 3
    for first in range(0, len(energy), LANES):
        count = min(LANES, len(energy) - first)
        for i in range(len(gram)):
            for lane in range(count):
                b[i, lane] = targets[i, first + lane]
        for lane in range(LANES):
            total[lane] = energy[first + lane] if lane < count else np.nan
            lowest[lane] = np.nextafter(most_error, np.inf)
        for model in range(len(models)):
            for k in range(size):
                rows[k] = models[model, k]
            if not _invert(gram, rows, size, inverse):
                continue
            b0, b1, b2 = b[rows[0]], b[rows[1]], b[rows[2]]
            h00, h01, h02 = inverse[0, 0], inverse[0, 1], inverse[0, 2]
            h11, h12, h22 = inverse[1, 1], inverse[1, 2], inverse[2, 2]
            improved = 0
            for lane in range(LANES):
                f0 = h00 * b0[lane] + h01 * b1[lane] + h02 * b2[lane]
                f1 = h01 * b0[lane] + h11 * b1[lane] + h12 * b2[lane]
                f2 = h02 * b0[lane] + h12 * b1[lane] + h22 * b2[lane]
                shade = 1 - f0 - f1 - f2
                squared = total[lane] - f0 * b0[lane] - f1 * b1[lane] - f2 * b2[lane]
                better = (squared < lowest[lane]) & (shade >= least_shade) & (shade <= most_shade)
                better &= (f0 >= least) & (f0 <= most)
                better &= absent1 | ((f1 >= least) & (f1 <= most))
                better &= absent2 | ((f2 >= least) & (f2 <= most))
                error[lane] = squared if better else np.inf
                improved += better
            for lane in range(count if improved else 0):
                if error[lane] == np.inf:
                    continue
                fractions = (
                    h00 * b0[lane] + h01 * b1[lane] + h02 * b2[lane],
                    h01 * b0[lane] + h11 * b1[lane] + h12 * b2[lane],
                    h02 * b0[lane] + h12 * b1[lane] + h22 * b2[lane],
                )
                pixel = first + lane
                if run_limit[1] and _has_run(pixels[pixel], spectra, rows, fractions, size, run_limit):
                    continue
                lowest[lane] = error[lane]
                best[pixel], best_error[pixel] = model, max(error[lane], 0.0)
                for k in range(size):
                    best_fractions[k, pixel] = fractions[k]


@kernel
def _invert(gram: Floats, rows: Ints, size: int, inverse: Floats) -> bool:
    """Invert a model's Gram matrix by cofactors, padded to 3 × 3 with the identity."""
    a, d, f = gram[rows[0], rows[0]], 1.0, 1.0
    b = c = e = 0.0
    if size > 1:
        b, d = gram[rows[0], rows[1]], gram[rows[1], rows[1]]
    if size > 2:
        c, e, f = gram[rows[0], rows[2]], gram[rows[1], rows[2]], gram[rows[2], rows[2]]
    determinant = a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d)
    if not determinant > DEPENDENT * a * d * f:
        return False
    inverse[0, 0], inverse[0, 1] = (d * f - e * e) / determinant, (c * e - b * f) / determinant
    inverse[0, 2], inverse[1, 1] = (b * e - c * d) / determinant, (a * f - c * c) / determinant
    inverse[1, 2], inverse[2, 2] = (b * c - a * e) / determinant, (a * d - b * b) / determinant
    return True


@kernel
def _has_run(
    pixel: Floats,
    spectra: Floats,
    rows: Ints,
    fractions: tuple[float, float, float],
    size: int,
    run_limit: tuple[float, int],
) -> bool:
    run = 0
    for band in range(len(pixel)):
        residual = pixel[band]
        for k in range(size):
            residual -= fractions[k] * spectra[rows[k], band]
        run = run + 1 if abs(residual) >= run_limit[0] else 0
        if run >= run_limit[1]:
            return True
    return False
