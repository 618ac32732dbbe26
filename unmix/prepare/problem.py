"""What a model needs, and what it is given."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from unmix.data.cube import BLOCK_PIXELS
from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.kernels.products import squared_lengths
from unmix.prepare.extremes import Extremes
from unmix.prepare.noise import overall_noise
from unmix.prepare.pixel_sample import gather
from unmix.prepare.pixels import Pixels
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.transforms import Transform
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers

STATED_PIXELS = 64
TRANSFORMED_PIXELS = 4008  # at a time, since all their bands are in memory as floats
FEWEST_TO_SHOW_NOISE = 20


@dataclass(frozen=True)
class Needs:
    """What a model needs of the library and the scene.

    Parameters
    ----------
    whole_library : bool, default False
        It takes many spectra for each material. Classes are then looked for in any column, and repeats are kept.
    true_brightness : bool, default True
        The library must be about as bright as the scene. Otherwise it may be normalised.
    reflectance : bool, default False
        It has constants in reflectance, so data whose unit is not known is refused.
    uncertainty : bool, default False
        It can use a stated standard deviation for each value. Otherwise the keyword ``uncertainty`` is refused.
    halo : int, default 0
        The widest halo that the fitted model may have. It matters only to a model that tells its outputs in advance.
    chooses : bool, default False
        It takes only some of the spectra. Those that lack bands are then left out in place of the bands, and samples
        of one mineral form a class.
    background : bool, default False
        It allows for a smooth background in the pixels, so an offset is no sign of a wrong unit.
    sample : bool, default True
        It looks at the scene's sample or its noise. Otherwise it may get only a few hundred pixels, which is faster.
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

    That unit is reflectance from 0 to 1 wherever it is known. Only the bands that are used are here.

    Attributes
    ----------
    spectra : ndarray
        (n, bands) spectra of the library.
    materials : tuple of str
        The names of its classes.
    class_of : ndarray
        Each spectrum's position in ``materials``.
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

    def __init__(
        self,
        library: Library,
        aside: Library | None,
        scene: PreparedScene,
        survey: ScreenedSample,
        reflectance: float | None,
        needs: Needs,
        unit: float | None = None,
    ) -> None:
        self.reflectance, self.unit, self.needs = reflectance, unit or reflectance or 1.0, needs
        self.screen = replace(survey.screen, encoding=survey.screen.encoding.divided(self.unit))
        self.transform: Transform | None = None
        self._use(library)
        self.aside = None if aside is None else aside.spectra[:, self.screen.used] / self.unit
        self.wavelengths = library.bands.wavelengths_of(self.screen.used)
        self.has_neighbours, self.is_judged = scene.cube.has_neighbours, not scene.as_given
        self._scene, self._survey, self._gain = scene, survey, float(survey.screen.encoding.gain.mean())

    def _use(self, library: Library) -> None:
        classes = library.column("class")
        self.library, self.materials = library, tuple(dict.fromkeys(classes))
        self.spectra = self.in_form(library.spectra[:, self.screen.used] / self.unit)
        position = {name: index for index, name in enumerate(self.materials)}
        self.class_of: Ints = np.array([position[name] for name in classes])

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
        narrowed = copy(self)
        narrowed._use(self.library.take(indices))
        return narrowed

    def with_classes(self, classes: Iterable[str]) -> Self:
        """The same problem, with another class for each spectrum.

        Parameters
        ----------
        classes : iterable of str
            One for each spectrum.

        Returns
        -------
        Problem
            With those as its ``materials``.
        """
        changed = copy(self)
        changed._use(replace(self.library, attributes={"class": tuple(classes)}))
        return changed

    def within(self, window: PreparedScene) -> Self:
        """The same problem in a window of its scene.

        Parameters
        ----------
        window : PreparedScene
            That part.

        Returns
        -------
        Problem
            With the same spectra, and a sample of that part.
        """
        part = copy(self)
        part._scene, part._survey = window, replace(self._survey, sample=window.survey.sample)
        part.screen = replace(self.screen, places=window.survey.screen.places)
        return part

    def transformed(self, transform: Transform | None) -> Self:
        """The same problem, whose spectra and samples come in another form."""
        changed = copy(self)
        changed.transform = transform
        changed._use(self.library)
        return changed

    def in_form(self, values: Floats) -> Floats:
        """(pixels, bands) values under any transform."""
        return self.transform(values) if self.transform else values

    def sample(self, most: int) -> Floats:
        """Get valid pixels from all over the scene. They are the same for any format, seed or block size.

        Parameters
        ----------
        most : int
            How many at most. There are never more than some 20,000.

        Returns
        -------
        ndarray
            (pixels, bands) values.
        """
        return self.in_form(self._survey.pixels(most) / self.unit)

    def in_own_unit(self, spectra: Floats) -> Floats:
        """Bring pixels to the model's unit and bands.

        Parameters
        ----------
        spectra : ndarray
            (pixels, all the cube's bands) physical values, as the scene was read before it met the library.

        Returns
        -------
        ndarray
            (pixels, bands) values.
        """
        first, own = self._scene.survey.screen.encoding, self.screen.encoding
        return np.asarray(((spectra - first.offset) / first.gain * own.gain + own.offset)[:, self.screen.used])

    def places(self, most: int) -> Ints:
        """The row and column of each pixel of `sample`."""
        return np.column_stack(np.divmod(self._survey.sample.thinned(most).index, self._scene.cube.shape[1]))

    def farthest_from(self, spectra: Floats, count: int) -> Floats:
        """Without any transform, the pixels of the whole scene that lie farthest from the span of some spectra."""
        score = partial(_distances, self.transform, np.linalg.qr(spectra.T)[0].T)
        wanted = Extremes(
            score, [count], self.screen, tile_pixels=TRANSFORMED_PIXELS if self.transform else BLOCK_PIXELS
        )
        return self.screen.physical(
            wanted.in_cube(self._scene.cube, self._scene.workers, "Finding rare materials").stored
        )

    def noise_draws(self, noise: Floats, count: int) -> Floats:
        """(count, bands) examples of what some noise becomes under the transform, which may correlate the bands."""
        draws = noise * np.random.default_rng(0).standard_normal((count, len(noise)))
        if not self.transform or not len(self._survey.sample):
            return draws
        values = np.resize(self._survey.pixels(count) / self.unit, draws.shape)
        return (self.transform(values + draws) - self.transform(values - draws)) / 2

    def require_classes(self, most: int, model: str) -> None:
        """Refuse a library with more classes than a model can take.

        Parameters
        ----------
        most : int
            The limit.
        model : str
            The model's name, for the message.
        """
        if len(self.materials) > most:
            raise InputError(
                f"The library's {len(self.spectra):,} spectra form {len(self.materials):,} classes, and the "
                f"limit for {model} is {most}. Group them with `class_column`, or pick some with `select`."
            )

    @cached_property
    def noise(self) -> Floats | None:
        """Each band's standard deviation, or None if the scene has too few pixels to show it."""
        return self._survey.noise / self.unit if len(self._survey.sample) >= 2 * self.spectra.shape[1] else None

    @cached_property
    def stated_noise(self) -> Floats | None:
        """Each band's typical value in the cube of uncertainties, if there is one."""
        if self._scene.uncertainty is None or self.uncertainty_screen is None or not len(self._survey.sample):
            return None
        index = self._survey.sample.thinned(STATED_PIXELS).index
        pixels = Pixels(gather(self._scene.uncertainty, index, Workers(1)).stored[None], self.uncertainty_screen)
        values = pixels.values()[pixels.valid]
        if (
            not len(values)
            or not 0 <= np.median(values) <= np.abs(self._survey.pixels(STATED_PIXELS)).mean() / self.unit
        ):
            raise InputError(
                "The uncertainties must be standard deviations in the cube's units, and these are missing, "
                "negative or larger than the cube's own values."
            )
        return np.asarray(np.sqrt(np.mean(values**2, axis=0)))

    @cached_property
    def uncertainty_screen(self) -> ScreeningRules | None:
        if (stated := self._scene.uncertainty) is None:
            return None
        # Deviations that declare no scale are stored as the cube is, which may have been converted since.
        own = stated.encoding
        encoding = own if own.converts else own.divided(self._scene.declared_gain / self._gain)
        ignored = -9999.0 if own.nodata is None else own.nodata_as(stated.source.dtype)
        return ScreeningRules(self.screen.used, encoding.divided(self.unit), ignored)

    @property
    def deviations(self) -> Floats | None:
        """For extracted endmembers, (n, draws, bands) ways in which each material may differ from its spectrum."""
        if not isinstance(self.library, Endmembers):
            return None
        deviations = np.nan_to_num(self.library.deviations[..., self.screen.used]) / self.unit
        if self.transform:
            varied = deviations + self.library.spectra[:, None, self.screen.used] / self.unit
            deviations = np.array([self.transform(own) for own in varied]) - self.spectra[:, None]
        return np.asarray(deviations)

    @cached_property
    def scene_noise(self) -> float:
        """The noise as one number in the cube's own unit, on the scale of an RMSE; 0 if too few pixels show it."""
        return overall_noise(self._survey.noise) if len(self._survey.sample) > FEWEST_TO_SHOW_NOISE else 0.0


def _distances(transform: Transform | None, basis: Floats, pixels: Pixels) -> Floats:
    coordinates, energy = (pixels.with_values(transform(pixels.values())) if transform else pixels).project(basis)
    return (energy - squared_lengths(coordinates))[None]
