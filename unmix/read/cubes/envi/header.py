"""ENVI headers: strict on sizes and list lengths, loose on case and spacing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Encoding, check_dimensions
from unmix.read.cubes.envi.esri_header import as_envi_fields, is_esri_header
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.files import read_text

MAX_HEADER_BYTES = 16 << 20
DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
COMPLEX_DATA_TYPES = (6, 9)
WAVELENGTH_IN_NAME = re.compile(
    r"(?<![\d.])(\d+\.?\d*)\s*(nanomet(?:er|re)s?|micromet(?:er|re)s?|microns?|nm|[uµμ]m)\b", re.IGNORECASE
)


class Header:
    """A header's fields. A field that is given twice with different values is an error once it is used."""

    def __init__(self, fields: Sequence[tuple[str, str]]) -> None:
        self._fields: dict[str, list[str]] = {}
        for key, value in fields:
            self._fields.setdefault(" ".join(key.lower().replace("_", " ").split()), []).append(value.strip())

    @classmethod
    def read(cls, path: Path) -> "Header":
        text = read_text(path, MAX_HEADER_BYTES, ("cp932", "latin_1")).strip()
        lines = iter(text.split("\n"))
        if not next(lines).upper().startswith("ENVI"):
            if is_esri_header(text):
                return cls(as_envi_fields(text, path))
            raise InputError("It is not an ENVI header, whose first line is 'ENVI'.")
        fields: list[tuple[str, str]] = []
        for line in lines:
            key, equals, value = line.partition("=")
            if _is_comment(line):
                continue
            if not equals:
                if not (fields and not fields[-1][1] and line.lstrip().startswith("{")):
                    continue
                key, value = fields.pop()[0], line  # a list that opens on the line after its key
            parts = [value.strip()]
            if parts[0].startswith("{"):
                depth = _depth(value)
                while depth > 0:
                    if (following := next(lines, None)) is None:
                        raise InputError(f"The '{{' after '{key.strip()[:40]}' is never closed.")
                    if not _is_comment(following):
                        parts.append(following)
                        depth += _depth(following)
                parts = ["\n".join(parts)[1:].rpartition("}")[0]]
            fields.append((key, parts[0]))
        return cls(fields)

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Header":
        """From fields that spectral or GDAL has parsed."""
        texts = {key: ", ".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for key, v in metadata.items()}
        return cls([(key, text.strip("{} ")) for key, text in texts.items()])

    def text(self, key: str) -> str:
        values = self._fields.get(key, [""])
        if len({"".join(value.lower().split()) for value in values}) > 1:
            raise InputError(f"'{key}' is given {len(values)} times, with different values.")
        return values[0]

    def items(self, key: str) -> list[str]:
        text = self.text(key).strip().removesuffix(",")
        return [" ".join(item.split()) for item in text.split(",")] if text else []

    def numbers(self, key: str) -> Floats | None:
        words = re.sub(r";.*", "", self.text(key)).replace(",", " ").replace("−", "-").split()
        try:
            return np.array([float(word.strip("\"'")) for word in words]) if words else None
        except ValueError as error:
            raise InputError(f"'{key}' must hold numbers ({str(error)[:80]}).") from None

    def number(self, key: str) -> float | None:
        values = self.numbers(key)
        if values is not None and len(np.unique(values)) > 1:
            raise InputError(f"'{key}' must be one number with a decimal point, not '{self.text(key)[:40]}'.")
        return None if values is None else float(values[0])

    def whole(self, key: str, default: int | None = None) -> int:
        value = self.number(key)
        if value is None and default is not None:
            return default
        if value is None:
            raise InputError(f"The header has no '{key}'.")
        if not value.is_integer() or value < 0:
            raise InputError(f"'{key}' must be a whole number, not '{self.text(key)[:40]}'.")
        return int(value)

    @property
    def is_library(self) -> bool:
        return "library" in self.text("file type").lower()

    @property
    def is_esri(self) -> bool:
        return self.text("file type") == "ESRI"

    @property
    def is_for_tiff(self) -> bool:
        return "tif" in (self.text("file type") + self.text("interleave")).lower()

    @property
    def shape(self) -> tuple[int, int, int]:
        shape = (self.whole("lines"), self.whole("samples"), self.whole("bands", 1 if self.is_library else None))
        check_dimensions(*shape)
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        code = self.whole("data type")
        if code not in DATA_TYPES:
            reason = "is complex, and only real values can be unmixed" if code in COMPLEX_DATA_TYPES else "is unknown"
            raise InputError(f"Data type {code} {reason}.")
        if (order := self.whole("byte order", 0)) > 1:
            raise InputError(f"'byte order' must be 0 or 1, not {order}.")
        return np.dtype("<>"[order] + DATA_TYPES[code])

    @property
    def interleave(self) -> str:
        name = self.text("interleave").partition(";")[0].strip(" \"'").lower()
        if self.shape[2] == 1:
            return "bsq"
        if name not in ("bsq", "bil", "bip"):
            raise InputError(f"'interleave' must be bsq, bil or bip, and it is {name[:40] or 'missing'}.")
        return name

    def bands(self, count: int) -> Bands:
        wavelengths, unit = self.numbers("wavelength"), self.text("wavelength units")
        if wavelengths is None:
            wavelengths = self.numbers("wavelengths")
        names = tuple(self.items("band names"))
        if wavelengths is None and len(names) == count:
            wavelengths = wavelengths_in_names(names)
        bands = Bands.from_file(count, wavelengths, self.numbers("fwhm"), self.numbers("bbl"), unit)
        return replace(bands, names=names) if len(names) == count else bands

    def encoding(self, count: int, base: Encoding | None = None) -> Encoding:
        """The header's gains, scale and ignore value, in place of those of ``base``."""
        base = base or Encoding.of(count)
        prefix = "data" if self.text("data gain values") else "data reflectance"
        gain = self.numbers(f"{prefix} gain values")
        offset = self.numbers(f"{prefix} offset values" if gain is not None else "data offset values")
        nodata = None if self.text("data ignore value").lower() == "none" else self.number("data ignore value")
        stored = Encoding.of(count, base.gain if gain is None else gain, base.offset if offset is None else offset)
        scale = self.number("reflectance scale factor") or 1.0
        if not 1e-30 < scale < 1e30:
            raise InputError(f"'reflectance scale factor' must be a positive number, not {scale}.")
        if np.allclose(stored.gain, 1 / scale, atol=0):  # the same scale, stated twice
            scale = 1.0
        return Encoding(stored.gain / scale, stored.offset / scale, base.nodata if nodata is None else nodata)


def _depth(line: str) -> int:
    """In Shift-JIS and GBK, the second byte of a letter may be that of an opening brace."""
    return len(re.findall(r"(?<![^\x00-\x7f])\{", line)) - line.count("}")


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(";")


def wavelengths_in_names(names: Sequence[str]) -> Floats | None:
    """Read band names such as ``band 1 (418.2 Nanometers)``, or names that are just wavelengths."""
    found = [WAVELENGTH_IN_NAME.findall(name[-200:]) for name in names]
    if all(found):
        return np.array([float(matches[-1][0]) for matches in found])
    if all(re.fullmatch(r"\d{1,5}\.\d+", name.strip()) for name in names):
        return np.array([float(name) for name in names])
    return None
