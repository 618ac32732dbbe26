"""Names for the folders of results, from the names of cubes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from unmix.core.names import unused_name
from unmix.core.settings import PathLike
from unmix.formats.cubes.gdal_paths import is_gdal_path, local_file


def file_behind(cube: PathLike) -> Path:
    """A cube's own path or, for one of GDAL's names, the file that it leads to."""
    return (local_file(cube) if isinstance(cube, str) else None) or Path(cube)


def cube_name(cube: PathLike) -> str:
    """A cube's name without its endings: ``line`` for ``line.img.hdr``, and ``a_rfl`` for ``NETCDF:"a.nc":rfl``."""
    if isinstance(cube, str) and is_gdal_path(cube):
        inner = re.split(r'[/:"]', cube.strip('/"'))[-1]
        return "_".join(dict.fromkeys(cube_name(Path(part)) for part in (file_behind(cube), inner)))
    path = Path(cube)
    name = Path(path.name.removesuffix(".gz")).stem if not path.is_dir() else path.resolve().name
    known = Path(name).suffix.lower() in (".img", ".dat", ".bil", ".bip", ".bsq", ".raw")
    return (Path(name).stem if known else name) or "cube"


def scene_names(paths: Sequence[PathLike], reserved: Sequence[str] = ()) -> dict[str, PathLike]:
    """Name each cube's folder. Cubes of the same name also take their folders' names."""
    paths = list({path.resolve() if isinstance(path, Path) else path: path for path in paths}.values())
    names = [cube_name(path) for path in paths]
    for shared, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            rivals = [index for index, name in enumerate(names) if name.casefold() == shared]
            folders = [file_behind(paths[index]).resolve().parent.parts for index in rivals]
            common = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
            for index, parts in zip(rivals, folders, strict=True):
                names[index] = "_".join([*parts[max(common, 1) :], names[index]])[-200:]
    named: dict[str, PathLike] = {}
    for name, path in zip(names, paths, strict=True):
        named[unused_name(name, [*named, *reserved])] = path
    return named
