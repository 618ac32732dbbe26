"""Search MESMA's models of up to three spectra and shade, for the one that fits each pixel best.

With G the Gram matrix of a model's spectra and b their products with a pixel, the fractions are f = G⁻¹b, and the
squared error is the pixel's energy less f · b. So a model costs a few operations a pixel, and none for each band.
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats, Ints

BATCH_PIXELS = 256  # that share one inversion of each model's Gram matrix
DEPENDENT = 1e-12  # a Gram determinant that is this small beside its diagonal gives no unique fractions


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
    """Find each pixel's valid model with the least squared error.

    Parameters
    ----------
    gram : ndarray
        (n, n) products of the library's spectra with each other.
    models : ndarray
        (models, k) rows of the library, with k from 1 to 3.
    targets : ndarray
        (n, pixels) products of the spectra with the pixels.
    energy : ndarray
        Each pixel's squared length.
    limits : tuple
        The least and the most for a fraction, the same for the shade, and the largest squared error.
    run_limit : tuple
        A size and a number of bands. No residual may reach that size in so many bands in a row. With 0 bands, there is
        no such test.
    spectra, pixels : ndarray
        (n, bands) and (pixels, bands) values. Only the test of ``run_limit`` reads them.
    best, best_error, best_fractions : ndarray
        These receive each pixel's model, squared error and (k, pixels) fractions. If no model is valid, they stay as
        they are.
    """
    least_fraction, most_fraction, least_shade, most_shade, most_error = limits
    size = models.shape[1]
    # Every model is padded to three spectra with "no spectrum", which has the last row of targets, all zeros.
    # Its fraction is 0, which must pass whatever the limits.
    rows = np.full(3, len(gram))
    lacks_second = size < 2
    lacks_third = size < 3
    inverse = np.zeros((3, 3))
    batch_targets = np.zeros((len(gram) + 1, BATCH_PIXELS))
    batch_energy = np.zeros(BATCH_PIXELS)
    error_to_beat = np.zeros(BATCH_PIXELS)
    model_error = np.zeros(BATCH_PIXELS)

    for first in range(0, len(energy), BATCH_PIXELS):
        batch_size = min(BATCH_PIXELS, len(energy) - first)
        for row in range(len(gram)):
            for i in range(batch_size):
                batch_targets[row, i] = targets[row, first + i]
        for i in range(BATCH_PIXELS):
            batch_energy[i] = energy[first + i] if i < batch_size else np.nan  # no model is valid for NaN
            error_to_beat[i] = np.nextafter(most_error, np.inf)

        for model in range(len(models)):
            for k in range(size):
                rows[k] = models[model, k]
            if not _invert(gram, rows, size, inverse):
                continue
            # The 3 × 3 product is written out in plain numbers, so that the loop over the pixels is vectorised.
            b0 = batch_targets[rows[0]]
            b1 = batch_targets[rows[1]]
            b2 = batch_targets[rows[2]]
            h00 = inverse[0, 0]
            h01 = inverse[0, 1]
            h02 = inverse[0, 2]
            h11 = inverse[1, 1]
            h12 = inverse[1, 2]
            h22 = inverse[2, 2]

            # Try the model on every pixel, without branches.
            improved_pixels = 0
            for i in range(BATCH_PIXELS):
                f0 = h00 * b0[i] + h01 * b1[i] + h02 * b2[i]
                f1 = h01 * b0[i] + h11 * b1[i] + h12 * b2[i]
                f2 = h02 * b0[i] + h12 * b1[i] + h22 * b2[i]
                shade = 1 - f0 - f1 - f2
                squared_error = batch_energy[i] - f0 * b0[i] - f1 * b1[i] - f2 * b2[i]
                is_better = (squared_error < error_to_beat[i]) & (shade >= least_shade) & (shade <= most_shade)
                is_better &= (f0 >= least_fraction) & (f0 <= most_fraction)
                is_better &= lacks_second | ((f1 >= least_fraction) & (f1 <= most_fraction))
                is_better &= lacks_third | ((f2 >= least_fraction) & (f2 <= most_fraction))
                model_error[i] = squared_error if is_better else np.inf
                improved_pixels += is_better
            if not improved_pixels:
                continue

            # Record it for the few pixels that it improves.
            for i in range(batch_size):
                if model_error[i] == np.inf:
                    continue
                fractions = (
                    h00 * b0[i] + h01 * b1[i] + h02 * b2[i],
                    h01 * b0[i] + h11 * b1[i] + h12 * b2[i],
                    h02 * b0[i] + h12 * b1[i] + h22 * b2[i],
                )
                pixel = first + i
                if run_limit[1] and _has_run_of_residuals(pixels[pixel], spectra, rows, fractions, size, run_limit):
                    continue
                error_to_beat[i] = model_error[i]
                best[pixel] = model
                best_error[pixel] = max(model_error[i], 0.0)
                for k in range(size):
                    best_fractions[k, pixel] = fractions[k]


@kernel
def _invert(gram: Floats, rows: Ints, size: int, inverse: Floats) -> bool:
    """Fill the upper triangle of the inverse of a model's Gram matrix, by cofactors. Tell whether it has an inverse.

    The matrix is padded with the identity to::

        a b c
        b d e
        c e f
    """
    a = gram[rows[0], rows[0]]
    b = c = e = 0.0
    d = f = 1.0
    if size > 1:
        b = gram[rows[0], rows[1]]
        d = gram[rows[1], rows[1]]
    if size > 2:
        c = gram[rows[0], rows[2]]
        e = gram[rows[1], rows[2]]
        f = gram[rows[2], rows[2]]
    determinant = a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d)
    if not determinant > DEPENDENT * a * d * f:
        return False
    inverse[0, 0] = (d * f - e * e) / determinant
    inverse[0, 1] = (c * e - b * f) / determinant
    inverse[0, 2] = (b * e - c * d) / determinant
    inverse[1, 1] = (a * f - c * c) / determinant
    inverse[1, 2] = (b * c - a * e) / determinant
    inverse[2, 2] = (a * d - b * b) / determinant
    return True


@kernel
def _has_run_of_residuals(
    pixel: Floats,
    spectra: Floats,
    rows: Ints,
    fractions: tuple[float, float, float],
    size: int,
    run_limit: tuple[float, int],
) -> bool:
    """Tell whether a model's residual reaches the limit's size in the limit's number of bands in a row."""
    large_residual, longest_run = run_limit
    run = 0
    for band in range(len(pixel)):
        residual = pixel[band]
        for k in range(size):
            residual -= fractions[k] * spectra[rows[k], band]
        run = run + 1 if abs(residual) >= large_residual else 0
        if run >= longest_run:
            return True
    return False
