"""Names that stand for several files, as a shell has them: ``a_B*.tif``, and ``a_{B2,B3}.tif``."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unmix.read.cubes.gdal_paths import is_gdal_path
from unmix.utils.errors import MissingFileError
from unmix.utils.files import existing

BRACES = re.compile(r"(.*)\{(.*,.*)\}(.*)", re.DOTALL)


def is_paths(source: Any) -> bool:
    return isinstance(source, list | tuple) and bool(source) and all(isinstance(s, str | os.PathLike) for s in source)


def is_pattern(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or is_gdal_path(text := os.fspath(source)):
        return False
    return bool(re.search(r"[*?]|\[.+\]|\{.*,.*\}", text)) and not os.path.lexists(Path(text).expanduser())


def matching(pattern: str | os.PathLike[str]) -> list[Path]:
    text = os.fspath(Path(pattern).expanduser())
    if found := BRACES.fullmatch(text):
        names = [found[1] + part + found[3] for part in found[2].split(",")]
        return [path for name in names for path in (matching(name) if is_pattern(name) else [existing(name)])]
    if not (paths := sorted(glob.glob(text, recursive=True))):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        raise MissingFileError(f"{text}: There is no such file.")
    return list(map(Path, paths))


def pattern_for(paths: Sequence[Path]) -> str:
    """One name for exactly these files, which a record can keep and a later run can open.

    >>> pattern_for([Path("a_B2.tif"), Path("a_B11.tif")])
    'a_B{2,11}.tif'
    """
    names = list(map(str, paths))
    start = os.path.commonprefix(names)  # noqa: RUF071 (letter by letter is meant)
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    parts = [name[len(start) : len(name) - len(end)] for name in names]
    return f"{start}{{{','.join(parts)}}}{end}" if len(names) > 1 else start
