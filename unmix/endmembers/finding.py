"""From a scene to its endmembers: extracted, placed on the map and named."""

from unmix.core.endmembers import Endmembers
from unmix.core.settings import Finding
from unmix.core.workers import Workers
from unmix.endmembers.base import Extractor
from unmix.endmembers.extract import extract
from unmix.endmembers.hints import with_hints
from unmix.endmembers.naming import with_matches
from unmix.endmembers.pool import Pool, gather_pool
from unmix.scene.scene import Scene


def find_in_scene(
    scene: Scene, count: int | None, extractor: Extractor, finding: Finding, workers: Workers
) -> Endmembers:
    pool = gather_pool(scene.cube, scene.survey, workers)
    scene.require_unchanged()
    return find_endmembers(pool, count, extractor, finding)


def find_endmembers(pool: Pool, count: int | None, extractor: Extractor, finding: Finding) -> Endmembers:
    found = with_hints(extract(pool, count, extractor, finding.counter))
    return found if finding.match is None else with_matches(found, finding.match, finding.transform)
