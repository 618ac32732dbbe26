"""`Result`, and the files that go with any result."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.grid import Grid
from unmix.data.library_files import LIBRARY_FILES, write_library
from unmix.data.maps import Maps, Tile
from unmix.data.outputs import Output, merged, with_new_bands
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.record import describe_content
from unmix.pipeline.streaming import DOMINANT, MapFiles, dominant, map_names
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.screening.rules import Status
from unmix.results.stored import read_stored
from unmix.utils.errors import InputError, UnmixError
from unmix.utils.names import renamed
from unmix.utils.settings import PathLike
from unmix.write.colours import Legend, dominant_legend
from unmix.write.folder import MODEL_FILE, RUN_RECORD, SIGNATURE, check_writable, plain, write_record
from unmix.write.geojson import write_source_pixels
from unmix.write.staging import claimed, staged
from unmix.write.styles import LAYER_FILE, write_styles
from unmix.write.tables import labels_of, table_names, write_tables

SOURCE_PIXELS_FILE = "endmember_pixels.geojson"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Maps):
    """Fractions, and whatever else the model gives, with the pixels' own leading axes.

    `solve` and `read_result` make one. A pixel that was left out is NaN. ``result["water"]`` is one material's
    fraction, by its name or a part that only one name has.

    Attributes
    ----------
    layers : dict of str to ndarray
        Every output of the model, by its name.
    outputs : tuple of Output
        How the model declared them.
    library : Library
        The spectra as they were used: on the cube's bands, in its units.
    grid : Grid or None
        The georeferencing.
    labels : tuple of str or None
        For a table of spectra, the name of each.
    examples : tuple
        The best, a typical and the worst fit, for `unmix.figures.fits`.
    step : int
        A preview holds one row and column in so many.
    notes : tuple of str
        What was left out or converted.
    record : dict
        How it was made, with the keys of ``run.json``.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], ["leaf", "soil"])
    >>> unmix.solve([[0.15, 0.45, 0.25]], library)["soil"].round(3)
    array([0.25])
    """

    stored_model: StoredModel | None = None

    @property
    def verdict(self) -> Mapping[str, Any] | None:
        """The ``grade``, its ``cause`` and the ``next_step``, as in ``run.json``. Two plain arrays get none."""
        return self.record.get("verdict")

    def rename(self, names: Mapping[str, str]) -> "Result":
        """Give materials other names. Those that get the same name are added up.

        Parameters
        ----------
        names : dict of str to str
            The new name for each old one.

        Returns
        -------
        Result
            A new result. The error bar of a sum is an upper bound, since a result does not hold covariances.

        Raises
        ------
        UnmixError
            If a name is unknown, or an output that cannot be added up would have to be.
        """
        new_names = dict(zip(self.names, renamed(self.names, names), strict=True))
        layers = {output.name: merged(output, self.layers[output.name], new_names) for output in self.outputs}
        outputs = tuple(with_new_bands(output, new_names) for output in self.outputs)
        library = self.library.rename({name: new_names[name] for name in self.materials})
        stored = self.stored_model and self.stored_model.renamed(names)
        return replace(self, layers=layers, outputs=outputs, library=library, stored_model=stored)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder of results as `run` does, but with no report. `read_result` reads it back.

        Parameters
        ----------
        folder : path
            Where the files go. An image gives GeoTIFFs, and a list of spectra gives CSV tables.
        overwrite : bool, default False
            Replace earlier results there.

        Returns
        -------
        Path
            The folder.

        Raises
        ------
        UnmixError
            If that would replace something, or the pixels are neither an image nor a list.
        """
        return save_result(self, Path(folder).expanduser(), overwrite)


def read_result(folder: PathLike) -> Result:
    """Load what a run or `Result.save` wrote, whole.

    Parameters
    ----------
    folder : path or Run
        A folder of results, from this release or any earlier one.

    Returns
    -------
    Result
        Maps on the grid of the GeoTIFFs or, for a table of spectra, arrays of shape (spectra, ...).

    Raises
    ------
    UnmixError
        If the folder holds no results, or they are damaged or from a later release.
    """
    maps = read_stored(folder, with_maps=True)
    with suppress(UnmixError):  # the maps are whole without a model, and `read_model` says what is wrong with it
        return Result(**vars(maps), stored_model=StoredModel.read(folder))
    return Result(**vars(maps))


def result_files(outputs: Sequence[Output], is_image: bool, has_source_pixels: bool) -> list[str]:
    """What every folder of results holds, but for its record."""
    if not is_image:
        return [*table_names(outputs), *LIBRARY_FILES]
    maps = [f"{name}.{ending}" for name in map_names(outputs) for ending in ("tif", "qml")]
    return [*maps, LAYER_FILE, *LIBRARY_FILES, *([SOURCE_PIXELS_FILE] if has_source_pixels else [])]


def model_files(stored: StoredModel | None) -> list[str]:
    """A model from outside the package may hold what cannot be saved. Its results are written all the same."""
    return [MODEL_FILE] if stored and not stored.obstacle else []


def write_small_files(folder: Path, result: Result, legend: Legend) -> None:
    """All of `result_files` and `model_files` but the GeoTIFFs. For an image, a preview will do."""
    write_library(folder, result.library)
    if result.stored_model and not result.stored_model.obstacle:
        result.stored_model.write(folder / MODEL_FILE)
    if result.rmse.ndim < 2:
        write_tables(folder, result)
        return
    write_styles(folder, result, legend)
    if isinstance(result.library, Endmembers) and result.has_source_pixels:
        write_source_pixels(folder / SOURCE_PIXELS_FILE, result.library, [result.grid or Grid((0, 0))])


def save_result(result: Result, folder: Path, overwrite: bool) -> Path:
    if result.step > 1 or result.rmse.ndim > 2 or not result.rmse.size:
        kind = "A preview" if result.step > 1 else f"A result for pixels of shape {result.rmse.shape}"
        raise InputError(f"{kind} cannot be saved. It must be one whole image, or a list of spectra.")
    is_image = result.rmse.ndim == 2
    grid = result.grid if is_image and result.grid else Grid(np.atleast_2d(result.rmse).shape)
    layers = {name: values.reshape(result.rmse.size, -1).T for name, values in result.layers.items()}
    valid = result.valid.ravel()
    tile = Tile(grid.whole, layers, np.where(valid, Status.VALID, Status.MISSING))
    tally = Tally.of(tile, result.outputs, grid, np.inf)
    legend = dominant_legend(result.materials, tally.modelled < valid.sum())

    files = [*result_files(result.outputs, is_image, result.has_source_pixels), *model_files(result.stored_model)]
    files.append(RUN_RECORD)
    inputs = [Path(stamp["path"]) for stamp in result.record.get("inputs", [])]
    content = describe_content(result.outputs, result.library, tally, is_image, result.has_source_pixels)
    record = {"notes": result.notes, **result.record, **SIGNATURE, **content, "files": files}
    record |= {} if is_image else {"spectra": labels_of(result)}
    record.pop("batch", None)  # a copy is no part of the batch
    with claimed(folder), staged(folder, inputs, overwrite) as staging:
        check_writable(folder, files, inputs, overwrite)
        if is_image:
            layers[DOMINANT] = dominant(layers["abundances"][: len(result.materials)], valid)
            with MapFiles(staging, grid, result.outputs, len(result.materials)) as maps:
                maps.write(grid.whole, {name: values.reshape(-1, *grid.shape) for name, values in layers.items()})
                maps.finish(legend)
            write_small_files(staging, replace(result, grid=grid), legend)
        else:
            write_small_files(staging, result, legend)
        write_record(staging / RUN_RECORD, plain(record))
    return folder
