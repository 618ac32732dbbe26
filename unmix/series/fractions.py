"""The same materials in several results, and their typical fractions over some dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.library import Library, classes_of, spectral_angles
from unmix.data.outputs import Output
from unmix.read.libraries.builtin import WATER, is_builtin
from unmix.read.regridding import part_under
from unmix.results.stack import SceneMaps, Stack, blocks_of, covering, is_same_grid
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.write.folder import SIGNATURE, Record

DEVIATION_PER_MAD, MEDIAN_PER_MEAN = 1.4826, 1.2533  # for a Gaussian: its deviation, and the error of its median
NUMBERED = re.compile(r"(endmember|unidentified) \d+\b.*")
SAME_DEGREES = 1.0  # which allows for resampling
MOST_TILES_MET = 8
ONE_MODEL = "Unmix all with one model, by giving one's results as the `endmembers` of the others."
DATES = Output("dates", (), "uint16", 0, description="How many dates were clear.")


def common_library(scenes: Sequence[SceneMaps]) -> Library:
    """The spectra of all the materials. Results are refused if theirs are not the same."""
    distinct = list({(scene.record.get("batch") or id(scene), scene.names): scene for scene in scenes}.values())
    results = [scene.result() for scene in distinct]
    library = results[0].library
    materials = dict.fromkeys(name for result in results for name in result.materials)
    for scene, result in zip(distinct, results, strict=True):
        # The built-in library has water only where the scene does, and the sparse model only what it chose.
        absent = [*scene.record.get("model", {}).get("unchosen", ())]
        absent += [WATER] * is_builtin(scene.record.get("settings", {}).get("endmembers"))
        is_of_one_batch = "batch" in scene.record and len({own.record.get("batch") for own in distinct}) == 1
        if not is_of_one_batch and (lacking := [own for own in materials if own not in (*result.materials, *absent)]):
            raise InputError(
                f"The results have different materials: {scene.label or 'one'} lacks {some_of(lacking)}. {ONE_MODEL}"
            )
        own = result.library.resample(library.bands) if result.library is not library else library
        _require_same_spectra(library, own)
        if new := [row for row, name in enumerate(classes_of(own)) if name not in classes_of(library)]:
            library = library.join(own.take(new))
    return replace(library, files=(), notes=(), rows=tuple(range(len(library))))


def _require_same_spectra(first: Library, other: Library) -> None:
    """A name such as 'endmember 1' says nothing of the material, so its spectrum must."""
    bands = first.covered & other.covered
    for name in filter(NUMBERED.fullmatch, set(classes_of(first)) & set(classes_of(other))):
        one, two = (own.spectra[classes_of(own).index(name), bands][None] for own in (first, other))
        if not bands.any() or spectral_angles(one, two)[0, 0] > SAME_DEGREES:
            raise InputError(f"The results have different materials: '{name}' is another spectrum in each. {ONE_MODEL}")


@dataclass(frozen=True, eq=False)
class Fractions:
    """Some materials in the dates of a stack, on one grid. Arrays are float32, with the rows and columns last."""

    stack: Stack
    grid: Grid
    library: Library

    @classmethod
    def of(cls, stack: Stack, grid: Grid | None = None) -> "Fractions":
        library = common_library(stack.scenes)
        return cls(stack, grid or covering([scene.grid for scene in stack.scenes]), library)

    @cached_property
    def materials(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(classes_of(self.library)))

    @cached_property
    def dates(self) -> list[Stack]:
        return self.stack.by_date()

    @cached_property
    def days(self) -> list[date]:
        return [own.require_dates()[0] for own in self.dates]

    @cached_property
    def _places(self) -> dict[SceneMaps, Window | None]:
        """Where each scene lies, so that a block opens only the tiles that it needs."""
        is_placed = self.grid.transform is not None
        scenes = self.stack.scenes
        return {s: part_under(s.grid.whole, s.grid, self.grid) if is_placed else self.grid.whole for s in scenes}

    def _meets(self, scene: SceneMaps, window: Window) -> bool:
        place = self._places[scene]
        spans = zip(place.ranges, window.ranges, strict=True) if place else ()
        return bool(place) and all(own[0] < other[1] and other[0] < own[1] for own, other in spans)

    def of_scene(self, scene: SceneMaps, window: Window, outputs: Sequence[str] = ()) -> Array:
        """The fractions, with any shade divided out, and after them the bands of further outputs."""
        rows = [scene.names.index(name) if name in scene.names else None for name in self.materials]

        def of_materials(values: Array) -> Array:
            return np.array([0 * values[0] if row is None else values[row] for row in rows])

        fractions, lit = of_materials(scene.read_on(self.grid, "abundances", window)), np.ones(1, np.float32)
        if set(scene.names) - set(self.materials):
            lit = np.where((total := fractions.sum(axis=0)) > 0, total, np.nan)
        parts = [fractions / lit]
        for output in outputs:
            values = scene.read_on(self.grid, output, window)
            parts.append(of_materials(values) / lit if len(scene.bands[output]) > 1 else values)
        return np.where(np.isnan(parts[0][0]), np.nan, np.concatenate(parts))

    def of_dates(self, window: Window, outputs: Sequence[str] = ()) -> tuple[list[int], Array]:
        """Which dates meet a window, and their values. Where the scenes of one date overlap, that is their mean."""
        groups = [[scene for scene in own.scenes if self._meets(scene, window)] for own in self.dates]
        met = [index for index, scenes in enumerate(groups) if scenes]
        first = self.stack.scenes[0].bands
        depth = sum(len(self.materials) if len(first[name]) > 1 else 1 for name in ("abundances", *outputs))
        values = np.full((max(len(met), 1), depth, window.height, window.width), np.nan, np.float32)
        for own, index in zip(values, met, strict=False):
            tiles = [self.of_scene(scene, window, outputs) for scene in groups[index]]
            own[:] = tiles[0] if len(tiles) == 1 else _mean(np.array(tiles))
        return met, values

    @cached_property
    def _has_bars(self) -> bool:
        return all("uncertainty" in scene.bands for scene in self.stack.scenes)

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Those of `typical`."""
        scatter = Output("scatter", self.materials, description="The standard error from the scatter of the dates.")
        bars = [Output.deviations(self.materials)] * (self._has_bars or self.stack.is_series)
        return (Output.fractions(self.materials), Output.rmse(), *bars, replace(scatter, role="deviations"), DATES)

    def typical(self, window: Window) -> dict[str, Array]:
        """Each material's median, which a cloud that the mask has missed does not move."""
        values = self.of_dates(window, ["rmse", *["uncertainty"] * self._has_bars])[1]
        fractions, count = values[:, : len(self.materials)], np.sum(~np.isnan(values[:, 0]), axis=0)
        medians, rmse, bars = np.split(median(values), [len(self.materials), len(self.materials) + 1])
        spread = DEVIATION_PER_MAD * median(np.abs(fractions - medians))
        # Few dates seem to scatter less than they do (Croux and Rousseeuw 1992).
        scatter = np.where(count > 1, MEDIAN_PER_MEAN * spread * np.sqrt(count) / np.abs(count - 0.8), np.nan)
        shares = medians + 1e-6 * _mean(fractions)  # since all medians may be 0
        shares *= median(fractions.sum(axis=1)) / np.maximum(shares.sum(axis=0), 1e-30)
        bars = np.hypot(bars, np.nan_to_num(scatter)) if self._has_bars else scatter
        return {"abundances": shares, "rmse": rmse, "uncertainty": bars, "scatter": scatter, "dates": count[None]}

    def read(self, window: Window) -> dict[str, Array]:
        """As `typical`, for a window of any size."""
        found = {own.name: np.empty((len(own.band_names), *window[2:]), own.dtype) for own in self.outputs}
        for block in blocks_of(Grid(window[2:]), self.depth):
            typical = self.typical(block.moved(window.row, window.col))
            for name, values in found.items():
                values[:, *block.slices] = typical[name]
        return found

    @cached_property
    def depth(self) -> int:
        """How many values `typical` holds for a pixel. Tiles lie side by side, and a block meets few of them."""
        dates = len(self.dates) if self.stack.is_series else min(len(self.dates), MOST_TILES_MET)
        return dates * (2 * len(self.materials) + 1)

    def described(self) -> Record:
        """What a composite's record holds before any pixel is read."""
        scenes, grid = self.stack.scenes, self.grid
        first, days = scenes[0].record, sorted({day.isoformat() for scene in scenes for day in scene.days})
        settings, is_as_cube = first.get("settings", {}), all(is_same_grid(scene.grid, grid) for scene in scenes)
        folders = [str(scene.source) for scene in scenes if isinstance(scene.source, Path)]
        return {
            **SIGNATURE,
            "composite": {"dates": days, "count": len(scenes), "scenes": folders},
            "settings": {
                "endmembers": settings.get("endmembers"),
                "window": (is_as_cube and settings.get("window")) or None,
            },
            "model": first.get("model", {}),
            "inputs": [],
            "cube": {
                "name": "composite",
                "date": days[0] if len(days) == 1 else None,
                "shape": [*grid.shape, self.library.bands.count],
                "is_image": True,
                "crs": grid.crs and grid.crs.to_string(),
                "transform": grid.transform and tuple(grid.transform)[:6],
            },
            "notes": [],
        }


def median(values: Array) -> Array:
    """Along the first axis, without the NaN. NumPy's own takes ten times as long, and warns."""
    ordered, count = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, index, axis=0)[0] for index in (np.maximum(count - 1, 0) // 2, count // 2))
    return np.asarray((low + high) / 2)


def _mean(values: Array) -> Array:
    count = np.sum(~np.isnan(values), axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count, count, np.nan))
