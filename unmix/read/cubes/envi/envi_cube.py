"""ENVI cubes, and ESRI's: a text header beside raw values in any interleave."""

import gzip
import math
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.cube import Cube, Encoding, Source
from unmix.data.grid import Window
from unmix.read.band_tags import Tags, declared_bands, read_stac_tags
from unmix.read.cubes.envi.aux_xml import AuxXml, read_aux_xml
from unmix.read.cubes.envi.esri_header import is_esri_header
from unmix.read.cubes.envi.header import MAX_HEADER_BYTES, Header
from unmix.read.cubes.envi.map_info import grid_from_header
from unmix.read.cubes.raster import open_raster
from unmix.read.cubes.raw import RawSource, UnpackedSource
from unmix.read.cubes.views import MaskedSource, with_nodata
from unmix.read.gdal import grid_of, open_dataset
from unmix.utils.dates import date_in
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import beside, first_bytes, is_hdf5, is_tiff, read_text, reading, refusing

RAW_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".rfl", ".rad", ".sli", ".lib", ".envi")
TIFF_SUFFIXES = (".tif", ".tiff", ".geotiff")
OTHER_FORMATS = (
    ".vrt",
    ".jp2",
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".nc",
    ".mat",
    ".zip",
    ".gpkg",
    ".pix",
    ".ntf",
    ".kea",
)
"""Files that describe themselves. A header of the same name belongs to the raw file from which they were made."""
MAX_PROBED_COLUMNS = 4096
MAX_GZIP_RATIO = 1100  # deflate cannot do better


def find_header(path: Path) -> Path | None:
    """The ENVI header that a path names, or that lies beside it."""
    if path.suffix.lower() == ".hdr":
        return path
    plain = Path(path.name.removesuffix(".gz"))
    for found in beside(path, f"{path.name}.hdr", f"{plain.name}.hdr", f"{plain.stem}.hdr"):
        if b"ENVI" in first_bytes(found, 256).replace(b"\0", b"").upper():
            return found
        if found.stat().st_size <= MAX_HEADER_BYTES and b"NROWS" in found.read_bytes().replace(b"\0", b"").upper():
            with reading(found):
                if is_esri_header(read_text(found)):
                    return found
    return None


def recognises(path: Path) -> bool:
    if path.suffix.lower() in OTHER_FORMATS or (header_path := find_header(path)) is None:
        return False
    if is_hdf5(path) or first_bytes(path, 11) in (b"<VRTDataset", b"EHFA_HEADER"):  # the last is ERDAS's .img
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
        data_path = find_data(header_path, header) if path == header_path else path
        cube = _open_tiff(data_path, header) if is_tiff(data_path) else _open_raw(data_path, header)
        files = tuple(dict.fromkeys([header_path, data_path, *cube.files]))
        return replace(cube, files=files, day=date_in(header.text("acquisition time")))


def _open_tiff(path: Path, header: Header) -> Cube:
    cube = open_raster(path, header)
    if cube.grid.transform is None and header.text("map info"):
        grid, notes = grid_from_header(header, cube.grid.shape)
        cube = replace(cube, grid=grid, notes=cube.notes + notes)
    return replace(cube, format="TIFF with an ENVI header")


def _open_raw(path: Path, header: Header) -> Cube:
    rows, cols, count = header.shape
    aux_files, stac_files, mask_files = (
        beside(path, path.name + end)[:1] for end in (".aux.xml", ".stac.json", ".msk")
    )
    aux = read_aux_xml(aux_files[0], count) if aux_files and aux_files[0].stat().st_size else None
    # The .aux.xml file keeps a copy of the header's lists, which is out of date once the header is edited.
    tags = [*map(read_stac_tags, stac_files), Tags(header), *([aux.tags] if aux else [])]
    declared = declared_bands(count, tags, aux.alpha if aux else ())
    grid, notes = grid_from_header(header, (rows, cols))
    source, more_notes = open_values(path, header)
    if grid.transform is None and header.is_esri:
        with suppress(OSError), open_dataset(path) as dataset:  # GDAL also finds a position in a world file
            grid = grid_of(dataset) if dataset.shape == grid.shape else grid
    mask = _open_mask(mask_files[0], (rows, cols)) if mask_files else None
    if declared.alpha or mask:
        source = MaskedSource(source, declared.alpha, mask=mask)
    name = f"{'ESRI' if header.is_esri else 'ENVI'} {header.interleave.upper()}"
    files = (*aux_files, *stac_files, *mask_files)
    cube = Cube(source, declared.bands, grid, header.encoding(count), name, files, notes + more_notes + declared.notes)
    return _with_aux_encoding(cube, header, aux) if aux else cube


def _with_aux_encoding(cube: Cube, header: Header, aux: AuxXml) -> Cube:
    """As in GDAL, the .aux.xml file's scale, offset and no-data value count before the header's."""
    if any(value is not None for value in aux.scales + aux.offsets):
        gain, offset = np.nan_to_num(np.array(aux.scales, float), nan=1), np.nan_to_num(np.array(aux.offsets, float))
        scale = Header.of({"reflectance scale factor": header.text("reflectance scale factor")})
        cube = replace(
            cube, encoding=scale.encoding(len(gain), Encoding.of(len(gain), gain, offset, cube.encoding.nodata))
        )
    return with_nodata(cube, [cube.encoding.nodata if value is None else value for value in aux.nodata])


def _open_mask(path: Path, shape: tuple[int, int]) -> Source:
    with reading(path):
        mask = open_raster(path)
        if mask.grid.shape != shape:
            raise InputError(f"This mask has {mask.grid.shape} rows and columns, and its image has {shape}.")
        return mask.source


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
    if size != expected and not (packed and size * MAX_GZIP_RATIO > expected):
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
    with refusing("The gzip data is damaged", EOFError, zlib.error), gzip.open(layout.path) as packed:
        while target.tell() <= 8 * expected and (piece := packed.read(1 << 20)):
            target.write(piece)
    if target.tell() != expected:
        raise _wrong_size(layout, target.tell(), expected)


def _likelier_byte_order(source: Source, shape: tuple[int, int, int]) -> np.dtype[Any]:
    """In the wrong byte order, floats have extreme exponents and neighbouring integers differ widely."""
    rows, cols, _ = shape
    width = min(cols, MAX_PROBED_COLUMNS)
    lines = [
        source.read(Window(row, (cols - width) // 2, 1, width))
        for row in sorted({rows * part // 8 for part in range(8)})
    ]
    values = np.concatenate([line.ravel() for line in lines])

    def roughness(dtype: np.dtype[Any]) -> float:
        with np.errstate(all="ignore"):
            numbers = values.view(dtype).astype(np.float64)
            if dtype.kind == "f":
                return float(np.mean((numbers != 0) & ~((abs(numbers) > 1e-12) & (abs(numbers) < 1e12))))
            return float(np.log1p(np.abs(np.diff(numbers))).sum())

    return min([source.dtype, source.dtype.newbyteorder()], key=roughness)
