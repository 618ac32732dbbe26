"""How far the default's fractions move when something changes that should not matter.

python scripts/benchmark_steadiness.py
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import rasterio
from measuring import print_table, real_data

import unmix
from unmix.data.library import spectral_angles

CASES = {
    "Jasper, its four spectra": ("jasper/cube.hdr", "jasper/endmembers.csv"),
    "Jasper, 529 spectra": ("jasper/cube.hdr", "jasper/bundles.csv"),
    "Jasper, blind": ("jasper/cube.hdr", "auto"),
    "Potsdam, Berlin's library": ("potsdam/cube.tif", "truth/berlin/library.csv"),
    "Potsdam, `builtin:cover`": ("potsdam/cube.tif", "builtin:cover"),
    "Potsdam, blind": ("potsdam/cube.tif", "auto"),
}
WINDOW, HALO, TREE = (24, 40, 16, 16), 3, 4


class Scene:
    """A real cube, which can be unmixed again with other values."""

    def __init__(self, name: str) -> None:
        path, library = CASES[name]
        self.path, self.endmembers = real_data(path), real_data(library) if "/" in library else library
        self.first = unmix.solve(self.path, self.endmembers)
        with unmix.open_cube(self.path) as cube:
            used = self.first.library.covered
            self.values, self.wavelengths = cube.read()[..., used], cube.bands.wavelengths[used]
        self.whole = self.solved(self.values)

    def solved(self, values: np.ndarray, **options: object) -> unmix.Result:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cube.img").write_bytes(values.astype("<f4").tobytes())
            sizes = dict(zip(("lines", "samples", "bands"), values.shape, strict=True))
            fields = sizes | {"data type": 4, "interleave": "bip", "byte order": 0}
            fields["wavelength"] = "{" + ", ".join(map(str, self.wavelengths)) + "}"
            (header := Path(folder, "cube.hdr")).write_text(
                "ENVI\n" + "".join(f"{k} = {v}\n" for k, v in fields.items())
            )
            return unmix.solve(header, self.endmembers, **options)

    def changes(self, other: unmix.Result, part: object = ...) -> np.ndarray:
        """In points, for each of the first run's materials. Extracted ones are paired by their spectra."""
        names = self.whole.names
        if self.endmembers == "auto":
            shared = self.whole.library.covered & other.library.covered
            angles = spectral_angles(self.whole.library.spectra[:, shared], other.library.spectra[:, shared])
            names = [other.names[index] for index in angles.argmin(axis=1)]
        after = [other[name] if name in other.names else 0 * other.rmse for name in names]
        return 100 * (np.stack(after, axis=-1) - self.whole.abundances[part])


def window(scene: Scene) -> float:
    row, col, rows, cols = WINDOW
    changes = scene.changes(scene.solved(scene.values, window=WINDOW), np.s_[row : row + rows, col : col + cols])
    return np.nanmax(np.abs(changes))


def cut_out(scene: Scene) -> float:
    """As a file of its own. Its margin lacks neighbours, and is not counted."""
    row, col, rows, cols = WINDOW
    part = np.s_[row - HALO : row + rows + HALO, col - HALO : col + cols + HALO]
    return np.nanmean(np.abs(scene.changes(scene.solved(scene.values[part]), part)[HALO:-HALO, HALO:-HALO]))


def mask(scene: Scene) -> float:
    kept = np.broadcast_to(np.arange(scene.values.shape[1]) >= scene.values.shape[1] // 2, scene.values.shape[:2])
    return np.nanmean(np.abs(scene.changes(scene.solved(scene.values, mask=kept))))


def cloud(scene: Scene) -> float:
    """A square of 1% of the pixels turns to cloud. The others are judged."""
    side, values = round(np.sqrt(0.01 * scene.values[..., 0].size)), scene.values.copy()
    white = np.interp(scene.wavelengths, [400, 1300, 1650, 2200, 2500], [0.6, 0.6, 0.45, 0.3, 0.2])
    values[5 : 5 + side, 5 : 5 + side] = 0.2 * values[5 : 5 + side, 5 : 5 + side] + white
    changes = scene.changes(scene.solved(values))
    changes[5 : 5 + side, 5 : 5 + side] = np.nan
    return np.nanmean(np.abs(changes))


def dull(scene: Scene) -> float:
    return np.abs(np.nanmean(scene.changes(scene.solved(0.85 * scene.values)), axis=(0, 1))).max()


def seed(scene: Scene) -> float:
    return np.nanmax(np.abs(scene.changes(scene.solved(scene.values, seed=1))))


MEASURES: dict[str, Callable[[Scene], float]] = {
    "Window, largest": window,
    "Cut-out, mean": cut_out,
    "Half masked, mean": mask,
    "1% cloud, mean": cloud,
    "15% duller, a scene's mean": dull,
    "Seed, largest": seed,
}
OF_ANY_ENDMEMBERS = (cloud, dull, seed)  # a part of a scene has other endmembers


def built_on_trees() -> float:
    with rasterio.open(real_data("potsdam/labels.tif")) as dataset:
        is_tree = dataset.read(1) == TREE
    return 100 * np.nanmean(
        unmix.solve(real_data("potsdam/cube.tif"), "builtin:cover", select="built")["built"][is_tree]
    )


def rows() -> Iterator[list[object]]:
    for name in CASES:
        scene = Scene(name)
        wanted = OF_ANY_ENDMEMBERS if scene.endmembers == "auto" else MEASURES.values()
        yield [name, *(f"{measure(scene):.2f}" if measure in wanted else "" for measure in MEASURES.values())]


if __name__ == "__main__":
    print_table(["Change in points", *MEASURES], rows())
    print(f"\nbuiltin:cover gives Potsdam's trees {built_on_trees():.1f}% of built.")
