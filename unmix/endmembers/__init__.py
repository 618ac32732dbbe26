"""Finding and counting a scene's materials. A new extractor is a module here, and a line in `EXTRACTORS`."""

from typing import TYPE_CHECKING

from unmix.utils.parameters import Catalogue

if TYPE_CHECKING:
    from unmix.endmembers.base import Extractor

EXTRACTORS: "Catalogue[Extractor]" = Catalogue(
    refined="unmix.endmembers.refined:Refined",
    faces="unmix.endmembers.simplex_faces:SimplexFaces",
    means="unmix.endmembers.pure_means:PureMeans",
    vca="unmix.endmembers.vca:Vca",
    nfindr="unmix.endmembers.pure_pixels:Nfindr",
    atgp="unmix.endmembers.pure_pixels:Atgp",
    smacc="unmix.endmembers.smacc:Smacc",
    minvol="unmix.endmembers.minimum_volume:MinimumVolume",
)
