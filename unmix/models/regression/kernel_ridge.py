"""Learn any targets from a pixel's coordinates, by kernel ridge regression with a bounded number of centres."""

import numpy as np

from unmix.kernels.products import squared_lengths
from unmix.kernels.radial import features, radial_sums
from unmix.models.regression.synthetic import Mixtures
from unmix.utils.arrays import Floats

MOST_CENTRES = 200
CENTRES_PER_DIMENSION = 12  # for each component and for each class
MIXTURES_AT_ONCE = 1000  # few enough to stay in the cache
WHITENING = 0.4  # the power of the variance within classes that features are divided by; 0.5 would remove it
NEARLY_BLACK = 0.1  # as a share of the mixtures' brightness. Below it, a pixel's shape counts for less.


class KernelRidge:
    """A space of features in which near pixels have similar fractions, and some centres in it.

    Both come from synthetic mixtures. Brightness says something about a material and much about the light, so the
    features keep only its square root. The kernel is 1 / (1 + d²).

    *Points* are (components, pixels) coordinates. *Weights* are (targets, terms), with a term for each centre, one for
    each feature and a constant. The weights of several fits can be stacked, and then predict in one pass.

    Attributes
    ----------
    _black : float
        What is added to a point's squared length, so that the noise of a dark pixel is not magnified.
    _whitener : ndarray
        The (components, components + 1) matrix that gives the features. Its last column is a constant.
    _centres : ndarray
        The (centres, components) features of the first mixtures.
    """

    def __init__(self, mixtures: Mixtures) -> None:
        self._black = NEARLY_BLACK**2 * squared_lengths(mixtures.points).mean()
        self._whitener = _whitener_for(mixtures, self._black)
        dimensions = len(mixtures.points) + len(mixtures.fractions)
        centre_count = min(MOST_CENTRES, CENTRES_PER_DIMENSION * dimensions)
        centres, _ = features(mixtures.points[:, :centre_count], self._black, self._whitener)
        self._centres = centres.T

    def brightness(self, points: Floats) -> Floats:
        """Return the length of each point, raised a little so that it is never zero."""
        return np.asarray(np.sqrt(squared_lengths(points) + self._black))

    def learn(self, points: Floats, targets: Floats, ridge: float) -> Floats:
        """Return the weights that predict (targets, pixels) values from some points.

        They are in single precision, which predicts twice as fast and errs by a millionth.
        """
        all_features, _ = features(points, self._black, self._whitener)
        component_count, pixel_count = points.shape
        centre_count = len(self._centres)
        term_count = centre_count + component_count + 1
        # This matrix times [x, 1, ‖x‖²] is 1 + ‖x − centre‖², for every centre.
        to_distances = np.c_[-2 * self._centres, 1 + squared_lengths(self._centres.T), np.ones(centre_count)]

        # With the targets stacked under the terms, one product gives both sides of the normal equations.
        row_count = term_count + len(targets)
        products = np.zeros((row_count, row_count))
        for part in np.array_split(np.arange(pixel_count), 1 + pixel_count // MIXTURES_AT_ONCE):
            part_features = all_features[:, part]
            ones = np.ones(len(part))
            kernel = 1 / (to_distances @ np.vstack([part_features, ones, squared_lengths(part_features)]))
            terms_and_targets = np.vstack([kernel, part_features, ones, targets[:, part]])
            products += terms_and_targets @ terms_and_targets.T

        left_side = products[:term_count, :term_count] + ridge * np.eye(term_count)
        right_side = products[:term_count, term_count:]
        return np.linalg.solve(left_side, right_side).T.astype(np.float32)

    def predict(self, weights: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Return the (targets, pixels) predictions for some points, and the (pixels,) lengths of those points."""
        point_features, lengths = features(points, self._black, self._whitener, np.float32)
        predictions, _ = radial_sums(point_features, self._centres, weights)
        return predictions, lengths.astype(np.float64)


def _whitener_for(mixtures: Mixtures, black: float) -> Floats:
    """Return the matrix that shrinks the directions in which mixtures of equal fractions vary.

    It also centres the features, and gives them a mean squared length of one.
    """
    component_count = len(mixtures.points)
    identity = np.eye(component_count, component_count + 1)
    unwhitened, _ = features(mixtures.points, black, identity)
    mean = unwhitened.mean(axis=1, keepdims=True)

    class_features = np.linalg.lstsq(mixtures.fractions.T, unwhitened.T)[0].T
    within_classes = unwhitened - class_features @ mixtures.fractions
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(within_classes)))
    whitener = (axes / variances**WHITENING) @ axes.T
    whitener /= np.sqrt(squared_lengths(whitener @ (unwhitened - mean)).mean())
    return np.hstack([whitener, -whitener @ mean])
