"""Unmix as a scikit-learn transformer. This needs the ``sklearn`` extra."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unmix.data.cube import cube_from_array
from unmix.data.outputs import fraction_names
from unmix.pipeline.in_memory import solve_all
from unmix.pipeline.job import Job
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.read_request import read_request
from unmix.utils.arrays import Array, Floats
from unmix.utils.errors import InputError, needs_extra
from unmix.utils.parameters import is_whole
from unmix.utils.workers import Workers, serial_blas

with needs_extra("sklearn", "unmix.sklearn"):
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data

__all__ = ["Unmixer"]


class Unmixer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn spectra into the fractions of their materials.

    ``fit`` screens the bands, finds the endmembers unless they are given, and fits the model. ``transform`` applies
    exactly that to any spectra. A row that holds fill or NaN gives NaN.

    Parameters
    ----------
    endmembers : int, "auto", Library, path, array or Fitted, default "auto"
        How many materials to find, their spectra, or a fitted model. With "auto" they are counted.
    model : str or Model, default "auto"
        The mixing model. Its parameters go into an instance, such as ``unmix.Mesma(levels=(2, 3))``.
    extractor : str or Extractor, default "refined"
        How endmembers are found.
    random_state : int, RandomState or None, default 0
        The seed of random starts and draws.
    n_jobs : int, optional
        How many threads work at once. By default, or with -1, one for each core.

    Attributes
    ----------
    components_ : ndarray
        (materials, bands) spectra in the data's unit, with NaN in bands that were left out. A class of several
        spectra has their mean, and a share that is no material, such as shade, has zeros.
    endmembers_ : Library
        The spectra as they are used.
    n_components_ : int
        How many fractions each row gets.
    n_features_in_ : int
        The number of bands.

    Examples
    --------
    >>> pixels = np.linspace([0, 1], [1, 0], 5) @ [[0.1, 0.5, 0.2], [0.3, 0.4, 0.4]]
    >>> Unmixer(endmembers=2).fit_transform(pixels)[:, 0].round(3)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """

    def __init__(
        self,
        endmembers: Any = "auto",
        *,
        model: Any = "auto",
        extractor: Any = "refined",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.endmembers = endmembers
        self.model = model
        self.extractor = extractor
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the endmembers, and fit the model.

        Parameters
        ----------
        X : array_like
            (spectra, bands) values.
        y : None
            Ignored.

        Returns
        -------
        Unmixer
            Itself.
        """
        pixels = validate_data(self, X, ensure_all_finite="allow-nan")
        if is_whole(self.endmembers):  # Too little data is then refused in scikit-learn's words.
            count = self.endmembers
            check_array(pixels, ensure_all_finite=False, ensure_min_samples=count, ensure_min_features=count - 1)
        request, settings = read_request(self.endmembers, self._settings())
        with request.open_scene(pixels, settings, settings.workers()) as scene:
            job = request.plan(scene, settings).job

        self._job = replace(job, cube=cube_from_array(pixels[:0].copy()))  # The job must keep none of the data.
        self._names = fraction_names(job.outputs)
        self.endmembers_ = job.library
        self.n_components_ = len(self._names)
        self.components_ = np.array([_component(job, name) for name in self._names])
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Estimate the fractions.

        Parameters
        ----------
        X : array_like
            (spectra, bands) values.

        Returns
        -------
        ndarray
            (spectra, materials) fractions.
        """
        check_is_fitted(self)
        pixels = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        job = replace(self._job, cube=cube_from_array(pixels))
        with serial_blas():
            maps, _ = solve_all(job, Workers(self._threads()))
        return np.asarray(maps["abundances"][0])  # A list of spectra is a cube of one row.

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Mix the components.

        Parameters
        ----------
        X : array_like
            (spectra, materials) fractions.

        Returns
        -------
        ndarray
            (spectra, bands) mixtures, at the components' own brightness.
        """
        check_is_fitted(self)
        fractions = check_array(X, ensure_all_finite="allow-nan")
        if fractions.shape[1] != self.n_components_:
            raise InputError(f"There are {fractions.shape[1]} fractions for {self.n_components_} materials.")
        return np.asarray(fractions @ self.components_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the fractions.

        Parameters
        ----------
        input_features : array_like, optional
            The names of the bands, which are only checked.

        Returns
        -------
        ndarray
            The materials' names.
        """
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(self._names, object)

    def _threads(self) -> int | None:
        """Return the number of threads, or None for one on each core."""
        if self.n_jobs == -1:
            return None
        return self.n_jobs

    def _settings(self) -> Settings:
        """Turn the parameters into the settings of a run."""
        seed = self.random_state
        if not is_whole(seed):
            seed = int(check_random_state(seed).randint(2**31))
        keywords = {"model": self.model, "extractor": self.extractor, "seed": seed or None}
        return Settings.of("run", keywords | {"threads": self._threads()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _component(job: Job, name: str) -> Floats:
    """Return the mean spectrum of a material, or zeros for a share that is no material."""
    is_of_material = np.array(job.library.column("class")) == name
    if not is_of_material.any():
        return np.where(job.screen.used, 0.0, np.nan)
    return np.asarray(job.library.spectra[is_of_material].mean(axis=0))
