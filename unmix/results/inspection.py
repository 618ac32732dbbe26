"""One pixel of some results, with its spectrum from the cube and the model's fit to it."""

import os
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.grid import Grid, Window
from unmix.data.library import classes_of
from unmix.data.maps import Maps
from unmix.models.smooth import SMOOTHED
from unmix.pipeline.fitting import job_for, open_for
from unmix.pipeline.job import Job
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import file_stamps
from unmix.pipeline.request import stored_model_of
from unmix.pipeline.tiles import solve_window
from unmix.prepare.pixel_sample import gather
from unmix.prepare.scene import PreparedScene
from unmix.prepare.sources import is_plain_array
from unmix.results.reader import Results
from unmix.utils.arrays import Array, Floats
from unmix.utils.errors import InputError, MissingFileError, UnmixError
from unmix.utils.names import require_name
from unmix.utils.parameters import describe_parameters
from unmix.utils.settings import LibraryUse, Reading
from unmix.utils.workers import Workers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_IN_THE_VALUES = ("window", "mask", "invert_mask")
ROUNDING = 1e-4  # maps are float32, and another machine rounds otherwise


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
    dates : tuple of datetime.date
        Those of a series or a composite. The fractions are then the typical ones, and there is no spectrum.
    history : dict of str to ndarray
        Each material's fraction on those dates, with NaN where the pixel was not clear.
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
    dates: tuple[date, ...] = ()
    history: dict[str, Floats] = field(default_factory=dict)

    @property
    def residual(self) -> Floats:
        """The spectrum less the fit."""
        return self.spectrum - self.fit

    @property
    def title(self) -> str:
        """Its place in words."""
        return f"row {self.row}, column {self.col}" if self.name is None else f"number {self.col + 1}, '{self.name}'"

    def figure(self) -> "Figure":
        """Draw its fractions, and its spectrum with the fit and the residual; or its fractions through time.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        from unmix.write.report.history import draw_history
        from unmix.write.report.pixel import draw_pixel

        if len(self.dates) > 1:
            return draw_history(self.title.capitalize(), self.dates, self.history)
        return draw_pixel(self.title, self.fractions, self.uncertainty, self.bands, self.spectrum, self.fit)


@dataclass(frozen=True)
class Where:
    """A pixel as the user names it: by one of these."""

    pixel: tuple[int, int] | None = None
    xy: tuple[float, float] | None = None
    lonlat: tuple[float, float] | None = None
    spectrum: int | str | None = None


def inspect_pixel(estimates: Results, where: Where, data: Any, results: Any) -> Pixel:
    """``results`` are what the estimates were opened from."""
    result, notes, model = estimates.result, [], None
    try:
        model = stored_model_of(results)
    except UnmixError as error:
        notes.append(f"The fit is the mixture of the stored fractions, for lack of their model: {error}")
    settings = Settings.of("apply", _reading(result))
    data = _cube_of(result) if data is None else data
    with open_for(
        data, model, settings, Workers(), as_given=bool(model and model.as_given and is_plain_array(data))
    ) as scene:
        _require_same_cube(scene, estimates)
        wanted = locate(where, scene.cube.grid, estimates.window or scene.cube.grid.whole, estimates)
        row, col, values = estimates.of_pixel(*wanted, scene.cube.grid)
        fractions = dict(zip(result.names, values["abundances"].tolist(), strict=True))
        stored = gather(scene.cube, np.array([row * scene.cube.shape[1] + col]), scene.workers).stored
        bands, centre = scene.cube.bands, scene.cube.grid.locate(np.array([row]), np.array([col]))
        if model and not scene.units.alternatives:  # then the run's own factor is all that there is to the unit
            factor = result.library.factor / model.model.library.factor
            settings = replace(settings, library=LibraryUse(library_scale=factor))
        job = job_for(scene, model, settings)[0] if model else None
        if np.isfinite(values["abundances"]).all() and not _has_the_runs_files(scene, result):
            notes += _checked_again(job, result, Window(row, col, 1, 1), values)
    screen, unit = (job.screen, job.unit) if job else (scene.whole.screen, 1.0)
    observed, (spectrum, fit) = screen.physical(stored), np.full((2, bands.count), np.nan)
    spectrum[screen.used] = observed[0] * unit
    if not np.isfinite(values["abundances"]).all():
        notes.append("It has no result: it was left out, or no model fits it.")
    elif job:
        fit[screen.used] = job.model.reconstruct(observed)[0] * unit
    else:
        fit = _mixture(result, values, spectrum)
    if job and SMOOTHED in job.model.notes:
        notes.append("The fractions are smoothed, and the fit is that of the pixel alone.")
    deviations = (
        dict(zip(result.names, values["uncertainty"].tolist(), strict=True)) if "uncertainty" in values else None
    )
    outputs = {own.name: float(values[own.name][0]) for own in result.outputs if own.name in values and not own.bands}
    if (row, col) != wanted:
        notes.insert(0, f"The maps skip row {wanted[0]}, column {wanted[1]}, and show this pixel at its place.")
    name = None if estimates.is_image else estimates.labels[col]
    position = None if centre is None else (float(centre[0, 0]), float(centre[0, 1]))
    return Pixel(row, col, name, position, fractions, deviations, outputs, bands, spectrum, fit, tuple(notes))


def _cube_of(result: Maps) -> Any:
    record = result.record
    if record.get("cube", {}).get("name", "array") == "array" or not record.get("inputs"):
        raise InputError("These results come from data in memory. Give that as `cube`.")
    stamp = record["inputs"][0]
    if not os.path.exists(stamp["path"]):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise MissingFileError(f"The cube is no longer at {stamp['path']}. Give its new place as `cube`.")
    return record.get("source", stamp["path"])


def _reading(result: Maps) -> dict[str, Any]:
    """What the run said about the cube's values and bands. A file that it named is among its inputs."""
    settings, inputs = result.record.get("settings", {}), result.record.get("inputs", [])
    given = {name: settings[name] for name in describe_parameters(Reading) if settings.get(name) not in (None, [])}
    for name in {"white", "dark", "wavelengths"} & given.keys():
        places = (stamp["path"] for stamp in inputs if Path(stamp["path"]).name == Path(str(given[name])).name)
        given[name] = next(places, given[name])
    if "mask" in given:  # the flags may be those of the mask, which is not read
        given.pop("mask_flags", None)
    if "nodata" in given:
        given["nodata"] = float(given["nodata"])
    return {name: value for name, value in given.items() if name not in NOT_IN_THE_VALUES}


def _require_same_cube(scene: PreparedScene, estimates: Results) -> None:
    (rows, cols, bands), window = scene.cube.shape, estimates.window
    fits = rows >= window.row + window.height and cols >= window.col + window.width if window else None
    same_size = [rows, cols] == estimates.result.record["cube"]["shape"][:2] if fits is None else fits
    if not same_size or bands != estimates.result.library.bands.count:
        raise InputError(
            f"The cube has {rows} rows, {cols} columns and {bands} bands, unlike the one that was unmixed."
        )


def _has_the_runs_files(scene: PreparedScene, result: Maps) -> bool:
    """By their sizes and dates, which a move keeps. Those of a folder say nothing of its content."""
    files = scene.cube.files
    then, now = (
        {(stamp["bytes"], stamp["modified_ns"]) for stamp in stamps}
        for stamps in (result.record.get("inputs", []), file_stamps(files))
    )
    return bool(files) and all(map(Path.is_file, files)) and now <= then


def _checked_again(job: Job | None, result: Maps, pixel: Window, stored: dict[str, Array]) -> list[str]:
    """Refuse a pixel that no longer gets its stored results. The note is for one that cannot be unmixed as it was."""
    settings = result.record.get("settings", {})
    had_other_neighbours = job and job.model.halo and settings.get("mask")
    if job is None or had_other_neighbours or settings.get("uncertainty"):
        return ["It cannot be checked that this is the cube that was unmixed."]
    (tile,) = solve_window(job, pixel)
    same_fractions = np.allclose(tile.layers["abundances"].ravel(), stored["abundances"], atol=ROUNDING)
    brightness = np.abs(job.model.spectra).max() * job.unit
    if not same_fractions or not np.allclose(tile.layers["rmse"], stored["rmse"], atol=ROUNDING * brightness):
        raise InputError(
            "The cube has changed since it was unmixed: this pixel no longer gets the stored results. "
            "Run it again, or give the earlier one as `cube`."
        )
    return []


def locate(where: Where, grid: Grid, within: Window, estimates: Results) -> tuple[int, int]:
    if (where.spectrum is None) != estimates.is_image:
        wanted = "a row and a column, or coordinates" if estimates.is_image else "a spectrum's name or number"
        raise InputError(f"These results are for {'an image' if estimates.is_image else 'a table'}. Give {wanted}.")
    if where.spectrum is not None:
        return 0, _in_table(where.spectrum, estimates)
    row, col = where.pixel or _under(where, grid)
    (top, bottom), (left, right) = within.ranges
    if not (top <= row < bottom and left <= col < right):
        what = "That place" if where.pixel is None else f"Row {row}, column {col}"
        raise InputError(f"{what} is outside the results: rows {top} to {bottom - 1}, columns {left} to {right - 1}.")
    return row, col


def _in_table(wanted: int | str, estimates: Results) -> int:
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


def _mixture(result: Maps, values: dict[str, Array], spectrum: Floats) -> Floats:
    """Without the model: the stored fractions of each material's mean, at the pixel's brightness if that was free."""
    library = result.library
    means = [library.spectra[np.equal(classes_of(library), name)].mean(axis=0) for name in result.materials]
    for index, row in enumerate(values.get("models", ())):
        if row in library.rows:
            means[index] = library.spectra[library.rows.index(row)]
    mixture = values["abundances"][: len(means)] @ np.array(means)
    if {"scale", "shade"} & set(values):
        mixture *= np.nansum(mixture * spectrum) / max(np.nansum(mixture**2 + 0 * spectrum), 1e-300)
    return np.asarray(mixture)
