"""The spectra at picked places, from a scene's own valid pixels."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.prepare.pixel_sample import gather
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import STATUS_REASONS, Status
from unmix.prepare.screening.survey import status_of
from unmix.read.places.picks import MOST_PIXELS, Pick, Picks
from unmix.utils.arrays import Floats, Ints, spread_over
from unmix.utils.errors import InputError
from unmix.utils.names import one_spelling

OUTSIDE = "outside the scene, or no point or area"
MOST_REPORTED = 8


@dataclass(frozen=True, eq=False)
class Picked:
    """For each pick, its (pixels, bands) spectra with NaN in the bands that are left out, or why it has none."""

    outcomes: dict[Pick, Floats | str]
    bands: Bands

    @classmethod
    def of(cls, picks: Picks, scene: PreparedScene) -> "Picked":
        """Rows and columns are the whole cube's, and a pick may lie outside the window."""
        cube, screen = scene.uncropped, scene.whole_survey.screen
        if not cube.has_neighbours:
            raise InputError("Places can be picked only in an image. For a table, give its pure spectra as a library.")
        with picks.naming_its_file():
            located = _thinned(dict(picks.pixels(cube.grid)))
        sample = gather(cube, np.unique(np.concatenate([np.empty(0, np.int64), *located.values()])), scene.workers)
        status = status_of(cube, screen, sample) if len(sample) else np.empty(0, np.uint8)
        outcomes: dict[Pick, Floats | str] = {}
        for pick, index in located.items():
            rows = np.searchsorted(sample.index, np.unique(index))
            if len(valid := rows[status[rows] == Status.VALID]):
                spectra = np.full((len(valid), cube.bands.count), np.nan)
                spectra[:, screen.used], outcomes[pick] = screen.physical(sample.stored[valid]), spectra
            else:
                outcomes[pick] = STATUS_REASONS[Status(status[rows[0]])] if len(rows) else OUTSIDE
        return cls(outcomes, cube.bands)

    def filled_from(self, other: "Picked", converted: Callable[[Floats], Floats]) -> "Picked":
        """With what a further cube has for the picks that are still without spectra."""
        outcomes = dict(self.outcomes)
        for pick, outcome in other.outcomes.items():
            own = outcomes.get(pick, OUTSIDE)
            if isinstance(own, str) and (own == OUTSIDE or not isinstance(outcome, str)):
                outcomes[pick] = outcome if isinstance(outcome, str) else converted(outcome)
        return replace(self, outcomes=outcomes)

    def library(self, picks: Picks) -> Library:
        """A spectrum for each pixel, with its class. A class of one pixel has the class's name."""
        spelled = dict(zip(self.outcomes, one_spelling([pick.material for pick in self.outcomes]), strict=True))
        parts, lost = defaultdict(list), {}
        for pick, outcome in self.outcomes.items():
            if isinstance(outcome, str):
                lost[pick] = f"{pick.name}: {outcome}"
            else:
                parts[spelled[pick]].append(outcome)
        rest = [f"and {len(lost) - MOST_REPORTED:,} more"] if len(lost) > MOST_REPORTED else []
        listed = "; ".join([*list(lost.values())[:MOST_REPORTED], *rest])
        if not parts:
            with picks.naming_its_file():
                raise InputError(f"No place lies on a valid pixel of the scene. {listed or 'It lies elsewhere'}.")
        notes = [f"Picks without a spectrum: {listed}."] if lost else []
        notes += [
            f"'{name}' has no pixel, and so no band." for name in dict.fromkeys(spelled.values()) if name not in parts
        ]

        spectra = {name: np.concatenate(own) for name, own in parts.items()}
        counts = ", ".join(f"{name} {len(own):,}" for name, own in spectra.items())
        classes = tuple(name for name, own in spectra.items() for _ in own)
        names = [
            f"{name} {row}" if len(own) > 1 else name for name, own in spectra.items() for row in range(1, len(own) + 1)
        ]
        library = Library(
            np.concatenate(list(spectra.values())), tuple(names), self.bands, {"class": classes}, files=picks.files
        )
        return library.noting(f"The spectra are those of picked pixels: {counts}.", *notes)


def _thinned(located: dict[Pick, Ints]) -> dict[Pick, Ints]:
    """At most so many pixels of a class, shared evenly among its picks."""
    of_class = defaultdict(list)
    for pick, index in located.items():
        if len(index):
            of_class[pick.material].append(pick)
    for picks in of_class.values():
        for position, pick in enumerate(picks):
            share = (position + 1) * MOST_PIXELS // len(picks) - position * MOST_PIXELS // len(picks)
            if share:
                located[pick] = located[pick][spread_over(located[pick], share)]
            else:
                del located[pick]
    return located
