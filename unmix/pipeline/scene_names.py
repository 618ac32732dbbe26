"""Names for the folders of results, from the names of cubes."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from unmix.read.cubes.gdal_paths import is_gdal_path, local_file
from unmix.read.cubes.patterns import is_paths, is_pattern, matching
from unmix.read.cubes.scenes import scenes_of
from unmix.read.satellites.band_files import scenes_among, scenes_in
from unmix.read.satellites.product_table import METADATA_NAME, PRODUCTS
from unmix.utils.errors import UnmixError
from unmix.utils.names import unused_name
from unmix.utils.settings import PathLike


def file_behind(cube: PathLike) -> Path:
    """A cube's own path or, for one of GDAL's names, the file that it leads to."""
    return (local_file(cube) if isinstance(cube, str) else None) or Path(cube)


def cube_name(cube: PathLike) -> str:
    """A cube's name without its endings: ``line`` for ``line.img.hdr``, and ``a_rfl`` for ``NETCDF:"a.nc":rfl``."""
    if isinstance(cube, str) and is_gdal_path(cube):
        inner = re.split(r'[/\\:"]', cube.strip('/\\"'))[-1]
        if any(re.fullmatch(product.scene, inner) for product in PRODUCTS):
            return inner
        return "_".join(dict.fromkeys(cube_name(Path(part)) for part in (file_behind(cube), inner)))
    path = Path(cube)
    if is_pattern(cube) or METADATA_NAME.fullmatch(path.name):
        with suppress(UnmixError, OSError, IndexError):  # which opening it will name
            return (scenes_among(matching(cube)) if is_pattern(cube) else scenes_in(path))[0].name
    name = Path(path.name.removesuffix(".gz")).stem if not path.is_dir() else path.resolve().name
    known = Path(name).suffix.lower() in (".safe", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw")
    return (Path(name).stem if known else name) or "cube"


def describe_source(data: Any) -> dict[str, str]:
    """For a record: the name that opens the data again, where the first of its files would not."""
    if is_paths(data) and len(scenes := scenes_of(data)) == 1:
        data = scenes[0]
    if not isinstance(data, str | os.PathLike):
        return {}
    if is_gdal_path(text := os.fspath(data)):
        return (
            {"source": re.sub(r'(?<=")[^"]+(?=")', lambda file: str(Path(file[0]).absolute()), text)}
            if '"' in text
            else {}
        )
    path = Path(text).expanduser().absolute()
    return {} if path.is_file() else {"source": str(path)}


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
