"""All that decides a pixel's fractions, and how it meets other data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.data.outputs import fraction_names, merged, with_new_bands
from unmix.data.pairing import NONE, pair_bands, pairs_in_order
from unmix.models.base import FittedModel, Layers, Step
from unmix.models.model_file import listed_objects, read_model_file, write_model_file
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.survey import OTHER_BANDS
from unmix.prepare.units.resolver import reconcile_units
from unmix.prepare.units.values import reflectance_unit
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError, OtherBandsError
from unmix.utils.files import existing, reading
from unmix.utils.names import renamed
from unmix.utils.settings import PathLike
from unmix.write.folder import MODEL_FILE

NEAR_CENTRE = 0.1  # of the step between bands, which allows for wavelengths that a file has rounded


@dataclass(frozen=True, eq=False)
class StoredModel:
    """The values of a `Fitted`, which a result keeps too."""

    model: FittedModel
    """Its library has the bands and the physical unit of the data that it was fitted to, and NaN in unused bands."""
    reflectance: float | None
    """What a reflectance of 1 is in that unit, if it is known. The model sees values divided by it."""
    pixels: Library | None
    """Some of that data, to show its unit where the user has kept the library's from being checked."""
    needs: Needs
    as_given: bool
    """Whether it was fitted to two plain arrays, and so takes plain arrays exactly as they are."""
    description: Mapping[str, Any]
    """The name and the parameters of its `Model`."""
    files: tuple[Path, ...] = ()

    @cached_property
    def objects(self) -> list[Any]:
        return listed_objects({own.name: getattr(self, own.name) for own in fields(self) if own.name != "files"})

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be saved, if it cannot."""
        try:
            _ = self.objects
        except InputError as error:
            return str(error)
        return None

    def write(self, path: Path) -> None:
        write_model_file(path, self.objects)

    @classmethod
    def read(cls, source: PathLike) -> Self:
        """From a model's file, or the folder of results or of a batch that holds one."""
        path = existing(source)
        if path.is_dir() and not (path := path / MODEL_FILE).exists():
            raise InputError(
                f"{path.parent}: It has no {MODEL_FILE}, as for a composite or before 0.4.0. {OTHER_BANDS}"
            )
        with reading(path):
            try:
                return cls(**read_model_file(path), files=(path.absolute(),))
            except (IndexError, TypeError) as error:
                raise InputError(f"It is damaged: {error}.") from error

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, model=Renamed(self.model, names))

    def places_in(self, bands: Bands) -> Ints:
        """For each band that the model uses, its position among some data's."""
        used, own = self.model.library.covered, self.model.library.bands
        try:
            pairing = pair_bands(replace(own, declared_good=used), bands)
        except InputError as error:
            raise OtherBandsError(f"The data's bands are not the model's. {error} {OTHER_BANDS}") from error
        places = np.full(own.count, NONE)
        if pairing is not None:
            places[pairing.sources[pairing.sources != NONE]] = np.flatnonzero(pairing.sources != NONE)
        elif own.wavelengths is not None and bands.wavelengths is not None:
            apart = np.abs(own.wavelengths[:, None] - bands.wavelengths)
            is_near = apart.min(axis=1) <= NEAR_CENTRE * np.median(np.diff(own.centres))
            places = np.where(is_near, apart.argmin(axis=1), NONE)
        if lacking := used.sum() - len(set(places[used]) - {NONE}):
            raise OtherBandsError(f"The data lacks {lacking} of the model's {used.sum()} bands. {OTHER_BANDS}")
        return np.asarray(places[used])

    def needed_of(self, bands: Bands) -> Bools:
        return np.isin(np.arange(bands.count), self.places_in(bands))

    def meet(self, scene: PreparedScene, factor: float | None) -> tuple[FittedModel, Problem]:
        """The model for a scene's layout, and the scene in the model's unit. ``factor`` is the user's own."""
        bands, survey, used = scene.cube.bands, scene.survey, self.model.library.covered
        places = self.places_in(bands)
        if bands.wavelengths is None and pairs_in_order(self.model.library.bands, bands):
            bands = self.model.library.bands  # so that results keep the wavelengths

        def to_scene(spectra: Floats) -> Floats:
            placed = np.full((len(spectra), bands.count), np.nan)
            placed[:, places] = spectra[:, used]
            return placed

        library = self.model.library.moved(to_scene, bands)
        typical = self.pixels.moved(to_scene, bands) if self.pixels else library
        needs = replace(self.needs, reflectance=False)
        own_unit = reflectance_unit(self.pixels.spectra[:, used]) if self.pixels else self.reflectance
        units = reconcile_units(typical, scene, survey.screen, factor, needs, own_unit)
        if units.conversion:
            survey = survey.converted(units.conversion.gain, units.conversion.offset)
        survey = survey.converted(1, -units.shift) if units.shift else survey

        library = library.scaled(units.factor)
        notes = [*(f"At fitting: {note}" for note in library.notes), *(() if units.conversion else scene.units.notes)]
        notes[:0] = ["The model was fitted earlier, and is applied as it is."] if self.files else []
        library = replace(library, files=self.files, notes=(*notes, *units.notes))
        reflectance, unit = self.reflectance and self.reflectance * units.factor, (self.reflectance or 1) * units.factor
        model = self.model if (np.diff(places) > 0).all() else InBandOrder(self.model, np.argsort(np.argsort(places)))
        model = Alone(model) if model.halo and not scene.cube.has_neighbours else model
        return model, Problem(library, None, scene, survey, reflectance, self.needs, unit)


class Alone(Step):
    """For a table of spectra, under a model that looks at neighbours."""

    def __init__(self, inner: FittedModel) -> None:
        super().__init__(inner)
        self.halo = 0

    def apply(self, pixels: Pixels) -> Layers:
        return self.inner.apply_alone(pixels.values())


class InBandOrder(Step):
    """For data that has the model's bands in another order. ``order`` picks the model's from the data's."""

    def __init__(self, inner: FittedModel, order: Ints) -> None:
        super().__init__(inner)
        self.order, self.spectra = order, inner.spectra[:, np.argsort(order)]

    def apply(self, pixels: Pixels) -> Layers:
        return self.inner.apply(pixels.with_values(pixels.values()[:, self.order]))

    def reconstruct(self, values: Floats) -> Floats:
        return self.inner.reconstruct(values[:, self.order])[:, np.argsort(self.order)]


class Renamed(Step):
    """Gives materials other names, and adds up those that get the same."""

    def __init__(self, inner: FittedModel, names: Mapping[str, str]) -> None:
        super().__init__(inner)
        old = fraction_names(inner.outputs)
        self.new_names = dict(zip(old, renamed(old, names), strict=True))
        self.outputs = tuple(with_new_bands(output, self.new_names) for output in inner.outputs)
        self.library = inner.library.rename({name: self.new_names[name] for name in inner.materials})
        self.materials = tuple(dict.fromkeys(classes := self.library.column("class")))
        self.class_of = np.array([self.materials.index(name) for name in classes])

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        return layers | {own.name: merged(own, layers[own.name].T, self.new_names).T for own in self.inner.outputs}
