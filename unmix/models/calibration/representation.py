"""Tell for which fractions the known samples represent their scene.

A correction learns the usual cover of its samples along with the model's errors. Plots that all hold 30% of grass teach
that any pixel does, and their held-out error cannot show it. But the model's own fractions can: the scene then has many
pixels with fractions that few samples have.

A *representation* is a (materials, `LEVELS`) table. It says, from 0 to 1, how well the samples stand for a pixel to
which the model gives that much of that material.
"""

import numpy as np

from unmix.models.base import TINY
from unmix.utils.arrays import Bools, Floats

LEVELS = np.linspace(0, 1, 41)
SMOOTHING = 0.05  # the standard deviation of the kernel with which fractions are counted at each level
HALF_WIDTHS = (0.05, 0.1, 0.2, 0.4)  # of the ranges of a fraction in which samples may be lacking
SCARCITY_POWER = 4  # with half of their due number, samples count a sixteenth
EXPLAINED_POWER = 4  # only a nearly exact correction is free of its samples' usual cover
WELL_REPRESENTED = 0.8  # the user is told if the samples stand for less of the scene than this


def representation_of(
    scene: Floats, samples: Floats, weights: Floats, sample_count: float, explained: Floats
) -> Floats | None:
    """Return how well some samples represent a scene, or None if they may be a random sample of it.

    ``scene`` and ``samples`` are the model's (pixels, materials) fractions. The samples have ``weights``, and are worth
    ``sample_count`` independent ones. ``explained`` is the share of each material's known variance that their
    held-out estimates explain.
    """
    chances = [_chance_of_worst_gap(*pair, weights, sample_count) for pair in zip(scene.T, samples.T, strict=True)]
    # Samples count as random down to a chance of one in their number, and as chosen from a tenth of that. So a few
    # samples, whose gaps are hard to prove and whose correction is worth little, are suspected sooner.
    chance = max(len(chances) * min(chances), TINY)
    surprise = -np.log10(sample_count * chance)
    if surprise <= 0:
        return None

    found = sample_count * np.array([_density(fractions, weights) for fractions in samples.T])
    due = sample_count * np.array([_density(fractions, None) for fractions in scene.T])
    # A count may fall short by its standard deviation, but less so as the samples look less random.
    allowance = np.sqrt(due) / 2**surprise
    scarcity = 1 - np.minimum((found + allowance) / due, 1) ** SCARCITY_POWER
    reliance_on_usual_cover = 1 - explained[:, None] ** EXPLAINED_POWER
    return np.asarray(1 - min(surprise, 1) * reliance_on_usual_cover * scarcity)


def evidence_from(representation: Floats | None, fractions: Floats) -> Floats:
    """Return how well the samples stand for each pixel of a model's (materials, pixels) fractions, from 0 to 1."""
    evidence = np.ones(fractions.shape[1])
    if representation is not None:
        for of_material, by_level in zip(fractions, representation, strict=True):
            evidence = np.minimum(evidence, np.interp(of_material, LEVELS, by_level))
    return evidence


def _chance_of_worst_gap(scene: Floats, samples: Floats, weights: Floats, sample_count: float) -> float:
    """Find the range of one fraction that lacks samples most, and return the chance that random ones are as few."""
    from scipy.special import betainc

    share_of_scene = _is_in_ranges(scene).mean(axis=1)
    found = sample_count * np.average(_is_in_ranges(samples), axis=1, weights=weights)
    # This is the binomial distribution, for counts that need not be whole.
    chances = betainc(np.maximum(sample_count - found, 1e-9), found + 1, 1 - share_of_scene)
    return float(chances.min(where=found < sample_count * share_of_scene - 1e-9, initial=1))


def _is_in_ranges(fractions: Floats) -> Bools:
    """Tell which (ranges, pixels) fractions lie in the ranges around each level, and then which lie outside those."""
    distances = np.abs(fractions - LEVELS[:, None])
    is_inside = np.vstack([distances <= half_width for half_width in HALF_WIDTHS])
    return np.vstack([is_inside, ~is_inside])


def _density(fractions: Floats, weights: Floats | None) -> Floats:
    """Return how common one material's (pixels,) fractions are around each level. The result is never quite 0."""
    nearness = np.exp(-(((fractions - LEVELS[:, None]) / SMOOTHING) ** 2) / 2)
    return np.asarray(np.average(nearness, axis=1, weights=weights) + 1e-9)
