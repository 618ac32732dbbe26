"""Monte-Carlo unmixing against bundles of spectra, with error bars calibrated on the library itself."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.library import Library
from unmix.models.base import Context, Layers, Model
from unmix.models.least_squares import LeastSquares
from unmix.models.linear import shares
from unmix.screening.pixels import Pixels

FOLDS, MIXTURES_PER_FOLD = 4, 400
TWO_SIGMA_COVERAGE = 0.954


@dataclass(frozen=True, eq=False)
class Draw:
    rows: Ints
    solver: LeastSquares
    classes: Floats
    jitter: Floats
    """A standard normal value for each band, which scales a pixel's stated uncertainty."""


class Bundles(Model):
    """Solves every pixel against the same random draws of spectra, taken evenly from the classes."""

    def __init__(self, library: Library, context: Context) -> None:
        super().__init__(library, context)
        self.block_pixels = 2008
        random = np.random.default_rng(self.settings.seed)
        self.draws = self._draw(np.arange(len(library)), random)
        self._calibrate(context, random)

    def _draw(self, available: Ints, random: np.random.Generator) -> list[Draw]:
        """Deal from a deck for each class, so that all spectra are used about equally often."""
        decks = [random.permutation(available[self.class_of[available] == i]) for i in range(len(self.names))]
        sizes, dealt, draws = np.array([len(deck) for deck in decks]), np.zeros(len(decks), int), []
        for _ in range(self.settings.draws):
            # The classes take turns, until a small one runs out.
            turns = np.concatenate([np.arange(size) + random.random() for size in sizes])
            takers = np.repeat(np.arange(len(decks)), sizes)[np.argsort(turns)]
            hands = np.bincount(takers[: max(self.settings.draw_size, len(decks))])
            for index in np.flatnonzero(dealt + hands > sizes):
                deck, used = decks[index], dealt[index]
                decks[index], dealt[index] = np.concatenate([deck[used:], random.permutation(deck[:used])]), 0
            rows = np.sort(np.concatenate([d[at : at + n] for d, at, n in zip(decks, dealt, hands, strict=True)]))
            dealt += hands
            solver = LeastSquares(self.spectra[rows], sum_to_one=False, sparse=True)
            draws.append(Draw(rows, solver, self.class_matrix(rows), random.standard_normal(self.spectra.shape[1:])))
        return draws

    @property
    def layers(self) -> dict[str, tuple[str, ...]]:
        return {"abundances": self.names, "rmse": ("rmse",), "uncertainty": self.names}

    def apply(self, pixels: Pixels, noise: Pixels | None = None) -> Layers:
        fractions, spread, rmse = self._combine(self.draws, pixels, noise)
        deviation = self.widening * np.hypot(spread, self.misfit_weight * rmse)
        return {"abundances": fractions, "rmse": rmse, "uncertainty": np.minimum(deviation, 0.5)}

    def _solve(
        self, draws: list[Draw], pixels: Pixels, noise: Pixels | None
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw: the weights of its spectra, the class fractions and the squared errors."""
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

    def _combine(self, draws: list[Draw], pixels: Pixels, noise: Pixels | None) -> tuple[Floats, Floats, Floats]:
        """The fractions of the mean or best draw, their spread over the draws, and the RMSE likewise."""
        total, squares, best = np.zeros((3, len(self.names), pixels.count))
        mean_rmse, least_rmse = np.zeros((1, pixels.count)), np.full((1, pixels.count), np.inf)
        for _, fractions, squared_errors in self._solve(draws, pixels, noise):
            rmse = self.rmse(squared_errors)
            total += fractions
            squares += fractions**2
            mean_rmse += rmse / len(draws)
            np.copyto(best, fractions, where=rmse < least_rmse)
            least_rmse = np.minimum(least_rmse, rmse)
        mean = total / len(draws)
        spread = np.sqrt(np.maximum(squares / len(draws) - mean**2, 0))
        return (best, spread, least_rmse) if self.settings.combine == "best" else (mean, spread, mean_rmse)

    def _calibrate(self, context: Context, random: np.random.Generator) -> None:
        """Widen the error bars until they cover the truth on mixtures of spectra held out of the draws.

        The spread over draws misses the error that all draws share: the pixel's own spectra are not in the
        library. So the bar also grows with the misfit, and its size is set by cross-validation.
        """
        classes, bands = len(self.names), self.spectra.shape[1]
        noise = np.full(bands, 1e-3 * np.abs(self.spectra).mean())
        if len(context.survey.sample) >= 2 * bands:
            noise = np.maximum(noise, context.survey.noise)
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
            truth = areas * self.class_matrix().sum(axis=0)[chosen]
            fractions, spread, rmse = self._combine(self._draw(np.concatenate(kept), random), Pixels.of(mixtures), None)
            trials.append((np.abs(fractions - truth / np.maximum(truth.sum(axis=0), 1e-300)), spread, rmse))
        errors, spread, rmse = (np.concatenate(part, axis=1) for part in zip(*trials, strict=True))
        self.misfit_weight = np.maximum(spread.mean(axis=1, keepdims=True), 1e-3) / max(rmse.mean(), 1e-300)
        ratios = errors / np.maximum(np.hypot(spread, self.misfit_weight * rmse), 1e-300)
        self.widening = np.quantile(ratios, TWO_SIGMA_COVERAGE, axis=1, keepdims=True) / 2

    def reconstruct(self, values: Floats) -> Floats:
        solved = list(self._solve(self.draws, Pixels.of(values), None))
        fits = np.array([part[0].T @ self.spectra[draw.rows] for draw, part in zip(self.draws, solved, strict=True)])
        if self.settings.combine == "mean":
            return np.asarray(fits.mean(axis=0))
        return np.asarray(fits[np.argmin([part[2] for part in solved], axis=0), np.arange(len(values))])
