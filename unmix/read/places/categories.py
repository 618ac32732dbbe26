"""The names of the values in a raster of classes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from unmix.read.cubes.envi.header import Header
from unmix.read.gdal import open_dataset
from unmix.read.places.records import read_columns
from unmix.utils.cells import is_number
from unmix.utils.files import beside, read_xml, reading
from unmix.utils.names import printable

Legend = dict[int, str]
NO_LABELS = ("unknown", "unclassified", "unlabelled", "unlabeled", "undefined", "nodata", "background")
VALUE_USAGE = "5"  # GDAL's mark on the column of an attribute table that holds the pixels' values


def read_legends(files: Sequence[Path]) -> list[tuple[str, Legend]]:
    """Every set of names that a raster has, each with the name of its column or source. Most have one or none."""
    found: list[tuple[str, Legend]] = []
    for path in filter(Path.is_file, files):
        with reading(path):
            if path.suffix.lower() == ".hdr":
                found.append(("class names", _legend(enumerate(Header.read(path).items("class names")))))
            elif path.suffix.lower() not in (".xml", ".ovr", ".msk"):
                found += _known_to_gdal(path)
        for table in beside(path, f"{path.name}.vat.dbf"):
            with reading(table):
                found += _in_columns(read_columns(table))
    for style in beside(files[0], f"{files[0].stem}.qml", f"{files[0].name}.qml") if files else ():
        with reading(style):
            found.append(("style", _in_style(read_xml(style))))
    return [(source, legend) for source, legend in found if legend]


def _legend(entries: Iterable[tuple[object, str | None]]) -> Legend:
    """QGIS labels a value with itself until it is given a name, and users often write '6 - water'."""
    legend = {}
    for value, label in entries:
        with suppress(ValueError):
            (name,), number = printable([label or ""]), float(str(value))
            if name and not is_number(name) and number.is_integer():
                legend[int(number)] = re.sub(rf"^{int(number)}\s*[-:=–]\s+", "", name)
    return legend


def _known_to_gdal(path: Path) -> Iterator[tuple[str, Legend]]:
    """rasterio shows neither category names nor attribute tables, but a VRT of the file spells both out."""
    import rasterio.shutil
    from rasterio.io import MemoryFile

    try:
        with open_dataset(path) as dataset, MemoryFile(ext=".vrt") as copy:
            rasterio.shutil.copy(dataset, copy.name, driver="VRT")
            band = ElementTree.fromstring(copy.read().decode(errors="replace")).find("VRTRasterBand")
    except (rasterio.RasterioIOError, ElementTree.ParseError):  # only unmix's own readers know the file
        return
    if band is None:
        return
    yield "category names", _legend(enumerate(name.text for name in band.findall("CategoryNames/Category")))
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    names = ["value" if field.findtext("Usage") == VALUE_USAGE else field.findtext("Name", "") for field in fields]
    rows = [[cell.text or "" for cell in row] for row in band.findall("GDALRasterAttributeTable/Row")]
    yield from _in_columns(dict(zip(names, zip(*rows, strict=False), strict=False)))


def _in_columns(columns: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, Legend]]:
    values = next((cells for name, cells in columns.items() if name.lower() == "value"), None)
    for name, cells in columns.items():
        yield name, _legend(zip(values or range(len(cells)), cells, strict=True))


def _in_style(style: ElementTree.Element) -> Legend:
    entries = style.findall(".//paletteEntry") or style.findall(".//colorrampshader[@colorRampType='EXACT']/item")
    return _legend((entry.get("value"), entry.get("label")) for entry in entries)
