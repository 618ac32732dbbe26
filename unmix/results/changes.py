"""Open the folder of a change, from this release or an earlier one, and read its maps."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from unmix.data.change_record import ChangeRecord
from unmix.data.grid import Grid, Window
from unmix.read.gdal import grid_of, open_dataset
from unmix.read.result_folder import run_record_in
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.files import existing_path, reading

MAPS_BY_MATERIAL = ("change", "significant", "seasonal")
MAPS_OF_SERIES = ("when", "duration", "lasted", "recovery")  # Each has one band.


@dataclass(frozen=True, eq=False)
class Change:
    """The folder of a change. `change` makes one, and it can stand wherever a path does.

    Attributes
    ----------
    folder : Path
        Where the files are.
    record : dict
        The content of ``run.json``. Its ``materials`` are the rows of ``areas.csv``.
    """

    folder: Path
    record: ChangeRecord

    @property
    def materials(self) -> tuple[str, ...]:
        """The name of each band."""
        return tuple(material["name"] for material in self.record["materials"])

    @property
    def maps(self) -> tuple[str, ...]:
        """The names of the maps that the folder has."""
        return tuple(name for name in MAPS_BY_MATERIAL + MAPS_OF_SERIES if (self.folder / f"{name}.tif").exists())

    @cached_property
    def grid(self) -> Grid:
        """The grid of the maps."""
        path = existing_path(self.folder / "change.tif")
        with reading(path), open_dataset(path) as dataset:
            return grid_of(dataset)

    def read(self, name: str = "change", window: Window | None = None) -> Floats:
        """Load one map.

        Parameters
        ----------
        name : str, default "change"
            ``"change"``, ``"significant"`` or ``"seasonal"``. For a series also ``"when"``, ``"duration"``,
            ``"lasted"`` or ``"recovery"``.
        window : tuple of int, optional
            Only this part, as (row, column, height, width).

        Returns
        -------
        ndarray
            (rows, cols, materials), or (rows, cols) for the last four, with NaN where there is no value.
        """
        path = existing_path(self.folder / f"{name}.tif")
        ranges = None
        if window is not None:
            ranges = Window(*window).ranges
        with reading(path), open_dataset(path) as dataset:
            bands_first = dataset.read(window=ranges, masked=True).astype(float).filled(np.nan)
        values = np.asarray(bands_first).transpose(1, 2, 0)
        if name in MAPS_OF_SERIES:
            return values[..., 0]
        return values

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Change: {self.folder}>"


def is_change(source: Any) -> bool:
    """Tell whether a source is the folder of a change."""
    if not isinstance(source, str | os.PathLike):
        return False
    return "change" in (run_record_in(Path(source).expanduser()) or {})


def open_change(source: str | os.PathLike[str]) -> Change:
    """Open the folder of a change."""
    folder = existing_path(source)
    if not is_change(folder):
        raise InputError(f"{folder}: This folder holds no change. Name the `output` folder of `unmix change`.")
    return Change(folder, cast(ChangeRecord, run_record_in(folder)))
