"""Reading a folder of results back, in any format that unmix has written."""

from dataclasses import replace
from pathlib import Path

from unmix.data.grid import Grid
from unmix.data.library import Library
from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.read.gdal import grid_of, open_dataset
from unmix.read.libraries.opening import read_library
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import existing, reading, refusing
from unmix.utils.settings import PathLike
from unmix.write.folder import BATCH_RECORD, FORMAT_VERSION, RUN_RECORD, Record, stored_record
from unmix.write.staging import was_interrupted
from unmix.write.tables import read_table


def read_stored(folder: PathLike, with_maps: bool) -> Maps:
    """Without its maps, the result of an image has no layers and no grid. The caller then reads them in parts."""
    record = read_record(path := existing(folder))
    with reading(path), refusing(f"Its {RUN_RECORD} is damaged", KeyError, TypeError):
        return _read(path, record, with_maps)


def read_record(path: Path) -> Record:
    """A folder's record, with the keys of the latest format."""
    with reading(path), refusing(f"Its {RUN_RECORD} is damaged", KeyError, TypeError):
        record = _record(path)
        record = _from_format_1(record) if record["format"] == 1 else record
        return record | {"outputs": list(record["outputs"])}


def _record(path: Path) -> Record:
    if (record := stored_record(path / RUN_RECORD)) is None:
        if was_interrupted(path):
            raise InputError("A run was killed while it moved its results in. Run it again, with `overwrite=True`.")
        if stored_record(path / BATCH_RECORD):
            raise InputError("It holds a batch. Name the folder of one of its scenes.")
        raise InputError(f"It is not a folder of results: it has no {RUN_RECORD} from unmix.")
    if "simulation" in record:
        raise InputError("It holds a simulated scene, not results. Its truth is in abundances.tif and endmembers.csv.")
    if "change" in record:
        raise InputError("It holds a change, and no fractions. Open its maps or its report.")
    if record.get("format") not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"It is in format {record.get('format')}, from unmix {record.get('version')}. Upgrade unmix.")
    return record


def _from_format_1(record: Record) -> Record:
    """Format 1 did not list its outputs, which were always among these."""
    names = [material["name"] for material in record["materials"]]
    classes = names if record["settings"]["normalise_shade"] else names[:-1]
    outputs: list[Record] = [
        {"name": "abundances", "bands": names, "role": "fractions", "dimension": "material"},
        {"name": "rmse", "role": "rmse"},
        {"name": "scale"},
        {"name": "models", "bands": classes, "dtype": "int32", "nodata": -2, "role": "index", "dimension": "class"},
        {"name": "uncertainty", "bands": names, "role": "deviations", "dimension": "material"},
    ]
    written = [output | {"file": f"{output['name']}.tif"} for output in outputs]
    return record | {"outputs": [output for output in written if output["file"] in record["files"]]}


def _read(folder: Path, record: Record, with_maps: bool) -> Maps:
    layers, outputs, grid = {}, [], None
    labels = tuple(record["spectra"]) if "spectra" in record else None
    for declared in record["outputs"]:
        fields = {key: value for key, value in declared.items() if key not in ("file", "mean") and value is not None}
        output = Output(**fields)
        outputs.append(output)
        if labels is None and not with_maps:
            continue
        path = existing(folder / Path(declared["file"]).name)
        if labels is not None:
            values = read_table(path, output, labels)
        else:
            grid, values = _read_map(path)
        layers[output.name] = values if output.bands else values[..., 0]
    library = _read_library(folder, record)
    return Maps(layers, tuple(outputs), library, grid, labels, notes=tuple(record["notes"]), record=record)


def _read_map(path: Path) -> tuple[Grid, Array]:
    with open_dataset(path) as dataset:
        return grid_of(dataset), dataset.read().transpose(1, 2, 0)


def _read_library(folder: Path, record: Record) -> Library:
    """With the rows that ``models`` refers to, and the factor, which belong to the library as the run read it."""
    library, used = read_library(folder / "endmembers.csv"), record["library"]
    if len(used["rows"]) != len(library):
        raise InputError("Its endmembers.csv has been changed since unmix wrote it.")
    return replace(library, rows=tuple(used["rows"]), factor=used["factor"])
