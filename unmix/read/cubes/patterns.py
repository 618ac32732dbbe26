"""Expand and make names that stand for several files, as in a shell: ``a_B*.tif`` and ``a_{B2,B3}.tif``."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unmix.read.cubes.gdal_paths import is_gdal_path
from unmix.utils.errors import MissingFileError
from unmix.utils.files import existing_path

WILDCARD = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")
BRACES = re.compile(r"(?P<prefix>.*)\{(?P<choices>.*,.*)\}(?P<suffix>.*)", re.DOTALL)


def is_path_list(source: Any) -> bool:
    """Tell whether a source is a list or tuple of one or more paths."""
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(isinstance(item, str | os.PathLike) for item in source)


def is_pattern(source: Any) -> bool:
    """Tell whether a source is a name with wildcards or braces, and no file has exactly that name."""
    if not isinstance(source, str | os.PathLike):
        return False
    text = os.fspath(source)
    if is_gdal_path(text) or not WILDCARD.search(text):
        return False
    return not os.path.lexists(Path(text).expanduser())


def expand_pattern(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the files that a pattern stands for. Braces keep their order, and a wildcard's files are sorted."""
    text = os.fspath(Path(pattern).expanduser())
    braces = BRACES.fullmatch(text)
    if braces is None:
        return _expand_wildcards(text)

    paths = []
    for choice in braces["choices"].split(","):
        name = braces["prefix"] + choice + braces["suffix"]
        if is_pattern(name):
            paths.extend(expand_pattern(name))
        else:
            paths.append(existing_path(name))
    return paths


def _expand_wildcards(pattern: str) -> list[Path]:
    """Return the sorted files that match a pattern without braces. There must be at least one."""
    names = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not names:
        raise MissingFileError(f"{pattern}: There is no such file.")
    return [Path(name) for name in names]


def pattern_for(paths: Sequence[Path]) -> str:
    """Return one name for exactly these files, which a record can keep and a later run can open.

    >>> pattern_for([Path("a_B2.tif"), Path("a_B11.tif")])
    'a_B{2,11}.tif'
    """
    names = [str(path) for path in paths]
    prefix = _common_prefix(names)
    if len(names) <= 1:
        return prefix

    remainders = [name.removeprefix(prefix) for name in names]
    reversed_suffix = _common_prefix([remainder[::-1] for remainder in remainders])
    suffix = reversed_suffix[::-1]
    choices = [remainder.removesuffix(suffix) for remainder in remainders]
    return prefix + "{" + ",".join(choices) + "}" + suffix


def _common_prefix(texts: list[str]) -> str:
    """Return the longest text with which all the texts begin."""
    return os.path.commonprefix(texts)  # noqa: RUF071 (letter by letter is meant)
