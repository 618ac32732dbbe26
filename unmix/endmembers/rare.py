"""Materials that are too rare or too faint to show in a cloud's principal components."""

from collections.abc import Iterator

import numpy as np

from unmix.endmembers.cloud import Cloud, most_extreme
from unmix.utils.arrays import Floats, Ints

SUSPECTS = 200
MOST_GROUPS = 6
RARE_SHARE = 0.005
FEWEST_PIXELS = 500
STANDS_OUT = 7.0  # standard deviations of the whole cloud, along the group's own direction
SHARED_MISFIT = 0.12
ALIKE = 5.7  # the cosine between two whitened pixels, in standard deviations of what noise gives


def without_rare(cloud: Cloud) -> tuple[Cloud, Ints, list[tuple[Floats, Ints]]]:
    """The cloud of the common materials, and its rows; and each rare material's spectrum and purest pixels."""
    groups, is_common = rare_groups(cloud), np.ones(len(cloud), bool)
    for group in groups:
        is_common[group] = False
    common = Cloud(cloud.pixels[is_common], cloud.noise) if groups else cloud
    axes, rare = common.white_axes[1][: common.signal_rank], []
    for group in groups:
        spectrum, purest, shared = purest_of_group(cloud, group, axes)
        if shared > SHARED_MISFIT:
            rare.append((spectrum, purest))
            beyond = spectrum / cloud.noise - spectrum / cloud.noise @ axes.T @ axes
            axes = np.vstack([axes, beyond / np.linalg.norm(beyond)])
    return common, np.flatnonzero(is_common), rare


def rare_groups(cloud: Cloud) -> list[Ints]:
    """Small groups of like pixels in a direction that no other pixel takes, the farthest pixel first.

    Whitened by the cloud's covariance, such a group stands out however few it is and however strong the
    common materials are.
    """
    if len(cloud) < FEWEST_PIXELS:
        return []
    variances, axes = (part[: len(cloud) // 8] for part in cloud.white_centred_axes)
    whitener = (axes / np.sqrt(np.maximum(variances, 1))[:, None] / cloud.noise).astype(np.float32)
    white = np.concatenate(
        [(part - cloud.mean).astype(np.float32) @ whitener.T for part in np.array_split(cloud.pixels, 8)]
    )
    lengths = np.linalg.norm(white, axis=1)
    suspects = most_extreme(lengths, SUSPECTS)
    directions = white[suspects] / np.maximum(lengths[suspects, None], 1e-30)
    alike = directions @ directions.T > np.clip(ALIKE / np.sqrt(len(axes)), 0.4, 0.9)
    groups: list[Ints] = []
    for seed in range(len(suspects)):
        if alike[seed].sum() < 2 or len(groups) == MOST_GROUPS:
            continue
        direction = white[suspects[alike[seed]]].mean(axis=0)
        reach = white @ (direction / np.linalg.norm(direction))
        members = np.flatnonzero(reach > max(reach.max() / 4, STANDS_OUT * 0.7))
        tail = np.count_nonzero(reach > max(reach.max() / 8, 3.5))
        if reach.max() > STANDS_OUT and len(members) > 1 and tail <= RARE_SHARE * len(cloud):
            groups.append(members[np.argsort(-reach[members])])
        settled = alike[seed] | np.isin(suspects, members)
        alike[settled] = alike[:, settled] = False
    return groups


def purest_of_group(cloud: Cloud, group: Ints, common_axes: Floats) -> tuple[Floats, Ints, float]:
    """A rare material's spectrum, its purest pixels, and how much of their misfit they share.

    All of the group shares one direction away from the common materials, so all of it serves to find that
    direction. Only the farthest pixels tell where along it the material lies. Pixels that are merely
    brighter than the rest have only their noise for a misfit, and share none of it.
    """
    white = cloud.pixels[group] / cloud.noise
    inside = white @ common_axes.T @ common_axes
    left, singular, right = np.linalg.svd(white - inside, full_matrices=False)
    sign = np.sign(left[:, 0].sum())
    reach = sign * left[:, 0] * singular[0]
    purest = reach > reach.max() - 4
    spectrum = inside[purest].mean(axis=0) + reach[purest].mean() * sign * right[0]
    products = (white - inside) @ (white - inside).T
    shared = (products.sum() - products.trace()) / (len(group) - 1) / max(products.trace(), 1e-300)
    return spectrum * cloud.noise, group[purest], float(shared)


def faint_endmembers(cloud: Cloud, first: int, last: int, size: int) -> Iterator[tuple[Floats, Ints]]:
    """For a count beyond what stands above the noise: the extreme pixels along the next components."""
    axes = cloud.white_axes[1]
    for index in range(first, last):
        scores = cloud.pixels @ (axes[index] / cloud.noise)
        pixels = most_extreme(scores * np.sign((scores**3).sum()), size)
        mean = cloud.pixels[pixels].mean(axis=0) / cloud.noise
        yield mean @ axes[: index + 1].T @ axes[: index + 1] * cloud.noise, pixels
