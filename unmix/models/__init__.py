"""Define the mixing models, which turn a pixel's spectrum into fractions of materials.

Read base.py first. It says what every model is. auto.py chooses the default model, which is usually the linear model
(linear.py) with shade (shade/). To add a model, write a module here and add a line to `MODELS`.
"""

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
