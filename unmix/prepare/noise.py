"""Each band's noise: the part of it that the other bands cannot predict."""

import numpy as np

from unmix.utils.arrays import Floats

FEWEST_BANDS_FOR_NOISE = 20  # with fewer, what the other bands cannot predict is mostly signal
PIXELS_PER_BAND = 4
MOST_NOISE_PIXELS = 5000
MOST_BANDS_AT_ONCE = 512
TRIMMED_SHARE = 0.01
TRIMMED_GAUSSIAN_RMS = 0.9616  # of a unit Gaussian without its largest 1%
SPIKE_IN_SIGMAS = 8


def regression_residuals(pixels: Floats) -> Floats:
    """What is left of each band after regressing it on the others, scaled up for the fit's freedom.

    With too few pixels for all bands at once, they are regressed in interleaved groups.
    """
    count, bands = pixels.shape
    groups = min(bands, max(-(-bands * PIXELS_PER_BAND // count), -(-bands // MOST_BANDS_AT_ONCE)))
    residuals = np.zeros(pixels.shape)
    for group in range(groups):
        centred = pixels[:, group::groups] - pixels[:, group::groups].mean(axis=0)
        size = centred.shape[1]
        spread = centred.std(axis=0)
        standard = centred / np.where(spread > 0, spread, 1)
        precision = np.linalg.inv(standard.T @ standard / count + 1e-12 * np.eye(size))
        freedom = np.sqrt(count / max(count - size, 1))
        residuals[:, group::groups] = standard @ (precision / np.diag(precision) * spread * freedom)
    return residuals


def band_noise(pixels: Floats) -> Floats:
    """The standard deviation of each band's noise. Spikes and hot pixels do not count as noise."""
    pixels = pixels[:: -(-len(pixels) // MOST_NOISE_PIXELS)]
    pixels = pixels[np.sort(np.unique(pixels @ np.linspace(1, 2, pixels.shape[1]), return_index=True)[1])]
    residuals = regression_residuals(pixels)
    noise = _trimmed_rms(residuals)
    # A large spike bends the regression for every other pixel too.
    spiked = (np.abs(residuals) > SPIKE_IN_SIGMAS * noise).any(axis=1)
    if 0 < spiked.mean() < 0.2:
        noise = _trimmed_rms(regression_residuals(pixels[~spiked]))
    return noise


def overall_noise(noise: Floats) -> float:
    """The bands' noise as one number, on the scale of an RMSE."""
    return float(np.sqrt(np.mean(noise**2)))


def _trimmed_rms(residuals: Floats) -> Floats:
    kept = len(residuals) - int(TRIMMED_SHARE * len(residuals))
    squares = np.partition(np.ascontiguousarray(residuals.T) ** 2, kept - 1, axis=1)[:, :kept]
    return np.asarray(np.sqrt(squares.mean(axis=1)) / TRIMMED_GAUSSIAN_RMS)
