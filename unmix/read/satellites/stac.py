"""Open a STAC item, whose assets are the bands of a scene and its quality layer."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from unmix.data.band_names import is_band_name
from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding, Provenance
from unmix.data.quality import is_layer_name
from unmix.data.sensor_table import sentinel2_offset
from unmix.data.sensors import sensor_named
from unmix.read.cubes.netcdf.cf_attributes import SCENE_FACTS
from unmix.read.satellites.band_stack import Layer, open_layer, open_quality, stack_layers
from unmix.read.satellites.product_table import product_of, sensor_in
from unmix.utils.dates import find_date
from unmix.utils.errors import InputError, UsageError
from unmix.utils.files import as_input_error, existing_path, read_text

# The properties that give Sentinel-2's processing baseline, and say whether its offset has been taken off.
_, BASELINE_PROPERTY, OFFSET_APPLIED_PROPERTY = SCENE_FACTS
# STAC 1.0 describes an asset's bands in the first two lists, and STAC 1.1 in the last.
BAND_LISTS = ("raster:bands", "eo:bands", "bands")

Json = dict[str, Any]


def recognises(path: Path) -> bool:
    """Tell whether a file looks like a STAC item."""
    return path.suffix.lower() in (".json", ".geojson") and '"assets"' in read_text(path)


def open_item(path: Path, resolution: float | None) -> Cube:
    """Open the assets of an item as one cube. ``resolution`` is the size of its pixels, or None for the usual one."""
    with as_input_error("The file is not a STAC item", ValueError, LookupError, TypeError, AttributeError):
        item = _read_item(path)
        properties = item["properties"]
        assets = {key: asset | {"href": _locate(asset["href"], item, path)} for key, asset in item["assets"].items()}
        band_assets = _band_assets(assets)
        layers = [_open_asset(asset, name, properties) for name, asset in band_assets.items()]
        is_scale_stated = all(_states_offsets(asset) for asset in band_assets.values())

        product = None
        sensor = None
        product_and_scene = product_of(Path(layers[0].location).name)
        if product_and_scene is not None:
            product, scene_name = product_and_scene
            sensor = sensor_in(scene_name)
        if sensor is None:
            sensor = _sensor_of_platform(properties)
        provenance = Provenance(path.name, sensor, offset=_offset_by_properties(properties))

    cube = stack_layers(layers, product, provenance, resolution, is_scale_stated)
    quality = _open_quality_asset(assets)
    timestamp = properties.get("datetime")
    if not timestamp:
        timestamp = properties.get("start_datetime")
    return replace(cube, format="STAC item", files=(path, *cube.files), quality=quality, day=find_date(str(timestamp)))


def _read_item(path: Path) -> Any:
    """Read the one item of a file, which may be a collection of that item."""
    content = json.loads(read_text(path))
    items = content.get("features", [content])
    if len(items) != 1:
        raise InputError(f"The file holds {len(items)} STAC items. Save each in its own file.")
    return items[0]


def _locate(href: str, item: Json, item_path: Path) -> Path | str:
    """Return the path or the address of an asset.

    A relative link starts at the item's file or, failing that, at the address that the item gives for itself.
    """
    if href.startswith("file:"):
        return Path(url2pathname(urlsplit(href).path))
    if "://" in href or href.startswith("/vsi"):
        return href
    item_address = next((link["href"] for link in item.get("links", ()) if link["rel"] == "self"), "")
    local_path = item_path.parent / href
    if item_address.startswith("http") and not local_path.exists():
        return urljoin(item_address, href)
    return local_path


def _band_assets(assets: dict[str, Json]) -> dict[str, Json]:
    """Choose the assets of one band each, by their names. Failing that, choose the largest stack, with no name."""
    one_band_assets = {key: asset for key, asset in assets.items() if len(_bands_of(asset)) == 1}
    # An asset such as red-jp2 repeats a band in another format.
    chosen = {key: asset for key, asset in one_band_assets.items() if is_band_name(key) and not re.search("jp2$", key)}
    if not chosen:
        for key, asset in one_band_assets.items():
            (band,) = _bands_of(asset)
            if "center_wavelength" in band:
                chosen[band.get("name", key)] = asset
    if len(chosen) > 1:
        return chosen

    largest_asset = max(assets.values(), key=lambda asset: len(_bands_of(asset)))
    if len(_bands_of(largest_asset)) == 1:
        raise InputError(f"None of the item's assets ({', '.join(assets)}) is named or described as a band.")
    return {"": largest_asset}


def _bands_of(asset: Json) -> list[Json]:
    """Return the fields of each of an asset's bands, with the keys of STAC 1.0.

    STAC 1.1 has given those keys prefixes, and moves what all the bands share to the asset.
    """
    band_lists = [asset[key] for key in BAND_LISTS if asset.get(key)]
    bands = []
    for descriptions in zip(*band_lists, strict=False):
        band = dict(asset)
        for description in descriptions:
            band.update(description.items())
        bands.append(_without_prefixes(band))
    if not bands:
        return [_without_prefixes(asset)]
    return bands


def _without_prefixes(fields: Json) -> Json:
    """Take the extension's prefix off each key, as in ``eo:center_wavelength``."""
    return {key.rpartition(":")[2]: value for key, value in fields.items()}


def _states_offsets(asset: Json) -> bool:
    """Tell whether an asset states the offset of each of its bands."""
    return all("offset" in band for band in _bands_of(asset))


def _open_asset(asset: Json, name: str, properties: Json) -> Layer:
    """Open an asset, with the wavelengths and the encoding that the item describes."""
    location = asset["href"]
    band_fields = _bands_of(asset)
    if isinstance(location, Path):
        location = existing_path(location)
    layer = open_layer(location, name)
    cube = layer.cube

    centres = _value_of_each(band_fields, "center_wavelength")
    if centres:
        widths = _value_of_each(band_fields, "full_width_half_max")
        names: Sequence[str] | None = cube.bands.names
        if not names:
            names = _value_of_each(band_fields, "name")
        cube = replace(cube, bands=Bands.from_file(cube.bands.count, centres, widths, names=names))
    encoding = _described_encoding(cube, band_fields, properties)
    return Layer(layer.location, replace(cube, encoding=encoding))


def _described_encoding(cube: Cube, band_fields: list[Json], properties: Json) -> Encoding:
    """Return the scale, offset and no-data value that the item gives an asset, or else those of its file."""
    nodata = cube.encoding.nodata
    if "nodata" in band_fields[0]:
        nodata = float(band_fields[0]["nodata"])

    encoding = cube.encoding
    gains = _value_of_each(band_fields, "scale")
    offsets = _value_of_each(band_fields, "offset")
    # Earth Search lists the offset even where it has taken it off.
    if gains and offsets and not properties.get(OFFSET_APPLIED_PROPERTY):
        encoding = Encoding.of(cube.bands.count, gains, offsets)
    elif gains:
        encoding = Encoding.of(cube.bands.count, gains, 0.0)
    return replace(encoding, nodata=nodata)


def _value_of_each(band_fields: list[Json], key: str) -> list[Any] | None:
    """List one field of all the bands, or return None if any band lacks it."""
    if all(key in band for band in band_fields):
        return [band[key] for band in band_fields]
    return None


def _sensor_of_platform(properties: Json) -> str | None:
    """Return the sensor of the item's platform, if it is known.

    All of Sentinel-2 counts as one sensor, so that the scenes of a batch have the same bands.
    """
    try:
        sensor = sensor_named(properties.get("platform", ""))
    except UsageError:
        return None
    if "mss" in properties.get("instruments", ()):  # the platform's name would stand for its other instrument
        return None
    return sensor.name.removesuffix("b")


def _offset_by_properties(properties: Json) -> float:
    """Infer the offset that a Sentinel-2 scene of this date and baseline would have, or return NaN."""
    return sentinel2_offset(
        date=properties.get("datetime"),
        baseline=properties.get(BASELINE_PROPERTY),
        is_taken_off=properties.get(OFFSET_APPLIED_PROPERTY),
    )


def _open_quality_asset(assets: dict[str, Json]) -> Cube | None:
    """Open the quality layer among the assets. If there are several, take the one with the shortest key."""
    for key in sorted(assets, key=len):
        if is_layer_name(key):
            return open_quality(assets[key]["href"], key)
    return None
