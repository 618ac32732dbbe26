"""What all readers and writers need: finding files, decoding text, safe replacing, and errors that name the file."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from unmix.utils.errors import InputError, MissingFileError, OutputExistsError, StorageError, UnmixError

MAX_TEXT_BYTES = 256 << 20
SHARING_VIOLATION = 32  # Windows's number for a file that is in use


def existing(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    found = Path(path).expanduser()
    if not os.path.exists(found):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise MissingFileError(f"{found}: There is no such file.")
    return found


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name in front of errors, and make the system's errors ours."""
    try:
        yield
    except UnmixError as error:
        if path.name not in str(error).partition(": ")[0]:
            error.args = (f"{path}: {error}",)
        if isinstance(error, ImportError):
            del error.msg  # it would be shown in place of the args
        raise
    except OSError as error:
        raise StorageError(f"{path}: It cannot be read: {error.strerror or error.__cause__ or error}") from error


@contextmanager
def refusing(cause: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn the errors that a damaged file causes in other code into an InputError. Our own pass unchanged."""
    try:
        yield
    except UnmixError:
        raise
    except errors as error:
        raise InputError(f"{cause}: {error}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the system's errors ours, with the name of the file or folder in front."""
    try:
        yield
    except UnmixError:
        raise
    except OSError as error:
        raise StorageError(f"{path}: The results cannot be written: {error.strerror or error}") from error


def require_closed(paths: Iterable[Path]) -> None:
    """Windows moves no file that a program has open. Renaming one to itself finds that out, and changes nothing."""
    for path in paths:
        try:
            path.rename(path)
        except OSError as error:  # any other cause shows when the file is written
            if getattr(error, "winerror", None) == SHARING_VIOLATION:
                raise OutputExistsError(
                    f"{path} is open in another program, such as QGIS or Excel, so it cannot be replaced. "
                    "Close it there, or choose another `output`."
                ) from None


@contextmanager
def replacing(*paths: Path) -> Iterator[Path]:
    """Yield a hidden folder for drafts of these files, under the same names. They replace the files if all goes well.

    The files must share a folder, which is made if need be.
    """
    parent = paths[0].parent
    require_closed(paths)
    with writing(paths[0]):
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unmix-", dir=parent) as drafts:
            yield Path(drafts)
            for path in paths:
                Path(drafts, path.name).replace(path)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES, more_encodings: Iterable[str] = ()) -> str:
    from charset_normalizer import from_bytes

    if (size := path.stat().st_size) > max_bytes:
        raise InputError(f"It has {size:,} bytes, and the limit for such a file is {max_bytes:,}.")
    decoded = from_bytes(
        path.read_bytes(), threshold=100, cp_isolation=["utf_8", "utf_16", "cp1252", *more_encodings]
    ).best()
    if decoded is None:
        raise InputError("It is not text in a known encoding. Save it as UTF-8.")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")


def read_xml(path: Path) -> ElementTree.Element:
    with refusing("It is not valid XML", ElementTree.ParseError):
        return ElementTree.fromstring(read_text(path).lstrip())


def first_bytes(path: Path, count: int = 8) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def beside(path: Path, *names: str) -> list[Path]:
    """The files of some names in a path's folder, in any letter case, in the order of the names."""
    neighbours = sorted(path.parent.iterdir())
    found = []
    for name in dict.fromkeys(names):
        alike = [other for other in neighbours if other.name.lower() == name.lower() and other.is_file()]
        found += [other for other in alike if other.name == name] or alike
    return list(dict.fromkeys(found))


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether a file is one of some others, by any name or link."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_tiff(path: Path) -> bool:
    return first_bytes(path, 4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_hdf5(path: Path) -> bool:
    return first_bytes(path) == b"\x89HDF\r\n\x1a\n"
