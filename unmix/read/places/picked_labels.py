"""A raster of labels as picks: each class's pixels stand for its material."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from affine import Affine

from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window
from unmix.data.surface import Surface
from unmix.read.cubes.opening import open_cube
from unmix.read.places.categories import NO_LABELS, Legend, read_legends
from unmix.read.places.picks import Pick, Picks, PixelSelection, in_cube
from unmix.read.regridding import averaged, both_on_map, part_under
from unmix.utils.arrays import Floats, Ints
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import InputError
from unmix.utils.names import some_of

MAX_CLASSES = 100


@dataclass(frozen=True, eq=False)
class PickedLabels(Picks):
    files: tuple[Path, ...]
    class_column: str | None

    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        with open_cube(self.files[0]) as raster:
            if raster.bands.good[1:].any():  # an alpha band may follow
                raise InputError(
                    f"It is no spectral library, and a raster of labels has 1 band, not {raster.shape[2]}."
                )
            own = raster.grid
            if not both_on_map(own, grid):
                own = grid = Grid(own.shape, Affine.identity())
            if (within := part_under(grid.on_map.whole, grid.on_map, own)) is None:
                return
            labels = Surface(own, 1, lambda window: raster.read(window)[..., :1], raster.source.chunk)
            classes = _classes(labels, within, self._legend(raster))
            codes, best = np.array(list(classes)), [PixelSelection() for _ in classes]

            def one_hot(window: Window) -> Floats:
                return np.asarray(labels.read(window) == codes, np.float32)

            for window, means, known in averaged(
                replace(labels, depth=len(codes), read=one_hot), grid.on_map, grid.on_map.whole
            ):
                for own_best, parts in zip(best, np.moveaxis(np.nan_to_num(means) * known, -1, 0), strict=True):
                    rows, cols = np.nonzero(parts)
                    own_best.add(*in_cube(grid, rows + window.row, cols + window.col, parts[rows, cols]))
        for (code, name), own_best in zip(classes.items(), best, strict=True):
            yield Pick(name, f"'{name}' (value {code})"), own_best.index

    def _legend(self, raster: Cube) -> Legend:
        legends = read_legends(raster.files)
        if self.class_column is None:
            return legends[0][1] if legends else {}
        for source, legend in legends:
            if key_of(source) == key_of(self.class_column):
                return legend
        sources = some_of([source for source, _ in legends]) or "none"
        raise InputError(f"It has no column '{self.class_column}' of class names. It has {sources}.")


def _classes(labels: Surface, within: Window, legend: Legend) -> dict[int, str]:
    """The values that are present, with their names. 0 is unlabelled unless it has a name."""
    codes: set[float] = set()
    for block in labels.blocks(within):
        values = labels.read(block)
        codes |= set(np.unique(values[np.isfinite(values)]).tolist())
        if len(codes) > MAX_CLASSES or not all(code.is_integer() for code in codes):
            raise InputError(f"It is no spectral library, and labels must be up to {MAX_CLASSES} whole numbers.")
    names = {code: legend.get(code, f"class {code}" if code > 0 else NO_LABELS[0]) for code in map(int, sorted(codes))}
    if not (classes := {code: name for code, name in names.items() if key_of(name) not in NO_LABELS}):
        raise InputError("It has no labelled pixel where the cube lies.")
    return classes
