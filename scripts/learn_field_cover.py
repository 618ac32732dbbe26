"""Learn green, dry and soil on Landsat's bands from the field transects in JRSRP's package, for builtin:cover.

pip install --no-deps fractionalcover3
python scripts/learn_field_cover.py

The transects are by the Joint Remote Sensing Research Program: Scarth, Denham and Watson (2022), JRSRP Fractional
Cover 3.0, doi:10.5281/zenodo.7008343, MIT licence. Only the centres of their clusters and some weights are kept.
"""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

from unmix.models.calibration.correction import Correction
from unmix.models.calibration.gaussian_process import GaussianProcess
from unmix.solver.least_squares import fit_mixtures

TARGET = Path(__file__).parents[1] / "unmix/models/regression/field_cover.json"
BANDS, CLASSES = ("b2", "b3", "b4", "b5", "b7"), ("pv", "npv", "bare")
CENTRES = 48  # four times as many lower the error by 0.2 points, and take four times as long
FOLDS, GAINS = 10, np.arange(1, 1.3, 0.02)


def transects() -> tuple[np.ndarray, np.ndarray]:
    """(transects, 5) reflectances and (transects, 3) fractions."""
    package = Path(find_spec("fractionalcover3").origin).parent
    columns = json.loads((package / "pkgdata/training_data.json").read_text(encoding="utf-8"))
    spectra, fractions = (np.array([list(columns[key].values()) for key in keys]).T for keys in (BANDS, CLASSES))
    return spectra, fractions / fractions.sum(axis=1, keepdims=True)


def learn(spectra: np.ndarray, fractions: np.ndarray) -> dict[str, object]:
    frame = Correction(spectra)
    points, targets = frame.basis @ (spectra - frame.centre).T, fractions.T - 1 / 3
    centres = kmeans2(points.T, CENTRES, 20, minit="++", seed=0)[0].round(5)
    held_out, fold = np.empty(targets.shape), np.arange(len(spectra)) * FOLDS // len(spectra)
    for index in range(FOLDS):
        process = GaussianProcess.fitted(points[:, fold != index], targets[:, fold != index], centres)
        held_out[:, fold == index] = process.predict(points[:, fold == index])[0]

    def errors(gain: float) -> np.ndarray:
        return fit_mixtures(np.eye(3), gain * held_out.T + 1 / 3, sum_to_one=True)[0] - fractions

    # The process gives means, which shun the extremes. Medians lie farther out, and have the least absolute error.
    gain = min(GAINS, key=lambda gain: np.abs(errors(gain)).mean())
    print(f"Held-out transects err by {100 * np.abs(errors(gain)).mean():.1f} points, with a gain of {gain:.2f}.")
    process = GaussianProcess.fitted(points, targets, centres)
    arrays = {
        "basis": frame.basis,
        "centre": frame.centre,
        "centres": centres,
        "weights": gain * process.weights,
        "scales": [process.length, process.reach],
        "deviations": np.sqrt(np.mean(errors(gain) ** 2, axis=0)),
    }
    return {"credit": " ".join(__doc__.split("\n\n")[-1].split())} | {
        name: np.round(values, 7).tolist() for name, values in arrays.items()
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(learn(*transects())) + "\n", encoding="utf-8")
