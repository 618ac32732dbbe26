"""Multiple endmember spectral mixture analysis (Roberts et al. 1998)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unmix.data.library import Library
from unmix.data.outputs import Output
from unmix.kernels.mesma import search_models
from unmix.kernels.products import column_sums
from unmix.models.base import LIGHT, FittedModel, Layers, Model
from unmix.models.linear import SCALE
from unmix.models.misfit import brightness
from unmix.models.shade.steps import WithWater
from unmix.models.shade.water import HALO, MOSTLY_DARK, Water
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.read.libraries.opening import as_library
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.parameters import flag, listed, number, parameter, require, several

MOST_MODELS, MOST_SPECTRA = 2_000_000, 5000  # the products of all pairs of spectra are kept
ROUNDING = 1e-6  # a pixel that equals a library spectrum has no shade, give or take this
UNUSED_CLASS, NO_PIXEL = -1, -2


def _levels(given: Any) -> tuple[int, ...]:
    levels = set(listed(given, float))
    require(levels and levels <= {2, 3, 4})
    return tuple(sorted(map(int, levels)))


def _limits(least: float, most: float, help: str) -> Any:
    return several((least, most), "MIN MAX", "a least and a greatest value", lambda low, high: low <= high, help=help)


def _is_run(residual: float, bands: float) -> bool:
    return residual > 0 and bands >= 1 and bands.is_integer()


@dataclass(frozen=True, kw_only=True)
class Mesma(Model):
    """MESMA, to learn which spectrum of each class a pixel holds.

    Each pixel takes the best valid model of shade plus one spectrum from each of a few classes. If none is valid, the
    pixel is unmodelled. Limits are in reflectance from 0 to 1, whatever the cube's units, and ``inf`` lifts one.

    References
    ----------
    Roberts et al. (1998), as implemented by the ``mesma`` package, with which the tests compare it.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], ["leaf", "soil"])
    >>> result = unmix.solve([0.07, 0.35, 0.14], library, model=unmix.Mesma(levels=(2, 3)))
    >>> result.names, result.abundances.round(2)
    (('leaf', 'soil', 'shade'), array([0.7, 0. , 0.3]))
    """

    levels: Sequence[int] = parameter(
        (2, 3),
        "N,...",
        "sequence of int",
        expected="some of 2, 3 and 4",
        convert=_levels,
        help="How many spectra a model has, counting shade: some of 2, 3 and 4.",
    )
    fraction_range: Sequence[float] = _limits(-0.05, 1.05, help="The limits of each fraction.")
    shade_range: Sequence[float] = _limits(0.0, 0.8, help="The limits of the shade.")
    max_rmse: float = number(0.025, "above 0", lambda value: value > 0, help="The limit of the RMSE.")
    residual_run: Sequence[float] | None = several(
        None,
        "VALUE BANDS",
        "a residual and a number of bands",
        _is_run,
        help="Reject so large a residual in so many bands in a row; 0.025 in 7 is customary.",
    )
    fusion: float = number(
        0.007, "0 or more", lambda value: value >= 0, help="The RMSE that a level must gain over the one below."
    )
    shade: Any = parameter(
        None,
        "NAME|FILE",
        "str, path or array",
        help="The name of a library spectrum, or one spectrum in the library's units, to use as shade in place of "
        "zeros.",
    )
    normalise_shade: bool = flag(
        help="Divide the shade out, so that the classes sum to one. The output ``scale`` then holds 1 − shade."
    )

    @property
    def needs(self) -> Needs:
        return Needs(whole_library=True, reflectance=True, halo=HALO)

    def set_aside(self, library: Library) -> tuple[Library, Library | None]:
        if self.shade is None:
            return library, None
        if isinstance(self.shade, str) and self.shade in library.names:
            rows = [index for index, name in enumerate(library.names) if name != self.shade]
            shade, library = library.select([self.shade]), library.take(rows)
        else:
            is_values = isinstance(self.shade, np.ndarray | list | tuple)
            shade = Library.of(np.atleast_2d(self.shade)) if is_values else as_library(self.shade)
            library = replace(library, files=(*library.files, *shade.files))
        if len(shade) != 1:
            raise InputError(f"The shade must be one spectrum, and there are {len(shade)}.")
        return library, shade

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        rows = "The library row that each class took, counted from 0, or -1 for none."
        models = Output("models", materials, "int32", NO_PIXEL, "index", rows, dimension="class")
        if self.normalise_shade:
            return Output.fractions(materials), Output.rmse(), models, SCALE, Output.shade()
        shade = "shade (added)" if "shade" in materials else "shade"
        return Output.fractions((*materials, shade)), Output.rmse(), models, Output.shade()

    def fit(self, problem: Problem) -> FittedModel:
        water = Water.like_shade(problem)
        fitted = FittedMesma(problem, self, water)
        return MesmaWithWater(fitted, water) if water else fitted


class FittedMesma(FittedModel):
    may_leave_unmodelled = True
    advice = "the limits are too strict: try a larger `max_rmse`, or `levels` up to 4"

    def __init__(self, problem: Problem, model: Mesma, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.model, classes = replace(model, shade=None), len(self.materials)
        self._is_dark = water.rows if water else np.zeros(len(self.spectra), bool)
        self.shade = np.zeros(self.spectra.shape[1]) if problem.aside is None else problem.aside[0]
        if self.shade.mean() > max(self.spectra.mean(), 0):
            raise InputError("The shade spectrum is brighter than the library. Give it in the library's units.")
        self.levels = levels = [level for level in model.levels if level - 1 <= classes]
        if not levels:
            raise InputError(f"Level {model.levels[0]} needs {model.levels[0] - 1} classes, and there are {classes}.")
        counts = [count_models(np.bincount(self.class_of), level - 1) for level in levels]
        by_level = ", ".join(f"{count:,} at level {level}" for level, count in zip(levels, counts, strict=True))
        if sum(counts) > MOST_MODELS:
            raise InputError(
                f"MESMA would try {sum(counts):,} models on every pixel ({by_level}), and the limit is "
                f"{MOST_MODELS:,}. Keep fewer spectra of each class with `prune=20`, lower `levels`, or use "
                "`model='bundles'`."
            )
        if len(self.spectra) > MOST_SPECTRA:
            raise InputError(
                f"The library has {len(self.spectra):,} spectra, and the limit for MESMA is {MOST_SPECTRA:,}. "
                "Keep fewer of each class with `prune=20`, or use `model='bundles'`."
            )
        self.notes = (f"MESMA tries {sum(counts):,} models on every pixel: {by_level}.",)
        logging.getLogger("unmix").info(self.notes[0])
        self.tile_pixels = min(self.tile_pixels, max(256, 2**30 // sum(counts)))

    @cached_property
    def candidates(self) -> list[Ints]:
        return [list_models(self.class_of, level - 1) for level in self.levels]

    @cached_property
    def unshaded(self) -> Floats:
        return np.ascontiguousarray(self.spectra - self.shade)

    @cached_property
    def gram(self) -> Floats:
        return self.unshaded @ self.unshaded.T

    def apply(self, pixels: Pixels) -> Layers:
        chosen, fractions, rmse = self.search(pixels)
        return {LIGHT: self.light(chosen, fractions)} | self.as_layers(chosen, fractions, rmse)

    def as_layers(self, chosen: Ints, fractions: Floats, rmse: Floats) -> Layers:
        fractions[:, np.isnan(rmse)] = np.nan
        rows, lit = np.append(self.library.rows, UNUSED_CLASS)[chosen], column_sums(fractions)
        layers: Layers = {"rmse": rmse[None], "models": rows, "shade": 1 - lit}
        if self.model.normalise_shade:
            return layers | {"abundances": fractions / np.where(lit == 0, np.nan, lit), "scale": lit}
        return layers | {"abundances": np.concatenate([fractions, 1 - lit])}

    def light(self, chosen: Ints, fractions: Floats) -> Floats:
        return np.asarray(column_sums(np.where(self._is_dark[chosen], 0, fractions))[0])

    def search(self, pixels: Pixels) -> tuple[Ints, Floats, Floats]:
        """For each class and pixel, the chosen spectrum or -1 and its fraction; and the RMSE or NaN."""
        model, bands = self.model, self.spectra.shape[1]
        targets, energy = pixels.project(self.unshaded, self.shade)
        energy[~pixels.valid] = np.nan
        (least, most), (least_shade, most_shade) = model.fraction_range, model.shade_range
        most_error = model.max_rmse**2 * bands
        limits = (least - ROUNDING, most + ROUNDING, least_shade - ROUNDING, most_shade + ROUNDING, most_error)
        residual, run = model.residual_run or (0.0, 0)
        run_limit = (residual, int(run))
        values = pixels.values() - self.shade if run else np.empty((0, bands))

        chosen = np.full((len(self.materials), pixels.count), -1)
        fractions = np.zeros(chosen.shape)
        rmse, below = np.full(pixels.count, np.inf), np.full(pixels.count, np.inf)
        for models in self.candidates:
            best, errors = np.zeros(pixels.count, np.int64), np.full(pixels.count, np.inf)
            found = np.zeros((models.shape[1], pixels.count))
            search_models(
                self.gram, models, targets, energy, limits, run_limit, self.unshaded, values, best, errors, found
            )
            here = self.rmse(errors)[0]
            wins = np.flatnonzero((here < rmse) & (here + model.fusion <= below))
            chosen[:, wins], fractions[:, wins], rmse[wins] = -1, 0, here[wins]
            for spectra, amounts in zip(models[best[wins]].T, found[:, wins], strict=True):
                chosen[self.class_of[spectra], wins], fractions[self.class_of[spectra], wins] = (spectra, amounts)
            below = here
        return chosen, fractions, np.where(np.isinf(rmse), np.nan, rmse)

    def reconstruct(self, values: Floats) -> Floats:
        chosen, fractions, _ = self.search(Pixels.of(values))
        return np.asarray(self.shade + (self.unshaded[chosen] * fractions[..., None]).sum(axis=0))


class MesmaWithWater(WithWater):
    """MESMA's shade is one of its fractions. It becomes water where a pixel is wet, and the land keeps its share."""

    inner: FittedMesma

    def apply(self, pixels: Pixels) -> Layers:
        mesma, water = self.inner, self.water
        chosen, fractions, rmse = mesma.search(pixels)
        light = mesma.light(chosen, fractions)
        # A lake that is darker than the library's water has too much shade for any model.
        if (unmodelled := np.isnan(rmse) & pixels.valid).any():
            few = Pixels(pixels.stored_at(np.flatnonzero(unmodelled))[None], pixels.screen)
            coordinates, energy = few.project(water.mixtures.basis)
            weights = water.mixtures.solve(coordinates)
            light[unmodelled] = column_sums(weights[: water.land_count])[0]
            errors = self.rmse(water.mixtures.squared_errors(coordinates, energy, weights))[0]
            rmse[unmodelled] = np.where(errors <= mesma.model.max_rmse, errors, np.nan)
        share = self.by_place(water.is_open(pixels, light < MOSTLY_DARK), light, pixels)
        rmse[unmodelled & (share <= mesma.model.shade_range[1])] = np.nan
        own, spectrum = fractions[water.index], chosen[water.index]
        is_free = (spectrum < 0) | water.rows[spectrum]  # the class may have taken a bright spectrum
        own[is_free] = share[is_free]
        darkest = np.flatnonzero(water.rows)[brightness(self.spectra[water.rows]).argmin()]
        spectrum[:] = np.where((own == 0) | np.isnan(rmse), -1, np.where(spectrum < 0, darkest, spectrum))
        return mesma.as_layers(chosen, fractions, rmse)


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
