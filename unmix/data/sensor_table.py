"""The bands of common multispectral sensors, in nm, as their makers publish them."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple


class SensorBand(NamedTuple):
    name: str
    colour: str
    """The band's common name, spelled as `band_key` spells it."""
    centre: float
    width: float

    @property
    def is_reflectance(self) -> bool:
        return self.colour not in ("thermal", "panchromatic")


class ProductEncoding(NamedTuple):
    """A way in which products store reflectance, which is ``gain * stored + offset``."""

    label: str
    gain: float
    offset: float = 0.0


@dataclass(frozen=True)
class Sensor:
    """A multispectral sensor. A family of sensors, whose bands differ, has no bands."""

    name: str
    title: str
    encodings: tuple[ProductEncoding, ...]
    bands: tuple[SensorBand, ...] = ()
    stacks: tuple[tuple[str, ...], ...] = ()
    """The bands that a stack usually holds, in order, for each usual number of bands."""
    family: "Sensor | None" = None


def _stacks(*orders: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(order.split()) for order in orders)


def _sentinel2_bands(*figures: tuple[float, float]) -> tuple[SensorBand, ...]:
    colours = {
        "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1", "B6": "rededge2",
        "B7": "rededge3", "B8": "nir", "B8A": "nir08", "B9": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2",
    }  # fmt: skip
    return tuple(SensorBand(*names, *pair) for names, pair in zip(colours.items(), figures, strict=True))


SENTINEL2 = Sensor(
    "sentinel2",
    "Sentinel-2",
    (ProductEncoding("Sentinel-2 before 2022", 1e-4), ProductEncoding("Sentinel-2 since 2022", 1e-4, -0.1)),
    _sentinel2_bands(
        (442.7, 21), (492.4, 66), (559.8, 36), (664.6, 31), (704.1, 15), (740.5, 15), (782.8, 20), (832.8, 106),
        (864.7, 21), (945.1, 20), (1373.5, 31), (1613.7, 91), (2202.4, 175),
    ),
    _stacks(
        "B2 B3 B4 B8",
        "B2 B3 B4 B8 B11 B12",
        "B2 B3 B4 B5 B6 B7 B8 B8A B11 B12",
        "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12",
        "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B10 B11 B12",
    ),
)  # fmt: skip
FIRST_BASELINE_WITH_OFFSET, FIRST_DATE_WITH_OFFSET = 4, "20220125"


def sentinel2_offset(date: object, baseline: object, is_taken_off: object = False) -> float:
    """The offset in reflectance, or NaN. The baseline counts first, since old dates have been processed again.

    >>> sentinel2_offset("2018-06-01", None), sentinel2_offset("20180601", "05.00")
    (0.0, -0.1)
    """
    day = re.match(r"(\d{4})-?(\d\d)-?(\d\d)", str(date))
    if str(is_taken_off).lower() in ("true", "1", "1.0"):
        return 0.0
    if number := re.fullmatch(
        r"N?(\d\d?)\.?(\d\d?)", baseline.decode() if isinstance(baseline, bytes) else str(baseline)
    ):
        return -0.1 if int(number[1]) >= FIRST_BASELINE_WITH_OFFSET else 0.0
    return math.nan if day is None else -0.1 if "".join(day.groups()) >= FIRST_DATE_WITH_OFFSET else 0.0


SENTINEL2B_BANDS = _sentinel2_bands(
    (442.3, 21), (492.1, 66), (559.0, 36), (665.0, 31), (703.8, 15), (739.1, 15), (779.7, 20), (833.0, 106),
    (864.0, 21), (943.2, 21), (1376.9, 30), (1610.4, 94), (2185.7, 185),
)  # fmt: skip

LANDSAT = Sensor(
    "landsat",
    "Landsat",
    (ProductEncoding("Landsat Collection 2", 2.75e-5, -0.2), ProductEncoding("Landsat Collection 1", 1e-4)),
)
TM_BANDS = (
    SensorBand("B1", "blue", 485, 70),
    SensorBand("B2", "green", 560, 80),
    SensorBand("B3", "red", 660, 60),
    SensorBand("B4", "nir", 830, 140),
    SensorBand("B5", "swir1", 1650, 200),
    SensorBand("B6", "thermal", 11450, 2100),
    SensorBand("B7", "swir2", 2215, 270),
)
ETM_PANCHROMATIC = SensorBand("B8", "panchromatic", 710, 380)
ETM_BANDS = (
    *TM_BANDS[:3],
    SensorBand("B4", "nir", 835, 130),
    *TM_BANDS[4:6],
    SensorBand("B7", "swir2", 2220, 260),
    ETM_PANCHROMATIC,
)
TM_OR_ETM = Sensor(
    "landsat5",
    "Landsat 4, 5 or 7",
    LANDSAT.encodings,
    (*TM_BANDS, ETM_PANCHROMATIC),
    _stacks("B1 B2 B3 B4 B5 B7", "B1 B2 B3 B4 B5 B6 B7"),
    LANDSAT,
)
OLI = Sensor(
    "landsat8",
    "Landsat 8 or 9",
    LANDSAT.encodings,
    (
        SensorBand("B1", "coastal", 443, 16),
        SensorBand("B2", "blue", 482, 60),
        SensorBand("B3", "green", 561.4, 57),
        SensorBand("B4", "red", 654.6, 37),
        SensorBand("B5", "nir", 864.7, 28),
        SensorBand("B6", "swir1", 1608.9, 85),
        SensorBand("B7", "swir2", 2200.7, 187),
        SensorBand("B8", "panchromatic", 589.5, 172),
        SensorBand("B9", "cirrus", 1373.4, 20),
        SensorBand("B10", "thermal", 10895, 590),
        SensorBand("B11", "thermal", 12005, 1010),
    ),
    _stacks("B2 B3 B4 B5 B6 B7", "B1 B2 B3 B4 B5 B6 B7", "B1 B2 B3 B4 B5 B6 B7 B8 B9 B10 B11"),
    LANDSAT,
)


def _mss(name: str, title: str, first: int) -> Sensor:
    figures = (("green", 550, 100), ("red", 650, 100), ("rededge", 750, 100), ("nir", 950, 300))
    bands = tuple(SensorBand(f"B{number}", *band) for number, band in enumerate(figures, first))
    return Sensor(name, title, (), bands, (tuple(band.name for band in bands),))


IN_10000THS = (ProductEncoding("the product", 1e-4),)
MODIS = Sensor(
    "modis",
    "MODIS",
    IN_10000THS,
    (
        SensorBand("B1", "red", 645, 50),
        SensorBand("B2", "nir", 858.5, 35),
        SensorBand("B3", "blue", 469, 20),
        SensorBand("B4", "green", 555, 20),
        SensorBand("B5", "nir12", 1240, 20),
        SensorBand("B6", "swir1", 1640, 24),
        SensorBand("B7", "swir2", 2130, 50),
    ),
    _stacks("B1 B2 B3 B4 B5 B6 B7"),
)

DRONE = Sensor("drone", "a drone camera", (ProductEncoding("a drone mosaic", 1 / 32768),))


def _camera(name: str, title: str, **figures: tuple[float, float]) -> Sensor:
    """Mosaics hold a camera's bands in the order of their wavelengths."""
    bands = tuple(SensorBand(colour, colour, *pair) for colour, pair in figures.items())
    bands = tuple(sorted(bands, key=lambda band: band.centre))
    order = tuple(band.name for band in bands)
    without_thermal = tuple(band.name for band in bands if band.is_reflectance)
    return Sensor(name, title, DRONE.encodings, bands, tuple(dict.fromkeys([without_thermal, order])), DRONE)


MICASENSE = {"blue": (475, 32), "green": (560, 27), "red": (668, 14), "rededge": (717, 12), "nir": (842, 57)}
REDEDGE = _camera("rededge", "MicaSense RedEdge", **MICASENSE)
OTHER_CAMERAS = (
    _camera(
        "rededge-dual", "MicaSense RedEdge dual camera", **MICASENSE,
        blue444=(444, 28), green531=(531, 14), red650=(650, 16), rededge705=(705, 10), rededge740=(740, 18),
    ),
    _camera("sequoia", "Parrot Sequoia", green=(550, 40), red=(660, 40), rededge=(735, 10), nir=(790, 40)),
    _camera(
        "p4m", "DJI P4 Multispectral",
        blue=(450, 32), green=(560, 32), red=(650, 32), rededge=(730, 32), nir=(840, 52),
    ),
    _camera("mavic3m", "DJI Mavic 3M", green=(560, 32), red=(650, 32), rededge=(730, 32), nir=(860, 52)),
)  # fmt: skip

SUPERDOVE = _camera(
    "planetscope", "PlanetScope", coastal=(441.5, 21), blue=(490, 50), green531=(531, 36), green=(565, 36),
    yellow=(610, 20), red=(665, 30), rededge=(705, 16), nir=(865, 40),
)  # fmt: skip
DOVE = _camera("dove", "PlanetScope's first Doves", blue=(485, 60), green=(545, 90), red=(630, 80), nir=(820, 80))
PLANETSCOPE = replace(SUPERDOVE, encodings=IN_10000THS, stacks=(*DOVE.stacks, *SUPERDOVE.stacks), family=None)

# The sensors that names or centres can tell apart.
DISTINCT_SENSORS = (SENTINEL2, TM_OR_ETM, OLI, MODIS, PLANETSCOPE, REDEDGE, *OTHER_CAMERAS)
NAMED_SENSORS = (
    SENTINEL2,
    replace(SENTINEL2, name="sentinel2b", title="Sentinel-2B", bands=SENTINEL2B_BANDS),
    replace(TM_OR_ETM, name="landsat4", title="Landsat 4", bands=TM_BANDS),
    replace(TM_OR_ETM, name="landsat5", title="Landsat 5", bands=TM_BANDS),
    replace(TM_OR_ETM, name="landsat7", title="Landsat 7", bands=ETM_BANDS),
    replace(OLI, name="landsat8", title="Landsat 8"),
    replace(OLI, name="landsat9", title="Landsat 9"),
    _mss("mss1-3", "MSS on Landsat 1 to 3", 4),
    _mss("mss4-5", "MSS on Landsat 4 or 5", 1),
    replace(OLI, name="hls-l30", title="HLS L30", encodings=IN_10000THS),
    replace(SENTINEL2, name="hls-s30", title="HLS S30", encodings=IN_10000THS),
    MODIS,
    PLANETSCOPE,
    replace(DOVE, encodings=IN_10000THS, family=None),
    REDEDGE,
    _camera("altum", "MicaSense Altum", **MICASENSE, thermal=(11000, 6000)),
    *OTHER_CAMERAS,
)
