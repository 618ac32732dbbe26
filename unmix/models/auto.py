"""The default of the command: a model that is chosen from the library and the scene."""

from dataclasses import dataclass, replace

from unmix.alignment.problem import Needs, Problem
from unmix.core.endmembers import Endmembers
from unmix.core.library import Library
from unmix.core.parameters import flag, seed_parameter, whole
from unmix.models.base import FittedModel, Model
from unmix.models.linear import FittedLeastSquares, Linear
from unmix.models.regression import MOST_CLASSES, Regression
from unmix.models.shaded import FittedShaded, has_shade
from unmix.models.water import Water, has_own_shade

FEW_SPECTRA = 12


@dataclass(frozen=True, kw_only=True)
class Auto(Model):
    """The model that suits the library and the scene. The result says which it is, and why.

    A library with many spectra in its classes gets `Regression`. Extracted endmembers, or a few given ones, get
    `Linear`, with shade as one more endmember if the scene has shade.

    Parameters
    ----------
    error_bars : bool
        Also give a standard deviation for each fraction.
    iterations : int
        Take only so many multiplicative steps from a uniform start, as the paper does. The result says how far from
        the optimum they end.
    seed : int
        For the draws of the error bars, and the mixtures of the regression.

    Examples
    --------
    >>> import numpy as np, unmix
    >>> spectra = np.array([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]])
    >>> result = unmix.solve([[0.75, 0.25], [0.3, 0.1]] @ spectra, spectra, model=unmix.Auto())
    >>> result.abundances[:, 0].round(3), result.shade.round(3)
    (array([0.75, 0.75]), array([0. , 0.6]))
    """

    error_bars: bool = flag()
    iterations: int | None = whole(None, least=0, most=10**8)
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        return Needs(uncertainty=True)

    def needs_for(self, library: Library) -> Needs:
        """A few spectra are each a material, even if some column of their table happens to group them."""
        is_many = len(library) > FEW_SPECTRA and not isinstance(library, Endmembers)
        return replace(self.needs, whole_library=is_many and self.iterations is None)

    def fit(self, problem: Problem) -> FittedModel:
        (count, bands), classes = problem.spectra.shape, len(problem.materials)
        is_many = count > min(FEW_SPECTRA, bands) and not isinstance(problem.library, Endmembers)
        if self.iterations is not None:
            return self._linear(problem).chosen("linear", "a number of iterations was given")
        if is_many and classes < count and classes <= MOST_CLASSES:
            reason = f"the library's {count:,} spectra show how its {classes} classes vary"
            return Regression(seed=self.seed).fit(problem).chosen("regression", reason)

        linear = self._linear(problem)
        if has_own_shade(problem.materials):
            return linear.chosen("linear", "the library has its own spectrum for shade")
        water = Water.like_shade(problem)
        if water and not problem.has_neighbours:
            return linear.chosen("linear", f"without neighbours, shade cannot be told from '{water.name}'")
        if not water and not has_shade(problem):
            return linear.chosen("linear", "the scene shows no shade")
        error_bars = self.error_bars or problem.stated_noise is not None
        reason = f"shade would pass for '{water.name}'" if water else "the brightness of like mixtures varies"
        return FittedShaded(problem, water, error_bars, self.seed).chosen("linear with shade", reason)

    def _linear(self, problem: Problem) -> FittedModel:
        model = Linear(error_bars=self.error_bars, iterations=self.iterations, seed=self.seed)
        return FittedLeastSquares(problem, model, sum_to_one=True, iterations=self.iterations, allow_for_misfit=True)
