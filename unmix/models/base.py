"""What every model is: parameters that are fitted once, and then applied to tiles from any thread or machine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unmix.data.library import Library
from unmix.data.outputs import Output
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Transform
from unmix.utils.arrays import Array, Floats
from unmix.utils.parameters import Parameters

Layers = dict[str, Array]
"""A fitted model's outputs by name, each as (bands, pixels)."""

# Layers that are no outputs, but that a model may give to the steps that follow it.
WEIGHTS = "weights of the spectra"
LIGHT = "light"  # the sum of the weights of all spectra but those of water
WATER = "water"  # the sum of those
DECLARED = (
    *("outputs", "halo", "library", "spectra", "materials", "class_of", "transform"),
    *("notes", "choice", "details", "advice", "may_leave_unmodelled", "is_estimate", "tile_pixels"),
)
WORKING_VALUES = 130_000  # per array of intermediate results, so that it stays in the processor's cache
MOST_TILE_PIXELS = 32_000  # for a model that only projects: between short kernels, threads wait for each other


def tile_pixels_for(spectra: int, most: int = 8000) -> int:
    # Never a power of two, at which the rows of an array would contend for the same lines of the cache.
    return int(np.clip(WORKING_VALUES // spectra, 1000, most)) // 1000 * 1000 + 8


@dataclass(frozen=True, kw_only=True)
class Model(Parameters, ABC):
    """A mixing model. Its constructor is its whole configuration, and an instance can be given as ``model``.

    To write one, subclass this and `FittedModel`; docs/python.md has an example.
    """

    @property
    def needs(self) -> Needs:
        """What it needs of the library and the scene."""
        return Needs()

    def needs_for(self, library: Library) -> Needs:
        """Tell what it needs of one library, before its classes are settled.

        Parameters
        ----------
        library : Library
            The spectra that the user selected.

        Returns
        -------
        Needs
            By default, `needs`.
        """
        return self.needs

    @abstractmethod
    def fit(self, problem: Problem) -> "FittedModel":
        """Do the work that all pixels share.

        Parameters
        ----------
        problem : Problem
            The library and a sample of the scene.

        Returns
        -------
        FittedModel
            What is applied to every tile.
        """

    def set_aside(self, library: Library) -> tuple[Library, Library | None]:
        """Take spectra that are no materials, such as shade, out of a library before its classes are settled.

        Parameters
        ----------
        library : Library
            As the user gave it.

        Returns
        -------
        materials : Library
            The rest.
        aside : Library or None
            Spectra in the library's unit, which come back as `Problem.aside`. By default there are none.
        """
        return library, None

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...] | None:
        """Tell the outputs without a look at the pixels, so that `unmix.xr.solve` need read nothing when called.

        Parameters
        ----------
        materials : tuple of str
            The library's classes.

        Returns
        -------
        tuple of Output or None
            None, the default, if they depend on the scene, or if the fitted model has a halo that `needs` omits.
        """
        return None


class FittedModel(ABC):
    """A model that is ready for tiles. It must pickle, and be safe to use from many threads.

    It can be saved if its attributes are numbers, text, arrays, lists, tuples, dicts, `Model` or `FittedModel`.

    Parameters
    ----------
    problem : Problem
        What it is fitted to. Keep only the arrays that are needed, since it may be sent to other machines.
    outputs : sequence of Output
        What `apply` gives. `Output.fractions` and `Output.rmse` must be among them.
    halo : int, default 0
        How many pixels it looks to each side. Every tile then comes with so wide a margin.

    Attributes
    ----------
    library : Library
        The problem's. It is what the results hold as their endmembers.
    spectra : ndarray
        Its (n, bands) spectra.
    materials : tuple of str
        Its classes.
    class_of : ndarray
        Each spectrum's position in ``materials``.
    notes : tuple of str
        Sentences for the summary and the report.
    choice : tuple of str or None
        For a model that chooses among others, the name of the one that it took and the reason.
    details : dict
        What else it has found, for the key ``model`` of ``run.json``.
    advice : str
        What else than a missing material could explain a poor fit, as the end of a sentence.
    may_leave_unmodelled : bool
        Whether a valid pixel can get NaN, because nothing fits it.
    is_estimate : bool
        Whether its fractions err by points in any case. Its GeoTIFFs are then rounded, which makes them smaller.
    tile_pixels : int
        How many pixels `apply` should get at a time.
    """

    notes: tuple[str, ...] = ()
    choice: tuple[str, str] | None = None
    advice: str = ""
    may_leave_unmodelled: bool = False
    is_estimate: bool = False
    transform: Transform | None = None
    gives_error_bars: bool = False

    def __init__(self, problem: Problem, outputs: Sequence[Output], halo: int = 0) -> None:
        self.outputs, self.halo, self.library = tuple(outputs), halo, problem.library
        self.details: dict[str, Any] = {}
        self.spectra, self.materials, self.class_of = problem.spectra, problem.materials, problem.class_of
        self.tile_pixels = tile_pixels_for(len(self.spectra))

    @abstractmethod
    def apply(self, pixels: Pixels) -> Layers:
        """Unmix a tile.

        A pixel's result may depend only on the pixels within the halo. Then it is the same for any tiles.

        Parameters
        ----------
        pixels : Pixels
            The tile, with its halo.

        Returns
        -------
        dict of str to ndarray
            Each output as (bands, pixels), or as (pixels,) if it has no bands, for the whole tile.
        """

    def chosen(self, name: str, reason: str) -> Self:
        """Record that this model was chosen among others.

        Parameters
        ----------
        name : str
            What the summary calls it.
        reason : str
            The end of a sentence, after "because".

        Returns
        -------
        FittedModel
            Itself.
        """
        self.choice = (name, reason)
        return self

    def with_error_bars(self) -> Self:
        """Switch on any error bars that the model can give, but that are not among its outputs.

        Returns
        -------
        FittedModel
            A copy, whose ``gives_error_bars`` is set. The verdict takes its expected error from them.
        """
        changed = copy(self)
        changed.gives_error_bars = True
        return changed

    def apply_alone(self, values: Floats) -> Layers:
        """Unmix spectra as if none had a neighbour.

        Parameters
        ----------
        values : ndarray
            (pixels, bands) values.

        Returns
        -------
        dict of str to ndarray
            Each output as (bands, pixels).
        """
        step = self.halo + 1
        spaced = np.full((len(values) * step, values.shape[1]), np.nan)
        spaced[::step] = values
        return {name: np.atleast_2d(layer)[:, ::step] for name, layer in self.apply(Pixels.of(spaced)).items()}

    def reconstruct(self, values: Floats) -> Floats:
        """Model some spectra, for the report's examples. By default, each class is the mean of its spectra.

        Parameters
        ----------
        values : ndarray
            (pixels, bands) values.

        Returns
        -------
        ndarray
            Their modelled spectra.
        """
        means = [self.spectra[self.class_of == index].mean(axis=0) for index in range(len(self.materials))]
        return np.asarray(self.apply_alone(values)["abundances"][: len(means)].T @ means)

    def rmse(self, squared_errors: Floats) -> Floats:
        """Turn sums of squares over the bands into the output ``rmse``.

        Parameters
        ----------
        squared_errors : ndarray
            One for each pixel.

        Returns
        -------
        ndarray
            (1, pixels) root mean squares.
        """
        return np.asarray(np.sqrt(squared_errors[None] / self.spectra.shape[1]))


class Step(FittedModel):
    """A fitted model that follows another, or prepares the pixels for it. It declares the same, until it says more."""

    def __init__(self, inner: FittedModel) -> None:
        vars(self).update({name: getattr(inner, name) for name in DECLARED})
        self.inner, self.details = inner, dict(inner.details)

    def with_error_bars(self) -> Self:
        changed = copy(self)
        changed.inner = self.inner.with_error_bars()
        return changed

    def reconstruct(self, values: Floats) -> Floats:
        return self.inner.reconstruct(values)
