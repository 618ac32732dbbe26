"""One pixel of some results, with its spectrum from the cube and the model's fit to it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmix.assess.estimates import Estimates
from unmix.core.arrays import Floats
from unmix.core.errors import InputError, MissingFileError, UnmixError
from unmix.core.names import require_name
from unmix.core.parameters import describe_parameters
from unmix.core.settings import LibraryUse, Reading
from unmix.core.workers import Workers
from unmix.data.bands import Bands
from unmix.data.grid import Grid
from unmix.data.library import classes_of
from unmix.data.maps import Maps
from unmix.models.replay import model_of
from unmix.pipeline.job import fit_model
from unmix.prepare.sample import gather
from unmix.prepare.scene import Scene, open_scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_IN_THE_VALUES = ("window", "mask", "invert_mask", "mask_flags")


@dataclass(frozen=True, eq=False)
class Pixel:
    """One pixel, or one spectrum of a table. `inspect` makes one.

    Attributes
    ----------
    row, col : int
        In the whole cube, counted from 0. A table is one row.
    name : str or None
        For a table, the spectrum's name.
    position : tuple of float or None
        The x and y of its centre on the map.
    fractions : dict of str to float
        As the results hold them. They are NaN if it has no result.
    uncertainty : dict of str to float or None
        Their standard deviations, if there are error bars.
    outputs : dict of str to float
        The model's outputs of one value, such as ``rmse`` and ``shade``.
    bands : Bands
        The cube's.
    spectrum, fit : ndarray
        As measured and as modelled, in the cube's physical unit, with NaN in the bands that were left out.
    notes : tuple of str
        Why it has no result, or how the fit differs from the run's.
    """

    row: int
    col: int
    name: str | None
    position: tuple[float, float] | None
    fractions: dict[str, float]
    uncertainty: dict[str, float] | None
    outputs: dict[str, float]
    bands: Bands
    spectrum: Floats
    fit: Floats
    notes: tuple[str, ...]

    @property
    def residual(self) -> Floats:
        """The spectrum less the fit."""
        return self.spectrum - self.fit

    @property
    def title(self) -> str:
        """Its place in words."""
        return f"row {self.row}, column {self.col}" if self.name is None else f"number {self.col + 1}, '{self.name}'"

    def figure(self) -> "Figure":
        """Draw its fractions, and its spectrum with the fit and the residual.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        from unmix.report.pixel import draw_pixel

        return draw_pixel(self.title, self.fractions, self.uncertainty, self.bands, self.spectrum, self.fit)


@dataclass(frozen=True)
class Where:
    """A pixel as the user names it: by one of these."""

    pixel: tuple[int, int] | None = None
    xy: tuple[float, float] | None = None
    lonlat: tuple[float, float] | None = None
    spectrum: int | str | None = None


def inspect_pixel(estimates: Estimates, where: Where, data: Any) -> Pixel:
    result = estimates.result
    with open_scene(_cube_of(result) if data is None else data, _reading(result), Workers()) as scene:
        _require_same_cube(scene, estimates)
        wanted = _locate(where, scene.cube.grid, estimates)
        row, col, values = estimates.of_pixel(*wanted, scene.cube.grid)
        fractions = dict(zip(result.names, values["abundances"].tolist(), strict=True))
        stored = gather(scene.cube, np.array([row * scene.cube.shape[1] + col]), scene.workers).stored
        spectrum, fit, notes = _spectrum_and_fit(scene, result, stored, values["abundances"])
        bands, centre = scene.cube.bands, scene.cube.grid.locate(np.array([row]), np.array([col]))
    deviations = (
        dict(zip(result.names, values["uncertainty"].tolist(), strict=True)) if "uncertainty" in values else None
    )
    outputs = {own.name: float(values[own.name][0]) for own in result.outputs if own.name in values and not own.bands}
    if (row, col) != wanted:
        notes = (f"The maps skip row {wanted[0]}, column {wanted[1]}, and show this pixel at its place.", *notes)
    name = None if estimates.is_image else estimates.labels[col]
    position = None if centre is None else (float(centre[0, 0]), float(centre[0, 1]))
    return Pixel(row, col, name, position, fractions, deviations, outputs, bands, spectrum, fit, notes)


def _cube_of(result: Maps) -> Any:
    record = result.record
    if record.get("cube", {}).get("name", "array") == "array" or not record.get("inputs"):
        raise InputError("These results come from data in memory. Give that as `cube`.")
    stamp = record["inputs"][0]
    if not os.path.exists(stamp["path"]):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise MissingFileError(f"The cube is no longer at {stamp['path']}. Give its new place as `cube`.")
    return record.get("source", stamp["path"])


def _reading(result: Maps) -> Reading:
    """What the run said about the cube's values and bands. A file that it named is among its inputs."""
    settings, inputs = result.record.get("settings", {}), result.record.get("inputs", [])
    given = {name: settings[name] for name in describe_parameters(Reading) if settings.get(name) not in (None, [])}
    for name in {"white", "dark", "wavelengths"} & given.keys():
        places = (stamp["path"] for stamp in inputs if Path(stamp["path"]).name == Path(str(given[name])).name)
        given[name] = next(places, given[name])
    if "nodata" in given:
        given["nodata"] = float(given["nodata"])
    return Reading(**{name: value for name, value in given.items() if name not in NOT_IN_THE_VALUES})


def _require_same_cube(scene: Scene, estimates: Estimates) -> None:
    (rows, cols, bands), window = scene.cube.shape, estimates.window
    fits = rows >= window.row + window.height and cols >= window.col + window.width if window else None
    same_size = [rows, cols] == estimates.result.record["cube"]["shape"][:2] if fits is None else fits
    if not same_size or bands != estimates.result.library.bands.count:
        raise InputError(
            f"The cube has {rows} rows, {cols} columns and {bands} bands, unlike the one that was unmixed."
        )


def _locate(where: Where, grid: Grid, estimates: Estimates) -> tuple[int, int]:
    if (where.spectrum is None) != estimates.is_image:
        wanted = "a row and a column, or coordinates" if estimates.is_image else "a spectrum's name or number"
        raise InputError(f"These results are for {'an image' if estimates.is_image else 'a table'}. Give {wanted}.")
    if where.spectrum is not None:
        return 0, _in_table(where.spectrum, estimates)
    row, col = where.pixel or _under(where, grid)
    (top, bottom), (left, right) = (estimates.window or grid.whole).ranges
    if not (top <= row < bottom and left <= col < right):
        what = "That place" if where.pixel is None else f"Row {row}, column {col}"
        raise InputError(f"{what} is outside the results: rows {top} to {bottom - 1}, columns {left} to {right - 1}.")
    return row, col


def _in_table(wanted: int | str, estimates: Estimates) -> int:
    labels = list(estimates.labels)
    if wanted in labels or not str(wanted).isdecimal():
        return labels.index(require_name(wanted, labels, "spectrum"))
    if not 1 <= int(wanted) <= len(labels):
        raise InputError(f"The spectra are numbered from 1 to {len(labels):,}.")
    return int(wanted) - 1


def _under(where: Where, grid: Grid) -> tuple[int, int]:
    """The cube's pixel at some coordinates, or -1 and -1."""
    from rasterio.warp import transform

    on_map, (x, y) = grid.on_map, where.xy or where.lonlat or (np.nan, np.nan)
    if on_map.transform is None or (where.lonlat and on_map.crs is None):
        raise InputError("The cube has no position on the map. Give a row and a column.")
    if where.lonlat:
        try:
            (x,), (y,) = transform("EPSG:4326", on_map.crs, [x], [y])
        except Exception:  # GDAL's own error classes are private
            return -1, -1
    return grid.pixel_at(x, y) or (-1, -1)


def _spectrum_and_fit(
    scene: Scene, result: Maps, stored: Any, fractions: Floats
) -> tuple[Floats, Floats, tuple[str, ...]]:
    library, record, notes = result.library, result.record, []
    spectrum, fit = np.full((2, scene.cube.bands.count), np.nan)
    try:
        described = record.get("model") or {"name": record["settings"]["model"], "parameters": record["settings"]}
        model = model_of(described, [output.name for output in result.outputs])
        job = fit_model(scene, replace(library, attributes={"class": classes_of(library)}), model, _use(result), False)[
            0
        ]
        observed = job.screen.physical(stored)
        spectrum[job.screen.used] = observed[0] * job.unit
        if np.isfinite(fractions).all():
            fit[job.screen.used] = job.model.reconstruct(observed)[0] * job.unit
    except UnmixError as error:
        used = scene.whole.screen.used
        spectrum[used] = scene.whole.screen.physical(stored)[0]
        means = [library.spectra[np.equal(classes_of(library), name)].mean(axis=0) for name in result.materials]
        fit = fractions[: len(means)] @ np.array(means)
        notes.append(f"The fit is the mixture of each material's mean, since the model cannot be run again: {error}")
    if not np.isfinite(fractions).all():
        notes.append("It has no result: it was left out, or no model fits it.")
    elif record["settings"].get("smooth"):
        notes.append("The fractions are smoothed, and the fit is that of the pixel alone.")
    return spectrum, fit, tuple(notes)


def _use(result: Maps) -> LibraryUse:
    """The stored spectra are in the cube's unit. They are checked against it only if the run's were."""
    was_checked = result.record["settings"].get("library_scale") is None and not result.library.origins
    return LibraryUse(class_column="class", library_scale=None if was_checked else 1)
