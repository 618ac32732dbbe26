"""Headers in ESRI's style, with NROWS and LAYOUT, which some laboratory cameras write too."""

import re
from pathlib import Path

from unmix.utils.errors import InputError
from unmix.utils.files import beside, read_text

DATA_TYPES = {"U8": 1, "S16": 2, "U16": 12, "S32": 3, "U32": 13, "F32": 4, "F64": 5}
SAME_MEANING = {
    "NROWS": "lines",
    "NCOLS": "samples",
    "SKIPBYTES": "header offset",
    "NODATA": "data ignore value",
    "NODATA_VALUE": "data ignore value",
}
WAVELENGTH_BLOCK = re.compile(r"^\s*WAVELENGTHS\s(.*?)(WAVELENGTHS_END|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def is_esri_header(text: str) -> bool:
    """Those with a type that ENVI lacks, such as single bits, are left to GDAL."""
    keys = dict(_pairs(text))
    return "NROWS" in keys and "NCOLS" in keys and _data_type(keys) is not None


def _pairs(text: str) -> list[tuple[str, str]]:
    return re.findall(r"^[ \t]*([A-Z_]+)[ \t=]+(\S+)", text.upper(), re.MULTILINE)


def _data_type(keys: dict[str, str]) -> int | None:
    # As in GDAL, a negative no-data value implies a sign.
    kind = keys.get("PIXELTYPE", "S" if keys.get("NODATA", "").startswith("-") else "U")[0]
    bits = keys.get("NBITS", "")
    return DATA_TYPES.get(kind + ("16" if bits in ("10", "12", "14") else bits))


def as_envi_fields(text: str, path: Path) -> list[tuple[str, str]]:
    """The same facts, as an ENVI header states them."""
    pairs = _pairs(text)
    keys = dict(pairs)
    fields = [(SAME_MEANING[key], value) for key, value in pairs if key in SAME_MEANING]
    fields += [("file type", "ESRI"), ("data type", str(_data_type(keys)))]
    fields += [("bands", keys.get("NBANDS", "1")), ("interleave", keys.get("LAYOUT", keys.get("INTERLEAVING", "BIL")))]
    if order := keys.get("BYTEORDER"):
        fields.append(("byte order", "0" if order[0] in "IL" else "1"))  # Intel or LSBFIRST
    if block := WAVELENGTH_BLOCK.search(text):
        fields.append(("wavelength", block[1]))
    if map_info := _map_info(keys):
        fields.append(("map info", map_info))
        fields += [("coordinate system string", read_text(file)) for file in beside(path, f"{path.stem}.prj")[:1]]
    return fields


def _map_info(keys: dict[str, str]) -> str | None:
    width, height = (keys.get(key, keys.get("CELLSIZE", "1")) for key in ("XDIM", "YDIM"))
    try:
        rows = float(keys["NROWS"])
    except ValueError:
        raise InputError(f"NROWS must be a whole number, not '{keys['NROWS'][:40]}'.") from None
    for x, y, tie_point in [
        ("ULXMAP", "ULYMAP", "1.5, 1.5"),
        ("XLLCORNER", "YLLCORNER", f"1, {rows + 1}"),
        ("XLLCENTER", "YLLCENTER", f"1.5, {rows + 0.5}"),
    ]:
        if x in keys and y in keys:
            numbers = [text.replace(",", ".") for text in (keys[x], keys[y], width, height)]
            return ", ".join(["Arbitrary", tie_point, *numbers])
    return None
