"""Unmixing with the few spectra of a large library that a scene holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmix.core.arrays import Ints
from unmix.core.parameters import error_bars_parameter, seed_parameter, transform_parameter
from unmix.data.library import spectral_angles
from unmix.models.base import FittedModel, Model
from unmix.models.choosing import SAMPLE_PIXELS, ChosenSpectra
from unmix.models.linear import Scaled
from unmix.models.shaded import fit_with_any_shade
from unmix.models.transformed import needs_under, under
from unmix.prepare.problem import Needs, Problem

RUNNERS_UP = 3
PIXELS_AT_ONCE = 2000


@dataclass(frozen=True, kw_only=True)
class Sparse(Model):
    """The few spectra of a large library that the scene holds, and then their exact fractions.

    It averages like pixels, solves those against the whole library, and drops each spectrum without which they fit
    as well as their noise allows. A second look at the pixels that fit worst keeps rare materials. Only the chosen
    materials get bands, the largest first. Samples of one mineral form one material, unless the library has classes.

    Examples
    --------
    >>> import numpy as np, unmix
    >>> random = np.random.default_rng(0)
    >>> library = unmix.Library.of(random.uniform(0.1, 0.6, (200, 50)))
    >>> pixels = random.dirichlet([3, 1], 500) @ library.spectra[[70, 4]] + random.normal(0, 0.002, (500, 50))
    >>> unmix.solve(pixels, library, model=unmix.Sparse()).names
    ('endmember 71', 'endmember 5')
    """

    error_bars: bool = error_bars_parameter()
    transform: str | None = transform_parameter()
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        return needs_under(self.transform, Needs(whole_library=True, uncertainty=True, chooses=True))

    def fit(self, problem: Problem) -> FittedModel:
        return self.fit_choice(problem, ChosenSpectra(under(self.transform, problem)))

    def fit_choice(self, problem: Problem, choice: ChosenSpectra) -> FittedModel:
        chosen = self._largest_first(problem, choice.with_rare())
        fitted, count = self._fit_few(problem.take(chosen)), len(problem.spectra)
        fitted.choice = None
        fitted.notes += (f"Chose {len(chosen)} of {count:,} spectra, which endmembers.csv holds.",)
        if not choice.is_exact:
            fitted.notes += ("A material may stand in for a close runner-up, and a small one may only fit artefacts.",)
        fitted.details["runners_up"] = dict(_runners_up(choice.problem, chosen))
        fitted.details["unchosen"] = [name for name in problem.materials if name not in fitted.details["runners_up"]]
        return fitted

    def _fit_few(self, problem: Problem) -> FittedModel:
        if self.transform:
            return Scaled(error_bars=self.error_bars, transform=self.transform, seed=self.seed).fit(problem)
        return fit_with_any_shade(problem, self.error_bars, self.seed)

    def _largest_first(self, problem: Problem, chosen: Ints) -> Ints:
        few, values = problem.take(chosen), problem.sample(SAMPLE_PIXELS)
        trial = replace(self, error_bars=False)._fit_few(few)
        parts = (values[start : start + PIXELS_AT_ONCE] for start in range(0, len(values), PIXELS_AT_ONCE))
        totals = np.sum([trial.apply_alone(part)["abundances"].sum(axis=1) for part in parts], axis=0)
        return np.asarray(chosen[np.lexsort((few.class_of, -totals[few.class_of]))])


def _runners_up(problem: Problem, chosen: Ints) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each chosen material, the unchosen ones that are most like it."""
    class_of, angles = problem.class_of, spectral_angles(problem.spectra[chosen], problem.spectra)
    is_unchosen = ~np.isin(class_of, class_of[chosen])
    for index in dict.fromkeys(class_of[chosen]):
        least = angles[class_of[chosen] == index].min(axis=0)
        closest: dict[str, float] = {}
        for row in filter(is_unchosen.__getitem__, np.argsort(least, kind="stable")):
            closest.setdefault(problem.materials[class_of[row]], round(float(least[row]), 3))
            if len(closest) == RUNNERS_UP:
                break
        yield problem.materials[index], [{"name": name, "angle_degrees": angle} for name, angle in closest.items()]
