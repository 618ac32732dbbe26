"""Propose groups of similar pixels, for the analyst to name.

The corners of a scene's cloud of pixels are not always the materials that the analyst means: grass may lie between
trees and soil. So the groups are each endmember's purest pixels, and the dense places inside the cloud, which k-means
finds. `read/places/named_groups.py` reads them back with their names.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unmix.data.library import Library
from unmix.endmembers.cloud import principal_axes
from unmix.models.base import TINY
from unmix.models.clusters import k_means
from unmix.prepare.pixel_sample import thin_rows
from unmix.prepare.scene import PreparedScene
from unmix.read.places.named_groups import GROUP_HEADINGS, NamedGroups
from unmix.read.places.records import records_of
from unmix.utils.arrays import Bools, Floats, Ints, choose_evenly
from unmix.utils.cells import as_csv
from unmix.utils.errors import InputError
from unmix.utils.files import replacing, require_replaceable
from unmix.utils.settings import PathLike

MOST_GROUPS = 20
MOST_GROUP_PIXELS = 30
LEAST_PIXELS_PER_CLUSTER = 10  # on average, so a tiny scene gets fewer groups

CLUSTERED_PIXELS = 4000
PIXELS_FOR_AXES = 1000
CLUSTERED_COMPONENTS = 10
PLOTTED_COMPONENTS = 3
WHITENING = 0.25  # the power of its variance that a component is divided by; 0.5 would make all count alike
LEAST_RELATIVE_VARIANCE = 1e-12  # a weaker component holds only rounding errors, which must not be magnified


@dataclass(frozen=True, eq=False)
class Group:
    """Some pixels that look alike.

    Attributes
    ----------
    number : int
        The group's number in ``groups.csv``, from 1.
    pixels : ndarray
        (pixels, 2) rows and columns in the whole cube, even with a ``window``. The most typical pixel comes first.
    endmember : int or None
        The position of the endmember whose purest pixels these are, or None for a dense place among the pixels.
    share : float
        The share of the sampled pixels that are more like this group than like any other.
    components : ndarray
        The first three principal components of the group's mean spectrum.
    """

    number: int
    pixels: Ints
    endmember: int | None
    share: float
    components: Floats


@dataclass(frozen=True, eq=False, repr=False)
class PixelGroups:
    """The groups of similar pixels in one image. `propose_groups` makes them.

    Attributes
    ----------
    groups : tuple of Group
        The endmembers' groups, and then the others from the darkest to the brightest.
    library : Library
        Each group's mean spectrum, with NaN in the bands that were left out.
    endmember_components : ndarray
        (endmembers, 3) principal components of the endmembers.
    sample_pixels : ndarray
        (pixels, 2) rows and columns of some pixels from all over the image.
    sample_components : ndarray
        (pixels, 3) principal components of those pixels, for a scatter plot.
    sample_groups : ndarray
        The number of the group that each of those pixels is most like.
    """

    groups: tuple[Group, ...]
    library: Library
    endmember_components: Floats
    sample_pixels: Ints
    sample_components: Floats
    sample_groups: Ints

    def named(self, names: Mapping[int, str]) -> NamedGroups:
        """Name some groups, to unmix with those materials.

        Parameters
        ----------
        names : dict of int to str
            The material of each group that you recognise, by its number. Several groups may have the same name.

        Returns
        -------
        object
            Places, to give as ``endmembers`` or as ``known``.

        Raises
        ------
        UnmixError
            If there is no group of some number, or no name at all.
        """
        columns = zip(*_table_rows(self, names), strict=True)
        return NamedGroups(records_of(dict(zip(GROUP_HEADINGS, columns, strict=True))), files=(), class_column=None)

    def save(self, path: PathLike, names: Mapping[int, str] | None = None, *, overwrite: bool = False) -> Path:
        """Write the table that a blind run writes as ``groups.csv``.

        Parameters
        ----------
        path : path
            The CSV file.
        names : dict of int to str, optional
            The classes to fill in, as for `named`.
        overwrite : bool, default False
            Replace a file of this name.

        Returns
        -------
        Path
            The file.

        Raises
        ------
        UnmixError
            If the file exists, or there is no group of some number.
        """
        path = Path(path).expanduser()
        require_replaceable(path, overwrite)
        content = groups_csv(self, names)
        with replacing(path) as drafts:
            (drafts / path.name).write_bytes(content)
        return path

    def __len__(self) -> int:
        return len(self.groups)

    def __repr__(self) -> str:
        return f"<PixelGroups: {len(self)} groups>"


def groups_csv(groups: PixelGroups, names: Mapping[int, str] | None = None) -> bytes:
    """Return the content of ``groups.csv``, with any names filled in."""
    return as_csv([GROUP_HEADINGS, *_table_rows(groups, names or {})])


def _table_rows(groups: PixelGroups, names: Mapping[int, str]) -> list[tuple[int, int, int, str]]:
    """Return the group, the row, the column and the class of each pixel."""
    for number in names:
        if number not in range(1, len(groups) + 1):
            raise InputError(f"There is no group {number!r}. The groups have the numbers 1 to {len(groups)}.")
    rows = []
    for group in groups.groups:
        name = names.get(group.number, "")
        rows += [(group.number, row, col, name) for row, col in group.pixels.tolist()]
    return rows


# Finding the groups


class _Members(NamedTuple):
    """The pixels of one group, before the groups are numbered."""

    flat_index: Ints
    """Their flat indices in the scene's window."""
    spectrum: Floats
    """Their mean, in the used bands."""
    endmember: int | None = None


class _Projection:
    """Two views of (n, bands) spectra, which are both fitted to a sample of the scene."""

    def __init__(self, pixels: Floats) -> None:
        few_pixels = thin_rows(pixels, PIXELS_FOR_AXES)
        self._basis = principal_axes(few_pixels.T @ few_pixels).directions[:CLUSTERED_COMPONENTS].T

        coordinates = pixels @ self._basis
        self._mean = coordinates.mean(axis=0)
        self._plotted_axes = principal_axes(_covariance(coordinates)).directions[:PLOTTED_COMPONENTS].T

        variances, directions = principal_axes(_covariance(_with_less_brightness(coordinates)))
        least_variance = LEAST_RELATIVE_VARIANCE * variances[0] + TINY
        self._whitener = directions.T / np.maximum(variances, least_variance) ** WHITENING

    def for_clustering(self, spectra: Floats) -> Floats:
        """Return coordinates in which one material lies close together, in any light, and faint features count."""
        return np.asarray(_with_less_brightness(spectra @ self._basis) @ self._whitener)

    def for_plotting(self, spectra: Floats) -> Floats:
        """Return three principal components, in which mixtures lie between their materials. Missing ones are zero."""
        components = (spectra @ self._basis - self._mean) @ self._plotted_axes
        missing_count = PLOTTED_COMPONENTS - components.shape[1]
        return np.pad(components, ((0, 0), (0, missing_count)))


def _covariance(points: Floats) -> Floats:
    """Return the second moments of (n, components) points about their mean."""
    centred = points - points.mean(axis=0)
    return np.asarray(centred.T @ centred / len(points))


def _with_less_brightness(points: Floats) -> Floats:
    """Keep the square root of each point's length, which says something about a material and much about the light."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points / np.sqrt(lengths + TINY))


def find_groups(scene: PreparedScene, endmembers: Library) -> PixelGroups:
    """Propose groups from an image's sample and the endmembers that were found in it. The cube is not read again."""
    used = scene.survey.screen.used & endmembers.covered
    sample = scene.survey.sample
    sample_rows = choose_evenly(sample.index, CLUSTERED_PIXELS)
    index = sample.index[sample_rows]
    pixels = _sampled_spectra(scene, sample_rows, used)
    projection = _Projection(pixels)
    points = projection.for_clustering(pixels)

    members = _purest_pixels(scene, endmembers, used)
    members += _dense_places(index, pixels, points, members)

    means = np.array([group.spectrum for group in members])
    distances = [np.linalg.norm(points - centre, axis=1) for centre in projection.for_clustering(means)]
    nearest = np.argmin(distances, axis=0)
    shares = np.bincount(nearest, minlength=len(members)) / len(nearest)
    components = projection.for_plotting(means)
    groups = []
    for position, group in enumerate(members):
        places = _in_whole_cube(scene, group.flat_index)
        groups.append(Group(position + 1, places, group.endmember, float(shares[position]), components[position]))

    spectra = np.full((len(groups), len(used)), np.nan)
    spectra[:, used] = means
    return PixelGroups(
        groups=tuple(groups),
        library=Library(spectra, tuple(f"group {group.number}" for group in groups), endmembers.bands),
        endmember_components=projection.for_plotting(endmembers.spectra[:, used]),
        sample_pixels=_in_whole_cube(scene, index),
        sample_components=projection.for_plotting(pixels),
        sample_groups=nearest + 1,
    )


def _sampled_spectra(scene: PreparedScene, sample_rows: Ints, used: Bools) -> Floats:
    """Return the (pixels, used bands) physical values of some rows of the scene's sample."""
    screen = scene.survey.screen
    spectra = screen.physical(scene.survey.sample.stored[sample_rows])
    if used.sum() < spectra.shape[1]:  # known spectra may lack some bands
        return spectra[:, used[screen.used]]
    return spectra


def _purest_pixels(scene: PreparedScene, endmembers: Library, used: Bools) -> list[_Members]:
    """Make a group of each extracted endmember's closest source pixels. No pixel joins two groups."""
    sampled_index = scene.survey.sample.index
    members: list[_Members] = []
    for position, origin in enumerate(endmembers.origins):
        rows, cols = origin.pixels[:MOST_GROUP_PIXELS].T
        index = rows * scene.cube.shape[1] + cols
        index = index[~_is_taken(index, members)]
        if not len(index):
            continue
        sample_rows = np.searchsorted(sampled_index, index).clip(max=len(sampled_index) - 1)
        if np.array_equal(sampled_index[sample_rows], index):
            spectrum = _sampled_spectra(scene, sample_rows, used).mean(axis=0)
        else:  # a rare material, whose pixels were found outside the sample
            spectrum = endmembers.spectra[position, used]
        members.append(_Members(index, spectrum, position))
    return members[:MOST_GROUPS]


def _dense_places(index: Ints, pixels: Floats, points: Floats, earlier: list[_Members]) -> list[_Members]:
    """Make a group of the pixels at the centre of each cluster, as far as the ``earlier`` groups leave room.

    The sampled pixels are given by their flat indices, their spectra and their coordinates for clustering.
    """
    cluster_count = min(MOST_GROUPS - len(earlier), math.ceil(len(points) / LEAST_PIXELS_PER_CLUSTER))
    if not cluster_count:
        return []

    clusters = k_means(points, cluster_count)
    is_free = ~_is_taken(index, earlier)
    members = []
    for cluster in range(clusters.max() + 1):
        in_cluster = clusters == cluster
        rows = np.flatnonzero(in_cluster & is_free)
        if not len(rows):
            continue
        distances = np.linalg.norm(points[rows] - points[in_cluster].mean(axis=0), axis=1)
        # The outer half of a cluster borders on its neighbours.
        size = min(MOST_GROUP_PIXELS, math.ceil(len(rows) / 2))
        central_rows = rows[np.argsort(distances, kind="stable")[:size]]
        members.append(_Members(index[central_rows], pixels[central_rows].mean(axis=0)))
    return sorted(members, key=lambda group: group.spectrum.mean())


def _is_taken(index: Ints, members: list[_Members]) -> Bools:
    """Tell which of some flat indices belong to a group already."""
    taken = np.concatenate([np.empty(0, np.int64), *(group.flat_index for group in members)])
    return np.isin(index, taken)


def _in_whole_cube(scene: PreparedScene, index: Ints) -> Ints:
    """Turn flat indices in the scene's window into (pixels, 2) rows and columns of the whole cube."""
    rows, cols = np.divmod(index, scene.cube.shape[1])
    top, left = scene.origin
    return np.column_stack([rows + top, cols + left])
