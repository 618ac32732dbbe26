"""EnMAP and DESIS, both from DLR: an image in any of its delivery formats, with the bands described in XML."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.read.cubes.envi import envi_cube
from unmix.read.cubes.raster import open_raster
from unmix.read.cubes.views import stored_dtype
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import beside, read_xml, reading, refusing

IMAGE_ENDINGS = (".TIF", ".TIFF", ".GEOTIFF", "_COG.TIF", "_COG.TIFF", ".BSQ", ".BIL", ".BIP", ".JP2")
PRODUCT_FILE = re.compile(r"(.*)-(SPECTRAL_IMAGE(_COG)?\.\w+|METADATA\.XML)", re.IGNORECASE)
SIGNED_BACKGROUND = -32768


def _product_files(path: Path) -> tuple[list[Path], list[Path]]:
    if not (name := PRODUCT_FILE.fullmatch(path.name)):
        return [], []
    images = beside(path, *(f"{name[1]}-SPECTRAL_IMAGE{ending}" for ending in IMAGE_ENDINGS))
    if path.suffix.lower() not in (".xml", ".hdr"):
        images = [path]
    return images, beside(path, f"{name[1]}-METADATA.XML")


def products_in(folder: Path) -> list[Path]:
    """The metadata file of each product in a folder."""
    return [file for file in sorted(folder.iterdir()) if file.name.upper().endswith("-METADATA.XML")]


def recognises(path: Path) -> bool:
    return bool(_product_files(path)[1])


def open_enmap(path: Path) -> Cube:
    images, (metadata, *_) = _product_files(path)
    if not images:
        if any("SPECTRAL_IMAGE_VNIR" in file.name.upper() for file in path.parent.iterdir()):
            raise InputError("It is a level 1B product, whose two detectors' images do not line up. Use L1C or L2A.")
        raise MissingFileError("There is no *-SPECTRAL_IMAGE file beside it.")
    cube = envi_cube.open_envi(images[0]) if envi_cube.recognises(images[0]) else open_raster(images[0])
    with reading(metadata):
        root = read_xml(metadata)
        is_desis = root.find(".//{*}bandCharacterisation/{*}band") is not None
        found = re.search(r"L(1B|1C|2A)", f"{root.findtext('.//{*}base/{*}level', '')} {metadata.name}".upper())
        level = found[0] if found else "L2A"
        with refusing("Its band table cannot be read", ValueError):
            wavelengths, fwhm, gain, offset = np.reshape(_band_table(root), (-1, 4)).T
            stated = root.findtext(".//{*}backgroundValue")
            background = float(stated) if stated else None
        if background is None:
            is_zero = stored_dtype(cube.source).kind == "u" or (level != "L2A" and not is_desis)
            background = 0 if is_zero else SIGNED_BACKGROUND
        bands = Bands.from_file(cube.bands.count, wavelengths, fwhm, cube.bands.declared_good)
        encoding = Encoding.of(bands.count, gain, offset, background)
    return replace(
        cube,
        bands=replace(bands, names=cube.bands.names),
        encoding=encoding,
        format=f"{'DESIS' if is_desis else 'EnMAP'} {level}",
        files=(*cube.files, metadata),
    )


def _band_table(root: Element) -> list[list[float]]:
    """Each band's centre, width, gain and offset. The two missions spell their names differently."""
    rows = []
    for entry in root.findall(".//{*}bandCharacterisation/*"):
        fields = {field.tag.rpartition("}")[2].lower(): field.text or "" for field in entry}
        if "wavelengthcenterofband" in fields:
            number = entry.get("number") or fields.get("bandnumber", "0")
            width = fields.get("fwhmofband") or fields.get("wavelengthwidthofband", "")
            texts = [
                fields["wavelengthcenterofband"],
                width,
                fields.get("gainofband", ""),
                fields.get("offsetofband", ""),
            ]
            rows.append((int(number), [float(text) for text in texts]))
    return [values for _, values in sorted(rows, key=lambda row: row[0])]
