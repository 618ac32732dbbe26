"""From a scene to its endmembers: extracted around any known ones, placed on the map and named."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.endmembers.base import Extractor
from unmix.endmembers.class_means import class_means
from unmix.endmembers.extract import extract
from unmix.endmembers.hints import with_hints
from unmix.endmembers.known import joined, on_scene, others_around
from unmix.endmembers.naming import with_matches
from unmix.endmembers.pool import STAGE, Pool, extremes_beyond, gather_pool, pool_of
from unmix.prepare.classes import with_classes
from unmix.prepare.extremes import Extremes
from unmix.prepare.picking import Picked
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.scene import PreparedScene
from unmix.read.places.picks import Picks
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.settings import Extraction, LibraryUse

NEGLIGIBLE = 0.02  # of the way to the nearest other endmember, and so about the most that a fraction would change


class Search:
    """A scene's endmembers. They come from its sample, and stand unless the extremes of the whole cube move them.

    ``use`` is for the known spectra. Those ``picked`` at known places, and the whole ``pool``, may be at hand already.

    Attributes
    ----------
    found : Endmembers
        The best so far.
    wanted : Extremes or None
        What has yet to be looked for, in any pass over the cube.
    """

    def __init__(
        self,
        scene: PreparedScene,
        count: int | None,
        extractor: Extractor,
        extraction: Extraction,
        use: LibraryUse,
        picked: Library | None = None,
        pool: Pool | None = None,
    ) -> None:
        if isinstance(picks := extraction.known, Picks):  # their spectra have their classes and the scene's unit
            extraction = replace(extraction, known=picked or Picked.of(picks, scene).library(picks))
            use = replace(use, class_column="class", library_scale=1)
        self.scene, self.count, self.extractor, self.extraction, self.use = scene, count, extractor, extraction, use
        self.wanted: Extremes | None = None
        self._is_complete = True
        if pool is None and not scene.survey.complete:
            with suppress(InputError):  # the sample alone may hold too few materials
                self.found = self._among(pool_of(scene.cube, scene.survey))
                self.wanted = None if self._is_complete else extremes_beyond(scene.survey)
                return
        self.found = self._among(pool or gather_pool(scene.cube, scene.survey, scene.workers))

    def revise(self, extremes: PixelSample) -> bool:
        """Take the cube's extremes into account, and say whether that has changed the endmembers."""
        before, after = self.found, self._among(pool_of(self.scene.cube, self.scene.survey, extremes))
        self.found, self.wanted = before if _agree(before, after) else after, None
        return self.found is after

    def settled(self) -> Endmembers:
        """With a pass of its own."""
        if self.wanted:
            self.revise(self.wanted.in_cube(self.scene.cube, self.scene.workers, STAGE))
        return self.found

    def _among(self, pool: Pool) -> Endmembers:
        self.scene.require_unchanged()
        extraction, use = self.extraction, self.use

        def extracted(count: int | None) -> Endmembers:
            found, is_complete = extract(pool, count, self.extractor, extraction.counter)
            self._is_complete &= is_complete
            return found

        def named(found: Endmembers) -> Endmembers:
            found = with_hints(found)
            return found if extraction.match is None else with_matches(found, extraction.match, extraction.transform)

        if not isinstance(extraction.known, Library):
            return named(extracted(self.count))
        known = extraction.known if use.select is None else extraction.known.select(use.select)
        known = class_means(on_scene(with_classes(known, use), pool, use.library_scale))
        others = others_around(known, self.count, pool, extracted)
        return joined(known, others and named(others))


def _agree(before: Endmembers, after: Endmembers) -> bool:
    """Whether each endmember has moved by a negligible distance, or by less than its material varies."""
    if len(before) != len(after):
        return len(before) > len(after)  # odd pixels can hide a material, but they are no evidence against it
    moves, gaps = (_lengths(after.spectra[:, None] - other.spectra) for other in (before, after))
    np.fill_diagonal(gaps, np.inf)
    earlier = moves.argmin(axis=1)
    spreads = [_lengths(own).mean(axis=1) for own in (after.deviations, before.deviations[earlier])]
    allowed = np.maximum(NEGLIGIBLE * gaps.min(axis=1), np.minimum(*spreads))
    return len(set(earlier)) == len(after) and bool((moves.min(axis=1) <= allowed).all())


def _lengths(spectra: Floats) -> Floats:
    return np.asarray(np.sqrt(np.nansum(spectra**2, axis=-1)))
