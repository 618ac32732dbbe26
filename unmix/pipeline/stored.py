"""Reading a folder of results back."""

from typing import Any

from unmix.core.errors import InputError
from unmix.core.result import LAYERS, SINGLE_BAND_LAYERS, Result
from unmix.core.settings import PathLike
from unmix.formats.cubes.raster import grid_of, open_dataset
from unmix.formats.files import existing, reading
from unmix.formats.libraries import read_library
from unmix.pipeline.folder import RUN_RECORD, stored_record
from unmix.pipeline.record import FORMAT_VERSION


def read_result(folder: PathLike) -> Result:
    """Load the maps and endmembers that a run wrote, whole, on the grid of its GeoTIFFs."""
    path = existing(folder)
    with reading(path):
        if (record := stored_record(path / RUN_RECORD)) is None:
            raise InputError(f"It is not a folder of results: it has no {RUN_RECORD} from unmix.")
        if record.get("format") != FORMAT_VERSION:
            raise InputError(
                f"It is in format {record.get('format')}, from unmix {record.get('version')}. Upgrade unmix."
            )
        layers: dict[str, Any] = {}
        for name in (name for name in LAYERS if f"{name}.tif" in record["files"]):
            with open_dataset(existing(path / f"{name}.tif")) as dataset:
                layers[name] = dataset.read(1) if name in SINGLE_BAND_LAYERS else dataset.read().transpose(1, 2, 0)
                grid = grid_of(dataset)
        names = tuple(material["name"] for material in record["materials"])
        library = read_library(path / "endmembers.csv")
        return Result(names=names, library=library, grid=grid, notes=tuple(record["notes"]), **layers)
