"""Simulate scenes with known abundances, for trying the program and for measuring it."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from affine import Affine

from unmix.data.bands import Bands
from unmix.data.cube import MOST_BANDS, MOST_ROWS_OR_COLUMNS
from unmix.data.grid import Grid, Window
from unmix.data.library import Library, spectral_angles
from unmix.data.library_files import write_header, write_table
from unmix.data.record import RUN_RECORD, SIGNATURE, SimulationRecord
from unmix.pipeline.record import as_typed
from unmix.read.gdal import parse_crs
from unmix.read.libraries.opening import as_library
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError, UsageError
from unmix.utils.parameters import LARGEST_WHOLE_NUMBER, is_whole
from unmix.utils.settings import PathLike
from unmix.write.folder import claim_folder
from unmix.write.geotiff import MapWriter

FILES = ("cube.hdr", "cube.img", "endmembers.csv", "abundances.tif", RUN_RECORD)
MOST_MATERIALS = 200
ROWS_FOR_SIGNAL_POWER = 32

# The scene's position
CRS = "EPSG:32611"
UTM_ZONE = 11
EASTING = 500_000
NORTHING = 4_100_000
PIXEL_METRES = 15

# Invented spectra
SHORTEST_NM = 400
LONGEST_NM = 2500
CANDIDATES_PER_MINERAL = 8
CONTINUUM_KNOTS = 6
ABSORPTIONS_PER_MINERAL = 4

# The lattice of patches
PATCHES_PER_MATERIAL = 12
LARGEST_PATCH_PIXELS = 60  # along one side
SPARE_NODES = 4  # along each side, since the bent lattice reaches beyond the scene


@dataclass(frozen=True)
class Recipe:
    """The checked settings of a simulated scene. `simulate` describes them."""

    rows: int = 200
    cols: int = 200
    bands: int = 200
    snr: float = 40.0
    purity: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        """Refuse settings that are out of range."""
        _require_whole_number("rows", self.rows, least=1, most=MOST_ROWS_OR_COLUMNS)
        _require_whole_number("cols", self.cols, least=1, most=MOST_ROWS_OR_COLUMNS)
        _require_whole_number("bands", self.bands, least=2, most=MOST_BANDS)
        _require_whole_number("seed", self.seed, least=0, most=LARGEST_WHOLE_NUMBER)
        if not 0.5 <= self.purity <= 1:
            raise UsageError(f"`purity` must be from 0.5 to 1, not {self.purity}.")
        if not self.snr > -100:  # this also refuses NaN
            raise UsageError(f"`snr` must be a number of decibels above -100, not {self.snr}.")


def _require_whole_number(name: str, value: int, least: int, most: int) -> None:
    """Refuse a setting that is not an integer within some limits."""
    if not (is_whole(value) and least <= value <= most):
        raise UsageError(f"`{name}` must be a whole number from {least} to {most:,}, not {value}.")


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
        The seed for the random spectra, patches and noise.
    overwrite : bool, default False
        Replace an earlier scene in the folder.

    Returns
    -------
    Path
        The cube's header.
    """
    recipe = Recipe(rows=rows, cols=cols, bands=bands, snr=snr, purity=purity, seed=seed)
    path = Path(folder)
    random = np.random.default_rng(recipe.seed)
    library = _true_endmembers(materials, recipe, random)
    landscape = Landscape(recipe, len(library), random)
    noise = _noise_deviation(landscape, library, recipe)
    transform = Affine(PIXEL_METRES, 0, EASTING, 0, -PIXEL_METRES, NORTHING)
    grid = Grid((rows, cols), transform, parse_crs(CRS))

    with claim_folder(path, overwrite) as claimed_folder, claimed_folder.draft(FILES, library.files) as draft:
        _write_pixels(draft.path, grid, landscape, library, noise, random)
        _write_cube_header(draft.path / "cube.hdr", grid, library.bands)
        write_table(draft.path / "endmembers.csv", library)
        draft.record = _describe_simulation(recipe, materials)
    return path / "cube.hdr"


# The spectra


def _true_endmembers(materials: Any, recipe: Recipe, random: np.random.Generator) -> Library:
    """Return the scene's spectra: some number of invented ones, or those of a library."""
    if isinstance(materials, str) and materials.lstrip("-").isdecimal():
        materials = int(materials)
    if not is_whole(materials):
        return _on_common_bands(as_library(materials))

    most = min(MOST_MATERIALS, recipe.bands)
    if not 1 <= materials <= most:
        raise UsageError(f"`materials` must be from 1 to {most}, not {materials}.")
    return invented_spectra(materials, recipe.bands, random)


def _on_common_bands(library: Library) -> Library:
    """Return a library on only those bands that all its spectra cover."""
    is_common = library.covered
    band_count = int(is_common.sum())
    if len(library) > min(MOST_MATERIALS, band_count):
        raise InputError(
            f"{len(library)} spectra are too many for a scene. The limit is {MOST_MATERIALS}, and also the number of "
            f"bands that all spectra cover, which is {band_count}. Give fewer spectra."
        )
    fwhm = None
    if library.bands.fwhm is not None:
        fwhm = library.bands.fwhm[is_common]
    bands = Bands(band_count, library.bands.wavelengths_of(is_common), fwhm)
    return Library(library.spectra[:, is_common], library.names, bands, files=library.files)


def invented_spectra(count: int, bands: int, random: np.random.Generator) -> Library:
    """Invent spectra: vegetation, soil and water, and then minerals with random absorptions. None is a measurement."""
    nm = np.linspace(SHORTEST_NM, LONGEST_NM, bands).round(2)
    spectra = [_vegetation(nm), _soil(nm), _water(nm)]
    names = ["vegetation", "soil", "water"]
    for number in range(1, count - len(spectra) + 1):
        spectra.append(_distinct_mineral(nm, np.array(spectra), random))
        names.append(f"mineral {number}")
    fwhm = np.full(bands, nm[1] - nm[0])
    return Library(np.array(spectra[:count]), tuple(names[:count]), Bands(bands, nm, fwhm))


def _vegetation(nm: Floats) -> Floats:
    """Return a spectrum with a green peak, a red edge, and the absorptions of water in leaves."""
    absorptions = (1 - 0.6 * _bell(nm, 1450, 70)) * (1 - 0.8 * _bell(nm, 1940, 90))
    infrared = absorptions * np.interp(nm, [1100, 2500], [1, 0.25])
    beyond_red_edge = 0.46 * infrared / (1 + np.exp((715 - nm) / 14))
    return np.asarray(0.03 + 0.06 * _bell(nm, 550, 30) + beyond_red_edge)


def _soil(nm: Floats) -> Floats:
    """Return a spectrum that rises to the shortwave infrared, with the absorption of clay."""
    continuum = np.interp(nm, [400, 700, 1600, 2500], [0.08, 0.22, 0.4, 0.33])
    return np.asarray(continuum * (1 - 0.15 * _bell(nm, 2200, 35)))


def _water(nm: Floats) -> Floats:
    """Return a spectrum that is dark beyond the visible."""
    return 0.005 + 0.07 * _bell(nm, 510, 130)


def _distinct_mineral(nm: Floats, earlier_spectra: Floats, random: np.random.Generator) -> Floats:
    """Draw several random spectra, and return the one that differs most from the (spectra, bands) so far."""
    knots = np.linspace(SHORTEST_NM, LONGEST_NM, CONTINUUM_KNOTS)
    candidates = np.empty((CANDIDATES_PER_MINERAL, len(nm)))
    for spectrum in candidates:
        spectrum[:] = np.interp(nm, knots, random.uniform(0.1, 0.7, CONTINUUM_KNOTS))
    for spectrum in candidates:
        for _ in range(ABSORPTIONS_PER_MINERAL):
            depth = random.uniform(0.1, 0.4)
            centre = random.uniform(500, 2400)
            width = random.uniform(25, 90)
            spectrum *= 1 - depth * _bell(nm, centre, width)
    angles_to_nearest = spectral_angles(candidates, earlier_spectra).min(axis=1)
    return np.asarray(candidates[angles_to_nearest.argmax()])


def _bell(nm: Floats, centre: float, width: float) -> Floats:
    """Return a Gaussian curve of height 1, whose standard deviation is ``width``."""
    return np.asarray(np.exp(-(((nm - centre) / width) ** 2) / 2))


# The fractions


class Landscape:
    """Patches of pure materials on a bent lattice, which blend into their neighbours.

    Attributes
    ----------
    spacing : float
        The distance between the lattice's nodes, in pixels.
    nodes : ndarray
        (node rows, node cols) The material at each node.
    """

    def __init__(self, recipe: Recipe, material_count: int, random: np.random.Generator) -> None:
        self.recipe = recipe
        self.material_count = material_count
        pixels_per_patch = recipe.rows * recipe.cols / (PATCHES_PER_MATERIAL * material_count)
        self.spacing = float(np.clip(np.sqrt(pixels_per_patch), 1, LARGEST_PATCH_PIXELS))
        node_rows = int(recipe.rows / self.spacing) + SPARE_NODES
        node_cols = int(recipe.cols / self.spacing) + SPARE_NODES
        materials_in_turn = np.arange(node_rows * node_cols) % material_count
        self.nodes = random.permutation(materials_in_turn).reshape(node_rows, node_cols)

    def fractions(self, row: int) -> Floats:
        """Return the (cols, materials) fractions of one row."""
        down, across = self._on_lattice(row)
        node_rows = down.astype(int)
        node_cols = across.astype(int)
        pixels = np.arange(self.recipe.cols)

        # Each pixel is a blend of the four nodes around it.
        fractions = np.zeros((self.recipe.cols, self.material_count))
        col_weights = _weights_of_two_nodes(across)
        for row_step, row_weight in enumerate(_weights_of_two_nodes(down)):
            for col_step, col_weight in enumerate(col_weights):
                materials = self.nodes[node_rows + row_step, node_cols + col_step]
                fractions[pixels, materials] += row_weight * col_weight

        if self.material_count > 1:
            # What exceeds the purity goes to just one other material, so that pixels stay on the simplex's faces.
            largest = fractions.argmax(axis=1)
            excess = np.maximum(fractions[pixels, largest] - self.recipe.purity, 0)
            step_to_receiver = 1 + (node_rows + 3 * node_cols) % (self.material_count - 1)
            receiver = (largest + step_to_receiver) % self.material_count
            fractions[pixels, largest] -= excess
            fractions[pixels, receiver] += excess
        return fractions

    def _on_lattice(self, row: int) -> tuple[Floats, Floats]:
        """Return how far down and across the lattice each pixel of a row lies, counted in nodes."""
        x = np.arange(self.recipe.cols) / self.spacing
        y = row / self.spacing
        down = y + 1 + 0.3 * np.sin(2.1 * x + y)
        across = x + 1 + 0.3 * np.sin(1.7 * y - 0.6 * x)
        return down, across


def _weights_of_two_nodes(positions: Floats) -> tuple[Floats, Floats]:
    """Return the weights of the nodes before and after some positions. Within 0.15 of a node, only that one counts."""
    after = np.clip((positions % 1 - 0.15) / 0.7, 0, 1)
    return 1 - after, after


def _noise_deviation(landscape: Landscape, library: Library, recipe: Recipe) -> np.float32:
    """Return the standard deviation of noise that gives the recipe's signal-to-noise ratio, going by some rows."""
    step = math.ceil(recipe.rows / ROWS_FOR_SIGNAL_POWER)
    squared_signals = [(landscape.fractions(row) @ library.spectra) ** 2 for row in range(0, recipe.rows, step)]
    power = np.mean(squared_signals)
    return np.float32(np.sqrt(power) * 10 ** (-recipe.snr / 20))


# The files


def _write_pixels(
    folder: Path, grid: Grid, landscape: Landscape, library: Library, noise: np.float32, random: np.random.Generator
) -> None:
    """Write the noisy cube and the true fractions, row by row. The cube is interleaved by line."""
    rows, cols = grid.shape
    with (
        MapWriter(folder / "abundances.tif", grid, library.names) as fraction_file,
        (folder / "cube.img").open("wb") as cube_file,
    ):
        for row in range(rows):
            fractions = landscape.fractions(row).T  # (materials, cols)
            signal = library.spectra.T @ fractions  # (bands, cols)
            noisy = signal + noise * random.standard_normal(signal.shape, np.float32)
            cube_file.write(noisy.astype("<f4").tobytes())
            fraction_file.write(Window(row, 0, 1, cols), fractions[:, None])
        fraction_file.finish()


def _write_cube_header(path: Path, grid: Grid, bands: Bands) -> None:
    """Write the ENVI header of the cube."""
    rows, cols = grid.shape
    write_header(
        path,
        {
            "description": "{Simulated by unmix}",
            "samples": cols,
            "lines": rows,
            "bands": bands.count,
            "header offset": 0,
            "file type": "ENVI Standard",
            "data type": 4,  # float32
            "interleave": "bil",
            "byte order": 0,  # little-endian
            "map info": ["UTM", 1, 1, EASTING, NORTHING, PIXEL_METRES, PIXEL_METRES, UTM_ZONE, "North", "WGS-84"],
            "wavelength units": None if bands.wavelengths is None else "Nanometers",
            "wavelength": bands.wavelengths,
            "fwhm": bands.fwhm,
        },
    )


def _describe_simulation(recipe: Recipe, materials: Any) -> SimulationRecord:
    """Return the record of a simulated scene, which holds its settings."""
    settings = {**asdict(recipe), "materials": materials}
    record = cast(SimulationRecord, dict(SIGNATURE))
    record["simulation"] = {name: as_typed(value) for name, value in settings.items()}
    return record
