"""Names for the folders of results, from the names of cubes."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path


def cube_name(path: Path) -> str:
    """A cube's name without its endings: ``line`` for ``line.img.hdr``."""
    name = Path(path.name.removesuffix(".gz")).stem if not path.is_dir() else path.resolve().name
    known = Path(name).suffix.lower() in (".img", ".dat", ".bil", ".bip", ".bsq", ".raw")
    return (Path(name).stem if known else name) or "cube"


def scene_names(paths: Sequence[Path], reserved: Sequence[str] = ()) -> dict[str, Path]:
    """Name each cube's folder. Cubes of the same name also take their folders' names."""
    paths = list({path.resolve(): path for path in paths}.values())
    names = [cube_name(path) for path in paths]
    for shared, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            rivals = [index for index, name in enumerate(names) if name.casefold() == shared]
            folders = [paths[index].resolve().parent.parts for index in rivals]
            common = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
            for index, parts in zip(rivals, folders, strict=True):
                names[index] = "_".join([*parts[max(common, 1) :], names[index]])[-200:]
    named: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        taken, unique, copy = {other.casefold() for other in [*named, *reserved]}, name, 1
        while unique.casefold() in taken:
            copy += 1
            unique = f"{name}_{copy}"
        named[unique] = path
    return named
