"""The spectra of a scene at the samples of a reference, which is read by the rules of `validate`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unmix.data.grid import Window
from unmix.data.library import Library
from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.data.surface import Surface
from unmix.models.calibration.learning import MOST_SAMPLES, KnownSamples
from unmix.prepare.pixel_sample import gather
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import Status
from unmix.prepare.screening.survey import status_of
from unmix.read.places.positions import position_of
from unmix.read.places.prepared import prepared_fractions
from unmix.read.places.records import Records, records_of
from unmix.results.reader import Results
from unmix.utils.arrays import Floats, Ints
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.validation.agreement import counted
from unmix.validation.reference_bands import classes_of_raster
from unmix.validation.reference_columns import classes_of_table
from unmix.validation.reference_rows import design_columns
from unmix.validation.totals import NO_REFERENCE, Reservoir, Totals
from unmix.validation.validate import compare, open_reference


@dataclass(frozen=True)
class Reference:
    """Known fractions as the user gave them, with the options that `validate` would take."""

    source: Any
    rename: Mapping[str, str]
    class_column: str | None = None

    def classes(self, scene: PreparedScene) -> list[str]:
        """The names of all its classes, for a run that has no other materials."""
        estimates = _estimates_of(scene, ("any",))
        with ExitStack() as stack:
            opened = open_reference(self.source, estimates, stack)
            if isinstance(opened, Records):
                position = position_of(opened, estimates.grid) if estimates.is_image else None
                taken = (*design_columns(opened), *(position.columns if position else ()))
                found = classes_of_table(opened, taken, self.class_column)
            else:
                found = classes_of_raster(opened, self.class_column, self.rename)
        pairing = Pairing((), self.rename)
        changed = (name if (new := pairing.changed(name)) is None else new for name in found)
        return list(dict.fromkeys(filter(None, changed)))

    def samples(self, scene: PreparedScene, materials: Sequence[str], are_prepared: bool = False) -> KnownSamples:
        """Samples that ``are_prepared`` are weighed out of all the materials, in any unit."""
        estimates = _estimates_of(scene, materials)
        totals = _Gathered(Pairing(materials, self.rename), estimates)
        with ExitStack() as stack:
            opened = open_reference(self.source, estimates, stack)
            if are_prepared and isinstance(opened, Records) and not estimates.is_image and not self.rename:
                names, fractions = prepared_fractions(opened, materials, estimates.labels)
                opened = records_of({"name": names, **dict(zip(materials, fractions.T, strict=True))})
            compare(estimates, opened, self.class_column, totals)
            return totals.samples()


@dataclass(frozen=True, eq=False, kw_only=True)
class _Spectra(Surface):
    """A scene's physical values on its map. Scattered pixels are read by themselves."""

    scene: PreparedScene

    def at(self, rows: Ints, cols: Ints) -> Floats:
        return _spectra_at(self.scene, rows, cols)


def _spectra_in(scene: PreparedScene, window: Window) -> Floats:
    return _spectra_at(scene, *np.mgrid[window.slices].reshape(2, -1)).reshape(window.height, window.width, -1)


def _spectra_at(scene: PreparedScene, rows: Ints, cols: Ints) -> Floats:
    """(pixels, bands + 2), with the row and the column last, and NaN for a pixel that is left out."""
    cube, screen, (height, width) = scene.cube, scene.survey.screen, scene.cube.grid.on_map.shape
    index = np.where((rows >= 0) & (rows < height) & (cols >= 0) & (cols < width), rows * width + cols, -1)
    if cube.grid.lookup:
        index = np.where(index < 0, -1, cube.grid.lookup.index.ravel()[index])
    sample = gather(cube, np.unique(index[index >= 0]), scene.workers)
    sample = sample.take(status_of(cube, screen, sample) == Status.VALID)
    values = np.column_stack([np.zeros((len(rows), cube.bands.count)), rows, cols])
    is_found = np.isin(index, sample.index)
    found = screen.physical(sample.stored)[np.searchsorted(sample.index, index[is_found])]
    values[np.ix_(is_found, np.flatnonzero(screen.used))], values[~is_found] = found, np.nan
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class _OfScene(Results):
    """Stands where results would, and gives spectra in place of their fractions."""

    spectra: Surface

    def of_classes(self, members: Sequence[Sequence[int]]) -> Surface:
        return replace(self.spectra, grid=self.grid)


def _estimates_of(scene: PreparedScene, materials: Sequence[str]) -> Results:
    cube = scene.cube
    read = partial(_spectra_in, scene)
    spectra = _Spectra(cube.grid.on_map, cube.bands.count + 2, read, cube.source.chunk, scene=scene)
    shape = cube.grid.shape if cube.has_neighbours else (cube.shape[0] * cube.shape[1],)
    layers = {"abundances": np.broadcast_to(0.0, (*shape, len(materials))), "rmse": np.broadcast_to(0.0, shape)}
    library = Library.of(np.zeros((len(materials), 1)), materials)
    outputs, labels = (Output.fractions(tuple(materials)), Output.rmse()), cube.layout.labels if cube.layout else None
    result = Maps(layers, outputs, library, cube.grid, labels)
    return _OfScene(result, spectra.grid, lambda name, window: spectra.read(window), spectra=spectra)


class _Gathered(Totals):
    """Keeps the samples, or a random part of them, where a validation would add up their errors."""

    def __init__(self, pairing: Pairing, estimates: Results) -> None:
        super().__init__(pairing, estimates)
        self._kept = Reservoir(MOST_SAMPLES)

    def _take(self, reference: Floats, results: Floats, cells: Floats, weights: Floats) -> None:
        self._samples += len(reference)
        self._kept.add(np.column_stack([weights, cells, reference, results]))

    def samples(self) -> KnownSamples:
        self.require_samples("learnt")
        if shared := [pair.name for pair in self._pairs if len(pair.materials) > 1]:
            raise InputError(f"'{shared[0]}' is more than one material. Merge them with `rename`.")
        weights, cells, reference, spectra = np.split(self._kept.rows, [1, 3, 3 + len(self._pairs)], axis=1)
        known = np.full((len(reference), len(self.pairing.materials)), np.nan)
        known[:, [members[0] for members in self.members]] = reference
        is_image = self.estimates.is_image
        is_listed = self.item in ("row", "feature")  # whereas most pixels or spectra have no reference
        skipped = {reason: count for reason, count in self._skipped.items() if is_listed or reason != NO_REFERENCE}
        notes = [f"Calibration left out {counted(count, self.item)} {reason}." for reason, count in skipped.items()]
        paired = {self._classes[index] for index in self.paired}
        if unpaired := [name for name in dict.fromkeys(self._classes) if name not in {*paired, *self.no_classes}]:
            notes.append(f"No material has the name of the known {some_of(unpaired)}. Pair them with `rename`.")
        if self._samples > MOST_SAMPLES:
            notes.append(f"Calibration took a random {MOST_SAMPLES:,} of the {self._samples:,} known samples.")
        return KnownSamples(
            spectra, known, self.estimates.places(cells), weights[:, 0], is_image, (*self.notes, *notes)
        )
