"""Monte-Carlo unmixing against bundles of spectra, with error bars calibrated on the library itself."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.models.base import LIGHT, FittedModel, Layers, Model
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, WIDEST_DEVIATION
from unmix.models.shade.steps import with_shade_and_water
from unmix.models.shade.water import HALO, Water
from unmix.models.shares import class_matrix, fractions_output, fractions_parameter, shares
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Floats, Ints
from unmix.utils.parameters import choice, error_bars_parameter, seed_parameter, whole

MOST_CLASSES = 100  # every draw has a spectrum of each
FOLDS, MIXTURES_PER_FOLD = 4, 400


@dataclass(frozen=True, kw_only=True)
class Bundles(Model):
    """Cover fractions with error bars, from a library with many spectra in each class.

    As in EMIT's fractional cover, every pixel is solved against the same random draws of spectra, taken evenly from
    the classes, with its brightness free.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.1, 0.6, 0.2], [0.3, 0.3, 0.4]], classes=["leaf"] * 2 + ["soil"])
    >>> unmix.solve([0.2, 0.4, 0.3], library, model=unmix.Bundles(draws=5)).abundances.round(2)
    array([0.5, 0.5])
    """

    draws: int = whole(20, least=1, most=1000, help="How many random draws are taken from the library.")
    draw_size: int = whole(30, least=1, most=1000, help="How many spectra each draw has.")
    combine: str = choice("mean", "best", help="Whether a pixel gets the mean of the draws, or its best.")
    fractions: str = fractions_parameter()
    error_bars: bool = error_bars_parameter(always=True)
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        is_area = self.fractions == "area"
        return Needs(whole_library=True, true_brightness=is_area, uncertainty=True, halo=HALO * is_area)

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        outputs = (fractions_output(materials, self.fractions), Output.rmse(), Output.deviations(materials))
        return (*outputs, Output.shade()) if self.fractions == "area" else outputs

    def fit(self, problem: Problem) -> FittedModel:
        problem.require_classes(MOST_CLASSES, type(self).__name__.lower())
        if self.fractions != "area":
            return FittedBundles(problem, self, None)
        water = Water.like_shade(problem)
        return with_shade_and_water(FittedBundles(problem, self, water), water)


@dataclass(frozen=True, eq=False)
class Draw:
    rows: Ints
    solver: LeastSquares
    classes: Floats
    jitter: Floats
    """A standard normal value for each band, which scales a pixel's stated uncertainty."""


@dataclass(frozen=True, eq=False)
class Combined:
    """The mean or the best of the draws, for each pixel."""

    fractions: Floats
    rmse: Floats
    light: Floats
    """The sum of the weights of all spectra but those of water that shade resembles."""
    water: Floats
    """The fraction of those."""
    spread: Floats
    """Of the fractions, over all draws."""


class FittedBundles(FittedModel):
    def __init__(self, problem: Problem, model: Bundles, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.model, self.tile_pixels = model, 4008 if water and water.halo else 2008
        self._is_dark = water.rows if water else np.zeros(len(self.spectra), bool)
        random = np.random.default_rng(model.seed)
        self.draws = self._draw(np.arange(len(self.spectra)), random)
        self.details["solver"] = self.draws[0].solver.method
        self._calibrate(problem, random)

    def _draw(self, available: Ints, random: np.random.Generator) -> list[Draw]:
        """Deal from a deck for each class, so that all spectra are used about equally often."""
        decks = [random.permutation(available[self.class_of[available] == i]) for i in range(len(self.materials))]
        sizes, dealt, draws = np.array([len(deck) for deck in decks]), np.zeros(len(decks), int), []
        for _ in range(self.model.draws):
            # The classes take turns, until a small one runs out.
            turns = np.concatenate([np.arange(size) + random.random() for size in sizes])
            takers = np.repeat(np.arange(len(decks)), sizes)[np.argsort(turns)]
            hands = np.bincount(takers[: max(self.model.draw_size, len(decks))])
            for index in np.flatnonzero(dealt + hands > sizes):
                deck, used = decks[index], dealt[index]
                decks[index], dealt[index] = np.concatenate([deck[used:], random.permutation(deck[:used])]), 0
            rows = np.sort(np.concatenate([d[at : at + n] for d, at, n in zip(decks, dealt, hands, strict=True)]))
            dealt += hands
            solver = LeastSquares(self.spectra[rows], sum_to_one=False, sparse=True)
            classes = class_matrix(self, self.model.fractions, rows)
            draws.append(Draw(rows, solver, classes, random.standard_normal(self.spectra.shape[1:])))
        return draws

    def apply(self, pixels: Pixels) -> Layers:
        found = self._combine(self.draws, pixels)
        deviations = self.widening * np.hypot(found.spread, self.misfit_weight * found.rmse)
        land, water_class = found.fractions, self.class_of[self._is_dark.argmax()]
        land[water_class] = np.maximum(land[water_class] - found.water, 0)
        bars = np.minimum(deviations, WIDEST_DEVIATION)
        return {"abundances": land, "rmse": found.rmse, "uncertainty": bars, LIGHT: found.light}

    def _solve(self, draws: list[Draw], pixels: Pixels) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw: the weights of its spectra, the class fractions and the squared errors."""
        noise = pixels.uncertainty
        for draw in draws:
            solver = draw.solver
            coordinates, energy = pixels.project(solver.basis, solver.centre)
            shaken = coordinates if noise is None else coordinates + noise.project(solver.basis * draw.jitter)[0]
            weights = solver.solve(shaken)
            yield (
                weights,
                shares(draw.classes, solver, weights, shaken),
                solver.squared_errors(coordinates, energy, weights),
            )

    def _combine(self, draws: list[Draw], pixels: Pixels) -> Combined:
        classes = len(self.materials)
        total, best = np.zeros((2, classes + 3, pixels.count))
        squares, least_rmse = np.zeros((classes, pixels.count)), np.full(pixels.count, np.inf)
        for draw, (weights, fractions, squared_errors) in zip(draws, self._solve(draws, pixels), strict=True):
            rmse, amount = self.rmse(squared_errors)[0], column_sums(weights)[0]
            dark = column_sums(weights[self._is_dark[draw.rows]])[0]
            own = np.vstack([fractions, rmse, amount - dark, dark / np.maximum(amount, 1e-300)])
            total += own
            squares += fractions**2
            np.copyto(best, own, where=rmse < least_rmse)
            least_rmse = np.minimum(least_rmse, rmse)
        mean = total / len(draws)
        spread = np.sqrt(np.maximum(squares / len(draws) - mean[:classes] ** 2, 0))
        chosen = best if self.model.combine == "best" else mean
        return Combined(chosen[:classes], chosen[-3], chosen[-2], chosen[-1], spread)

    def _calibrate(self, problem: Problem, random: np.random.Generator) -> None:
        """Widen the error bars until they cover the truth on mixtures of spectra held out of the draws.

        The spread over draws misses the error that all draws share: the pixel's own spectra are not in the
        library. So the bar also grows with the misfit, and its size is set by cross-validation.
        """
        classes, bands = len(self.materials), self.spectra.shape[1]
        noise = np.full(bands, 1e-3 * np.abs(self.spectra).mean())
        if problem.noise is not None:
            noise = np.maximum(noise, problem.noise)
        members = [random.permutation(np.flatnonzero(self.class_of == index)) for index in range(classes)]
        trials = []
        for fold in range(FOLDS):
            held_out = [rows[fold % len(rows) :: FOLDS] for rows in members]
            kept = [
                np.setdiff1d(rows, held) if len(rows) > 1 else rows
                for rows, held in zip(members, held_out, strict=True)
            ]
            chosen = np.array([random.choice(rows, MIXTURES_PER_FOLD) for rows in held_out])
            areas = random.dirichlet(np.full(classes, min(1, 3 / classes)), MIXTURES_PER_FOLD).T
            mixtures = np.einsum("cp,cpb->pb", areas, self.spectra[chosen])
            mixtures += noise * random.standard_normal(mixtures.shape)
            truth = areas * class_matrix(self, self.model.fractions).sum(axis=0)[chosen]
            found = self._combine(self._draw(np.concatenate(kept), random), Pixels.of(mixtures))
            errors = np.abs(found.fractions - truth / np.maximum(truth.sum(axis=0), 1e-300))
            trials.append((errors, found.spread, found.rmse[None]))
        errors, spread, rmse = (np.concatenate(part, axis=1) for part in zip(*trials, strict=True))
        self.misfit_weight = np.maximum(spread.mean(axis=1, keepdims=True), 1e-3) / max(rmse.mean(), 1e-300)
        ratios = errors / np.maximum(np.hypot(spread, self.misfit_weight * rmse), 1e-300)
        self.widening = np.quantile(ratios, TWO_SIGMA_COVERAGE, axis=1, keepdims=True) / 2

    def reconstruct(self, values: Floats) -> Floats:
        solved = list(self._solve(self.draws, Pixels.of(values)))
        fits = np.array([part[0].T @ self.spectra[draw.rows] for draw, part in zip(self.draws, solved, strict=True)])
        if self.model.combine == "mean":
            return np.asarray(fits.mean(axis=0))
        return np.asarray(fits[np.argmin([part[2] for part in solved], axis=0), np.arange(len(values))])
