"""From what a user names to the scenes that it stands for, each with a name that `open_cube` takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from unmix.read.cubes import archives
from unmix.read.cubes.gdal_paths import is_gdal_path, variable_in
from unmix.read.cubes.netcdf import cf, netcdf3, zarr_folder
from unmix.read.cubes.patterns import is_pattern, matching, pattern_for
from unmix.read.satellites.band_files import scenes_among, scenes_in
from unmix.utils.files import is_hdf5, reading
from unmix.utils.settings import PathLike


def scenes_of(sources: Sequence[PathLike]) -> list[PathLike]:
    """Wildcards are expanded, the files of a scene become one name, and a folder, archive or series is split."""
    named = [own for source in sources for own in (matching(source) if is_pattern(source) else [source])]
    paths = [Path(source).expanduser() for source in named]
    scenes = scenes_among(filter(os.path.isfile, paths))
    found: list[PathLike] = []
    for source, path in zip(named, paths, strict=True):
        if any(scene.owns(path) for scene in scenes) and os.path.isfile(path):  # noqa: PTH113 (a name may be overlong)
            found += [pattern_for(list(scene.bands)) for scene in scenes if path == next(iter(scene.bands))]
        else:
            with reading(path):
                found += parts if len(parts := _parts(path)) > 1 else [source]
    return found


def _parts(path: Path) -> list[str]:
    if os.path.isdir(path):  # noqa: PTH112
        if zarr_folder.recognises(path):
            return cf.dates_in(path.absolute())
        return [pattern_for(list(scene.bands)) for scene in scenes_in(path)]
    if not os.path.isfile(path):  # noqa: PTH113
        return []
    if is_hdf5(path) or netcdf3.recognises(path):
        return cf.dates_in(path.absolute())
    return archives.scenes_in(path) if archives.is_archive(path) else []


def is_date_of_series(source: PathLike) -> bool:
    named = variable_in(source) if isinstance(source, str) and is_gdal_path(source) else None
    return bool(named and cf.DATE.fullmatch(named[1] or ""))
