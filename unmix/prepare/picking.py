"""Read the spectra at picked places from a scene's own valid pixels, and make a library of them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.prepare.pixel_sample import read_pixels
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import STATUS_REASONS, ScreeningRules, Status
from unmix.prepare.screening.survey import status_of
from unmix.read.places.picks import MOST_PIXELS, Pick, Picks
from unmix.utils.arrays import Array, Floats, Ints, choose_evenly
from unmix.utils.errors import InputError
from unmix.utils.names import unify_spellings

OUTSIDE = "outside the scene, or no point or area"
MOST_REPORTED_PICKS = 8

Outcome = Floats | str
"""A pick's (pixels, bands) spectra, with NaN in the bands that are left out; or else the reason why it has none."""


@dataclass(frozen=True, eq=False)
class Picked:
    """What a cube holds at each of the user's picks."""

    outcomes: dict[Pick, Outcome]
    bands: Bands

    @classmethod
    def of(cls, picks: Picks, scene: PreparedScene) -> "Picked":
        """Read the picks from a scene. Rows and columns are the whole cube's, and a pick may lie outside the window."""
        cube = scene.uncropped
        screen = scene.whole_survey.screen
        if not cube.has_neighbours:
            raise InputError("Places can be picked only in an image. For a table, give its pure spectra as a library.")
        with picks.naming_its_file():
            pixels_of_pick = _limit_pixels_per_class(dict(picks.pixels(cube.grid)))

        all_pixels = np.unique(np.concatenate([np.empty(0, np.int64), *pixels_of_pick.values()]))
        sample = read_pixels(cube, all_pixels, scene.workers)
        status = status_of(cube, screen, sample) if len(sample) else np.empty(0, np.uint8)

        outcomes = {}
        for pick, pixels in pixels_of_pick.items():
            rows = np.searchsorted(sample.index, np.unique(pixels))
            outcomes[pick] = _outcome(sample.stored[rows], status[rows], screen)
        return cls(outcomes, cube.bands)

    def filled_from(self, other: "Picked", converted: Callable[[Floats], Floats]) -> "Picked":
        """Add what a further cube holds at the picks that still have no spectra.

        ``converted`` brings that cube's spectra to the bands and the unit of these.
        """
        outcomes = dict(self.outcomes)
        for pick, further in other.outcomes.items():
            present = outcomes.get(pick, OUTSIDE)
            if not isinstance(present, str):
                continue
            if not isinstance(further, str):
                outcomes[pick] = converted(further)
            elif present == OUTSIDE:  # any other reason says more
                outcomes[pick] = further
        return replace(self, outcomes=outcomes)

    def library(self, picks: Picks) -> Library:
        """Make a library with a spectrum for each picked pixel, with its ``class`` and any ``group``."""
        pick_classes = unify_spellings([pick.material for pick in self.outcomes])
        parts_of_class = defaultdict(list)
        groups_of_class: dict[str, list[str]] = defaultdict(list)
        failures = []
        for class_name, (pick, outcome) in zip(pick_classes, self.outcomes.items(), strict=True):
            if isinstance(outcome, str):
                failures.append(f"{pick.name}: {outcome}")
            else:
                parts_of_class[class_name].append(outcome)
                groups_of_class[class_name] += [pick.group] * len(outcome)

        if not parts_of_class:
            causes = _list_failures(failures) if failures else "The scene lies elsewhere"
            with picks.naming_its_file():
                raise InputError(f"No place lies on a valid pixel of the scene. {causes}.")

        spectra_of_class = {name: np.concatenate(parts) for name, parts in parts_of_class.items()}
        counts = ", ".join(f"{name} {len(spectra):,}" for name, spectra in spectra_of_class.items())
        notes = [f"The spectra are those of picked pixels: {counts}."]
        if failures:
            notes.append(f"Picks without a spectrum: {_list_failures(failures)}.")
        for class_name in dict.fromkeys(pick_classes):
            if class_name not in spectra_of_class:
                notes.append(f"'{class_name}' has no valid pixel, and so gets no band in the results.")

        library = _library_of_classes(spectra_of_class, self.bands)
        groups = tuple(chain.from_iterable(groups_of_class.values()))
        if any(groups):
            library = replace(library, attributes={**library.attributes, "group": groups})
        return replace(library, files=picks.files, notes=tuple(notes))


def _limit_pixels_per_class(pixels_of_pick: dict[Pick, Ints]) -> dict[Pick, Ints]:
    """Keep at most `MOST_PIXELS` flat indices for each class, shared evenly among its picks.

    If a class has more picks than that, those that get no share are dropped.
    """
    picks_of_class = defaultdict(list)
    for pick, pixels in pixels_of_pick.items():
        if len(pixels):
            picks_of_class[pick.material].append(pick)

    limited = dict(pixels_of_pick)
    for picks in picks_of_class.values():
        for position, pick in enumerate(picks):
            shares_before = position * MOST_PIXELS // len(picks)
            shares_so_far = (position + 1) * MOST_PIXELS // len(picks)
            share = shares_so_far - shares_before
            if share:
                limited[pick] = limited[pick][choose_evenly(limited[pick], share)]
            else:
                del limited[pick]
    return limited


def _outcome(stored: Array, status: Array, screen: ScreeningRules) -> Outcome:
    """Convert the valid ones of a pick's (pixels, bands) stored values, or say why its first pixel is not valid."""
    if not len(stored):
        return OUTSIDE
    valid = stored[status == Status.VALID]
    if not len(valid):
        return STATUS_REASONS[Status(status[0])]
    spectra = np.full(valid.shape, np.nan)
    spectra[:, screen.used] = screen.physical(valid)
    return spectra


def _list_failures(failures: list[str]) -> str:
    """Join the first few picks that have no spectrum, with their reasons, for a note or an error."""
    listed = failures[:MOST_REPORTED_PICKS]
    if len(failures) > MOST_REPORTED_PICKS:
        listed.append(f"and {len(failures) - MOST_REPORTED_PICKS:,} more")
    return "; ".join(listed)


def _library_of_classes(spectra_of_class: dict[str, Floats], bands: Bands) -> Library:
    """Make a library whose spectra are numbered within their class. A class of one spectrum gives it its own name."""
    names = []
    classes = []
    for class_name, spectra in spectra_of_class.items():
        classes += [class_name] * len(spectra)
        if len(spectra) == 1:
            names.append(class_name)
        else:
            names += [f"{class_name} {number}" for number in range(1, len(spectra) + 1)]
    all_spectra = np.concatenate(list(spectra_of_class.values()))
    return Library(all_spectra, tuple(names), bands, attributes={"class": tuple(classes)})
