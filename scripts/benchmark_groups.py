"""Measure how far the error of a blind run falls when its groups are named, and what proposing them costs.

    python scripts/benchmark_groups.py [errors] [sensitivity] [cost]

The names are model-labelled: a group is named if its pixels are 70% one material in the truth, as an analyst who knows
the place might name it. That is kinder than a person will be. Errors are mean absolute errors in points of fraction.
"""

import re
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from known_scenes import kindest_pairing
from measuring import THREADS, print_table, real_data
from scipy.ndimage import gaussian_filter

import unmix
from unmix.data.cube import cube_from_array
from unmix.pipeline import to_folder

LEAST_PURITY = 0.7
HARD_SETS = ("blind/urban", "blind/pavia", "blind/orchard", "truth/slovenia")
EASY_SETS = ("samson", "jasper")
FURTHER_SETS = ("moffett", "truth/slovenia_later", "truth/indian_pines", "truth/berlin")
SIMULATED_FROM = ("truth/berlin/library.csv", "jasper/bundles.csv")

SENSITIVITY = {
    "unmix.endmembers.groups.MOST_GROUP_PIXELS": (15, 60),
    "unmix.endmembers.groups.CLUSTERED_PIXELS": (2000, 8000),
    "unmix.endmembers.groups.CLUSTERED_COMPONENTS": (6, 15),
    "unmix.endmembers.groups.WHITENING": (0.15, 0.35),
    "unmix.models.auto.MOSTLY": (0.4, 0.6),
}


class Scene(NamedTuple):
    """An image, and its (rows, cols, materials) true fractions, which are NaN where they are not known."""

    cube: Any
    truth: np.ndarray


# The scenes


@cache
def real_scene(name: str) -> Scene:
    """Open a set of the real data. A table of spectra is laid out as an image."""
    folder = real_data(name)
    if (folder / "abundances.npy").exists():
        return Scene(folder / "cube.hdr", np.load(folder / "abundances.npy"))

    samples = unmix.read_library(folder / "samples.csv")
    fractions = np.genfromtxt(folder / "truth.csv", delimiter=",", skip_header=1)[:, 1:]
    places = np.array([re.findall(r"\d+", label) for label in samples.names], int)
    if places.shape[1] == 1:  # the pixels are only numbered
        places = np.column_stack(np.divmod(places[:, 0], 40))
    image = _as_image(samples.spectra, places)
    return Scene(replace(cube_from_array(image), bands=samples.bands), _as_image(fractions, places))


def _as_image(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Put (pixels, depth) values at their rows and columns, with NaN elsewhere."""
    image = np.full((*(places.max(axis=0) + 1), values.shape[1]), np.nan)
    image[places[:, 0], places[:, 1]] = values
    return image


def simulated_scene(library_name: str, seed: int) -> Scene:
    """Mix smooth patches of a library's classes in uneven light. Each plot of 4 × 4 pixels has other spectra."""
    library = unmix.read_library(real_data(library_name))
    classes = np.array(library.column("class"))
    class_names = list(dict.fromkeys(classes))
    random = np.random.default_rng(seed)

    fields = gaussian_filter(random.normal(size=(64, 64, len(class_names))), (2, 2, 0))
    truth = np.exp(3 * fields / fields.std())
    truth /= truth.sum(axis=-1, keepdims=True)

    image = np.zeros((64, 64, library.bands.count))
    for position, name in enumerate(class_names):
        plots = random.choice(library.spectra[classes == name], (16, 16))
        image += truth[..., [position]] * plots.repeat(4, axis=0).repeat(4, axis=1)
    image *= random.uniform(0.7, 1, (64, 64, 1))
    image += random.normal(0, 0.01 * np.nanmean(image), image.shape)
    return Scene(replace(cube_from_array(image), bands=library.bands), truth)


# Naming and scoring


def model_labelled(groups: unmix.PixelGroups, truth: np.ndarray, least_purity: float = LEAST_PURITY) -> dict[int, str]:
    """Name each group that is mostly one material, by that material's position in the truth."""
    names = {}
    for group in groups.groups:
        fractions = truth[group.pixels[:, 0], group.pixels[:, 1]]
        known = fractions[np.isfinite(fractions).all(axis=1)]
        if len(known) and known.mean(axis=0).max() >= least_purity:
            names[group.number] = f"material {known.mean(axis=0).argmax()}"
    return names


def named_result(scene: Scene, least_purity: float = LEAST_PURITY, **options: Any) -> unmix.Result:
    """Propose a scene's groups, name them from the truth, and unmix with them."""
    groups = unmix.propose_groups(scene.cube)
    return unmix.solve(scene.cube, groups.named(model_labelled(groups, scene.truth, least_purity)), **options)


def named_error(result: unmix.Result, truth: np.ndarray) -> float:
    """Return the error of named materials. A material that has no group is estimated as zero."""
    estimate = np.zeros_like(truth)
    for name in result.names:
        estimate[..., int(name.split()[-1])] = result[name]
    return 100 * float(np.nanmean(np.abs(estimate - truth)))


def blind_error(scene: Scene) -> float:
    """Return the error of a blind run with no count, under the kindest pairing of its maps with the materials."""
    errors, _ = kindest_pairing(unmix.solve(scene.cube, "auto").abundances, scene.truth)
    return 100 * float(np.nanmean(errors))


def mean_error(names: tuple[str, ...], least_purity: float = LEAST_PURITY) -> float:
    """Return the mean error with named groups on some real sets."""
    scenes = [real_scene(name) for name in names]
    return float(np.mean([named_error(named_result(scene, least_purity), scene.truth) for scene in scenes]))


# The tables


def error_rows() -> Iterator[list[str]]:
    """Yield each scene's errors: blind, with named groups, and with each model that the default chooses between."""
    scenes = {name.split("/")[-1]: real_scene(name) for name in (*HARD_SETS, *EASY_SETS, *FURTHER_SETS)}
    for library_name in SIMULATED_FROM:
        for seed in (11, 12):
            scenes[f"simulated from {library_name}, seed {seed}"] = simulated_scene(library_name, seed)

    for name, scene in scenes.items():
        result = named_result(scene)
        with patch("unmix.models.auto.MOSTLY", 0):
            with_means = named_result(scene)
        with_regression = named_result(scene, model="regression")
        errors = [f"{named_error(each, scene.truth):.1f}" for each in (result, with_means, with_regression)]
        materials = f"{len(result.names)} of {scene.truth.shape[-1]}"
        chosen = result.record["model"]["chosen"]
        yield [name, f"{blind_error(scene):.1f}", *errors, materials, chosen, result.record["verdict"]["grade"]]


def sensitivity_rows() -> Iterator[list[str]]:
    """Yield the mean errors with each constant changed, and with a less or a more careful analyst."""

    def errors(least_purity: float = LEAST_PURITY) -> list[str]:
        """Return the mean error on each list of sets."""
        return [f"{mean_error(names, least_purity):.1f}" for names in (HARD_SETS, EASY_SETS, FURTHER_SETS)]

    yield ["As it is", *errors()]
    for least_purity in (0.6, 0.75):
        yield [f"Named from {least_purity:.0%}", *errors(least_purity)]
    for constant, values in SENSITIVITY.items():
        for value in values:
            with patch(constant, value):
                yield [f"{constant.split('.')[-1]} = {value}", *errors()]


def cost_rows() -> Iterator[list[str]]:
    """Yield the CPU time of blind runs with no report, and the part of it that finding the groups takes."""
    find_groups = to_folder.find_groups
    seconds_for_groups = []

    def timed_find_groups(*arguments: Any) -> unmix.PixelGroups:
        """Find the groups, and keep the time."""
        start = time.process_time()
        groups = find_groups(*arguments)
        seconds_for_groups.append(time.process_time() - start)
        return groups

    with tempfile.TemporaryDirectory() as folder, patch.object(to_folder, "find_groups", timed_find_groups):
        cubes = {name: real_scene(name).cube for name in EASY_SETS}
        cubes["simulated, 1000 × 1000"] = unmix.simulate(f"{folder}/scene", 5, rows=1000, cols=1000)
        for name, cube in cubes.items():
            seconds = []
            for _ in range(3):
                seconds_for_groups.clear()
                start = time.process_time()
                unmix.run(cube, "auto", f"{folder}/maps", overwrite=True, report=False, threads=THREADS)
                seconds.append((time.process_time() - start, sum(seconds_for_groups)))
            whole, for_groups = np.min(seconds, axis=0)
            yield [name, f"{whole:.2f}", f"{for_groups:.3f}", f"{for_groups / (whole - for_groups):.1%}"]


def main(parts: list[str]) -> None:
    """Print the tables that are asked for."""
    if "errors" in parts:
        headings = ["Set", "Blind", "Named groups", "Always means", "Always regression", "Named", "Model", "Grade"]
        print_table(headings, error_rows())
    if "sensitivity" in parts:
        print_table(["Change", "Urban, Pavia, orchard, Slovenia", "Samson, Jasper", "Further sets"], sensitivity_rows())
    if "cost" in parts:
        print_table(["Scene", "CPU seconds of a run, without imports", "For the groups", "Added"], cost_rows())


if __name__ == "__main__":
    main(sys.argv[1:] or ["errors", "cost"])
