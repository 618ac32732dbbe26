"""Find the header that belongs to a data file, and the data file that belongs to a header."""

from pathlib import Path

from unmix.read.cubes.envi.esri_header import is_esri_header
from unmix.read.cubes.envi.header import MAX_HEADER_BYTES, Header
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import files_beside, first_bytes, read_text, reading

RAW_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".rfl", ".rad", ".sli", ".lib", ".envi")
TIFF_SUFFIXES = (".tif", ".tiff", ".geotiff")
SIGNATURE_SEARCH_BYTES = 256
"""How far into a header the word ENVI is looked for."""


def find_header(path: Path) -> Path | None:
    """Return the path itself if it ends in .hdr, or else the ENVI or ESRI header beside it, if there is one."""
    if path.suffix.lower() == ".hdr":
        return path
    unpacked = Path(path.name.removesuffix(".gz"))
    for candidate in files_beside(path, f"{path.name}.hdr", f"{unpacked.name}.hdr", f"{unpacked.stem}.hdr"):
        if _is_envi_or_esri_header(candidate):
            return candidate
    return None


def find_data_file(header_path: Path, header: Header) -> Path:
    """Return the data file that a header describes. If several files could be meant, their sizes decide."""
    suffixes: tuple[str, ...] = RAW_SUFFIXES
    if header.is_for_tiff:
        suffixes = (*TIFF_SUFFIXES, "")

    candidates = _likeliest_data_files(header_path, suffixes, header.data_file_bytes)
    if not candidates:
        distinct_suffixes = dict.fromkeys(suffixes + TIFF_SUFFIXES)
        tried = ", ".join(header_path.stem + suffix for suffix in distinct_suffixes)
        raise MissingFileError(f"There is no data file beside the header. Tried {tried}.")
    if len(candidates) > 1:
        names = " or ".join(path.name for path in candidates)
        raise InputError(f"The header could describe {names}. Name the data file itself.")
    return candidates[0]


def has_raw_data_file(header_path: Path) -> bool:
    """Tell whether a file beside a header has the header's name and a suffix that is usual for raw values."""
    return bool(_files_with_suffixes(header_path, RAW_SUFFIXES))


def _is_envi_or_esri_header(path: Path) -> bool:
    """Tell whether a .hdr file is in ENVI's or ESRI's style. Other formats use the same suffix."""
    if _contains_word(first_bytes(path, SIGNATURE_SEARCH_BYTES), b"ENVI"):
        return True
    if path.stat().st_size > MAX_HEADER_BYTES or not _contains_word(path.read_bytes(), b"NROWS"):
        return False
    with reading(path):
        return is_esri_header(read_text(path))


def _contains_word(content: bytes, word: bytes) -> bool:
    """Tell whether undecoded text holds a word in any letter case, ignoring the zero bytes that UTF-16 adds."""
    return word in content.replace(b"\0", b"").upper()


def _likeliest_data_files(header_path: Path, suffixes: tuple[str, ...], expected_bytes: int) -> list[Path]:
    """Return the files of the header's name that fit the header best.

    In order of preference, these are the files with a usual suffix and the expected size, those with a usual suffix,
    those with the expected size, and TIFFs.
    """
    with_usual_suffix = _files_with_suffixes(header_path, suffixes)
    with_suffix_and_size = [path for path in with_usual_suffix if path.stat().st_size == expected_bytes]
    if with_suffix_and_size:
        return with_suffix_and_size
    if with_usual_suffix:
        return with_usual_suffix

    namesakes = [path for path in header_path.parent.iterdir() if path.stem == header_path.stem and path != header_path]
    with_expected_size = [path for path in namesakes if path.is_file() and path.stat().st_size == expected_bytes]
    if with_expected_size:
        return with_expected_size
    return _files_with_suffixes(header_path, TIFF_SUFFIXES)


def _files_with_suffixes(header_path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files beside a header that have its name and one of some suffixes, with or without .gz.

    A file that has a separate header is left out: if there is a cube.img.hdr, cube.hdr does not describe cube.img.
    """
    names = []
    for suffix in suffixes:
        names.append(f"{header_path.stem}{suffix}")
        names.append(f"{header_path.stem}{suffix}.gz")

    files = []
    for path in files_beside(header_path, *names):
        has_separate_header = path.name != header_path.stem and bool(files_beside(path, f"{path.name}.hdr"))
        if not has_separate_header:
            files.append(path)
    return files
