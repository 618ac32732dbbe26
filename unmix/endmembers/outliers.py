"""Spikes and hot pixels, which an extractor would otherwise take for the purest pixels of all."""

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.utils.arrays import Bools, Floats, Ints

SPIKE_IN_BAND_SCATTERS = 5
SPIKE_IN_PIXEL_SCATTERS = 8
LEAST_SPIKE = 0.15  # of the pixel's mean value. Minerals have narrow features that are smaller.
COMMON_FEATURE = 0.03  # a narrow feature in more of the pixels than this belongs to a material
FEWEST_PIXELS = 50
MOST_AXES = 60
NOISY_POWER = 3.0
LONE_LEVERAGE = 0.55  # two like pixels that share a direction have one half each


def without_spikes(pixels: Floats) -> Floats:
    """Replace a value that stands far from both its neighbours, for its band and for its pixel."""
    if pixels.shape[1] < FEWEST_BANDS_FOR_NOISE or len(pixels) < FEWEST_PIXELS:
        return pixels
    scatter = np.quantile(np.abs(_prominence(pixels[:: -(-len(pixels) // 1000)])), 0.9, axis=0)
    found = []
    for start in range(0, len(pixels), 1024):
        height = _prominence(pixels[start : start + 1024])
        size = np.abs(height)
        rows, bands = np.nonzero(size > SPIKE_IN_BAND_SCATTERS * scatter)
        alone = size[rows, bands] > SPIKE_IN_PIXEL_SCATTERS * size.mean(axis=1)[rows]
        alone &= size[rows, bands] > LEAST_SPIKE * np.abs(pixels[rows + start]).mean(axis=1)
        found.append((rows[alone] + start, bands[alone], height[rows, bands][alone]))
    rows, bands, heights = map(np.concatenate, zip(*found, strict=True))
    rare = np.bincount(bands, minlength=pixels.shape[1])[bands] < COMMON_FEATURE * len(pixels)
    if rare.any():
        pixels = pixels.copy()
        pixels[rows[rare], bands[rare]] -= heights[rare]
    return pixels


def _prominence(pixels: Floats) -> Floats:
    """How far each value lies outside the range of its two neighbours."""
    before = np.column_stack([pixels[:, 2], pixels[:, :-1]])
    after = np.column_stack([pixels[:, 1:], pixels[:, -3]])
    return np.asarray(pixels - np.clip(pixels, np.minimum(before, after), np.maximum(before, after)))


def lone_pixels(cloud: Cloud) -> Bools:
    """Pixels whose leverage is above `LONE_LEVERAGE`. Even a rare material has several pixels, which share it."""
    size = min(MOST_AXES, cloud.signal_rank + 1, len(cloud) // 12)
    if len(cloud) < FEWEST_PIXELS:
        return np.zeros(len(cloud), bool)
    variances, axes = cloud.centred_axes
    real = variances[:size] > 1e-14 * np.trace(cloud.correlation)
    scaled = axes[:size][real] / np.sqrt(variances[:size][real] * len(cloud))[:, None]
    leverage = ((cloud.pixels @ scaled.T - cloud.mean @ scaled.T) ** 2).sum(axis=1)
    return np.asarray(leverage > LONE_LEVERAGE)


def noisy_pixels(cloud: Cloud) -> Bools:
    """Pixels whose noise is amplified with them. That shows only where nothing but noise is left over."""
    variances, axes = cloud.white_axes
    if len(cloud) < FEWEST_PIXELS or cloud.signal_rank > min(MOST_AXES / 4, len(variances) / 4):
        return np.zeros(len(cloud), bool)
    signal = cloud.pixels @ (axes[: cloud.signal_rank] / cloud.noise).T
    left = np.einsum("ij,ij,j->i", cloud.pixels, cloud.pixels, cloud.noise**-2) - (signal**2).sum(axis=1)
    return np.asarray(left > NOISY_POWER * max(np.quantile(left, 0.99), len(variances)))


def cleaned(cloud: Cloud) -> tuple[Cloud, Ints]:
    """The cloud without spikes and lone pixels, and where its pixels are in the original."""
    clean, kept = Cloud(without_spikes(cloud.pixels), cloud.noise), np.arange(len(cloud))
    for _ in range(3):  # the worst hide the rest
        if not (lone := lone_pixels(clean) | noisy_pixels(clean)).any():
            break
        clean, kept = Cloud(clean.pixels[~lone], cloud.noise), kept[~lone]
    return clean, kept
