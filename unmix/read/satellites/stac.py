"""A STAC item, whose assets are the bands of a scene and its quality layer."""

import json
import re
from contextlib import suppress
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
from unmix.read.satellites.band_stack import Layer, open_layer, open_quality, stacked
from unmix.read.satellites.product_table import product_of, sensor_in
from unmix.utils.dates import date_in
from unmix.utils.errors import InputError, UsageError
from unmix.utils.files import existing, read_text, refusing

Json = dict[str, Any]


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".geojson") and '"assets"' in read_text(path)


def open_item(path: Path, resolution: float | None) -> Cube:
    with refusing("It is not a STAC item", ValueError, LookupError, TypeError, AttributeError):
        item = json.loads(read_text(path))
        if len(items := item.get("features", [item])) != 1:
            raise InputError(f"It holds {len(items)} STAC items. Save each in its own file.")
        item, properties = items[0], items[0]["properties"]
        assets = {key: asset | {"href": _location(asset["href"], item, path)} for key, asset in item["assets"].items()}
        chosen = _band_assets(assets)
        layers = [_described(asset, name, properties) for name, asset in chosen.items()]
        is_stated = all("offset" in band for asset in chosen.values() for band in _bands_of(asset))
        product, scene = product_of(Path(layers[0].location).name) or (None, "")
        offset = sentinel2_offset(*(properties.get(key) for key in ("datetime", *SCENE_FACTS[1:])))
        facts = Provenance(path.name, sensor_in(scene) or _sensor(properties), offset=offset)
    cube = stacked(layers, product, facts, resolution, is_stated)
    quality = next(
        (open_quality(assets[key]["href"], key) for key in sorted(assets, key=len) if is_layer_name(key)), None
    )
    day = date_in(str(properties.get("datetime") or properties.get("start_datetime")))
    return replace(cube, format="STAC item", files=(path, *cube.files), quality=quality, day=day)


def _location(href: str, item: Json, path: Path) -> Path | str:
    """A relative link starts at the item's file or, failing that, at the address that the item gives for itself."""
    if href.startswith("file:"):
        return Path(url2pathname(urlsplit(href).path))
    if "://" in href or href.startswith("/vsi"):
        return href
    own = next((link["href"] for link in item.get("links", ()) if link["rel"] == "self"), "")
    return urljoin(own, href) if own.startswith("http") and not (path.parent / href).exists() else path.parent / href


def _bands_of(asset: Json) -> list[Json]:
    """With the keys of STAC 1.0, which 1.1 has moved and given prefixes."""
    lists = [own for key in ("raster:bands", "eo:bands", "bands") if (own := asset.get(key))]
    bands = [asset | {k: v for part in parts for k, v in part.items()} for parts in zip(*lists, strict=False)] or [
        asset
    ]
    return [{key.rpartition(":")[2]: value for key, value in band.items()} for band in bands]


def _band_assets(assets: dict[str, Json]) -> dict[str, Json]:
    """Those of one band each, by their names; or else the one that has the most bands, with no name."""
    single = {key: asset for key, asset in assets.items() if len(_bands_of(asset)) == 1}
    named = {key: asset for key, asset in single.items() if is_band_name(key) and not re.search("jp2$", key)}
    located = {key: asset for key, asset in single.items() if "center_wavelength" in _bands_of(asset)[0]}
    if len(chosen := named or {_bands_of(own)[0].get("name", key): own for key, own in located.items()}) > 1:
        return chosen
    if len(_bands_of(stack := max(assets.values(), key=lambda asset: len(_bands_of(asset))))) == 1:
        raise InputError(f"None of its assets ({', '.join(assets)}) is named or described as a band.")
    return {"": stack}


def _described(asset: Json, name: str, properties: Json) -> Layer:
    href, bands = asset["href"], _bands_of(asset)
    layer = open_layer(existing(href) if isinstance(href, Path) else href, name)
    cube, count = layer.cube, layer.cube.bands.count

    def listed(key: str) -> list[Any] | None:
        return [band[key] for band in bands] if all(key in band for band in bands) else None

    if centres := listed("center_wavelength"):
        own = Bands.from_file(count, centres, listed("full_width_half_max"), names=cube.bands.names or listed("name"))
        cube = replace(cube, bands=own)
    nodata = cube.encoding.nodata if "nodata" not in bands[0] else float(bands[0]["nodata"])
    # Earth Search lists the offset even where it has taken it off.
    offsets = 0.0 if properties.get(SCENE_FACTS[-1]) else listed("offset") or 0.0
    encoding = Encoding.of(count, gains, offsets) if (gains := listed("scale")) else cube.encoding
    return layer._replace(cube=replace(cube, encoding=replace(encoding, nodata=nodata)))


def _sensor(properties: Json) -> str | None:
    """All of Sentinel-2 counts as one sensor, so that the scenes of a batch have the same bands."""
    with suppress(UsageError):
        name = sensor_named(properties.get("platform", "")).name.removesuffix("b")
        return None if "mss" in properties.get("instruments", ()) else name
    return None
