"""Telling whether a folder's batch is the one that is asked for now."""

import hashlib
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import BLOCK_BYTES
from unmix.data.library import Library
from unmix.models.model_file import digest
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import EXECUTION_SETTINGS, file_stamps
from unmix.pipeline.request import Request
from unmix.read.cubes.opening import open_cube
from unmix.read.data_arrays import is_data_array
from unmix.read.places.picks import PickedPlaces, Picks
from unmix.utils.settings import PathLike
from unmix.utils.version import __version__


def fingerprint(request: Request, settings: Settings, cubes: Iterable[object]) -> str:
    """A digest of all that decides the results, other than each cube's own content."""
    chosen = {name: value for name, value in settings.changed().items() if name not in EXECUTION_SETTINGS}
    # Endmembers that are extracted depend on which cubes take part.
    sources = [] if isinstance(request, StoredModel | Library) else list(map(str, cubes))
    decisive = [__version__, request, chosen, vars(settings.model), vars(settings.extractor), sources]
    return hashlib.sha256(json.dumps(decisive, sort_keys=True, default=_content).encode()).hexdigest()


def _content(value: Any) -> Any:
    if isinstance(value, StoredModel):
        return digest(value.objects)
    if isinstance(value, Library):
        return [value.spectra, value.names, dict(value.attributes), value.bands.wavelengths]
    if isinstance(value, Picks):
        rows = [row.cells for row in value.records.rows] if isinstance(value, PickedPlaces) else []
        return [file_stamps(value.files), value.class_column, rows]
    if isinstance(value, np.ndarray) or is_data_array(value):
        return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
    return file_stamps([Path(value)]) if isinstance(value, os.PathLike) else str(value)


def checksum(date_of_series: PathLike) -> str:
    """Of one date's own content, since its file changes whenever dates are added."""
    with open_cube(date_of_series) as cube:
        described = [cube.shape, cube.grid.transform, cube.bands.names, cube.bands.wavelengths, vars(cube.encoding)]
        found = hashlib.sha256(json.dumps(described, default=_content).encode())
        for window in cube.grid.tiles(max(1, BLOCK_BYTES // (8 * math.prod(cube.shape[1:]))), cube.shape[1]):
            found.update(np.ascontiguousarray(cube.read_stored(window)).data)
        return found.hexdigest()
