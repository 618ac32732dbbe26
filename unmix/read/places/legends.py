"""Read the legends of a raster of labels: the names that its files give to its values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from unmix.read.cubes.envi.header import Header
from unmix.read.gdal import open_dataset
from unmix.read.places.records import read_columns
from unmix.utils.cells import is_number
from unmix.utils.files import files_beside, read_xml, reading
from unmix.utils.names import printable

Legend = dict[int, str]
"""The name of each value."""
NamedLegend = tuple[str, Legend]
"""A legend, after the name of the column or other source that it comes from."""

SIDECAR_SUFFIXES = (".xml", ".ovr", ".msk")
VALUE_COLUMN_USAGE = "5"  # GDAL's mark on the column of an attribute table that holds the pixels' values


def read_legends(files: Sequence[Path]) -> list[NamedLegend]:
    """Read every legend of the raster that consists of these files. Most rasters have one or none."""
    legends: list[NamedLegend] = []
    for path in files:
        if path.is_file():
            legends += _legends_in_file(path)
            legends += _legends_in_dbase_table(path)
    if files:
        legends += _legends_in_qgis_style(files[0])
    return [(source, legend) for source, legend in legends if legend]


def _legends_in_file(path: Path) -> list[NamedLegend]:
    """Read the class names of an ENVI header, or the legends that GDAL finds for any other file."""
    suffix = path.suffix.lower()
    if suffix in SIDECAR_SUFFIXES:
        return []
    with reading(path):
        if suffix == ".hdr":
            class_names = Header.read(path).items("class names")
            return [("class names", _legend_from(enumerate(class_names)))]
        return list(_legends_known_to_gdal(path))


def _legends_known_to_gdal(path: Path) -> Iterator[NamedLegend]:
    """Yield a raster's category names, and the columns of its attribute table."""
    band = _first_band_as_vrt(path)
    if band is None:
        return
    categories = [category.text for category in band.findall("CategoryNames/Category")]
    yield "category names", _legend_from(enumerate(categories))

    headings = []
    for field in band.findall("GDALRasterAttributeTable/FieldDefn"):
        holds_values = field.findtext("Usage") == VALUE_COLUMN_USAGE
        headings.append("value" if holds_values else field.findtext("Name", ""))
    rows = []
    for row in band.findall("GDALRasterAttributeTable/Row"):
        rows.append([cell.findtext(".", "") for cell in row])
    columns = zip(*rows, strict=False)
    yield from _legends_in_columns(dict(zip(headings, columns, strict=False)))


def _first_band_as_vrt(path: Path) -> ElementTree.Element | None:
    """Describe a raster's first band as a VRT does. rasterio shows neither category names nor attribute tables."""
    import rasterio.shutil
    from rasterio.io import MemoryFile

    try:
        with open_dataset(path) as dataset, MemoryFile(ext=".vrt") as vrt:
            rasterio.shutil.copy(dataset, vrt.name, driver="VRT")
            return ElementTree.fromstring(vrt.read().decode(errors="replace")).find("VRTRasterBand")
    except (rasterio.RasterioIOError, ElementTree.ParseError):  # only the readers of unmix know this format
        return None


def _legends_in_dbase_table(raster: Path) -> Iterator[NamedLegend]:
    """Yield the columns of the attribute table that may lie beside a raster."""
    for table in files_beside(raster, f"{raster.name}.vat.dbf"):
        with reading(table):
            yield from _legends_in_columns(read_columns(table))


def _legends_in_columns(columns: Mapping[str, Sequence[str]]) -> Iterator[NamedLegend]:
    """Yield a legend for each column of an attribute table. Without a column 'value', a row's value is its index."""
    values = next((cells for heading, cells in columns.items() if heading.lower() == "value"), None)
    for heading, cells in columns.items():
        if values:
            yield heading, _legend_from(zip(values, cells, strict=True))
        else:
            yield heading, _legend_from(enumerate(cells))


def _legends_in_qgis_style(raster: Path) -> Iterator[NamedLegend]:
    """Yield the labels of the QGIS style that may lie beside a raster."""
    for path in files_beside(raster, f"{raster.stem}.qml", f"{raster.name}.qml"):
        with reading(path):
            style = read_xml(path)
        entries = style.findall(".//paletteEntry")
        if not entries:
            entries = style.findall(".//colorrampshader[@colorRampType='EXACT']/item")
        yield "style", _legend_from((entry.get("value"), entry.get("label")) for entry in entries)


def _legend_from(entries: Iterable[tuple[object, str | None]]) -> Legend:
    """Make a legend of those values that are whole numbers and have a real name.

    QGIS labels a value with its number until it is given a name. Users often write '6 - water', which is 'water'.
    """
    legend = {}
    for value, label in entries:
        if label is None:
            continue
        try:
            number = float(str(value))
        except ValueError:
            continue
        (name,) = printable([label])
        if name and not is_number(name) and number.is_integer():
            code = int(number)
            legend[code] = re.sub(rf"^{code}\s*[-:=–]\s+", "", name)
    return legend
