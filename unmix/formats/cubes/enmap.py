"""EnMAP L2A: an image in any of its delivery formats, with the bands described in XML."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from unmix.core.bands import Bands
from unmix.core.cube import Cube, Encoding
from unmix.core.errors import InputError, MissingFileError
from unmix.formats.cubes import envi
from unmix.formats.cubes.raster import open_raster
from unmix.formats.files import beside, reading

PRODUCT_FILE = re.compile(r"(.*)-(SPECTRAL_IMAGE(_COG)?\.\w+|METADATA\.XML)", re.IGNORECASE)
IMAGE_ENDINGS = (".TIF", ".TIFF", "_COG.TIF", "_COG.TIFF", ".BSQ", ".BIL", ".BIP", ".JP2")
BAND_FIELDS = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")
NODATA = -32768


def _product_files(path: Path) -> tuple[list[Path], list[Path]]:
    if not (name := PRODUCT_FILE.fullmatch(path.name)):
        return [], []
    images = beside(path, *(f"{name[1]}-SPECTRAL_IMAGE{ending}" for ending in IMAGE_ENDINGS))
    return images if path.suffix.lower() == ".xml" else [path], beside(path, f"{name[1]}-METADATA.XML")


def products_in(folder: Path) -> list[Path]:
    """The metadata file of each product in a folder."""
    return [file for file in sorted(folder.iterdir()) if file.name.upper().endswith("-METADATA.XML")]


def recognises(path: Path) -> bool:
    return bool(_product_files(path)[1])


def open_enmap(path: Path) -> Cube:
    images, (metadata, *_) = _product_files(path)
    if not images:
        raise MissingFileError("There is no *-SPECTRAL_IMAGE file beside it.")
    cube = envi.open_envi(images[0]) if envi.recognises(images[0]) else open_raster(images[0])
    with reading(metadata):
        try:
            entries = ElementTree.parse(metadata).findall(".//{*}bandCharacterisation/{*}bandID")
            entries.sort(key=lambda entry: int(entry.get("number", 0)))
            table = [[float(entry.findtext("{*}" + field, "")) for field in BAND_FIELDS] for entry in entries]
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"Its band table cannot be read: {error}") from error
        wavelengths, fwhm, gain, offset = np.reshape(table, (-1, 4)).T
        bands = Bands.from_file(cube.bands.count, wavelengths, fwhm, cube.bands.declared_good)
        encoding = Encoding.of(bands.count, gain, offset, NODATA)
    return replace(cube, bands=bands, encoding=encoding, format="EnMAP L2A", files=(*cube.files, metadata))
