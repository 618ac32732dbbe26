"""The keywords that choose a model and an extractor. This module imports neither until one is needed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unmix.endmembers import EXTRACTORS
from unmix.models import MODELS
from unmix.utils.parameters import (
    Catalogue,
    Parameters,
    calibration_parameter,
    either,
    flag,
    parameter,
    require,
    seed_parameter,
    transform_parameter,
)

if TYPE_CHECKING:
    from unmix.endmembers.base import Extractor
    from unmix.models.base import Model


def _method(default: str, catalogue: Catalogue[Any], verb: str, types: str, help: str) -> Any:
    """A name in a catalogue, or an instance that has the method ``verb``."""

    def convert(value: Any) -> Any:
        if isinstance(value, str):
            require(value.lower() in catalogue.import_paths)
            return value.lower()
        require(isinstance(value, Parameters) and hasattr(value, verb))
        return value

    names = either(list(catalogue))
    expected = f"{names}, or an instance of one"
    return parameter(
        default, "NAME", types, help=help.format(names), expected=expected, convert=convert, choices=tuple(catalogue)
    )


@dataclass(frozen=True, kw_only=True)
class Methods(Parameters):
    """The model and the extractor, and the parameters that several of them share."""

    model: "str | Model" = _method(
        "auto",
        MODELS,
        "fit",
        "str or Model",
        help="The mixing model: {}. For two plain arrays in Python, the default is linear.",
    )
    extractor: "str | Extractor" = _method(
        "refined", EXTRACTORS, "find", "str or Extractor", help="How endmembers are found: {}."
    )
    transform: str | None = transform_parameter()
    calibrate: Any = calibration_parameter()
    smooth: bool = flag(
        help="Let each pixel borrow from the neighbours that differ from it by no more than noise. Edges are kept."
    )
    seed: int = seed_parameter()
    uncertainty: Any = parameter(
        None,
        "FILE",
        "path, Cube or array",
        help="Each value's standard deviation, in the cube's shape and units, such as EMIT's RFLUNCERT file. It "
        "asks for error bars and widens them. The regression and bundles also take it as the noise.",
    )
