"""What a model needs, and what it is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.endmembers import Endmembers
from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.core.workers import Workers
from unmix.scene.noise import overall_noise
from unmix.scene.pixels import Pixels
from unmix.scene.sample import gather
from unmix.scene.scene import Scene
from unmix.scene.screen import Screen
from unmix.scene.survey import Survey, with_full_sample

STATED_PIXELS = 64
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
    """

    whole_library: bool = False
    true_brightness: bool = True
    reflectance: bool = False
    uncertainty: bool = False
    halo: int = 0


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
    """

    def __init__(
        self, library: Library, aside: Library | None, scene: Scene, survey: Survey, reflectance: float | None
    ) -> None:
        used, classes = survey.screen.used, library.column("class")
        self.library, self.reflectance, self.unit = library, reflectance, reflectance or 1.0
        self.spectra = library.spectra[:, used] / self.unit
        self.aside = None if aside is None else aside.spectra[:, used] / self.unit
        self.materials = tuple(dict.fromkeys(classes))
        position = {name: index for index, name in enumerate(self.materials)}
        self.class_of: Ints = np.array([position[name] for name in classes])
        self.wavelengths = library.bands.wavelengths_of(used)
        self.has_neighbours = scene.cube.has_neighbours
        self.screen = replace(survey.screen, encoding=survey.screen.encoding.divided(self.unit))
        self._scene, self._first_survey, self._gain = scene, survey, float(survey.screen.encoding.gain.mean())

    @cached_property
    def _survey(self) -> Survey:
        return with_full_sample(self._scene.cube, self._first_survey)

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
        return self._survey.pixels(most) / self.unit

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
        if not len(values) or not 0 <= np.median(values) <= np.abs(self.sample(STATED_PIXELS)).mean():
            raise InputError(
                "The uncertainties must be standard deviations in the cube's units, and these are missing, "
                "negative or larger than the cube's own values."
            )
        return np.asarray(np.sqrt(np.mean(values**2, axis=0)))

    @cached_property
    def uncertainty_screen(self) -> Screen | None:
        if (stated := self._scene.uncertainty) is None:
            return None
        # Deviations that declare no scale are stored as the cube is, which may have been converted since.
        own = stated.encoding
        encoding = own if own.converts else own.divided(self._scene.declared_gain / self._gain)
        ignored = -9999.0 if own.nodata is None else own.nodata_as(stated.source.dtype)
        return Screen(self.screen.used, encoding.divided(self.unit), ignored)

    @cached_property
    def deviations(self) -> Floats | None:
        """For extracted endmembers, (n, draws, bands) ways in which each material may differ from its spectrum."""
        if not isinstance(self.library, Endmembers):
            return None
        return np.asarray(np.nan_to_num(self.library.deviations[..., self.screen.used]) / self.unit)

    @cached_property
    def scene_noise(self) -> float:
        """The noise as one number in the cube's own unit, on the scale of an RMSE; 0 if too few pixels show it."""
        return overall_noise(self._survey.noise) if len(self._survey.sample) > FEWEST_TO_SHOW_NOISE else 0.0
