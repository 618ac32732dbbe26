"""Endmembers as the means of their purest pixels, for scenes whose materials vary.

There the most extreme pixel is an odd example of its material, and the centre of the pure ones is typical.
"""

import numpy as np

from unmix.core.arrays import Ints
from unmix.endmembers.cloud import Found, most_extreme, pairing
from unmix.endmembers.selection import Candidate, Subspace, distances, fit

PURITY = 0.85  # of a pixel's signal, so that dark water does not admit a little bright land
FINALISTS = 3
EXCHANGES = 3
ODD_PIXELS = 5
MORE_DISTINCT = 2.0
STANDS_OUT = 8.0


def average(subspace: Subspace, members: list[Ints], rounds: int) -> Candidate:
    """Let each endmember become the mean of the pixels that it nearly fills, until they stay the same."""
    for _ in range(rounds):
        vertices = np.array([subspace.points[:, group].mean(axis=1) for group in members])
        signal = fit(vertices, subspace.points, sum_to_one=False) * np.linalg.norm(vertices, axis=1)[:, None]
        purity = signal / np.maximum(signal.sum(axis=0), 1e-300)
        before = members
        members = [
            pure if len(pure) else old for pure, old in zip(map(np.flatnonzero, purity >= PURITY), before, strict=True)
        ]
        if all(abs(len(new) - len(old)) <= len(old) // 500 for new, old in zip(members, before, strict=True)):
            break
    return subspace.candidate(members)


def typical_spectra(subspace: Subspace, random: np.random.Generator, thorough: bool = True) -> Found:
    """Average the best starts, take the best outcome, and make sure that nothing distinct is left out."""
    starts = subspace.starts(random, rounds=6 if thorough else 3)
    by_score = sorted(starts, key=lambda start: start.score)[: FINALISTS if thorough else 2]
    finalists = dict.fromkeys([*by_score, min(starts, key=lambda start: start.squared_error), starts[0]])
    outcomes = sorted((average(subspace, start.members, 5) for start in finalists), key=lambda outcome: outcome.cost)
    best = outcomes[0]
    for _ in range(EXCHANGES if thorough and subspace.count > 1 else 0):
        if (better := _exchange(subspace, best)) is None:
            break
        best = better
    if thorough:
        best = average(subspace, best.members, 20)
    spectra = np.array([subspace.cloud.pixels[group].mean(axis=0) for group in best.members])
    outside = spectra - best.vertices @ subspace.axes
    rivals = [o.vertices @ subspace.axes + outside[pairing(o.vertices, best.vertices)] for o in outcomes]
    return Found(spectra, best.members, rivals, variable=True)


def _exchange(subspace: Subspace, current: Candidate) -> Candidate | None:
    """Try the worst-fitted pixels in place of an endmember that the others could stand in for."""
    distinct = current.distinctness
    spares, trials = np.argsort(distinct)[:2], []
    for sum_to_one in (False, True):
        misfit = distances(current.vertices, subspace.points, sum_to_one)
        worst = most_extreme(misfit, 8 * ODD_PIXELS)
        apart = np.linalg.norm(subspace.points[:, worst, None] - subspace.points[:, None, worst], axis=0)
        company = apart < np.minimum.outer(misfit[worst], misfit[worst])
        for seed in np.flatnonzero(company.sum(axis=1) >= 3)[:1]:
            group = worst[np.argsort(apart[seed])[: min(ODD_PIXELS, company[seed].sum())]]
            for spare in spares:
                trials.append(average(subspace, [*current.members[:spare], *current.members[spare + 1 :], group], 4))
                # An average hardly notices a rare material, however unlike the rest it is.
                bar = max(MORE_DISTINCT * distinct[spare], STANDS_OUT * np.median(misfit))
                if not sum_to_one and misfit[group].mean() > bar:
                    return trials[-1]
    best = min(trials, key=lambda trial: trial.cost, default=current)
    return best if best.cost < 0.97 * current.cost else None
