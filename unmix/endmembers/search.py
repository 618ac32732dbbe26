"""Find a scene's endmembers: extract them around any known ones, and name them. Every run enters this folder here."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.endmembers.deviations import class_means
from unmix.endmembers.doubt import with_doubt
from unmix.endmembers.extraction import PoolExtractor
from unmix.endmembers.extractor import Extractor
from unmix.endmembers.known import convert_to_scene, count_with_known, find_other_endmembers, join_with_known
from unmix.endmembers.naming.hints import with_hints
from unmix.endmembers.naming.matches import with_matches
from unmix.endmembers.pool import STAGE, Pool, extremes_to_seek, gather_pool, pool_of
from unmix.prepare.classes import with_classes
from unmix.prepare.extremes import Extremes
from unmix.prepare.picking import Picked
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.scene import PreparedScene
from unmix.read.places.picks import Picks
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.settings import Extraction, LibraryUse

NEGLIGIBLE_MOVE = 0.02  # of the way to the nearest other endmember, and so about the most that a fraction would change


class Search:
    """A search for a scene's endmembers.

    The first answer comes from the scene's sample. A large cube may also hold rare materials that the sample lacks.
    `finish` reads the cube to look for them. A caller that reads the cube anyway can collect `pending_extremes` as it
    goes, and pass them to `revise`.

    Parameters
    ----------
    scene : PreparedScene
        The cube and its sample.
    count : int or None
        How many endmembers to find, including any known ones. With None they are counted.
    extractor : Extractor
        The method that finds them.
    extraction : Extraction
        The options for counting, for known materials and for naming.
    library_options : LibraryUse
        The options for selecting, classing and scaling the known spectra.

    Attributes
    ----------
    endmembers : Endmembers
        The best answer so far.
    pending_extremes : Extremes or None
        The pixels that have yet to be looked for in the cube. With None, the answer is final.
    """

    def __init__(
        self,
        scene: PreparedScene,
        count: int | None,
        extractor: Extractor,
        extraction: Extraction,
        library_options: LibraryUse,
    ) -> None:
        picked = None
        if isinstance(extraction.known, Picks):
            picked = Picked.of(extraction.known, scene).library(extraction.known)
        self._scene = scene
        self._finder = _Finder(count, extractor, extraction, library_options, picked)
        self.pending_extremes: Extremes | None = None

        if not scene.survey.complete:
            # The sample alone may hold too few materials. In that case the whole pool is gathered below.
            with suppress(InputError):
                self.endmembers = self._find_in(pool_of(scene.cube, scene.survey))
                if self._finder.may_lack_rare_materials:
                    self.pending_extremes = extremes_to_seek(scene.survey)
                return
        self.endmembers = self._find_in(gather_pool(scene.cube, scene.survey, scene.workers))

    def finish(self) -> Endmembers:
        """Return the final endmembers. If any extremes are pending, this takes a pass over the cube."""
        if self.pending_extremes is not None:
            extreme_pixels = self._scene.find_extremes(self.pending_extremes, STAGE)
            self.revise(extreme_pixels)
        return self.endmembers

    def revise(self, extreme_pixels: PixelSample) -> bool:
        """Search again with the cube's extreme pixels added, and tell whether the endmembers or their count changed."""
        pool = pool_of(self._scene.cube, self._scene.survey, extreme_pixels)
        revised = self._find_in(pool)
        self.pending_extremes = None
        if not _answer_stands(self.endmembers, revised):
            self.endmembers = revised
            return True
        if revised.scene_count == self.endmembers.scene_count:
            return False
        self.endmembers = with_doubt(replace(self.endmembers, scene_count=revised.scene_count), pool)
        return True

    def _find_in(self, pool: Pool) -> Endmembers:
        """Find the endmembers in a pool, unless the cube's file has changed while the pool was read from it."""
        self._scene.require_unchanged()
        return self._finder.find_in(pool)


def find_in_pool(
    pool: Pool,
    count: int | None,
    extractor: Extractor,
    extraction: Extraction,
    library_options: LibraryUse,
    picked: Library | None = None,
) -> Endmembers:
    """Find the endmembers in a pool that has been gathered already, as that of a batch has.

    The other arguments are those of `Search`. If the known materials are given as places, ``picked`` is required.
    """
    return _Finder(count, extractor, extraction, library_options, picked).find_in(pool)


class _Finder:
    """The steps from a pool to named endmembers, with the options that `Search` describes.

    Attributes
    ----------
    may_lack_rare_materials : bool
        Whether the pixels of a rare material could change any answer so far, or the scene's own count.
    """

    def __init__(
        self,
        count: int | None,
        extractor: Extractor,
        extraction: Extraction,
        library_options: LibraryUse,
        picked: Library | None,
    ) -> None:
        if isinstance(extraction.known, Picks):
            assert picked is not None
            extraction = replace(extraction, known=picked)
            # Picked spectra have their classes, and are in the scene's unit.
            library_options = replace(library_options, class_column="class", library_scale=1)
        self._count = count
        self._extractor = extractor
        self._extraction = extraction
        self._library_options = library_options
        self._scene_count = 0
        self._count_is_final = False
        self.may_lack_rare_materials = False

    def find_in(self, pool: Pool) -> Endmembers:
        """Return the known endmembers, if there are any, followed by those that are extracted from a pool."""
        known = None
        if isinstance(self._extraction.known, Library):
            known = self._prepare_known(self._extraction.known, pool)
        extractor = PoolExtractor(pool, self._extractor, self._extraction.counter)

        if known is None:
            endmembers = self._named(extractor.extract(self._count))
        else:
            others = find_other_endmembers(known, self._count, pool, extractor.extract)
            if others is not None:
                others = self._named(others)
            endmembers = join_with_known(known, others)
        if known is not None and self._count == len(known):
            return endmembers  # nothing was sought in the scene
        if not extractor.is_complete:
            self.may_lack_rare_materials = True

        if self._count is None and self._extraction.counter == "elbow":
            self._scene_count = max(self._scene_count, len(endmembers))
        elif not self._count_is_final:
            self._count_scene(extractor, known, pool)
        return with_doubt(replace(endmembers, scene_count=self._scene_count), pool)

    def _count_scene(self, extractor: PoolExtractor, known: Library | None, pool: Pool) -> None:
        """Work out the count that a run with no count given would arrive at, on the pools so far."""
        count = extractor.scene_count.endmembers
        if known is not None:
            count = count_with_known(known, extractor.extract(count), pool)
        # Odd pixels can hide a material, but they are no evidence against it.
        self._scene_count = max(self._scene_count, count)
        self._count_is_final = extractor.scene_count.is_final
        if not self._count_is_final:
            self.may_lack_rare_materials = True

    def _prepare_known(self, known: Library, pool: Pool) -> Library:
        """Return one spectrum for each selected class of the known spectra, on the scene's bands and in its unit."""
        options = self._library_options
        if options.select is not None:
            known = known.select(options.select)
        known = with_classes(known, options)
        known = convert_to_scene(known, pool, options.library_scale)
        return class_means(known)

    def _named(self, endmembers: Endmembers) -> Endmembers:
        """Add hints to the endmembers' names, and then names from the library ``match``, if there is one."""
        endmembers = with_hints(endmembers)
        if self._extraction.match is None:
            return endmembers
        return with_matches(endmembers, self._extraction.match, self._extraction.transform)


def _answer_stands(before: Endmembers, after: Endmembers) -> bool:
    """Tell whether the endmembers from ``before`` can be kept.

    They can if each has moved by a negligible distance, or by less than its material varies.
    """
    if len(before) != len(after):
        # Odd pixels can hide a material, but they are no evidence against it.
        return len(before) > len(after)

    distances = _lengths(after.spectra[:, None] - before.spectra)
    counterparts = distances.argmin(axis=1)
    if len(set(counterparts)) < len(after):
        return False
    moves = distances.min(axis=1)

    gaps = _lengths(after.spectra[:, None] - after.spectra)
    np.fill_diagonal(gaps, np.inf)
    negligible_moves = NEGLIGIBLE_MOVE * gaps.min(axis=1)
    scatter_after = _lengths(after.deviations).mean(axis=1)
    scatter_before = _lengths(before.deviations[counterparts]).mean(axis=1)
    allowed_moves = np.maximum(negligible_moves, np.minimum(scatter_after, scatter_before))
    return bool((moves <= allowed_moves).all())


def _lengths(spectra: Floats) -> Floats:
    """Return the Euclidean length along the last axis, without the bands that are NaN."""
    return np.asarray(np.sqrt(np.nansum(spectra**2, axis=-1)))
