"""The mixing models. A new one is a module here, and a line in `MODELS`."""

from typing import TYPE_CHECKING

from unmix.utils.parameters import Catalogue

if TYPE_CHECKING:
    from unmix.models.base import Model

MODELS: "Catalogue[Model]" = Catalogue(
    auto="unmix.models.auto:Auto",
    linear="unmix.models.linear:Linear",
    scaled="unmix.models.linear:Scaled",
    mesma="unmix.models.mesma:Mesma",
    bundles="unmix.models.bundles:Bundles",
    regression="unmix.models.regression.model:Regression",
    sparse="unmix.models.sparse:Sparse",
    hapke="unmix.models.hapke:Hapke",
)
