"""Multiple endmember spectral mixture analysis (Roberts et al. 1998)."""

import logging

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.core.result import UNUSED_CLASS
from unmix.kernels.mesma import search_models
from unmix.kernels.products import column_sums
from unmix.models.base import Context, Layers, Model
from unmix.models.units import reflectance_unit
from unmix.screening.pixels import Pixels

MOST_MODELS = 2_000_000
ROUNDING = 1e-6  # a pixel that equals a library spectrum has no shade, give or take this


class Mesma(Model):
    """Each pixel takes the best valid model of shade plus one spectrum from each of a few classes."""

    def __init__(self, library: Library, context: Context) -> None:
        super().__init__(library, context)
        settings, classes = self.settings, len(self.names)
        self.shade = np.zeros(self.spectra.shape[1]) if context.shade is None else context.shade
        self.unit = reflectance_unit(self.spectra)  # the limits are in reflectance
        levels = [level for level in settings.levels if level - 1 <= classes]
        if not levels:
            raise InputError(
                f"Level {settings.levels[0]} needs {settings.levels[0] - 1} classes, and there are {classes}."
            )
        counts = [count_models(np.bincount(self.class_of), level - 1) for level in levels]
        by_level = ", ".join(f"{count:,} at level {level}" for level, count in zip(levels, counts, strict=True))
        if sum(counts) > MOST_MODELS:
            raise InputError(
                f"MESMA would try {sum(counts):,} models on every pixel ({by_level}), and the limit is "
                f"{MOST_MODELS:,}. Keep fewer spectra of each class with --prune 20, lower --levels, or use "
                "--model bundles."
            )
        self.notes = (f"MESMA tries {sum(counts):,} models on every pixel: {by_level}.",)
        logging.getLogger("unmix").info(self.notes[0])
        self.model_count = sum(counts)
        self.models = [list_models(self.class_of, level - 1) for level in levels]
        self.unshaded = np.ascontiguousarray(self.spectra - self.shade)
        self.gram = self.unshaded @ self.unshaded.T
        self.block_pixels = min(self.block_pixels, max(256, 2**30 // self.model_count))

    @property
    def layers(self) -> dict[str, tuple[str, ...]]:
        layers = {"abundances": self.names, "rmse": ("rmse",), "models": self.names}
        if self.settings.normalise_shade:
            return layers | {"scale": ("scale",)}
        return layers | {"abundances": (*self.names, "shade (added)" if "shade" in self.names else "shade")}

    def apply(self, pixels: Pixels, noise: Pixels | None = None) -> Layers:
        chosen, fractions, rmse = self._search(pixels)
        fractions[:, np.isnan(rmse)] = np.nan
        rows = np.append(self.library.rows, UNUSED_CLASS)[chosen]
        layers: Layers = {"rmse": rmse[None], "models": rows}
        lit = column_sums(fractions)
        if self.settings.normalise_shade:
            return layers | {"abundances": fractions / np.where(lit == 0, np.nan, lit), "scale": lit}
        return layers | {"abundances": np.concatenate([fractions, 1 - lit])}

    def _search(self, pixels: Pixels) -> tuple[Ints, Floats, Floats]:
        """For each class and pixel, the chosen spectrum or -1 and its fraction; and the RMSE or NaN."""
        settings, bands = self.settings, self.spectra.shape[1]
        targets, energy = pixels.project(self.unshaded, self.shade)
        energy[~pixels.valid] = np.nan
        (least, most), (least_shade, most_shade) = settings.fraction_range, settings.shade_range
        most_error = (settings.max_rmse * self.unit) ** 2 * bands
        limits = (least - ROUNDING, most + ROUNDING, least_shade - ROUNDING, most_shade + ROUNDING, most_error)
        residual, run = settings.residual_run or (0.0, 0)
        run_limit = (residual * self.unit, int(run))
        values = pixels.values() - self.shade if run else np.empty((0, bands))

        chosen = np.full((len(self.names), pixels.count), -1)
        fractions = np.zeros(chosen.shape)
        rmse, below = np.full(pixels.count, np.inf), np.full(pixels.count, np.inf)
        for models in self.models:
            best, errors = np.zeros(pixels.count, np.int64), np.full(pixels.count, np.inf)
            found = np.zeros((models.shape[1], pixels.count))
            search_models(
                self.gram, models, targets, energy, limits, run_limit, self.unshaded, values, best, errors, found
            )
            here = self.rmse(errors)[0]
            wins = np.flatnonzero((here < rmse) & (here + settings.fusion * self.unit <= below))
            chosen[:, wins], fractions[:, wins], rmse[wins] = -1, 0, here[wins]
            for spectra, amounts in zip(models[best[wins]].T, found[:, wins], strict=True):
                chosen[self.class_of[spectra], wins], fractions[self.class_of[spectra], wins] = (spectra, amounts)
            below = here
        return chosen, fractions, np.where(np.isinf(rmse), np.nan, rmse)

    def reconstruct(self, values: Floats) -> Floats:
        chosen, fractions, _ = self._search(Pixels.of(values))
        return np.asarray(self.shade + (self.unshaded[chosen] * fractions[..., None]).sum(axis=0))


def count_models(class_sizes: Ints, spectra: int) -> int:
    """The ways to take one spectrum from each of so many classes.

    >>> count_models([20, 20, 20, 20], 2)
    2400
    """
    ways = [1] + [0] * spectra
    for size in map(int, class_sizes):
        ways = [1] + [ways[taken] + ways[taken - 1] * size for taken in range(1, spectra + 1)]
    return ways[spectra]


def list_models(class_of: Ints, spectra: int) -> Ints:
    """Those ways, as (models, spectra) positions in the library."""
    order = np.argsort(class_of, kind="stable")
    next_class = np.searchsorted(class_of[order], class_of[order], side="right")
    models = np.arange(len(order))[:, None]
    for _ in range(spectra - 1):
        first = next_class[models[:, -1]]
        options = len(order) - first
        added = np.arange(options.sum()) + np.repeat(first - (options.cumsum() - options), options)
        models = np.column_stack([np.repeat(models, options, axis=0), added])
    return np.ascontiguousarray(order[models], np.int32)
