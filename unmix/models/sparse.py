"""Unmixing with the few spectra of a large library that a scene holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmix.data.library import spectral_angles
from unmix.models.base import FittedModel, Model
from unmix.models.choosing import SAMPLE_PIXELS, ChosenSpectra
from unmix.models.linear import Scaled
from unmix.models.shade.shaded import fit_with_any_shade
from unmix.models.transformed import needs_under, under
from unmix.prepare.problem import Needs, Problem
from unmix.utils.arrays import Ints
from unmix.utils.parameters import error_bars_parameter, seed_parameter, transform_parameter

RUNNERS_UP = 3
UNIDENTIFIED = "unidentified"
PIXELS_AT_ONCE = 2000


@dataclass(frozen=True, kw_only=True)
class Sparse(Model):
    """The few spectra of a large library that the scene holds, and then their exact fractions.

    It averages like pixels, solves those against the whole library, and drops each spectrum without which they fit
    as well as their noise allows. A second look at the pixels that fit worst keeps rare materials. Only the chosen
    materials get bands, the largest first. Samples of one mineral form one material, unless the library has classes.
    A material that the evidence does not single out is called unidentified, and its candidates are listed.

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
        few, materials = problem.take(chosen), dict.fromkeys(problem.class_of[chosen])
        doubted = [] if choice.is_exact else [index for index in materials if not choice.stands_out(chosen, index)]
        numbered = {problem.materials[index]: f"{UNIDENTIFIED} {number}" for number, index in enumerate(doubted, 1)}
        fitted = self._fit_few(few.with_classes([numbered.get(name, name) for name in few.library.column("class")]))
        fitted.choice = None
        fitted.notes += (f"Chose {len(chosen)} of {len(problem.spectra):,} spectra, which endmembers.csv holds.",)
        closest = _runners_up(choice.problem, chosen, doubted)
        fitted.details["runners_up"] = {numbered.get(name, name): listed for name, listed in closest}
        fitted.details["unchosen"] = [name for name in problem.materials if name not in few.materials]
        fitted.details[UNIDENTIFIED] = list(numbered.values())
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


def _runners_up(problem: Problem, chosen: Ints, doubted: list[int]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each chosen material, the unchosen ones that are most like it, after itself if it gets no name."""
    class_of, angles = problem.class_of, spectral_angles(problem.spectra[chosen], problem.spectra)
    is_unchosen = ~np.isin(class_of, class_of[chosen])
    for index in dict.fromkeys(class_of[chosen]):
        least = angles[class_of[chosen] == index].min(axis=0)
        closest = {problem.materials[index]: 0.0} if index in doubted else {}
        for row in filter(is_unchosen.__getitem__, np.argsort(least, kind="stable")):
            closest.setdefault(problem.materials[class_of[row]], round(float(least[row]), 3))
            if len(closest) == RUNNERS_UP:
                break
        yield problem.materials[index], [{"name": name, "angle_degrees": angle} for name, angle in closest.items()]
