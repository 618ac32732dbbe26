"""Measure blind runs against known fractions: the error, the error that the verdict states, and the count.

python scripts/benchmark_blind.py [sets] [further] [simulated] [counts] [advice]      # by default, only the sets
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from known_scenes import kindest_pairing, on_bands, patchy_fractions, uneven_mixtures
from measuring import print_table, real_data

import unmix

IMAGES = {
    "samson": "samson",
    "jasper": "jasper",
    "urban": "blind/urban",
    "pavia": "blind/pavia",
    "orchard": "blind/orchard",
}
TABLES = ("slovenia", "slovenia_later", "berlin", "indian_pines", "clay_nau1", "relab_mixtures", "alcohols")
SETS = (*IMAGES, *TABLES)
FURTHER_TABLES = ("clay_nau2", "silicates", "australia", "tally_lake", "raman")
HALVES = {"top": (0, 0), "bottom": (0, 1), "left": (1, 0), "right": (1, 1)}  # the axis, and which half of it
SIMULATED_SCENES = 120
FIRST_SEED = 5000  # scenes of lower seeds were seen while the verdict's rules were chosen
LARGE_ERROR = 0.15


@dataclass(frozen=True)
class Known:
    """Some data with its (..., materials) fractions, which are NaN where nothing is known."""

    data: Path | np.ndarray
    truth: np.ndarray

    @property
    def materials(self) -> int:
        """The true number of materials."""
        return self.truth.shape[-1]


@dataclass(frozen=True)
class Outcome:
    """One blind run. ``coverage`` is how often the truth lies within two standard deviations."""

    materials: int
    found: int
    error: float
    stated_error: float
    coverage: float
    grade: str

    def cells(self) -> list[object]:
        """Return the figures for a table, with the errors in points."""
        return [f"{100 * self.error:.1f}", f"{100 * self.stated_error:.1f}", f"{self.coverage:.0%}", self.grade]


FIGURES = ["Error", "Stated", "Covered", "Grade"]


def measure(known: Known, count: int | str, **options: object) -> Outcome:
    """Unmix with found endmembers, and compare the maps with the known fractions under the kindest pairing."""
    result = unmix.solve(known.data, count, error_bars=True, **options)
    found = len(result.names)
    errors, maps = kindest_pairing(result.abundances, known.truth)
    has_map = maps < found
    deviations = result.uncertainty.reshape(-1, found)[:, maps[has_map]]
    is_known = np.isfinite(errors).all(axis=1)
    return Outcome(
        materials=known.materials,
        found=found,
        error=float(errors[is_known].mean()),
        stated_error=result.verdict["expected_error"],
        coverage=float(np.mean(errors[is_known][:, has_map] <= 2 * deviations[is_known])),
        grade=result.verdict["grade"],
    )


# The data


def known_set(name: str) -> Known:
    """Return one of the real images or tables."""
    if name in IMAGES:
        return Known(real_data(f"{IMAGES[name]}/cube.hdr"), np.load(real_data(f"{IMAGES[name]}/abundances.npy")))
    table = np.genfromtxt(real_data(f"truth/{name}/truth.csv"), delimiter=",", skip_header=1)
    return Known(real_data(f"truth/{name}/samples.csv"), table[:, 1:])


def further_sets() -> Iterator[tuple[str, Known]]:
    """Yield real data that had no part in choosing the verdict's rules: other tables, and parts of the images."""
    for name in FURTHER_TABLES:
        yield name, known_set(name)
    for name in IMAGES:
        whole = known_set(name)
        values = unmix.open_cube(whole.data).read()
        for side, (axis, half) in HALVES.items():
            parts = [np.array_split(array, 2, axis)[half] for array in (values, whole.truth)]
            yield f"{name}, {side}", Known(*parts)
        wide_bands = [bands.mean(axis=-1) for bands in np.array_split(values, 8, axis=-1)]
        yield f"{name}, 8 bands", Known(np.dstack(wide_bands), whole.truth)


def simulated_scenes(count: int) -> Iterator[tuple[str, Known]]:
    """Yield mixtures of urban spectra, of random size, purity, variation, noise, count and bands, with their kind."""
    library = unmix.read_library(real_data("truth/berlin/library.csv"))
    classes = np.array(library.column("class"))
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        random = np.random.default_rng(seed)
        chosen_classes = random.permutation(np.unique(classes))[: random.integers(2, 5)]
        rows = [random.choice(np.flatnonzero(classes == name)) for name in chosen_classes]
        bands = random.choice(["Landsat, 6", "Sentinel-2, 10", "all", "all"])
        spectra = library.spectra[rows][:, library.covered]
        if bands != "all":
            spectra = on_bands(library.spectra[rows], library.bands.wavelengths, bands)

        sharpness = random.choice([0.5, 1.5, 4, 7])
        variation = random.choice([0, 0, 0.02, 0.05])
        truth = patchy_fractions(len(rows), random.choice([16, 48, 48]), sharpness, seed)
        values = uneven_mixtures(truth, spectra, variation, random.choice([30, 40, 50]), seed)
        if len(values) == 16:  # the small ones are tables
            values = values.reshape(-1, values.shape[-1])
        purity = "Many pure pixels" if sharpness >= 4 else "Few or none"
        yield f"{purity}, {'varying' if variation else 'fixed'} materials", Known(values, truth)


# The tables


def print_sets(sets: dict[str, Known]) -> None:
    """Print each set's figures with its number of materials given and without, and then their summary."""
    given = {name: measure(known, known.materials) for name, known in sets.items()}
    counted = {name: measure(known, "auto") for name, known in sets.items()}
    rows = [
        [name, known.materials, *given[name].cells(), counted[name].found, *counted[name].cells()]
        for name, known in sets.items()
    ]
    print_table(["Set", "Materials", *FIGURES, "Counted", *FIGURES], rows)
    print_summary({"With the count": list(given.values()), "Without": list(counted.values())})


def print_summary(kinds: dict[str, list[Outcome]]) -> None:
    """Print, for each kind of run, how many verdicts mislead and how many counts are right."""
    rows = []
    for kind, runs in kinds.items():
        good = [run for run in runs if run.grade == "good"]
        rows.append(
            [
                kind,
                len(runs),
                sum(run.found == run.materials for run in runs),
                len(good),
                sum(run.error > LARGE_ERROR for run in good),
                sum(run.error > max(2 * run.stated_error, 0.01) for run in good),
                f"{100 * np.mean([run.error for run in runs]):.1f}",
                f"{100 * np.mean([run.stated_error for run in runs]):.1f}",
                f"{np.mean([run.coverage for run in runs]):.0%}",
            ]
        )
    misleading = ["Good, but over 15 points", "Good, but over twice the stated error"]
    print_table(["Kind", "Runs", "Right count", "Good", *misleading, *FIGURES[:3]], rows)


def print_simulated() -> None:
    """Print the summary of simulated scenes, each with its count given and without."""
    kinds: dict[str, list[Outcome]] = {}
    for kind, known in simulated_scenes(SIMULATED_SCENES):
        kinds.setdefault(kind, []).extend([measure(known, known.materials), measure(known, "auto")])
    print_summary(dict(sorted(kinds.items())))


def print_counts() -> None:
    """Print what Samson and Jasper state when they are asked for too few or too many endmembers."""
    rows = (
        [name, count, *measure(known_set(name), count).cells()]
        for name in ("samson", "jasper")
        for count in range(2, 9)
    )
    print_table(["Set", "Endmembers", *FIGURES], rows)


def print_advice() -> None:
    """Print how often each possible piece of advice changes the error by over a point, from a run with no count."""
    scenes = [known_set(name) for name in SETS] + [known for _, known in simulated_scenes(SIMULATED_SCENES // 2)]
    changes: dict[str, list[float]] = {"`--extractor minvol`": [], "One more": [], "One fewer": []}
    for known in scenes:
        first = measure(known, "auto")
        changes["`--extractor minvol`"].append(measure(known, first.found, extractor="minvol").error - first.error)
        changes["One more"].append(measure(known, first.found + 1).error - first.error)
        if first.found > 2:
            changes["One fewer"].append(measure(known, first.found - 1).error - first.error)
    rows = []
    for advice, differences in changes.items():
        points = 100 * np.array(differences)
        rows.append([advice, len(points), np.sum(points < -1), np.sum(points > 1), f"{points.mean():+.1f}"])
    print_table(["From the scene's own count", "Scenes", "Better", "Worse", "Mean change of the error"], rows)


PARTS = {
    "sets": lambda: print_sets({name: known_set(name) for name in SETS}),
    "further": lambda: print_sets(dict(further_sets())),
    "simulated": print_simulated,
    "counts": print_counts,
    "advice": print_advice,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or ["sets"]:
        PARTS[part]()
