"""What a VRT leaves in the files behind it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from unmix.data.cube import Cube, Encoding

BAND_IN_FILE_NAME = re.compile(r"(?:^|_)((?:S[RT]_)?B\d{1,2}A?|QA_[A-Z]+|SCL)(?:_\d+m)?$", re.IGNORECASE)
CHANGES_VALUES = ("ScaleRatio", "ScaleOffset", "LUT", "Exponent")


def origins(dataset: Any) -> list[tuple[Path, int]]:
    """The file and band, from 0, that each band of a VRT shows unchanged. Empty for any other raster."""
    if dataset.driver != "VRT":
        return []
    root, found = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"]), []
    for band in root.findall("VRTRasterBand"):
        sources = band.findall("*[SourceFilename]")
        if band.get("subClass") or len(sources) != 1 or any(sources[0].findtext(tag) for tag in CHANGES_VALUES):
            return []
        name, number = sources[0].findall("SourceFilename")[0], sources[0].findtext("SourceBand", "1")
        if not number.isdecimal():
            return []
        folder = Path(dataset.name).parent if name.get("relativeToVRT") == "1" else Path()
        found.append((folder / (name.text or ""), int(number) - 1))
    return found


def names_from_files(shown: list[tuple[Path, int]]) -> list[str]:
    """The band names of a stack of files such as ``…_SR_B4.TIF`` and ``…_B8A_20m.jp2``."""
    matches = [BAND_IN_FILE_NAME.search(path.stem) for path, _ in shown]
    names = [found[1] for found in matches if found]
    return names if len(set(names)) == len(shown) else []


def inherit(cube: Cube, behind: Cube, chosen: list[int]) -> Cube:
    """Add what GDAL does not copy into a VRT, such as an ENVI header's widths, bad bands and scale factor."""
    bands, theirs = cube.bands, behind.bands
    if bands.wavelengths is None and theirs.wavelengths is not None:
        bands = replace(bands, wavelengths=theirs.wavelengths[chosen])
    if bands.fwhm is None and theirs.fwhm is not None:
        bands = replace(bands, fwhm=theirs.fwhm[chosen])
    if bands.names is None and theirs.names is not None:
        bands = replace(bands, names=tuple(theirs.names[band] for band in chosen))
    encoding = cube.encoding
    if not encoding.converts:
        encoding = Encoding(behind.encoding.gain[chosen], behind.encoding.offset[chosen], encoding.nodata)
    if encoding.nodata is None:
        encoding = replace(encoding, nodata=behind.encoding.nodata)
    bands = replace(bands, declared_good=bands.good & theirs.good[chosen])
    return replace(cube, bands=bands, encoding=encoding, files=tuple(dict.fromkeys([*cube.files, *behind.files])))
