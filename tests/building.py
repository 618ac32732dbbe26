"""A small scene with known truth, and ways to save it that owe nothing to unmix's own writers."""

import json
import warnings

import numpy as np
import rasterio
from affine import Affine
from click.testing import CliRunner
from pyogrio import raw
from rasterio.warp import transform_geom

import unmix
from unmix.cli import main

WAVELENGTHS = np.linspace(420.5, 2370.5, 40)
NAMES = ("leaf", "soil", "lake")
MAP_INFO = "{UTM, 1, 1, 500000, 4100000, 15, 15, 11, North, WGS-84, units=Meters}"
TRANSFORM = Affine(15, 0, 500000, 0, -15, 4100000)
ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}


def spectra_at(nm):
    def bell(centre, width):
        return np.exp(-(((nm - centre) / width) ** 2))

    return np.array([0.04 + 0.45 * bell(1000, 350), 0.1 + 0.3 * bell(1700, 700), 0.02 + 0.12 * bell(480, 250)])


SPECTRA = spectra_at(WAVELENGTHS)
HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=y> & $\\frac{$', "_土\x07{{ 7*7 }}"]


def scene(rows=10, cols=12, noise=0.0, seed=0, spectra=SPECTRA):
    """Pixels (rows, cols, bands) and their true fractions."""
    random = np.random.default_rng(seed)
    truth = random.dirichlet(np.full(len(spectra), 0.4), (rows, cols))
    return truth @ spectra + noise * random.standard_normal((rows, cols, spectra.shape[1])), truth


PIXELS, TRUTH = scene()


def library():
    return unmix.Library.of(SPECTRA, NAMES, WAVELENGTHS)


def bundles(per_class, seed=0):
    """Smooth variations on each spectrum, with the classes interleaved."""
    shapes = np.cos(np.outer(np.arange(6), np.linspace(0, np.pi, 40)))
    variation = np.random.default_rng(seed).normal(0, 0.05, (3 * per_class, 6)) @ shapes
    return unmix.Library.of(np.tile(SPECTRA, (per_class, 1)) * (1 + variation), None, WAVELENGTHS, NAMES * per_class)


def braces(values):
    return "{" + ", ".join(map(str, values)) + "}"


def write_envi(folder, values=PIXELS, dtype="<f4", interleave="bil", name="cube", **changes):
    """Keywords are header fields, with underscores for spaces. None leaves a field out."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, cols, bands = values.shape
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave.lower()]
    stored = np.round(values) if np.dtype(dtype).kind != "f" else values
    (folder / f"{name}.img").write_bytes(stored.astype(dtype).transpose(axes).tobytes())
    fields = {
        "samples": cols,
        "lines": rows,
        "bands": bands,
        "data type": ENVI_TYPES[dtype[1:]],
        "interleave": interleave,
        "byte order": int(dtype[0] == ">"),
        "wavelength": braces(WAVELENGTHS) if bands == len(WAVELENGTHS) else None,
    } | {key.replace("_", " "): value for key, value in changes.items()}
    text = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items() if value is not None)
    (folder / f"{name}.hdr").write_text(text, encoding="utf-8")
    return folder / f"{name}.hdr"


def write_tiff(path, values=PIXELS, dtype="float32", transform=TRANSFORM, crs="EPSG:32611", **options):
    rows, cols, bands = values.shape
    with rasterio.open(path, "w", "GTiff", cols, rows, bands, crs, transform, dtype, **options) as tiff:
        tiff.write(values.transpose(2, 0, 1).astype(dtype))
    return path


def write_csv(path, spectra=SPECTRA, names=NAMES, wavelengths=WAVELENGTHS):
    quoted = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    rows = [",".join(map(str, row)) for row in np.column_stack([wavelengths, spectra.T]).tolist()]
    path.write_text("\n".join([f"wavelength_nm,{quoted}", *rows]) + "\n", encoding="utf-8")
    return path


def read_map(path):
    with rasterio.open(path) as dataset:
        return dataset.read().transpose(1, 2, 0)


def read_record(folder):
    return json.loads((folder / "run.json").read_text())


def command(*arguments, status=0):
    """Run unmix in this process, and return what it printed."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def assert_unmixes(cube, truth=TRUTH, tolerance=2e-3, **options):
    result = unmix.solve(cube, library(), **options)
    np.testing.assert_allclose(result.abundances, truth, atol=tolerance)
    return result


FINE_WAVELENGTHS = np.linspace(2000, 2500, 60)


def minerals(count, samples=1, seed=0):
    """Sloping spectra with three absorptions each, named as USGS does: 'Abite GD1', 'Abite GD2', 'Acite GD1'."""
    random, nm = np.random.default_rng(seed), FINE_WAVELENGTHS
    spectra, names = [], []
    for index in range(count):
        centres, widths = random.uniform(2030, 2470, (3, 1)), random.uniform(12, 40, (3, 1))
        dips = random.uniform(0.1, 0.3, (3, 1)) * np.exp(-(((nm - centres) / widths) ** 2))
        for sample in range(1, samples + 1):
            level = np.linspace(*random.uniform(0.5, 0.85, 2), len(nm))
            spectra.append(level * np.prod(1 - dips * random.uniform(0.7, 1.3, (3, 1)), axis=0))
            names.append(f"{chr(65 + index // 26)}{chr(97 + index % 26)}ite GD{sample}")
    return unmix.Library.of(spectra, names, nm)


def weathered(spectra, rows=30, cols=30, seed=0):
    """Mixtures as a scene shows them: darker, on a slope, and with shallow absorptions. Also their fractions."""
    pixels, truth = scene(rows, cols, seed=seed, spectra=spectra)
    random = np.random.default_rng(seed + 1)
    ground = np.linspace(*random.uniform(0.15, 0.35, (2, rows, cols)), spectra.shape[1], axis=-1)
    return 0.15 * pixels + ground * 0.6 + random.normal(0, 3e-4, pixels.shape), truth


def point(row, col):
    """The centre of a pixel of `TRANSFORM`."""
    return {"type": "Point", "coordinates": list(rasterio.transform.xy(TRANSFORM, row, col))}


def box(top, left, bottom, right, hole=None):
    """A polygon, by the edges of the pixels of `TRANSFORM`."""

    def ring(top, left, bottom, right):
        corners = [(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]
        return [[TRANSFORM.c + TRANSFORM.a * col, TRANSFORM.f + TRANSFORM.e * row] for row, col in corners]

    return {"type": "Polygon", "coordinates": [ring(top, left, bottom, right), *([ring(*hole)] if hole else [])]}


def write_layer(path, shapes, crs="EPSG:32611", **columns):
    """Shapes that are in UTM, reprojected to ``crs``. With None they stay, and the layer names no system."""
    shapes = [transform_geom("EPSG:32611", crs, shape) if crs else shape for shape in shapes]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    geometries = raw.read(json.dumps({"type": "FeatureCollection", "features": features}).encode())[2]
    values = [np.array(column, object if isinstance(column[0], str) else None) for column in columns.values()]
    driver = "KML" if path.suffix == ".kml" else None
    with warnings.catch_warnings(action="ignore"):
        raw.write(path, geometries, values, list(columns), crs=crs, geometry_type="Unknown", driver=driver)
    return path
