"""ENVI cubes: a text header beside raw values in any interleave."""

import gzip
import math
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.core.cube import Cube, Source
from unmix.core.errors import InputError, MissingFileError
from unmix.core.grid import Window
from unmix.formats.cubes.raster import open_raster
from unmix.formats.cubes.raw import RawSource, UnpackedSource
from unmix.formats.envi_header import Header
from unmix.formats.envi_map import grid_from_header
from unmix.formats.files import beside, first_bytes, is_hdf5, is_tiff, reading

RAW_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".rfl", ".rad", ".sli", ".lib", ".envi")
TIFF_SUFFIXES = (".tif", ".tiff")
MOST_GZIP_RATIO = 1100  # deflate cannot do better


def find_header(path: Path) -> Path | None:
    """The ENVI header that a path names, or that lies beside it."""
    if path.suffix.lower() == ".hdr":
        return path
    plain = Path(path.name.removesuffix(".gz"))
    for found in beside(path, f"{path.name}.hdr", f"{plain.name}.hdr", f"{plain.stem}.hdr"):
        if b"ENVI" in first_bytes(found, 256).replace(b"\0", b"").upper():  # ESRI's rasters have a .hdr too
            return found
    return None


def recognises(path: Path) -> bool:
    if (header_path := find_header(path)) is None or is_hdf5(path):
        return False
    if not is_tiff(path):
        return True
    # The header may belong to a raw file of the same name, from which the TIFF was only derived.
    with reading(header_path):
        return Header.read(header_path).is_for_tiff or not _data_files(header_path, RAW_SUFFIXES)


def open_envi(path: Path) -> Cube:
    header_path = find_header(path)
    assert header_path is not None
    with reading(header_path):
        header = Header.read(header_path)
        if header.is_library:
            raise InputError("It is a spectral library, not a cube. Pass it as `endmembers`.")
        rows, cols, count = header.shape
        bands = header.bands(count)
        data_path = find_data(header_path, header) if path == header_path else path
        files = (header_path, data_path)
        if is_tiff(data_path):
            return _with_header(open_raster(data_path), header, files)
        grid, notes = grid_from_header(header, (rows, cols))
        source, more_notes = open_values(data_path, header)
        name = f"ENVI {header.interleave.upper()}"
        return Cube(source, bands, grid, header.encoding(count), name, files, notes + more_notes)


def _with_header(cube: Cube, header: Header, files: tuple[Path, ...]) -> Cube:
    if cube.shape != header.shape:
        raise InputError(f"It gives lines, samples and bands of {header.shape}, but {files[1].name} has {cube.shape}.")
    if cube.grid.transform is None:
        grid, notes = grid_from_header(header, cube.grid.shape)
        cube = replace(cube, grid=grid, notes=notes)
    bands = header.bands(cube.bands.count)
    if bands.wavelengths is None:
        bands = replace(cube.bands, declared_good=bands.good & cube.bands.good)
    encoding = header.encoding(bands.count, cube.encoding)
    return replace(cube, bands=bands, encoding=encoding, format="TIFF with an ENVI header", files=files)


def _data_files(header_path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    names = [header_path.stem + suffix + packing for suffix in suffixes for packing in ("", ".gz")]
    found = beside(header_path, *names)
    return [path for path in found if path.name == header_path.stem or not beside(path, f"{path.name}.hdr")]


def find_data(header_path: Path, header: Header) -> Path:
    """The file that a header describes. Where several could be meant, the size decides."""
    suffixes = (*TIFF_SUFFIXES, "") if header.is_for_tiff else RAW_SUFFIXES
    known = _data_files(header_path, suffixes)
    size = _expected_size(header)
    others = [path for path in header_path.parent.iterdir() if path.stem == header_path.stem and path != header_path]
    found = (
        [path for path in known if path.stat().st_size == size]
        or known
        or [path for path in others if path.is_file() and path.stat().st_size == size]
        or _data_files(header_path, TIFF_SUFFIXES)
    )
    if not found:
        tried = ", ".join(header_path.stem + suffix for suffix in dict.fromkeys(suffixes + TIFF_SUFFIXES))
        raise MissingFileError(f"There is no data file beside it. Tried {tried}.")
    if len(found) > 1:
        raise InputError(f"It could describe {' or '.join(path.name for path in found)}. Name the data file itself.")
    return found[0]


def _expected_size(header: Header) -> int:
    return header.whole("header offset", 0) + math.prod(header.shape) * header.dtype.itemsize


def open_values(path: Path, header: Header) -> tuple[Source, tuple[str, ...]]:
    """The raw values, once their size has been checked, and notes on whatever had to be inferred."""
    layout = RawSource(path, header.shape, header.dtype, header.interleave, header.whole("header offset", 0))
    size, expected = path.stat().st_size, _expected_size(header)
    packed = first_bytes(path, 3) == b"\x1f\x8b\x08" and (size != expected or header.whole("file compression", 0))
    if size != expected and not (packed and size * MOST_GZIP_RATIO > expected):
        raise _wrong_size(layout, size, expected)
    source = UnpackedSource(layout, partial(_gunzip, layout, expected)) if packed else layout
    if header.text("byte order") or layout.dtype.itemsize == 1:
        return source, ()
    layout.dtype = source.dtype = _likelier_byte_order(source, header.shape)
    source.close()
    order = "big" if layout.dtype.str[0] == ">" else "little"
    return source, (f"The header gives no byte order. The values are plausible as {order}-endian.",)


def _wrong_size(layout: RawSource, size: int, expected: int) -> InputError:
    rows, cols, bands = layout.shape
    ratio = (size - layout.offset) / (expected - layout.offset)
    advice = "The file may be incomplete." if size < expected else "Check the header's sizes and offset."
    if ratio in (0.125, 0.25, 0.5, 2, 4, 8):
        advice = f"That is {'twice' if ratio == 2 else f'{ratio:g} times'} the size, so check the data type."
    return InputError(
        f"{layout.path.name} is {'shorter' if size < expected else 'longer'} than the header says: "
        f"{size} bytes, where {rows} lines × {cols} samples × {bands} bands of {layout.dtype.name} "
        f"need {expected}. {advice}"
    )


def _gunzip(layout: RawSource, expected: int, target: BinaryIO) -> None:
    try:
        with gzip.open(layout.path) as packed:
            while target.tell() <= 8 * expected and (piece := packed.read(1 << 20)):
                target.write(piece)
    except (EOFError, zlib.error) as error:
        raise InputError(f"The gzip data is damaged: {error}") from error
    if target.tell() != expected:
        raise _wrong_size(layout, target.tell(), expected)


def _likelier_byte_order(source: Source, shape: tuple[int, int, int]) -> np.dtype[Any]:
    """In the wrong order, floats have absurd sizes and integers jump about."""
    rows, cols, _ = shape
    lines = [source.read(Window(row, 0, 1, cols)) for row in sorted({rows * part // 8 for part in range(8)})]
    values = np.concatenate([line.ravel() for line in lines])

    def oddness(dtype: np.dtype[Any]) -> float:
        with np.errstate(all="ignore"):
            numbers = values.view(dtype).astype(np.float64)
            if dtype.kind == "f":
                return float(np.mean((numbers != 0) & ~((abs(numbers) > 1e-12) & (abs(numbers) < 1e12))))
            return float(np.log1p(np.abs(np.diff(numbers))).sum())

    return min([source.dtype, source.dtype.newbyteorder()], key=oddness)
