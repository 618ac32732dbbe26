"""Decide whether a spectrum singles out one spectrum or class of a library. This rule serves hints and matches.

The library's spectra are ranked by their angle to the spectrum. Those that fit about as well as the closest are the
*candidates*. There is a name if they are close, and if there is only one of them or most of them are of one class.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.library import Library
from unmix.models.chosen_spectra import RIVAL_RATIO
from unmix.prepare.classes import class_column
from unmix.prepare.mineral_names import minerals_of, names_mineral
from unmix.utils.arrays import Bools, Floats, Ints

CLOSE_DEGREES = 5.73  # 0.1 radians, the customary limit of the spectral angle mapper
MAJORITY = 0.65  # the share of the candidates' votes that a class needs


@dataclass(frozen=True, eq=False)
class Ranking:
    """The library's spectra, ranked for one spectrum."""

    angles: Floats
    """The angle in degrees to each spectrum."""
    order: Ints
    """The library's rows, the closest first. Spectra that are too bright come last."""
    candidates: Ints
    """The rows that fit about as well as the closest. There are none unless one of them is close."""


def rank(angles: Floats, is_too_bright: Bools, is_close: Bools) -> Ranking:
    """Rank the library for one spectrum. Each argument has an entry for each of the library's spectra."""
    order = np.lexsort((angles, is_too_bright))
    widest_angle = RIVAL_RATIO * angles[order[0]] + 1e-3
    candidates = order[(angles[order] <= widest_angle) & ~is_too_bright[order]]
    if not is_close[candidates].any():
        candidates = candidates[:0]
    return Ranking(angles, order, candidates)


class Namer:
    """The names and classes of a library's spectra. In a library without classes, the minerals stand for them."""

    def __init__(self, library: Library) -> None:
        column = class_column(library)
        self._names = library.names
        self._has_classes = column is not None
        if column:
            self._classes = library.column(column)
        else:
            self._classes = minerals_of(library)

    def first_name(self, rankings: list[Ranking]) -> tuple[str | None, Ranking]:
        """Return the name from the first ranking that gives one, and that ranking; or else None, and the first."""
        for ranking in rankings:
            name = self.name(ranking.candidates)
            if name:
                return name, ranking
        return None, rankings[0]

    def name(self, candidates: Ints) -> str | None:
        """Return the name that all the candidates have, or else the class that most of them belong to."""
        names = {self._names[row] for row in candidates}
        if len(names) == 1:
            return str(names.pop())

        if self._has_classes:
            return class_that_stands_out(candidates, self._classes)
        return _mineral_that_stands_out([self._classes[row] for row in candidates])


def class_that_stands_out(candidates: Ints, classes: Sequence[str]) -> str | None:
    """Return the class that the closest candidate has, if most of them speak for it. ``classes`` are the library's.

    Each class has one vote, which its spectra share. A class thus gains nothing by having many spectra.
    """
    sizes = Counter(classes)
    votes = {name: count / sizes[name] for name, count in Counter(classes[row] for row in candidates).items()}
    winner = _winner(votes, total=sum(votes.values()))
    if winner is None or winner != classes[candidates[0]]:
        return None
    return winner


def _mineral_that_stands_out(minerals: Sequence[str]) -> str | None:
    """Return the mineral of most of the candidates. A mixture such as 'Alunite0.5+Kaol' speaks for each mineral."""
    votes: dict[str, float] = {}
    for name in sorted(dict.fromkeys(minerals), key=len):  # so that the shortest name wins a tie
        votes[name] = sum(mineral == name or names_mineral(mineral, name) for mineral in minerals)
    return _winner(votes, total=len(minerals))


def _winner(votes: dict[str, float], total: float) -> str | None:
    """Return the name that has the most votes, if they are a clear majority."""
    winner = max(votes, key=lambda name: votes[name], default=None)
    if winner and votes[winner] >= MAJORITY * total:
        return str(winner)
    return None
