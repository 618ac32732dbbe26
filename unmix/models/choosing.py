"""Choosing from a whole library the spectra that a scene holds."""

import numpy as np

from unmix.data.library import spectral_angles
from unmix.models.clusters import Clusters, gains_of_adding
from unmix.models.misfit import LEAST_MISFIT, NEAR_NOISE, PROBE_PIXELS, brightness
from unmix.prepare.classes import are_mixtures
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.errors import InputError

SAMPLE_PIXELS, CLUSTERS = 20_000, 48
RARE_PIXELS, RARE_CLUSTERS = 128, 16
NOISIEST = 2.0  # the pixels that fit worst are also those with the most noise, in variance
MOST_CHOSEN, TRIED_AT_ONCE, MOST_ROUNDS = 60, 10, 5
NOT_ADDITIVE = 0.15  # the absorptions of a mixture are not quite the sum of its parts'
RIVAL = 1.5  # a spectrum stands out if every other is so many times as far
BY_CHANCE = 4.0  # what a needless spectrum may gain in any one cluster, in variances of its noise


class ChosenSpectra:
    """The spectra without which a scene would fit worse than its noise explains, by their positions."""

    def __init__(self, problem: Problem) -> None:
        if not len(values := problem.transformed(None).sample(SAMPLE_PIXELS)):
            raise InputError("There are no valid pixels to choose spectra for.")
        self.problem, self._clusters = problem, Clusters.of(values, CLUSTERS, problem.in_form)
        self._noise = 0.0 if problem.noise is None else overall_noise(problem.noise)
        self._candidates: Ints = np.arange(len(problem.spectra))
        if isinstance(problem.transform, Continuum):
            is_deep = _are_deep_enough(problem, values[:: 1 + len(values) // PROBE_PIXELS])
            # A mixed sample would take pixels from its own minerals, and split their maps.
            is_wanted = is_deep & ~np.array(are_mixtures(problem.library))
            self._candidates = np.flatnonzero(is_wanted if is_wanted.any() else is_deep)
        self._means = self._clusters.means
        self.common = self._search(self._means, self._clusters.sizes, [])

    def largest(self, count: int) -> Ints:
        """Those of the common spectra that give most of the scene's signal."""
        spectra = self.problem.spectra[self.common]
        signal = self._clusters.sizes @ fit_mixtures(spectra, self._clusters.means)[0] * brightness(spectra)
        return np.asarray(self.common[np.argsort(-signal, kind="stable")[:count]])

    def with_rare(self) -> Ints:
        """Also those that only the worst-fitted pixels of the whole scene call for."""
        problem, clusters = self.problem, self._clusters
        if clusters.sizes.max() == 1:
            return self.common
        worst = problem.farthest_from(problem.spectra[self.common], RARE_PIXELS)
        rare = Clusters.of(worst, RARE_CLUSTERS, problem.in_form)
        self._means = np.vstack([clusters.means, rare.means])
        return self._search(self._means, np.append(clusters.sizes, rare.sizes / NOISIEST), self.common.tolist())

    def stands_out(self, chosen: Ints, material: int) -> bool:
        """Whether the evidence singles a chosen material out, in the group of pixels that has most of it.

        Either it is most of that group, and among its closest spectra; or no other spectrum could take its place.
        """
        spectra, class_of = self.problem.spectra, self.problem.class_of
        is_own, (weights, residuals) = class_of[chosen] == material, fit_mixtures(spectra[chosen], self._means)
        signal = weights * brightness(spectra[chosen])
        shares = signal[:, is_own].sum(axis=1) / np.maximum(signal.sum(axis=1), 1e-300)
        group, others = self._means[[shares.argmax()]], spectra[chosen[~is_own]]
        angles = spectral_angles(group, spectra)[0]
        if shares.max() > 1 / 2 and angles[class_of == material].min() <= RIVAL * angles.min():
            return True
        gains = gains_of_adding(spectra, others, fit_mixtures(others, group)[1])[0]
        rivals = [row for row in np.argsort(-gains, kind="stable") if class_of[row] != material][:TRIED_AT_ONCE]
        errors = [brightness(fit_mixtures(np.vstack([others, spectra[row]]), group)[1])[0] for row in rivals]
        return bool(min(errors, default=np.inf) > RIVAL * brightness(residuals[shares.argmax()]))

    def _search(self, means: Floats, sizes: Array, start: list[int]) -> Ints:
        least = self._noise**2 / sizes
        if isinstance(self.problem.transform, Continuum):
            least += (NOT_ADDITIVE * brightness(means)) ** 2
        search = _Search(self.problem.spectra[self._candidates], means, least)
        return self._candidates[search.run(np.searchsorted(self._candidates, start).tolist())]

    @property
    def is_exact(self) -> bool:
        """Whether a few spectra fit even the averaged pixels down to their noise, as in a simulation."""
        spectra, clusters = self.problem.spectra[self.common], self._clusters
        left = brightness(fit_mixtures(spectra, clusters.means)[1]) * np.sqrt(clusters.sizes)
        noise = self._noise + LEAST_MISFIT * brightness(spectra).max() * np.sqrt(clusters.sizes)
        return bool(3 * len(spectra) <= spectra.shape[1] and np.median(left / noise) < NEAR_NOISE)


def _are_deep_enough(problem: Problem, values: Floats) -> Bools:
    """Mixing makes absorptions shallower. Spectra that are flatter than any pixel would only fit its artefacts."""
    plain = problem.transformed(None)
    theirs = brightness(problem.spectra) / np.maximum(brightness(plain.spectra), 1e-300)
    ours = brightness(problem.in_form(values)) / np.maximum(brightness(values), 1e-300)
    return np.asarray(theirs >= min(np.quantile(ours, 0.01), np.median(ours) / 2, np.median(theirs)))


class _Search:
    """Brightness is free, so that shade calls for no dark spectrum."""

    def __init__(self, spectra: Floats, means: Floats, least_variances: Floats) -> None:
        self.spectra, self.means = spectra, means
        self._whole, residuals = fit_mixtures(spectra, means)
        # What the whole library cannot fit is the measure. In a real scene that is far more than the sensor's noise.
        freedom = np.maximum(spectra.shape[1] - np.count_nonzero(self._whole, axis=1), 1)
        rounding = LEAST_MISFIT**2 * np.mean(means**2) + 1e-300
        self.variances = np.maximum((residuals**2).sum(axis=1) / freedom, np.maximum(least_variances, rounding))
        # Multiple-testing threshold, 2 ln N, over all spectra and clusters.
        self.least_gain = 2 * np.log(len(spectra) * len(means) + 1)
        self.most = min(MOST_CHOSEN, spectra.shape[1])

    def run(self, start: list[int]) -> list[int]:
        """Drop what is not needed and try what would help most, until nothing changes."""
        chosen = start or self._pruned(self._most_used())
        for _ in range(MOST_ROUNDS):
            before, chosen = chosen, self._pruned(sorted({*chosen, *self._most_helpful(chosen)}))
            if chosen == before:
                break
        return chosen

    def _most_used(self) -> list[int]:
        signal = self._whole * np.linalg.norm(self.spectra, axis=1)
        shares = signal / np.maximum(signal.sum(axis=1, keepdims=True), 1e-300)
        return sorted(np.argsort(-shares.max(axis=0), kind="stable")[: 2 * self.most // 3 + 1].tolist())

    def _most_helpful(self, chosen: list[int]) -> list[int]:
        spectra = self.spectra[chosen]
        gains = gains_of_adding(self.spectra, spectra, fit_mixtures(spectra, self.means)[1]) / self.variances[:, None]
        worth = np.maximum(gains - BY_CHANCE, 0).sum(axis=0)
        best = np.argsort(-worth, kind="stable")[:TRIED_AT_ONCE]
        return list(best[worth[best] > self.least_gain])

    def _pruned(self, candidates: list[int]) -> list[int]:
        """Drop the least missed spectrum in turn. A cost seldom falls, so only the lowest is worked out anew."""
        basis = np.linalg.qr(self.spectra[candidates].T)[0]
        points, kept = self.means @ basis, dict(zip(candidates, self.spectra[candidates] @ basis, strict=True))
        costs = dict.fromkeys(candidates, -np.inf)
        while len(kept) > 1:
            vertices, fresh = np.array(list(kept.values())), set[int]()
            fit = fit_mixtures(vertices, points)
            while len(fresh) < len(kept):
                weakest = min(costs, key=costs.__getitem__)
                if weakest in fresh and (costs[weakest] <= self.least_gain or len(kept) > self.most):
                    break
                stale = min(set(kept) - fresh, key=lambda spectrum: (costs[spectrum], spectrum))
                costs[stale] = self._cost_of_dropping(list(kept).index(stale), vertices, points, *fit)
                fresh.add(stale)
            weakest = min(costs, key=costs.__getitem__)
            if costs[weakest] > self.least_gain and len(kept) <= self.most:
                break
            del kept[weakest], costs[weakest]
        return [int(index) for index in kept]

    def _cost_of_dropping(self, index: int, vertices: Floats, points: Floats, weights: Floats, left: Floats) -> float:
        users = weights[:, index] > 0
        without = fit_mixtures(np.delete(vertices, index, axis=0), points[users])[1]
        losses = ((without**2).sum(axis=1) - (left[users] ** 2).sum(axis=1)) / self.variances[users]
        # The slight second part only orders the spectra that cost nothing.
        return float(np.maximum(losses - BY_CHANCE, 0).sum() + 1e-3 * losses.sum())
