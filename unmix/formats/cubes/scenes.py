"""From what a user names to the scenes that it stands for, each with a name that `open_cube` takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from unmix.core.files import reading
from unmix.core.settings import PathLike
from unmix.formats.cubes import archives, zarr_folder
from unmix.formats.cubes.band_files import scenes_among, scenes_in
from unmix.formats.cubes.patterns import is_pattern, matching, pattern_for


def scenes_of(sources: Sequence[PathLike]) -> list[PathLike]:
    """Wildcards are expanded, the files of a scene become one name, and a folder or archive of several is split."""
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
    if os.path.isdir(path) and not zarr_folder.recognises(path):  # noqa: PTH112
        return [pattern_for(list(scene.bands)) for scene in scenes_in(path)]
    return archives.scenes_in(path) if os.path.isfile(path) and archives.is_archive(path) else []  # noqa: PTH113
