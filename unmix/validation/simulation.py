"""Scenes with known abundances, for trying the program and for measuring it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from unmix.data.bands import Bands
from unmix.data.cube import MOST_BANDS, MOST_ROWS_OR_COLUMNS
from unmix.data.grid import Grid, Window
from unmix.data.library import Library, spectral_angles
from unmix.data.library_files import write_header, write_table
from unmix.pipeline.record import as_typed
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.libraries.opening import as_library
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError, UsageError
from unmix.utils.parameters import is_whole
from unmix.utils.settings import PathLike
from unmix.write.folder import RUN_RECORD, SIGNATURE, check_writable, write_record
from unmix.write.geotiff import MapWriter
from unmix.write.staging import claimed, staged

FILES = ("cube.hdr", "cube.img", "endmembers.csv", "abundances.tif", RUN_RECORD)
EASTING, NORTHING, PIXEL_METRES = 500_000, 4_100_000, 15
MOST_MATERIALS = 200


@dataclass(frozen=True)
class Recipe:
    rows: int = 200
    cols: int = 200
    bands: int = 200
    snr: float = 40.0
    purity: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"rows": (1, MOST_ROWS_OR_COLUMNS), "cols": (1, MOST_ROWS_OR_COLUMNS), "bands": (2, MOST_BANDS)}
        for name, (least, most) in (limits | {"seed": (0, 2**63)}).items():
            if not (is_whole(value := getattr(self, name)) and least <= value <= most):
                raise UsageError(f"`{name}` must be a whole number from {least} to {most:,}, not {value}.")
        if not 0.5 <= self.purity <= 1:
            raise UsageError(f"`purity` must be from 0.5 to 1, not {self.purity}.")
        if not self.snr > -100:
            raise UsageError(f"`snr` must be a number of decibels, not {self.snr}.")


def invented_spectra(count: int, bands: int, random: np.random.Generator) -> Library:
    """Vegetation, soil and water, then minerals with random absorptions. None is a measurement."""
    nm = np.linspace(400, 2500, bands).round(2)

    def bell(centre: float, width: float) -> Floats:
        return np.asarray(np.exp(-(((nm - centre) / width) ** 2) / 2))

    leaf_water = (1 - 0.6 * bell(1450, 70)) * (1 - 0.8 * bell(1940, 90)) * np.interp(nm, [1100, 2500], [1, 0.25])
    spectra = [
        0.03 + 0.06 * bell(550, 30) + 0.46 * leaf_water / (1 + np.exp((715 - nm) / 14)),
        np.interp(nm, [400, 700, 1600, 2500], [0.08, 0.22, 0.4, 0.33]) * (1 - 0.15 * bell(2200, 35)),
        0.005 + 0.07 * bell(510, 130),
    ]
    while len(spectra) < count:
        tries = np.array([np.interp(nm, np.linspace(400, 2500, 6), random.uniform(0.1, 0.7, 6)) for _ in range(8)])
        for spectrum in tries:
            for _ in range(4):
                spectrum *= 1 - random.uniform(0.1, 0.4) * bell(random.uniform(500, 2400), random.uniform(25, 90))
        spectra.append(tries[spectral_angles(tries, np.array(spectra)).min(axis=1).argmax()])
    names = ("vegetation", "soil", "water", *(f"mineral {number}" for number in range(1, count)))
    return Library(np.array(spectra[:count]), names[:count], Bands(bands, nm, np.full(bands, nm[1] - nm[0])))


class Landscape:
    """Patches of pure materials on a bent lattice, blending into their neighbours."""

    def __init__(self, recipe: Recipe, count: int, random: np.random.Generator) -> None:
        self.recipe, self.count = recipe, count
        self.spacing = float(np.clip(np.sqrt(recipe.rows * recipe.cols / (12 * count)), 1, 60))
        shape = (int(recipe.rows / self.spacing) + 4, int(recipe.cols / self.spacing) + 4)
        self.nodes = random.permutation(np.arange(shape[0] * shape[1]) % count).reshape(shape)

    def fractions(self, row: int) -> Floats:
        """(cols, materials) for one row."""
        x, y = np.arange(self.recipe.cols) / self.spacing, row / self.spacing
        down, across = y + 1 + 0.3 * np.sin(2.1 * x + y), x + 1 + 0.3 * np.sin(1.7 * y - 0.6 * x)
        blend = [np.clip((place % 1 - 0.15) / 0.7, 0, 1) for place in (down, across)]
        fractions, pixels = np.zeros((len(x), self.count)), np.arange(len(x))
        for below, right in np.ndindex(2, 2):
            share = (blend[0] if below else 1 - blend[0]) * (blend[1] if right else 1 - blend[1])
            fractions[pixels, self.nodes[down.astype(int) + below, across.astype(int) + right]] += share
        if self.count > 1:
            # What exceeds the purity goes to one other material, so that pixels stay on the simplex's faces.
            largest = fractions.argmax(axis=1)
            excess = np.maximum(fractions[pixels, largest] - self.recipe.purity, 0)
            fractions[pixels, largest] -= excess
            other = 1 + (down.astype(int) + 3 * across.astype(int)) % (self.count - 1)
            fractions[pixels, (largest + other) % self.count] += excess
        return fractions


def simulate(
    folder: PathLike,
    materials: Any = 3,
    *,
    rows: int = Recipe.rows,
    cols: int = Recipe.cols,
    bands: int = Recipe.bands,
    snr: float = Recipe.snr,
    purity: float = Recipe.purity,
    seed: int = Recipe.seed,
    overwrite: bool = False,
) -> Path:
    """Write a georeferenced ENVI cube, with its true ``endmembers.csv`` and ``abundances.tif``.

    Parameters
    ----------
    folder : path
        Where the files go.
    materials : int, Library or path, default 3
        How many spectra to invent, or a library, which brings its own bands.
    rows, cols : int, default 200
        The scene's size.
    bands : int, default 200
        How many bands lie from 400 to 2500 nm.
    snr : float, default 40
        The signal-to-noise ratio in dB, of white noise; ``inf`` for none.
    purity : float, default 1
        The largest fraction in any pixel, from 0.5 to 1.
    seed : int, default 0
        For the spectra, the patches and the noise.
    overwrite : bool, default False
        Replace an earlier scene in the folder.

    Returns
    -------
    Path
        The cube's header.
    """
    plan, folder = Recipe(rows, cols, bands, snr, purity, seed), Path(folder)
    random = np.random.default_rng(plan.seed)
    library = _library(materials, plan, random)
    landscape = Landscape(plan, len(library), random)
    some_rows = range(0, rows, -(-rows // 32))
    power = np.mean([(landscape.fractions(row) @ library.spectra) ** 2 for row in some_rows])
    noise = np.float32(np.sqrt(power) * 10 ** (-snr / 20))
    grid = Grid((rows, cols), Affine(PIXEL_METRES, 0, EASTING, 0, -PIXEL_METRES, NORTHING), parse_crs("EPSG:32611"))

    with claimed(folder), staged(folder, library.files, overwrite) as staging:
        check_writable(folder, FILES, library.files, overwrite)
        with (
            MapWriter(staging / "abundances.tif", grid, library.names) as truth,
            (staging / "cube.img").open("wb") as file,
        ):
            for row in range(plan.rows):
                fractions = landscape.fractions(row).T
                line = library.spectra.T @ fractions
                file.write((line + noise * random.standard_normal(line.shape, np.float32)).astype("<f4").tobytes())
                truth.write(Window(row, 0, 1, plan.cols), fractions[:, None])
            truth.finish()
        _write_cube_header(staging / "cube.hdr", grid, library.bands)
        write_table(staging / "endmembers.csv", library)
        settings = {name: as_typed(value) for name, value in (asdict(plan) | {"materials": materials}).items()}
        write_record(staging / RUN_RECORD, {**SIGNATURE, "simulation": settings, "files": list(FILES)})
    return folder / "cube.hdr"


def _library(materials: Any, plan: Recipe, random: np.random.Generator) -> Library:
    if isinstance(materials, str) and materials.lstrip("-").isdecimal():
        materials = int(materials)
    if is_whole(materials):
        if not 1 <= materials <= min(MOST_MATERIALS, plan.bands):
            raise UsageError(f"`materials` must be from 1 to {min(MOST_MATERIALS, plan.bands)}, not {materials}.")
        return invented_spectra(materials, plan.bands, random)
    library = as_library(materials)
    known = library.covered
    if len(library) > min(MOST_MATERIALS, known.sum()):
        raise InputError(f"{len(library)} spectra are too many for a scene, on the {known.sum()} bands that all cover.")
    fwhm = None if library.bands.fwhm is None else library.bands.fwhm[known]
    bands = Bands(int(known.sum()), library.bands.wavelengths_of(known), fwhm)
    return Library(library.spectra[:, known], library.names, bands, files=library.files)


def _write_cube_header(path: Path, grid: Grid, bands: Bands) -> None:
    write_header(
        path,
        {
            "description": "{Simulated by unmix}",
            "samples": grid.shape[1],
            "lines": grid.shape[0],
            "bands": bands.count,
            "header offset": 0,
            "file type": "ENVI Standard",
            "data type": 4,
            "interleave": "bil",
            "byte order": 0,
            "map info": ["UTM", 1, 1, EASTING, NORTHING, PIXEL_METRES, PIXEL_METRES, 11, "North", "WGS-84"],
            "wavelength units": None if bands.wavelengths is None else "Nanometers",
            "wavelength": bands.wavelengths,
            "fwhm": bands.fwhm,
        },
    )
