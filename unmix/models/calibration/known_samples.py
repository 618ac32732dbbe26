"""Collect a scene's spectra at the samples of a reference, for a calibration to learn from.

The reference is read by the same rules as in `validate`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.models.calibration.learning import MOST_SAMPLES, KnownSamples
from unmix.prepare.pixel_sample import read_pixels
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import Status
from unmix.prepare.screening.survey import status_of
from unmix.read.places.known_fractions import ReferenceClasses
from unmix.read.places.layout import PixelLayout, labels_or_numbers
from unmix.read.places.opening import open_reference
from unmix.read.places.prepared import prepared_fractions
from unmix.read.places.records import Records
from unmix.read.places.reference import list_classes, locate_reference
from unmix.read.places.samples import NO_REFERENCE, ReadingLog, Reservoir, SampleBlock, counted
from unmix.utils.arrays import Floats, Ints
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import InputError
from unmix.utils.names import quote_names


@dataclass(frozen=True)
class Reference:
    """Known fractions as the user gave them, with the options that `validate` would take."""

    source: Any
    rename: Mapping[str, str]
    class_column: str | None = None

    def classes(self, scene: PreparedScene) -> list[str]:
        """List the names of all classes, for a run that has no other materials."""
        layout = _layout_of(scene.cube)
        with open_reference(self.source, layout) as reference:
            return list_classes(reference, layout, self.rename, self.class_column)

    def samples(self, scene: PreparedScene, materials: Sequence[str], are_prepared: bool = False) -> KnownSamples:
        """Return the scene's spectra at the samples, with their known fractions of the materials.

        Samples that ``are_prepared`` were weighed out of all the materials, and their amounts may be in any unit.
        """
        layout = _layout_of(scene.cube)
        pairing = Pairing(materials, self.rename)
        log = ReadingLog()
        with open_reference(self.source, layout) as reference:
            if are_prepared and isinstance(reference, Records) and layout.labels is not None and not self.rename:
                reference = prepared_fractions(reference, materials, layout.labels)
            located = locate_reference(reference, layout, pairing, self.class_column, log)
            kept, sample_count = _random_subset(located.sample(_SceneSpectra.of(scene)), log)
            return KnownSamples(
                spectra=kept.values,
                known=_by_material(kept.known, located.classes, len(materials)),
                places=layout.sample_positions(kept.cells),
                weights=kept.weights,
                have_places=layout.is_image,
                notes=(*log.notes, *_calibration_notes(located.classes, log, sample_count)),
            )


def _layout_of(cube: Cube) -> PixelLayout:
    """Describe a cube's pixels, or the spectra of a table, to the reader of known places."""
    if cube.has_neighbours:
        return PixelLayout(grid=cube.grid.on_map, cube_shape=cube.grid.shape, find_cube_grid=lambda: cube.grid)
    count = cube.shape[0] * cube.shape[1]
    labels = labels_or_numbers(cube.layout.labels if cube.layout else None, count)
    return PixelLayout(grid=cube.grid.on_map, cube_shape=(count,), find_cube_grid=lambda: cube.grid, labels=labels)


def _random_subset(blocks: Iterable[SampleBlock], log: ReadingLog) -> tuple[SampleBlock, int]:
    """Return at most `MOST_SAMPLES` random samples as one block, and the number of all samples. Refuse if it is 0."""
    reservoir = Reservoir(MOST_SAMPLES)
    sample_count = 0
    pair_count = 0
    for block in blocks:
        reservoir.add(np.column_stack([block.weights, block.cells, block.known, block.values]))
        sample_count += len(block.known)
        pair_count = block.known.shape[1]
    if not sample_count:
        raise log.no_samples_error("learnt")
    weights, cells, known, spectra = np.split(reservoir.rows, np.cumsum([1, 2, pair_count]), axis=1)
    return SampleBlock(known, spectra, cells, weights[:, 0]), sample_count


def _by_material(fractions: Floats, classes: ReferenceClasses, material_count: int) -> Floats:
    """Turn (samples, pairs) fractions into (samples, materials), with NaN for a material that has no class."""
    known = np.full((len(fractions), material_count), np.nan)
    for index, pair in enumerate(classes.pairs):
        if len(pair.materials) > 1:
            raise InputError(f"'{pair.name}' is more than one material. Merge them with `rename`.")
        known[:, pair.materials[0]] = fractions[:, index]
    return known


def _calibration_notes(classes: ReferenceClasses, log: ReadingLog, sample_count: int) -> list[str]:
    """Say which samples and classes the calibration does not use."""
    notes = []
    is_list_of_places = log.item in ("row", "feature")
    for reason, count in log.skipped.items():
        if is_list_of_places or reason != NO_REFERENCE:  # it is normal that most pixels or spectra have no reference
            notes.append(f"Calibration left out {counted(count, log.item)} {reason}.")
    unpaired = classes.unpaired(classes.pairs)
    if unpaired:
        notes.append(f"No material has the name of the known {quote_names(unpaired)}. Pair them with `rename`.")
    if sample_count > MOST_SAMPLES:
        notes.append(f"Calibration took a random {MOST_SAMPLES:,} of the {sample_count:,} known samples.")
    return notes


@dataclass(frozen=True, eq=False, kw_only=True)
class _SceneSpectra(Surface):
    """A scene's physical values on its map, with each pixel's row and column as two more bands."""

    scene: PreparedScene

    @classmethod
    def of(cls, scene: PreparedScene) -> "_SceneSpectra":
        """Make the surface of a scene."""
        cube = scene.cube
        read = partial(_spectra_in_window, scene)
        return cls(cube.grid.on_map, cube.bands.count + 2, read, cube.source.chunk, scene=scene)

    def at(self, rows: Ints, cols: Ints) -> Floats:
        """Read scattered pixels by themselves, and not the windows around them."""
        return _spectra_at(self.scene, rows, cols)


def _spectra_in_window(scene: PreparedScene, window: Window) -> Floats:
    """Read a window of the map as (rows, cols, bands + 2)."""
    rows, cols = np.mgrid[window.slices].reshape(2, -1)
    return _spectra_at(scene, rows, cols).reshape(window.height, window.width, -1)


def _spectra_at(scene: PreparedScene, rows: Ints, cols: Ints) -> Floats:
    """Read cells of the map as (cells, bands + 2), with the row and the column last.

    A band that is left out is 0. A pixel that is left out, or is outside the scene, is all NaN.
    """
    cube = scene.cube
    rules = scene.survey.screen
    indices = _pixel_indices(cube, rows, cols)
    pixels = read_pixels(cube, np.unique(indices[indices >= 0]), scene.workers)
    valid_pixels = pixels.take(status_of(cube, rules, pixels) == Status.VALID)

    is_valid = np.isin(indices, valid_pixels.index)
    positions = np.searchsorted(valid_pixels.index, indices[is_valid])
    values = np.column_stack([np.zeros((len(rows), cube.bands.count)), rows, cols])
    values[np.ix_(is_valid, np.flatnonzero(rules.used))] = rules.physical(valid_pixels.stored)[positions]
    values[~is_valid] = np.nan
    return values


def _pixel_indices(cube: Cube, rows: Ints, cols: Ints) -> Ints:
    """Return the flat index of the cube's pixel that each cell of its map shows, or -1."""
    height, width = cube.grid.on_map.shape
    is_inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    indices = np.where(is_inside, rows * width + cols, -1)
    if cube.grid.lookup:
        return np.where(is_inside, cube.grid.lookup.index.ravel()[indices], -1)
    return indices
