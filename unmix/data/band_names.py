"""What the name of a band tells: which band it is, or that it holds no reflectance."""

import re
from collections.abc import Sequence
from functools import lru_cache

# The patterns apply to a name's words, in lower case and with single spaces between them.
CODE = re.compile(r"(?:\bb|\b(?:sr|toa|nadir reflectance) band ?|\bband ?(?=0?8a\b))0*(\d{1,3}[a-z]?)\b")
POSITION = re.compile(r"\b(band|layer|lyr|channel|ch) ?\d+\b")
WAVELENGTH = re.compile(r"\b\d[\d ]*(nm|[uµμ]m|nanomet\w+|micromet\w+|microns?)\b")
STATISTIC = re.compile(r"\b(mean|median|first|band|reflectance|refl|sr)\b")
THERMAL_OR_PANCHROMATIC = re.compile(r"\b(thermal|lwir\d*|tirs?\d*|vcid|st b\d+|pan|panchro\w*)\b")
OTHER_LAYER = re.compile(
    r"^st |^sr aerosol"
    r"|\b(alpha|transparency|temp|temperature|lst|b?qa\d*|quality|scl|aot|wvp|msk|tci|c?f?mask|clouds?|cld|snw"
    r"|state 1km|state 500m|opacity|[sv][az]a|zenith|azimuth|dem|dsm|dtm|chm|elevation|slope|aspect|vv|vh|hh|hv"
    r"|[gm]?nd[a-z]{1,2}i\d*|ndre|evi2?|[mo]?savi2?|nbr2?|bsi|lai)\b"
)
COLOURS = (
    "coastal", "blue444", "blue", "green531", "green", "yellow", "red650", "red", "rededge705", "rededge1", "rededge",
    "rededge740", "rededge2", "rededge3", "nir", "nir08", "nir09", "cirrus", "swir1", "swir2",
)  # fmt: skip
SYNONYMS = {
    "aerosol": "coastal", "coastalaerosol": "coastal", "coastalblue": "coastal", "ultrablue": "coastal",
    "greeni": "green531", "greenii": "green",
    "b": "blue", "g": "green", "r": "red", "re": "rededge", "reg": "rededge",
    "re1": "rededge1", "re2": "rededge2", "re3": "rededge3",
    "nearinfrared": "nir", "nearir": "nir", "nirnarrow": "nir08", "narrownir": "nir08", "rededge4": "nir08",
    "watervapor": "nir09", "watervapour": "nir09", "swir16": "swir1", "swir22": "swir2",
    "shortwaveinfrared1": "swir1", "shortwaveinfrared2": "swir2",
}  # fmt: skip


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


@lru_cache(maxsize=1 << 15)
def band_key(name: str) -> str:
    """One spelling for all the names of a band. It is empty for a name that only gives a position.

    >>> [band_key(name) for name in ("B02", "SR_B2", "T33UUU_B8A_20m", "Red Edge", "Near-IR", "Band 1")]
    ['B2', 'B2', 'B8A', 'rededge', 'nir', '']
    """
    words = words_of(name)
    if code := CODE.search(words):
        return f"B{code[1].upper()}"
    for text in (words, words_of(re.sub(r"\(.*", "", name))):
        bare = STATISTIC.sub("", WAVELENGTH.sub("", POSITION.sub("", text))).replace(" ", "")
        if (colour := SYNONYMS.get(bare, bare)) in COLOURS:
            return colour
    if POSITION.search(words) or not re.search(r"[^\d ]", WAVELENGTH.sub("", words)):
        return ""
    return words.replace(" ", "")


def is_code(key: str) -> bool:
    """Whether a key is a number that a sensor gives its band, such as B2 or B8A."""
    return key.startswith("B")


def is_band_name(name: str) -> bool:
    """Whether a name is that of a reflectance band, as B2 and NIR are."""
    key = band_key(name)
    return (is_code(key) or key in COLOURS) and not is_other_layer(name)


def other_layers(names: Sequence[str]) -> list[bool]:
    """For each name, whether its band is no reflectance: a thermal band, a mask, an index.

    >>> other_layers(["SR_B4", "ST_B10", "QA_PIXEL", "NDVI"])
    [False, True, True, True]
    """
    found = [is_other_layer(name) for name in names]
    if all(found):  # then the word describes the whole file, as in a cube of thermal bands
        return [False] * len(names)
    return found


@lru_cache(maxsize=1 << 15)
def is_other_layer(name: str) -> bool:
    words = words_of(name)
    if THERMAL_OR_PANCHROMATIC.search(words):
        return True
    # ENVI puts earlier steps and file names around a band's name: "Mask (Band 1:cloud_free.img)".
    return bool(OTHER_LAYER.search(words)) and not (CODE.search(words) or ":" in name)


def only_count(names: Sequence[str]) -> bool:
    """Whether names run from B1 to Bn. Many programs number columns so, whatever the sensor calls them."""
    if any(re.search(r"\b(sr|toa) b", words_of(name)) for name in names):
        return False
    keys = [band_key(name) for name in names]
    codes = [key for key in keys if is_code(key)]
    return bool(codes) and set(codes) == {f"B{number}" for number in range(1, len(codes) + 1)}


def spectral_order(keys: Sequence[str]) -> list[int] | None:
    """The positions of some keys from blue to infrared, where that can be told."""
    if all(map(is_code, keys)):
        return sorted(range(len(keys)), key=lambda index: (int(re.sub(r"\D", "", keys[index])), keys[index]))
    if all(key in COLOURS for key in keys):
        return sorted(range(len(keys)), key=lambda index: COLOURS.index(keys[index]))
    return None
