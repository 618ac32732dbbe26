"""From a scene to its endmembers: extracted around any known ones, placed on the map and named."""

from dataclasses import replace

from unmix.core.settings import Extraction, LibraryUse
from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.endmembers.base import Extractor
from unmix.endmembers.class_means import class_means
from unmix.endmembers.extract import extract
from unmix.endmembers.hints import with_hints
from unmix.endmembers.known import joined, on_scene, others_around
from unmix.endmembers.naming import with_matches
from unmix.endmembers.pool import Pool, gather_pool
from unmix.formats.picks import Picks
from unmix.prepare.classes import with_classes
from unmix.prepare.picking import Picked
from unmix.prepare.scene import Scene


def find_in_scene(
    scene: Scene,
    count: int | None,
    extractor: Extractor,
    extraction: Extraction,
    use: LibraryUse,
    picked: Library | None = None,
    pool: Pool | None = None,
) -> Endmembers:
    """``use`` is for the known spectra. Those ``picked`` at known places, and the ``pool``, may be at hand already."""
    if isinstance(picks := extraction.known, Picks):  # their spectra have their classes and the scene's unit
        extraction = replace(extraction, known=picked or Picked.of(picks, scene).library(picks))
        use = replace(use, class_column="class", library_scale=1)
    pool = pool or gather_pool(scene.cube, scene.survey, scene.workers)
    scene.require_unchanged()

    def extracted(count: int | None) -> Endmembers:
        return extract(pool, count, extractor, extraction.counter)

    def named(found: Endmembers) -> Endmembers:
        found = with_hints(found)
        return found if extraction.match is None else with_matches(found, extraction.match, extraction.transform)

    if extraction.known is None:
        return named(extracted(count))
    known = extraction.known if use.select is None else extraction.known.select(use.select)
    known = class_means(on_scene(with_classes(known, use), pool, use.library_scale))
    others = others_around(known, count, pool, extracted)
    return joined(known, others and named(others))
