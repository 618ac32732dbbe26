"""How close the default endmembers come to references and to known truth, with plain VCA beside them.

python scripts/benchmark_accuracy.py
"""

from collections.abc import Iterator

import numpy as np
from known_scenes import KINDS, mean_angle, mixtures, paired, rmse
from measuring import best_time, print_table, real_data

import unmix
from unmix.core.library import spectral_angles

SEEDS, SCENES_PER_ROW = range(10), 5
DISTINCT_DEGREES = 5.0
REFERENCES = {
    "Samson": ("samson/cube.hdr", "samson/endmembers.csv"),
    "Jasper": ("jasper/cube.hdr", "jasper/endmembers.csv"),
    "HySU, all targets": ("hysu/DLR_HySU_HS_all_targets.hdr", "hysu/DLR_HySU_HS_library.lib"),
    "Moffett": ("moffett/cube.hdr", "moffett/endmembers.csv"),
}
Rows = Iterator[list[object]]


def median_and_worst(values: list[float], digits: int) -> str:
    return f"{np.median(values):.{digits}f} ({max(values):.{digits}f})"


def real_rows() -> Rows:
    for name, (cube, library) in REFERENCES.items():
        path, truth = real_data(cube), unmix.read_library(real_data(library)).spectra
        angles, errors = {}, {}
        for extractor in ("refined", "vca"):
            for seed in SEEDS:
                spectra = unmix.extract_endmembers(path, len(truth), seed=seed, extractor=extractor).spectra
                each, order = paired(spectra, truth)
                angles.setdefault(extractor, []).append(each.mean())
                if (reference := path.with_name("abundances.npy")).exists():
                    options = {} if name == "Moffett" else {"model": "scaled", "fractions": "peak"}
                    maps = unmix.solve(path, spectra[order], **options).abundances
                    errors.setdefault(extractor, []).append(rmse(maps, np.load(reference)))
        if name != "Moffett":  # its reference spectra are themselves one run of VCA
            yield [name, "mean angle, °", *(median_and_worst(values, 2) for values in angles.values())]
        if errors:
            yield [name, "abundance RMSE", *(median_and_worst(values, 3) for values in errors.values())]


def minerals(count: int, seed: int, apart: float = 0) -> np.ndarray:
    """Some of Cuprite's twelve, at least so many degrees from each other."""
    spectra, random = (
        unmix.read_library(real_data("libraries/cuprite_minerals.csv")).spectra,
        np.random.default_rng(seed),
    )
    while True:
        chosen = random.permutation(spectra)[:count]
        if spectral_angles(chosen, chosen)[np.triu_indices(count, 1)].min() >= apart:
            return chosen


def simulated_rows() -> Rows:
    for kind in (*KINDS, "no pure pixels"):
        extractor, cells, ratios = "minvol" if kind == "no pure pixels" else "refined", [], []
        for snr in (20, 30, 40):
            ours, plain = [], []
            for scene in range(100, 100 + SCENES_PER_ROW):
                pixels, unspiked, _ = mixtures(truth := minerals(5, scene), kind, snr, scene)
                ours.append(mean_angle(pixels, truth, extractor=extractor))
                plain.append(np.median([mean_angle(unspiked, truth, extractor="vca", seed=s) for s in range(5)]))
            cells.append(f"{np.mean(ours):.2f} / {np.mean(plain):.2f}")
            ratios += list(np.divide(ours, plain))
        yield [kind + " (`minvol`)" * (extractor == "minvol"), *cells, f"{max(ratios):.2f}"]


def count_rows() -> Rows:
    for kind in KINDS[:2]:
        trials = [(count, seed) for count in range(3, 9) for seed in range(SCENES_PER_ROW)]
        scenes = [
            (count, mixtures(minerals(count, seed, DISTINCT_DEGREES), kind, 30, seed)[0]) for count, seed in trials
        ]
        right = [sum(unmix.count_endmembers(x, method) == n for n, x in scenes) for method in ("elbow", "hysime")]
        yield [f"3 to 8 minerals, {kind}, 30 dB", "", *(f"{hits} of {len(trials)} right" for hits in right), ""]
    for name, accepted in [("Moffett", 3), ("Samson", 3), ("Jasper", 4)]:
        path = real_data(REFERENCES[name][0])
        counts = sorted({unmix.count_endmembers(path, seed=seed) for seed in SEEDS})
        seconds = best_time(lambda path=path: unmix.extract_endmembers(path))[0]
        yield [name, accepted, ", ".join(map(str, counts)), unmix.count_endmembers(path, "hysime"), f"{seconds:.1f}"]


if __name__ == "__main__":
    print_table(["Scene", "Measure", "Default", "Plain VCA"], real_rows())
    print_table(["Scene", "20 dB", "30 dB", "40 dB", "Worst ratio"], simulated_rows())
    print_table(["Scene", "Accepted", "`auto`", "HySime", "Seconds to count and extract"], count_rows())
