"""Translate headers in ESRI's style, with NROWS and LAYOUT, into ENVI's fields. Some laboratory cameras write them."""

import re
from pathlib import Path

from unmix.utils.errors import InputError
from unmix.utils.files import files_beside, read_text

ENVI_DATA_TYPES = {"U8": 1, "S16": 2, "U16": 12, "S32": 3, "U32": 13, "F32": 4, "F64": 5}
"""ENVI's code for each kind of number (unsigned, signed or float) and number of bits."""
ENVI_KEYS = {
    "NROWS": "lines",
    "NCOLS": "samples",
    "SKIPBYTES": "header offset",
    "NODATA": "data ignore value",
    "NODATA_VALUE": "data ignore value",
}
"""ENVI's key for each of ESRI's keywords whose value needs no translation."""

KEYWORD_AND_VALUE = re.compile(r"^[ \t]*([A-Z_]+)[ \t=]+(\S+)", re.MULTILINE)
WAVELENGTH_BLOCK = re.compile(r"^\s*WAVELENGTHS\s(.*?)(WAVELENGTHS_END|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def is_esri_header(text: str) -> bool:
    """Tell whether text is an ESRI header. One whose data type ENVI lacks, such as single bits, is left to GDAL."""
    keywords = dict(_parse_keywords(text))
    return "NROWS" in keywords and "NCOLS" in keywords and _envi_data_type(keywords) is not None


def as_envi_fields(text: str, path: Path) -> list[tuple[str, str]]:
    """Return the keys and values with which an ENVI header would state the same as an ESRI header.

    ``path`` is that of the header. The coordinate system is read from the .prj file beside it.
    """
    pairs = _parse_keywords(text)
    keywords = dict(pairs)
    interleave = keywords.get("LAYOUT", keywords.get("INTERLEAVING", "BIL"))

    fields = [(ENVI_KEYS[keyword], value) for keyword, value in pairs if keyword in ENVI_KEYS]
    fields.append(("file type", "ESRI"))
    fields.append(("data type", str(_envi_data_type(keywords))))
    fields.append(("bands", keywords.get("NBANDS", "1")))
    fields.append(("interleave", interleave))

    if "BYTEORDER" in keywords:
        is_little_endian = keywords["BYTEORDER"].startswith(("I", "L"))  # Intel or LSBFIRST
        fields.append(("byte order", "0" if is_little_endian else "1"))

    wavelength_block = WAVELENGTH_BLOCK.search(text)
    if wavelength_block:
        fields.append(("wavelength", wavelength_block[1]))

    map_info = _envi_map_info(keywords)
    if map_info is not None:
        fields.append(("map info", map_info))
        projection_files = files_beside(path, f"{path.stem}.prj")
        if projection_files:
            fields.append(("coordinate system string", read_text(projection_files[0])))
    return fields


def _parse_keywords(text: str) -> list[tuple[str, str]]:
    """Return the keyword and the value of each line, both in upper case."""
    return KEYWORD_AND_VALUE.findall(text.upper())


def _envi_data_type(keywords: dict[str, str]) -> int | None:
    """Return ENVI's code for the type of the values, or None if ENVI has no such type."""
    if "PIXELTYPE" in keywords:
        kind = keywords["PIXELTYPE"][0]
    elif keywords.get("NODATA", "").startswith("-"):  # as in GDAL, a negative no-data value implies a signed type
        kind = "S"
    else:
        kind = "U"

    bits = keywords.get("NBITS", "")
    if bits in ("10", "12", "14"):
        bits = "16"
    return ENVI_DATA_TYPES.get(kind + bits)


def _envi_map_info(keywords: dict[str, str]) -> str | None:
    """Return the header's position as the value of ENVI's 'map info', or None if the header gives no position."""
    cell_size = keywords.get("CELLSIZE", "1")
    pixel_width = keywords.get("XDIM", cell_size)
    pixel_height = keywords.get("YDIM", cell_size)
    try:
        rows = float(keywords["NROWS"])
    except ValueError:
        raise InputError(f"NROWS must be a whole number, not '{keywords['NROWS'][:40]}'.") from None

    # Each pair of keywords places one point of the image. ENVI counts its column and row from 1, at the top left.
    tie_points = {
        ("ULXMAP", "ULYMAP"): "1.5, 1.5",
        ("XLLCORNER", "YLLCORNER"): f"1, {rows + 1}",
        ("XLLCENTER", "YLLCENTER"): f"1.5, {rows + 0.5}",
    }
    for (x_keyword, y_keyword), tie_point in tie_points.items():
        if x_keyword in keywords and y_keyword in keywords:
            numbers = [keywords[x_keyword], keywords[y_keyword], pixel_width, pixel_height]
            with_decimal_points = [number.replace(",", ".") for number in numbers]
            return ", ".join(["Arbitrary", tie_point, *with_decimal_points])
    return None
