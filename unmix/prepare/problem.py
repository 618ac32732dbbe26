"""Define what a model needs (`Needs`), and what it is given to fit (`Problem`)."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.kernels.products import squared_lengths
from unmix.prepare.extremes import Extremes
from unmix.prepare.fitting_data import FittingData
from unmix.prepare.noise import overall_noise
from unmix.prepare.pixel_sample import read_pixels
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.transforms import Transform
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers

UNCERTAINTY_SAMPLE_PIXELS = 64
UNCERTAINTY_NODATA = -9999.0  # if the cube of uncertainties declares no ignore value
TRANSFORMED_TILE_PIXELS = 4008  # a small tile, because a transform holds all bands in memory as floats
FEWEST_PIXELS_TO_SHOW_NOISE = 20


@dataclass(frozen=True)
class Needs:
    """What a model needs of the library and the scene.

    Parameters
    ----------
    whole_library : bool, default False
        The model takes many spectra for each material. Classes are then looked for in any column, and repeated
        spectra are kept.
    true_brightness : bool, default True
        The library must be about as bright as the scene. Otherwise the library may be normalised.
    reflectance : bool, default False
        The model has constants in reflectance, so data whose unit is not known is refused.
    uncertainty : bool, default False
        The model can use a stated standard deviation for each value. Otherwise the keyword ``uncertainty`` is refused.
    halo : int, default 0
        The widest halo, in pixels, that the fitted model may have. This matters only to a model that declares its
        outputs in advance.
    chooses : bool, default False
        The model takes only some of the spectra. A spectrum that lacks bands is then left out, and the bands are
        kept. Samples of one mineral form a class.
    background : bool, default False
        The model allows for a smooth background in the pixels, so an offset is no sign of a wrong unit.
    sample : bool, default True
        The model looks at the scene's sample or its noise. Otherwise it may get only a few hundred pixels, which is
        faster.
    """

    whole_library: bool = False
    true_brightness: bool = True
    reflectance: bool = False
    uncertainty: bool = False
    halo: int = 0
    chooses: bool = False
    background: bool = False
    sample: bool = True


class Problem:
    """What a model is fitted to: a library and a sample of a scene, on the same bands and in the same unit.

    That unit, the model's unit, is reflectance from 0 to 1 wherever the scene's unit is known. The arrays have only
    the bands that are used.

    Attributes
    ----------
    spectra : ndarray
        (n, bands) spectra of the library.
    materials : tuple of str
        The names of the library's classes.
    class_of : ndarray
        For each spectrum, the position of its class in ``materials``.
    aside : ndarray or None
        The spectra that `Model.set_aside` gave.
    wavelengths : ndarray or None
        The bands' centres in nm.
    library : Library
        The names, rows and columns of the spectra. Its values are on all the cube's bands, in the cube's unit.
    has_neighbours : bool
        Whether the pixels lie side by side, so that a model can have a halo.
    needs : Needs
        What the model asked for.
    """

    # Only the package itself uses these attributes.
    reflectance: float | None
    """What a reflectance of 1 is in the cube's unit, if that is known."""
    unit: float
    """What values in the cube's unit are divided by, to be in the model's unit."""
    screen: ScreeningRules
    """The rules that turn the cube's stored values into the model's bands and unit."""
    transform: Transform | None
    """The form in which ``spectra`` and samples are given, such as with the continuum removed."""
    is_judged: bool
    """Whether the run gets a verdict. Plain arrays that are taken as given get none."""

    def __init__(
        self,
        library: Library,
        set_aside: Library | None,
        scene: FittingData,
        survey: ScreenedSample,
        reflectance: float | None,
        needs: Needs,
        unit: float | None = None,
    ) -> None:
        """Pair libraries that are on the cube's bands and in the cube's unit with a scene.

        ``survey`` is the scene's survey after the library has settled the bands and the unit. ``unit`` is for a model
        that is fitted already, and so has its own. By default it is ``reflectance``, or 1 if that is not known.
        """
        if unit is None:
            unit = 1.0 if reflectance is None else reflectance
        self.reflectance = reflectance
        self.unit = unit
        self.needs = needs
        self.screen = replace(survey.screen, encoding=survey.screen.encoding.divided(unit))
        self.transform = None
        self.wavelengths = library.bands.wavelengths_of(self.screen.used)
        self.has_neighbours = scene.cube.has_neighbours
        self.is_judged = not scene.as_given
        self._scene = scene
        self._survey = survey

        self._set_library(library)
        self.aside = None if set_aside is None else self._model_spectra(set_aside)

    def _set_library(self, library: Library) -> None:
        """Set the library, and the attributes that follow from it."""
        classes = library.column("class")
        self.library = library
        self.materials = tuple(dict.fromkeys(classes))
        self.spectra = self.apply_transform(self._model_spectra(library))
        positions = {name: position for position, name in enumerate(self.materials)}
        self.class_of: Ints = np.array([positions[name] for name in classes])

    def _model_spectra(self, library: Library) -> Floats:
        """Return a library's (n, bands) spectra in the model's bands and unit, without any transform."""
        return library.spectra[:, self.screen.used] / self.unit

    # The same problem with one part changed

    def take(self, indices: Iterable[int]) -> Self:
        """Keep some of the spectra. A model that is fitted to the result has bands only for their classes.

        Parameters
        ----------
        indices : iterable of int
            Their positions in ``spectra``, in the order that is wanted.

        Returns
        -------
        Problem
            The same scene with those spectra.
        """
        changed = copy(self)
        changed._set_library(self.library.take(indices))
        return changed

    def with_classes(self, classes: Iterable[str]) -> Self:
        """Give each spectrum another class.

        Parameters
        ----------
        classes : iterable of str
            The class of each spectrum.

        Returns
        -------
        Problem
            The same spectra and scene, with those classes as ``materials``.
        """
        changed = copy(self)
        changed._set_library(replace(self.library, attributes={"class": tuple(classes)}))
        return changed

    def within(self, window: FittingData) -> Self:
        """Narrow the problem to a window of its scene.

        Parameters
        ----------
        window : PreparedScene
            That part of the scene.

        Returns
        -------
        Problem
            The same spectra, with a sample of that part.
        """
        changed = copy(self)
        changed._scene = window
        changed._survey = replace(self._survey, sample=window.survey.sample)
        changed.screen = replace(self.screen, places=window.survey.screen.places)
        return changed

    def transformed(self, transform: Transform | None) -> Self:
        """Return the same problem with its spectra and samples under another transform, or under none."""
        changed = copy(self)
        changed.transform = transform
        changed._set_library(self.library)
        return changed

    # Pixels

    def sample(self, most: int) -> Floats:
        """Get valid pixels from all over the scene. They are the same for any format, seed or block size.

        Parameters
        ----------
        most : int
            How many pixels at most. There are never more than some 20,000.

        Returns
        -------
        ndarray
            (pixels, bands) values.
        """
        return self.apply_transform(self._survey.pixels(most) / self.unit)

    def places(self, most: int) -> Ints:
        """Return the row and column of each pixel of `sample`, as (pixels, 2)."""
        index = self._survey.sample.thinned(most).index
        return np.column_stack(np.divmod(index, self._scene.cube.shape[1]))

    def farthest_from(self, spectra: Floats, count: int) -> Floats:
        """Find the ``count`` pixels of the whole scene that lie farthest from the span of some (n, bands) spectra.

        Distances are measured under the transform, but the (pixels, bands) result is not transformed.
        """
        basis = np.linalg.qr(spectra.T).Q.T
        score = partial(_squared_distances, self.transform, basis)
        search = Extremes(score, counts=[count], screen=self.screen)
        if self.transform is not None:
            search = replace(search, tile_pixels=TRANSFORMED_TILE_PIXELS)
        farthest = self._scene.find_extremes(search, stage="Finding rare materials")
        return self.screen.physical(farthest.stored)

    def apply_transform(self, values: Floats) -> Floats:
        """Return (pixels, bands) values under the problem's transform, if it has one."""
        if self.transform is None:
            return values
        return self.transform(values)

    def in_own_unit(self, spectra: Floats) -> Floats:
        """Bring pixels to the model's unit and bands.

        Parameters
        ----------
        spectra : ndarray
            (pixels, all the cube's bands) physical values, as the scene was read before it was compared with the
            library.

        Returns
        -------
        ndarray
            (pixels, bands) values.
        """
        as_read = self._scene.survey.screen.encoding
        for_model = self.screen.encoding
        stored = (spectra - as_read.offset) / as_read.gain
        values = stored * for_model.gain + for_model.offset
        return np.asarray(values[:, self.screen.used])

    # The library's classes

    def require_classes(self, most: int, model: str) -> None:
        """Refuse a library with more classes than a model can take.

        Parameters
        ----------
        most : int
            The largest number of classes that is allowed.
        model : str
            The model's name, for the message.
        """
        if len(self.materials) > most:
            raise InputError(
                f"The library's {len(self.spectra):,} spectra form {len(self.materials):,} classes, and the "
                f"limit for {model} is {most}. Group the spectra with `class_column`, or pick some with `select`."
            )

    @property
    def deviations(self) -> Floats | None:
        """For extracted endmembers, (n, draws, bands) ways in which each material may differ from its spectrum."""
        if not isinstance(self.library, Endmembers):
            return None
        deviations = np.nan_to_num(self.library.deviations[..., self.screen.used]) / self.unit
        if self.transform is not None:
            # A transform need not be linear, so it is applied to whole spectra and not to their differences.
            variants = deviations + self._model_spectra(self.library)[:, None]
            deviations = np.array([self.transform(draws) for draws in variants]) - self.spectra[:, None]
        return np.asarray(deviations)

    # Noise

    @cached_property
    def noise(self) -> Floats | None:
        """The standard deviation of each band's noise, or None if the scene has too few pixels to show it."""
        band_count = self.spectra.shape[1]
        if len(self._survey.sample) < 2 * band_count:
            return None
        return self._survey.noise / self.unit

    @cached_property
    def scene_noise(self) -> float:
        """The noise as one number in the cube's unit, on the scale of an RMSE; 0 if too few pixels show it."""
        if len(self._survey.sample) <= FEWEST_PIXELS_TO_SHOW_NOISE:
            return 0.0
        return overall_noise(self._survey.noise)

    def noise_draws(self, noise: Floats, count: int) -> Floats:
        """Draw (count, bands) examples of noise with these standard deviations, as it looks under the transform.

        A transform may correlate the bands.
        """
        draws = noise * np.random.default_rng(0).standard_normal((count, len(noise)))
        if self.transform is None or not len(self._survey.sample):
            return draws
        pixels = np.resize(self._survey.pixels(count) / self.unit, draws.shape)
        return (self.transform(pixels + draws) - self.transform(pixels - draws)) / 2

    @cached_property
    def stated_noise(self) -> Floats | None:
        """Each band's typical value in the cube of uncertainties, if the user gave one."""
        uncertainty = self._scene.uncertainty
        if uncertainty is None or self.uncertainty_screen is None or not len(self._survey.sample):
            return None

        index = self._survey.sample.thinned(UNCERTAINTY_SAMPLE_PIXELS).index
        sample = read_pixels(uncertainty, index, Workers(1))
        tile = Pixels(sample.stored[None], self.uncertainty_screen)
        deviations = tile.values()[tile.valid]

        typical_value = np.abs(self._survey.pixels(UNCERTAINTY_SAMPLE_PIXELS)).mean() / self.unit
        if not len(deviations) or not 0 <= np.median(deviations) <= typical_value:
            raise InputError(
                "The uncertainties must be standard deviations in the cube's units, and these are missing, "
                "negative or larger than the cube's own values."
            )
        return np.asarray(np.sqrt(np.mean(deviations**2, axis=0)))

    @cached_property
    def uncertainty_screen(self) -> ScreeningRules | None:
        """The rules that bring the cube of uncertainties to the model's bands and unit, if the user gave one."""
        uncertainty = self._scene.uncertainty
        if uncertainty is None:
            return None

        encoding = uncertainty.encoding
        ignored = UNCERTAINTY_NODATA
        if encoding.nodata is not None:
            ignored = encoding.nodata_as(uncertainty.source.dtype)
        if not encoding.converts:
            # Uncertainties that declare no scale are in the unit that the cube's file declares. The cube may have
            # been converted since, and they must follow.
            present_gain = float(self._survey.screen.encoding.gain.mean())
            encoding = encoding.divided(self._scene.declared_gain / present_gain)
        return ScreeningRules(self.screen.used, encoding.divided(self.unit), ignored)


def _squared_distances(transform: Transform | None, basis: Floats, pixels: Pixels) -> Floats:
    """Return each pixel's squared distance from the span of an orthonormal (k, bands) basis, as (1, pixels)."""
    if transform is not None:
        pixels = pixels.with_values(transform(pixels.values()))
    coordinates, energy = pixels.project(basis)
    return (energy - squared_lengths(coordinates))[None]
