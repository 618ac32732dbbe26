"""The mixing models. A new one is a module, a line in `MODELS` and its name in `unmix.core.settings`."""

from unmix.models.base import Model
from unmix.models.bundles import Bundles
from unmix.models.linear import Linear, Scaled
from unmix.models.mesma import Mesma

MODELS: dict[str, type[Model]] = {"linear": Linear, "scaled": Scaled, "mesma": Mesma, "bundles": Bundles}
