"""The keywords that choose a model and an extractor. This module imports neither until one is needed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unmix.core.parameters import (
    Catalogue,
    Parameters,
    either,
    flag,
    parameter,
    require,
    seed_parameter,
    transform_parameter,
)
from unmix.endmembers import EXTRACTORS
from unmix.models import MODELS

if TYPE_CHECKING:
    from unmix.endmembers.base import Extractor
    from unmix.models.base import Model


def _method(default: str, catalogue: Catalogue[Any], verb: str) -> Any:
    """A name in a catalogue, or an instance that has the method ``verb``."""

    def convert(value: Any) -> Any:
        if isinstance(value, str):
            require(value.lower() in catalogue.homes)
            return value.lower()
        require(isinstance(value, Parameters) and hasattr(value, verb))
        return value

    return parameter(default, "NAME", expected=f"{either(list(catalogue))}, or an instance of one", convert=convert)


@dataclass(frozen=True, kw_only=True)
class Methods(Parameters):
    """Methods.

    Parameters
    ----------
    model : str or Model
        The mixing model: {models}. The command and `run` choose by
        themselves, and `solve` takes linear.
    extractor : str or Extractor
        How endmembers are found: {extractors}.
    transform : str
        Solve and match by the shapes of features: continuum for the absorptions of minerals, or derivative for peaks
        on a background.
    smooth : bool
        Let each pixel borrow from the neighbours that differ from it by no more than noise. Edges are kept.
    seed : int
        For random starts and draws.
    uncertainty : path, Cube or array
        Each value's standard deviation, in the cube's shape and units, such as EMIT's RFLUNCERT file. It widens the
        error bars, and asks for them.
    """

    model: "str | Model" = _method("auto", MODELS, "fit")
    extractor: "str | Extractor" = _method("refined", EXTRACTORS, "find")
    transform: str | None = transform_parameter()
    smooth: bool = flag()
    seed: int = seed_parameter()
    uncertainty: Any = parameter(None, "FILE")


Methods.__doc__ = (Methods.__doc__ or "").format(models=either(list(MODELS)), extractors=either(list(EXTRACTORS)))
