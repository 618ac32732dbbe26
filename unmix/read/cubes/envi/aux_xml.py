"""The ``.aux.xml`` file in which GDAL keeps what a raw image's header cannot hold."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from unmix.read.band_tags import Tags, merged
from unmix.read.cubes.envi.header import Header
from unmix.utils.files import read_xml, reading, refusing


@dataclass(frozen=True)
class AuxXml:
    """Each list has an entry for every band, which is None where the file says nothing."""

    tags: Tags
    scales: list[float | None]
    offsets: list[float | None]
    nodata: list[float | None]
    alpha: list[int]


def read_aux_xml(path: Path, count: int) -> AuxXml:
    with reading(path):
        root = read_xml(path)
        numbered = {band.get("band", "").strip(): band for band in root.findall("PAMRasterBand")}
        bands = [numbered.get(str(number), Element("PAMRasterBand")) for number in range(1, count + 1)]

        def numbers(name: str) -> list[float | None]:
            with refusing(f"Each {name} must be a number", ValueError):
                return [float(text) if (text := band.findtext(name)) else None for band in bands]

        descriptions = [band.findtext("Description", "").strip() for band in bands]
        return AuxXml(
            Tags(_tags_of(root), [_tags_of(band) for band in bands], descriptions),
            numbers("Scale"),
            numbers("Offset"),
            numbers("NoDataValue"),
            [index for index, band in enumerate(bands) if band.findtext("ColorInterp", "").lower() == "alpha"],
        )


def _tags_of(element: Element) -> Header:
    domains = [part for part in element.findall("Metadata") if part.get("domain", "") in ("", "ENVI", "IMAGERY")]
    return merged(*({item.get("key", ""): item.text or "" for item in domain.findall("MDI")} for domain in domains))
