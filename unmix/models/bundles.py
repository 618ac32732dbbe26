"""Unmix by Monte Carlo against bundles of spectra, with error bars that are calibrated on the library itself.

A *bundle* is all the spectra of one class. A *draw* is a random selection from every bundle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.models.base import LIGHT, TINY, FittedModel, Layers, Model
from unmix.models.class_fractions import class_matrix, fractions_output, fractions_parameter, normalised_fractions
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, WIDEST_DEVIATION
from unmix.models.shade.steps import with_shade_and_any_water
from unmix.models.shade.water import WATER_HALO, Water, unless_distinct, water_rows
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Floats, Ints
from unmix.utils.parameters import choice, error_bars_parameter, seed_parameter, whole_number

MOST_CLASSES = 100  # because every draw has a spectrum of each class
TILE_PIXELS = 2008
TILE_PIXELS_WITH_HALO = 4008

# The error bars are calibrated on synthetic mixtures of spectra that are held out of the draws.
FOLDS = 4
MIXTURES_PER_FOLD = 400
LEAST_NOISE = 1e-3  # in those mixtures, as a share of the library's mean value
LEAST_SPREAD = 1e-3  # of a fraction over the draws


@dataclass(frozen=True, kw_only=True)
class Bundles(Model):
    """Cover fractions with error bars, from a library with many spectra in each class.

    As in EMIT's fractional cover, every pixel is unmixed with the same random draws of spectra. Each draw takes its
    spectra evenly from the classes. A pixel's brightness is free.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.1, 0.6, 0.2], [0.3, 0.3, 0.4]], classes=["leaf"] * 2 + ["soil"])
    >>> unmix.solve([0.2, 0.4, 0.3], library, model=unmix.Bundles(draws=5)).abundances.round(2)
    array([0.5, 0.5])
    """

    draws: int = whole_number(20, least=1, most=1000, help="How many random draws are taken from the library.")
    draw_size: int = whole_number(30, least=1, most=1000, help="How many spectra each draw has.")
    combine: str = choice("mean", "best", help="Whether a pixel gets the mean of the draws, or its best.")
    fractions: str = fractions_parameter()
    error_bars: bool = error_bars_parameter(always=True)
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        """What the model needs. Shade and water, which need true brightness and neighbours, go with shares of area."""
        if self.fractions == "area":
            return Needs(whole_library=True, true_brightness=True, uncertainty=True, halo=WATER_HALO)
        return Needs(whole_library=True, true_brightness=False, uncertainty=True)

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        """List the outputs, which do not depend on the scene."""
        outputs = [fractions_output(materials, self.fractions), Output.rmse(), Output.deviations(materials)]
        if self.fractions == "area":
            outputs.append(Output.shade())
        return tuple(outputs)

    def fit(self, problem: Problem) -> FittedModel:
        """Make the draws, and calibrate the error bars."""
        problem.require_classes(MOST_CLASSES, type(self).__name__.lower())
        if self.fractions != "area":
            return FittedBundles(problem, self, water=None)
        water = Water.of(problem)
        return with_shade_and_any_water(FittedBundles(problem, self, unless_distinct(water)), water)


@dataclass(frozen=True, eq=False)
class Draw:
    """One random selection of the library's spectra."""

    rows: Ints
    """The selected rows of the library."""
    solver: LeastSquares
    """The solver for those spectra."""
    classes: Floats
    """The (classes, selected spectra) matrix that adds their weights up by class."""
    jitter: Floats
    """A standard normal value for each band. Each pixel is shifted by this times its stated uncertainty."""


class DrawFit(NamedTuple):
    """The fit of some pixels by one draw."""

    weights: Floats
    """(selected spectra, pixels)."""
    fractions: Floats
    """(classes, pixels)."""
    squared_errors: Floats
    """(pixels,)."""


class CombinedFit(NamedTuple):
    """For each pixel, the mean of the fits by all draws, or the best of those fits."""

    fractions: Floats
    """(classes, pixels)."""
    rmse: Floats
    """(pixels,)."""
    light: Floats
    """(pixels,) sums of the weights, without those of water that looks like shade."""
    water: Floats
    """(pixels,) fractions of that water."""
    spread: Floats
    """(classes, pixels) standard deviations of the fractions over all draws."""


class FittedBundles(FittedModel):
    """The bundles model, ready to unmix tiles. Its fractions leave out any water that looks like shade.

    Attributes
    ----------
    model : Bundles
        The parameters.
    _is_dark : ndarray
        (spectra,) flags for that water.
    draws : list of Draw
        The draws, which all pixels share.
    misfit_weight : ndarray
        (classes, 1) factors that bring a pixel's RMSE to the scale of the spread of its fractions.
    widening : ndarray
        (classes, 1) factors that turn the spread and the misfit together into a standard deviation.
    """

    def __init__(self, problem: Problem, model: Bundles, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.model = model
        self.tile_pixels = TILE_PIXELS
        if water is not None and water.halo:
            self.tile_pixels = TILE_PIXELS_WITH_HALO
        self._is_dark = water_rows(water, len(self.spectra))

        random = np.random.default_rng(model.seed)
        self.draws = self._make_draws(np.arange(len(self.spectra)), random)
        self.details["solver"] = self.draws[0].solver.method
        self.misfit_weight, self.widening = self._calibrate_error_bars(problem, random)

    def apply(self, pixels: Pixels) -> Layers:
        """Unmix a tile with every draw, and combine the results."""
        fit = self._combine(self.draws, pixels)
        deviations = self.widening * np.hypot(fit.spread, self.misfit_weight * fit.rmse)
        # Take the water out of its class. The step that follows puts it back, by each pixel's place.
        land = fit.fractions
        water_class = self.class_of[self._is_dark.argmax()]
        land[water_class] = np.maximum(land[water_class] - fit.water, 0)
        return {
            "abundances": land,
            "rmse": fit.rmse,
            "uncertainty": np.minimum(deviations, WIDEST_DEVIATION),
            LIGHT: fit.light,
        }

    def reconstruct(self, values: Floats) -> Floats:
        """Return the mean or the best of the draws' mixtures for (pixels, bands) values, in the same shape."""
        mixtures = []
        squared_errors = []
        for draw, fit in zip(self.draws, _fit_each(self.draws, Pixels.of(values)), strict=True):
            mixtures.append(fit.weights.T @ self.spectra[draw.rows])
            squared_errors.append(fit.squared_errors)
        if self.model.combine == "mean":
            return np.asarray(np.mean(mixtures, axis=0))
        best_draws = np.argmin(squared_errors, axis=0)
        return np.asarray(np.array(mixtures)[best_draws, np.arange(len(values))])

    def _make_draws(self, available_rows: Ints, random: np.random.Generator) -> list[Draw]:
        """Make the model's draws from some rows of the library."""
        class_count = len(self.materials)
        bundles = [available_rows[self.class_of[available_rows] == index] for index in range(class_count)]
        dealer = _Dealer(bundles, random)
        draws = []
        for _ in range(self.model.draws):
            rows = dealer.deal(max(self.model.draw_size, class_count))
            draw = Draw(
                rows=rows,
                solver=LeastSquares(self.spectra[rows], sum_to_one=False, sparse=True),
                classes=class_matrix(self, self.model.fractions, rows),
                jitter=random.standard_normal(self.spectra.shape[1:]),
            )
            draws.append(draw)
        return draws

    def _combine(self, draws: list[Draw], pixels: Pixels) -> CombinedFit:
        """Fit some pixels with each draw, and keep the mean or the best fit."""
        class_count = len(self.materials)
        # A draw's results are stacked: a row for each class's fraction, and then the RMSE, the light and the water.
        total = np.zeros((class_count + 3, pixels.count))
        best = np.zeros(total.shape)
        sum_of_squares = np.zeros((class_count, pixels.count))
        least_rmse = np.full(pixels.count, np.inf)
        for draw, fit in zip(draws, _fit_each(draws, pixels), strict=True):
            rmse = self.rmse(fit.squared_errors)[0]
            weight_of_all = column_sums(fit.weights)[0]
            weight_of_water = column_sums(fit.weights[self._is_dark[draw.rows]])[0]
            light = weight_of_all - weight_of_water
            water = weight_of_water / np.maximum(weight_of_all, TINY)
            results = np.vstack([fit.fractions, rmse, light, water])

            total += results
            sum_of_squares += fit.fractions**2
            np.copyto(best, results, where=rmse < least_rmse)
            least_rmse = np.minimum(least_rmse, rmse)

        mean = total / len(draws)
        variance = np.maximum(sum_of_squares / len(draws) - mean[:class_count] ** 2, 0)
        combined = best if self.model.combine == "best" else mean
        rmse, light, water = combined[class_count:]
        return CombinedFit(combined[:class_count], rmse, light, water, spread=np.sqrt(variance))

    def _calibrate_error_bars(self, problem: Problem, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the ``misfit_weight`` and the ``widening`` at which the error bars cover the truth.

        The spread over draws misses the error that all draws share: a pixel's own spectra are not in the library. So
        the bar also grows with the misfit. Its size is set by cross-validation, on mixtures of held-out spectra.
        """
        noise = np.full(self.spectra.shape[1], LEAST_NOISE * np.abs(self.spectra).mean())
        if problem.noise is not None:
            noise = np.maximum(noise, problem.noise)
        bundles = [random.permutation(np.flatnonzero(self.class_of == index)) for index in range(len(self.materials))]

        fits = []
        errors_by_fold = []
        for fold in range(FOLDS):
            held_out, kept_rows = _split_bundles(bundles, fold)
            mixtures, truth = self._mix(held_out, noise, random)
            fit = self._combine(self._make_draws(kept_rows, random), Pixels.of(mixtures))
            fits.append(fit)
            errors_by_fold.append(np.abs(fit.fractions - truth))
        errors = np.concatenate(errors_by_fold, axis=1)
        spread = np.concatenate([fit.spread for fit in fits], axis=1)
        rmse = np.concatenate([fit.rmse for fit in fits])

        mean_spread = np.maximum(spread.mean(axis=1, keepdims=True), LEAST_SPREAD)
        misfit_weight = mean_spread / max(rmse.mean(), TINY)
        ratios = errors / np.maximum(np.hypot(spread, misfit_weight * rmse), TINY)
        widening = np.quantile(ratios, TWO_SIGMA_COVERAGE, axis=1, keepdims=True) / 2
        return misfit_weight, widening

    def _mix(self, bundles: list[Ints], noise: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Make noisy (pixels, bands) mixtures of one spectrum from each bundle, with their (classes, pixels) truth."""
        class_count = len(bundles)
        rows = np.array([random.choice(bundle, MIXTURES_PER_FOLD) for bundle in bundles])
        concentration = np.full(class_count, min(1, 3 / class_count))  # of many classes, a pixel holds only a few
        areas = random.dirichlet(concentration, MIXTURES_PER_FOLD).T
        mixtures = np.einsum("cp,cpb->pb", areas, self.spectra[rows])
        mixtures += noise * random.standard_normal(mixtures.shape)

        amount_per_area = class_matrix(self, self.model.fractions).sum(axis=0)
        amounts = areas * amount_per_area[rows]
        return mixtures, amounts / np.maximum(amounts.sum(axis=0), TINY)


class _Dealer:
    """A shuffled deck of library rows for each class. Dealing from decks uses all spectra about equally often."""

    def __init__(self, bundles: list[Ints], random: np.random.Generator) -> None:
        self._random = random
        self._decks = [random.permutation(bundle) for bundle in bundles]
        self._sizes = np.array([len(deck) for deck in self._decks])
        self._dealt = np.zeros(len(bundles), int)  # how many rows of each deck have been used

    def deal(self, count: int) -> Ints:
        """Return ``count`` different rows in rising order, or all rows if there are fewer."""
        hand_sizes = self._hand_sizes(count)
        for index in np.flatnonzero(self._dealt + hand_sizes > self._sizes):
            self._reshuffle(int(index))
        hands = []
        for deck, start, hand_size in zip(self._decks, self._dealt, hand_sizes, strict=True):
            hands.append(deck[start : start + hand_size])
        self._dealt += hand_sizes
        return np.sort(np.concatenate(hands))

    def _hand_sizes(self, count: int) -> Ints:
        """Divide ``count`` rows among the classes. They take turns in a random order, until a small class runs out."""
        turns = np.concatenate([np.arange(size) + self._random.random() for size in self._sizes])
        class_of_turn = np.repeat(np.arange(len(self._decks)), self._sizes)
        classes_in_order = class_of_turn[np.argsort(turns)]
        return np.bincount(classes_in_order[:count])

    def _reshuffle(self, index: int) -> None:
        """Shuffle the used rows of one deck, and put them under its unused rows."""
        used, unused = np.split(self._decks[index], [self._dealt[index]])
        self._decks[index] = np.concatenate([unused, self._random.permutation(used)])
        self._dealt[index] = 0


def _fit_each(draws: list[Draw], pixels: Pixels) -> Iterator[DrawFit]:
    """Fit some pixels with one draw after another."""
    stated_noise = pixels.uncertainty
    for draw in draws:
        solver = draw.solver
        coordinates, energy = pixels.project(solver.basis, solver.centre)
        shifted = coordinates
        if stated_noise is not None:
            shift, _ = stated_noise.project(solver.basis * draw.jitter)
            shifted = coordinates + shift
        weights = solver.solve(shifted)
        fractions = normalised_fractions(draw.classes, solver, weights, shifted)
        yield DrawFit(weights, fractions, solver.squared_errors(coordinates, energy, weights))


def _split_bundles(bundles: list[Ints], fold: int) -> tuple[list[Ints], Ints]:
    """Return the rows of each bundle that one fold holds out, and all the rows that it keeps.

    A class with only one spectrum has that spectrum on both sides.
    """
    held_out = []
    kept = []
    for bundle in bundles:
        rows = bundle[fold % len(bundle) :: FOLDS]
        held_out.append(rows)
        if len(bundle) > 1:
            kept.append(np.setdiff1d(bundle, rows))
        else:
            kept.append(bundle)
    return held_out, np.concatenate(kept)
