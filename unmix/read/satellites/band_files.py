"""Which files are the bands of one scene, by their names; and which of those beside them is its quality layer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unmix.data.band_names import COLOURS, SYNONYMS, band_key, other_layers, spectral_order
from unmix.data.quality import is_layer_name
from unmix.read.cubes.raster import open_raster
from unmix.read.satellites.product_table import METADATA_NAME, MTD, PRODUCTS, Product, product_of
from unmix.utils.errors import InputError, UnmixError

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".img", ".vrt")
SIDECAR_SUFFIXES = (".xml", ".json", ".txt", ".jpg", ".jpeg", ".png", ".ovr", ".tfw", ".prj", ".qml")
_COLOURS = "|".join(sorted((name for name in (*COLOURS, *SYNONYMS) if len(name) > 2), key=len, reverse=True))
BAND_IN_NAME = re.compile(
    r"(?<![a-z0-9])((?:sr_|sur_refl_|nadir_reflectance_)?b(?:and)?_?\d{1,3}a?|\d{3,4}_?nm|(?:red[ _-]edge|swir)[ _]?\d?"
    rf"|{_COLOURS})(?:_\d+m)?(?![a-z0-9])",
    re.IGNORECASE,
)
LAST_NUMBER = re.compile(r"(?<=[ _-])(\d{1,3})$")
RESOLUTION_FOLDER = re.compile(r"R\d\dm")


@dataclass(frozen=True)
class BandFiles:
    """The files of one scene. A band may have several, of different resolutions."""

    root: Path
    """The folder that holds them all, and any metadata."""
    start: str
    end: str
    """What their names have before the band's, and after it."""
    product: Product | None
    bands: dict[Path, str]

    @property
    def name(self) -> str:
        return self.root.stem if is_safe(self.root) else f"{self.start}{self.end}".strip(" ._-") or self.root.name

    def owns(self, path: Path) -> bool:
        """Whether a file is one of them, or another part of the scene, such as a thermal band or a thumbnail."""
        if self.root != root_of(path) or not (is_safe(self.root) or path.name.startswith(self.start)):
            return False
        is_other = path.suffix.lower() in SIDECAR_SUFFIXES or other_layers([path.stem.removeprefix(self.start), ""])[0]
        return bool(self.product) or is_other or path.stem in (own.stem for own in self.bands)

    def quality_file(self) -> Path | None:
        is_whole = is_safe(self.root) or any(path.absolute().parent != self.root for path in self.bands)
        found = []
        for path in self.root.rglob("*") if is_whole else self.root.iterdir():
            own = path.stem.removeprefix(self.start)
            is_ours = path.stem.startswith(self.start) and (self.product or (own.endswith(self.end) and own[:1] > "9"))
            if path.suffix.lower() in RASTER_SUFFIXES and (is_ours or is_safe(self.root)) and is_layer_name(own):
                found.append((not is_ours, not own.endswith(self.end), len(own), path))
        return min(found)[-1] if found else None

    def metadata_file(self) -> Path | None:
        wanted = self.product and self.product.metadata
        found = sorted(self.root.glob(wanted.format(scene=self.start))) if wanted else []
        return next((path for path in found if METADATA_NAME.fullmatch(path.name)), None)


def is_safe(folder: Path) -> bool:
    """Whether a folder is the top of a Sentinel-2 product, which may have been renamed."""
    return folder.suffix.upper() == ".SAFE" or ((folder / "GRANULE").is_dir() and any(folder.glob(MTD)))


def root_of(path: Path) -> Path:
    folders = path.absolute().parents
    return next(filter(is_safe, folders[:5]), folders[bool(RESOLUTION_FOLDER.fullmatch(folders[0].name))])


def scenes_among(paths: Iterable[Path]) -> list[BandFiles]:
    """The scenes that some files make up. Only files that no product claims are opened, to count their bands."""
    groups: dict[tuple[Path, str, str, Product | None], dict[Path, str]] = defaultdict(dict)
    for path in paths:
        if path.suffix.lower() not in RASTER_SUFFIXES or path.name.startswith("."):
            continue
        product, name = product_of(path.name) or (None, "")
        after = path.stem.find(name) + len(name)
        named = list(BAND_IN_NAME.finditer(path.stem, after)) or list(LAST_NUMBER.finditer(path.stem))
        if product and product.is_stack:
            groups[root_of(path), name, path.stem[after:], product][path] = ""
        elif named and (product or not is_safe(root_of(path))):
            start = path.stem[:after] if product else path.stem[: named[-1].start()]
            if len(named) > 1 and not product and named[-2].end() + 1 == named[-1].start():  # as in B4_red
                start = path.stem[: named[-2].start()]
            groups[root_of(path), start, path.stem[named[-1].end() :], product][path] = named[-1][1]
    scenes = [BandFiles(*key, _in_order(bands)) for key, bands in groups.items()]
    scenes = [scene for scene in scenes if _is_cube(scene)]
    kept: list[BandFiles] = []
    for scene in sorted(scenes, key=lambda own: PRODUCTS.index(own.product) if own.product else len(PRODUCTS)):
        rivals = [other for other in kept if other.product not in (None, scene.product)]
        if not any(other.owns(next(iter(scene.bands))) for other in rivals):
            kept.append(scene)
    return [scene for scene in scenes if scene in kept]


def _in_order(bands: dict[Path, str]) -> dict[Path, str]:
    names = list(bands.values())
    order = spectral_order([band_key(name) or "B" + re.sub(r"\D", "", f"0{name}") for name in names])
    items = list(bands.items())
    return dict(items[index] for index in order or range(len(items)))


def _is_cube(scene: BandFiles) -> bool:
    if len(set(scene.bands.values())) < 2:
        return bool(scene.product and scene.product.is_stack)
    with suppress(UnmixError, OSError):  # whatever is wrong is said when the file is opened by itself
        return bool(scene.product) or not any(open_raster(path).bands.good[1:].any() for path in scene.bands)
    return False


def scenes_in(path: Path) -> list[BandFiles]:
    """Those in a folder and below it, those that a metadata file describes, or a product that is one stack."""
    if path.is_dir():
        return scenes_among(sorted(path.rglob("*")))
    if METADATA_NAME.fullmatch(path.name):
        files = sorted(path.parent.rglob("*") if path.name.upper().startswith("MTD") else path.parent.iterdir())
        scenes = [own for own in scenes_among(files) if (file := own.metadata_file()) and file.stem == path.stem]
        if not scenes:
            raise InputError("It describes a satellite's scene, and the files of its bands are not beside it.")
        return scenes
    return scenes_among([path])


def only_scene(scenes: Sequence[BandFiles]) -> BandFiles:
    if len(scenes) > 1:
        raise InputError(f"It holds {len(scenes)} scenes, such as {scenes[0].name} and {scenes[1].name}. Name one.")
    return scenes[0]
