"""Folders and ZIP archives with a file for each spectrum."""

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath

from unmix.data.library import Library
from unmix.read.cubes.archives import naming_archive, open_zip
from unmix.read.libraries.building import NotASpectrumError, joined
from unmix.read.libraries.single_file import SPECTROMETER_SUFFIXES, TEXT_SUFFIXES, read_file
from unmix.read.libraries.spectrometers import is_asd
from unmix.read.libraries.usgs import band_lists_in, kind_of_record
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.names import some_of
from unmix.utils.temporary import TemporaryFolder

MAX_UNPACKED_BYTES = 2 << 30
METADATA_FILE_NAME = re.compile(r"(readme|licen|manifest|errorbars).*|.*\.ancillary\..*", re.IGNORECASE)
IMAGE_SUFFIXES = (
    ".tif", ".tiff", ".geotiff", ".jp2", ".hdr", ".bsq", ".bil", ".bip", ".img", ".nc", ".h5", ".he5", ".zip", ".gz",
)  # fmt: skip


def _may_hold_spectra(relative: PurePath) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in relative.parts)
    if is_hidden or METADATA_FILE_NAME.fullmatch(relative.name):
        return False
    return relative.suffix.lower() in TEXT_SUFFIXES + SPECTROMETER_SUFFIXES or relative.suffix[1:].isdecimal()


def _spectrum_files(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.rglob("*")) if _may_hold_spectra(path.relative_to(folder))]
    paths = [path for path in paths if path.is_file() and (not path.suffix[1:].isdecimal() or is_asd(path))]
    # An export beside its original, as leaf.asd.txt beside leaf.asd, is the same spectrum.
    originals = [path for path in paths if path.suffix.lower() not in (".txt", ".csv", ".tsv")]
    exported = {*originals, *(path.with_suffix("") for path in originals)}
    return [path for path in paths if path in exported or path.with_suffix("") not in exported]


def read_folder(folder: Path) -> Library:
    parts, passed_over = [], []
    usgs_lists_in = cache(band_lists_in)
    for path in _spectrum_files(folder):
        try:
            with reading(path):
                part = read_file(path, usgs_lists_in)
        except NotASpectrumError:
            if kind_of_record(path.stem) == "spectrum":  # USGS's lists of bands need no mention
                passed_over.append(path.name)
            continue
        # A file of two bare columns is named by its file.
        anonymous = len(part) == 1 and part.names[0].lower().startswith(("endmember 1", "reflectance", "value"))
        parts.append(replace(part, names=(path.stem,)) if anonymous else part)
    if not parts:
        raise InputError("The folder holds no spectra in text files or in a field spectrometer's files.")
    library = joined(parts)
    return library.noting(f"There are no spectra in {some_of(passed_over)}.") if passed_over else library


def is_archive_of_spectra(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = [PurePath(name) for name in archive.namelist()]
        has_image = any(member.suffix.lower() in IMAGE_SUFFIXES or member.name == ".zarray" for member in members)
        return not has_image and any(map(_may_hold_spectra, members))
    return False


def read_archive(path: Path) -> Library:
    """Read a ZIP archive as the folder that it unpacks to."""
    with TemporaryFolder() as folder, naming_archive(path, folder):
        with open_zip(path) as archive:
            members = [member for member in archive.infolist() if _may_hold_spectra(PurePath(member.filename))]
            if not is_archive_of_spectra(path):
                raise InputError("The archive holds more than spectra in text files. Unpack it, and name the library.")
            if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"It unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}. "
                    "Unpack it, and name one of its folders."
                )
            archive.extractall(folder, members)
        return replace(read_folder(folder), files=(path,))
