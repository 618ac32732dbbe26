"""Cubes in ZIP and TAR files. They are unpacked once, since a packed file can only be read from its start."""

import io
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from unmix.data.cube import Cube, Source
from unmix.data.grid import Window
from unmix.read.cubes.views import stored_dtype
from unmix.read.satellites.band_files import BAND_IN_NAME
from unmix.read.satellites.product_table import METADATA_NAME, product_of
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError, MissingFileError, StorageError, UnmixError
from unmix.utils.files import first_bytes, reading, refusing
from unmix.utils.temporary import TemporaryFolder

CUBE_NAMES = (
    ("-metadata.xml",),
    (".zgroup", "zarr.json"),
    (".hdr",),
    (".tif", ".tiff", ".nc", ".h5", ".he5", ".mat", ".jp2"),
)
"""How the names of cubes end. A kind counts only if the archive has none of an earlier kind."""
SIDECARS = (".hdr", ".xml", ".txt", ".json", ".spc", ".gain")
TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2")
Opener = Callable[[Path], Cube]


def is_archive(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(TAR_ENDINGS) or (name.endswith(".zip") and first_bytes(path, 2) == b"PK")


def _sizes_in(archive: Path) -> dict[str, int]:
    """The size of each file, by its name."""
    if archive.suffix.lower() == ".zip":
        with open_zip(archive) as zipped:
            sizes = {own.filename: own.file_size for own in zipped.infolist() if not own.is_dir()}
    else:
        with _open_tar(archive) as packed:
            sizes = {own.name: own.size for own in packed if own.isfile()}
    return {name: size for name, size in sizes.items() if "__MACOSX" not in name and "/._" not in f"/{name}"}


def _scenes(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(found[1] for name in names if (found := product_of(PurePosixPath(name).name))))


def scenes_in(archive: Path) -> list[str]:
    """A name for each satellite's scene in it."""
    return [_gdal_name(archive.absolute(), scene) for scene in _scenes(_sizes_in(archive))]


def _gdal_name(archive: Path, member: str) -> str:
    return f"/vsi{'zip' if archive.suffix.lower() == '.zip' else 'tar'}/{archive}/{member}"


@contextmanager
def _open_tar(path: Path) -> Iterator[tarfile.TarFile]:
    with (
        refusing("The archive cannot be unpacked", tarfile.TarError, zlib.error, EOFError),
        tarfile.open(path) as packed,
    ):
        yield packed


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)  # the last: a password, or Deflate64
    with refusing("The archive cannot be unpacked", *errors), zipfile.ZipFile(path) as archive:
        yield archive


@contextmanager
def naming_archive(archive: Path, folder: Path) -> Iterator[None]:
    """In errors, name the archive in place of the temporary folder that it was unpacked to."""
    try:
        yield
    except UnmixError as error:
        error.args = (str(error).replace(str(folder), str(archive)),)
        raise


class ZippedSource(Source):
    """Owns the unpacked files. After `close`, and in another process, a read unpacks them again."""

    def __init__(self, archive: Path, member: str, opener: Opener) -> None:
        self.archive, self.member, self.opener = archive, member, opener
        self._lock = threading.Lock()
        self._cube: Cube | None = None

    def unpacked(self) -> Cube:
        with self._lock, reading(self.archive):
            if self._cube is None:
                self._folder = TemporaryFolder()
                try:
                    with naming_archive(self.archive, self._folder.path):
                        self._cube = self.opener(_unpack(self.archive, self.member, self._folder.path))
                except BaseException:
                    self._folder.remove()
                    raise
                source = self._cube.source
                self.dtype, self.chunk, self.stored_dtype = source.dtype, source.chunk, stored_dtype(source)
            return self._cube

    def read(self, window: Window) -> Array:
        cube = self.unpacked()
        with naming_archive(self.archive, self._folder.path):
            return cube.source.read(window)

    def close(self) -> None:
        if self._cube is not None:
            self._cube.close()
            self._cube = None
            self._folder.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        known = {"dtype": self.dtype, "chunk": self.chunk, "stored_dtype": self.stored_dtype}
        return ZippedSource, (self.archive, self.member, self.opener), known


def open_zipped(archive: Path, member: str, opener: Opener) -> Cube:
    """Open a file or folder in an archive. With no member, open the only cube in it."""
    source = ZippedSource(archive, member.strip("/"), opener)
    cube = source.unpacked()
    quality, product = cube.quality and replace(cube.quality, files=()), replace(cube.product, name="")
    return replace(cube, source=source, files=(archive,), quality=quality, product=product)


def _unpack(archive: Path, member: str, folder: Path) -> Path:
    sizes = _sizes_in(archive)
    names = list(sizes)
    if member in (scenes := _scenes(names)):
        member, names = ".", [name for name in names if not any(other in name for other in scenes if other != member)]
    member = member or _only_cube(archive, names)
    wanted = _needed_for(member, names)
    size, free_bytes = sum(sizes[name] for name in wanted), shutil.disk_usage(folder).free
    if size > free_bytes:
        raise StorageError(
            f"Unpacking it needs {size:,} bytes, and {tempfile.gettempdir()} has {free_bytes:,}. Set TMPDIR elsewhere."
        )
    if archive.suffix.lower() == ".zip":
        with open_zip(archive) as zipped:
            zipped.extractall(folder, wanted)
    else:
        with _open_tar(archive) as packed:
            for own in filter(lambda own: own.isfile() and own.name in wanted, packed):
                (path := _within(folder, own.name)).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(packed.extractfile(own) or io.BytesIO(), file)
    return _within(folder, member)


def _within(folder: Path, name: str) -> Path:
    """No name in an archive may lead out of the folder."""
    return folder.joinpath(*(part for part in re.split(r"[/\\]", name) if part != ".." and not Path(part).drive))


def _only_cube(archive: Path, names: list[str]) -> str:
    for endings in CUBE_NAMES:
        found = [name for name in names if name.lower().endswith(endings)]
        if found and ".zgroup" in endings:
            return str(PurePosixPath(min(found, key=len)).parent)
        if len(found) == 1:
            return found[0]
        if _scenes(found) or sum(bool(BAND_IN_NAME.search(name)) for name in found if ".hdr" not in endings) > 1:
            return "."
        if found:
            raise InputError(f"It holds {len(found)} images. Name one of them, such as {_gdal_name(archive, found[0])}")
    raise InputError("It holds no cube in a format that unmix knows.")


def _needed_for(member: str, names: list[str]) -> list[str]:
    """A folder's files; or a file, those that share its name, and the small ones that may describe it."""
    if member == "." or member.lower().endswith(".vrt") or METADATA_NAME.fullmatch(PurePosixPath(member).name):
        return names
    if inside := [name for name in names if name.startswith(member + "/")]:
        return inside
    if member not in map(posixpath.normpath, names) and member not in names:
        raise MissingFileError(f"It holds no {member}.")
    if found := product_of(PurePosixPath(member).name):
        return [name for name in names if found[1] in name]
    stem = os.path.splitext(member.lower())[0].replace("-metadata", "-spectral_image")  # noqa: PTH122 (keeps the folder)
    return [
        name
        for name in names
        if name.lower().removeprefix("./").startswith(stem.removeprefix("./")) or name.lower().endswith(SIDECARS)
    ]
