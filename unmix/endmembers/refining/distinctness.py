"""Tell whether an endmember is a material of its own, or only a variant of the others.

The scene's misfit shows how much its materials vary. An endmember must differ from every mixture of the others by
several times that. The misfit is a share of the scene's brightness, and so is also the sine of an angle.
"""

import numpy as np

from unmix.endmembers.refining.averaging import BLACK, PURITY, Means
from unmix.endmembers.refining.distances import distances_from_others
from unmix.utils.arrays import Floats

# How far an endmember must lie from every mixture of the others, in multiples of the misfit:
LEAST_ANGLE = 3.0  # at any brightness
LEAST_DISTANCE = 3.75

# Missing materials raise the misfit, so these are always enough:
ALWAYS_DISTINCT_DEGREES = 4.0
ALWAYS_DISTINCT = 0.15  # of the scene's brightness

NEVER_DISTINCT_DEGREES = 1.5  # mixtures of powders curve away from their materials' span by up to about this much
CHANCE = 2  # standard deviations, by which two counts of pixels may differ by chance


def distinctness_of(means: Means) -> Floats:
    """Score how much each endmember differs from mixtures of the others. It is a material if its score is above 1.

    It must pass two tests. A shaded copy of a material fails the one of shape, and a second kind of dark water fails
    the one of distance.
    """
    return np.asarray(np.minimum(_distinctness_in_shape(means), _distinctness_in_distance(means)))


def _distinctness_in_shape(means: Means) -> Floats:
    """Return the sine of each endmember's angle to mixtures of the others, divided by that of its least angle."""
    spectra = means.vertices[:, :-1]  # without the coordinate for darkness
    lengths = np.maximum(np.linalg.norm(spectra, axis=1), 1e-300)
    sines = distances_from_others(spectra, sum_to_one=False) / lengths
    darkest, second_darkest = np.argsort(lengths)[:2]
    if lengths[darkest] < BLACK * lengths[second_darkest]:
        sines[darkest] = 1  # too dark to have a shape, but also too dark to be a shadow

    narrowest, widest = np.sin(np.radians([NEVER_DISTINCT_DEGREES, ALWAYS_DISTINCT_DEGREES]))
    least_sines = np.full(len(sines), _limit_from_misfit(means, LEAST_ANGLE, least=narrowest, most=widest))
    for index in np.flatnonzero((sines > least_sines) & (sines <= widest)):
        # Two halves of one material take up its variation, so the misfit is no measure for them.
        if _is_half_of_a_material(means, int(index)):
            least_sines[index] = widest
    return np.asarray(sines / least_sines)


def _distinctness_in_distance(means: Means) -> Floats:
    """Return each endmember's distance from mixtures of the others, divided by how much materials vary."""
    least_distance = _limit_from_misfit(means, LEAST_DISTANCE, least=1e-300, most=ALWAYS_DISTINCT)
    return np.asarray(distances_from_others(means.vertices, sum_to_one=True) / least_distance)


def _limit_from_misfit(means: Means, multiple: float, least: float, most: float) -> float:
    """Return how far a variant of a material may stray: a multiple of the misfit, within two bounds."""
    count = len(means.vertices)
    dimensions = means.vertices.shape[1] - 1
    if 2 * count > dimensions:
        # So many endmembers absorb the variation of the materials, and the misfit no longer shows it.
        return most
    return float(np.clip(multiple * means.misfit, least, most))


def _is_half_of_a_material(means: Means, index: int) -> bool:
    """Tell whether an endmember and some other one lie on either side of one material's centre."""
    other_shares = np.delete(means.shares, index, axis=0)
    return any(_crowd_between(means.shares[index], shares) for shares in other_shares)


def _crowd_between(first_shares: Floats, second_shares: Floats) -> bool:
    """Tell whether pixels crowd between two endmembers, given the share of each in every pixel.

    Between two materials they do not: the middle third of the way has no more pixels than either end.
    """
    share_of_both = first_shares + second_shares
    is_of_both = share_of_both > PURITY
    places = first_shares[is_of_both] / share_of_both[is_of_both]
    one_end, middle, other_end = np.histogram(places, bins=3, range=(0, 1))[0]
    sparser_end = min(one_end, other_end)
    return bool(middle - sparser_end > CHANCE * np.sqrt(middle + sparser_end))
