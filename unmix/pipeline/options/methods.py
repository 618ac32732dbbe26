"""Declare the keywords that choose a model and an extractor. Neither is imported until it is needed."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from unmix.endmembers import EXTRACTORS
from unmix.models import MODELS
from unmix.utils.names import join_with_or
from unmix.utils.parameters import (
    Catalogue,
    Parameters,
    calibration_parameter,
    flag,
    parameter,
    require,
    seed_parameter,
    transform_parameter,
)

if TYPE_CHECKING:
    from unmix.endmembers.extractor import Extractor
    from unmix.models.base import Model


def _name_or_instance(default: str, catalogue: Catalogue[Any], required_method: str, types: str, help: str) -> Any:
    """Declare a parameter that takes a name in a catalogue, or an instance that has some method.

    The catalogue's names replace ``{names}`` in the help.
    """
    names = join_with_or(list(catalogue))
    return parameter(
        default,
        "NAME",
        types,
        help=help.format(names=names),
        expected=f"{names}, or an instance of one",
        convert=partial(_check_name_or_instance, catalogue, required_method),
        choices=tuple(catalogue),
    )


def _check_name_or_instance(catalogue: Catalogue[Any], required_method: str, value: Any) -> Any:
    """Check the value of such a parameter. Return a name in lower case, and an instance as it is."""
    if isinstance(value, str):
        require(value.lower() in catalogue.import_paths)  # ``in catalogue`` would import the class
        return value.lower()
    require(isinstance(value, Parameters) and hasattr(value, required_method))
    return value


@dataclass(frozen=True, kw_only=True)
class Methods(Parameters):
    """The model and the extractor, and the parameters that several of them share."""

    model: "str | Model" = _name_or_instance(
        "auto",
        MODELS,
        required_method="fit",
        types="str or Model",
        help="The mixing model: {names}. For two plain arrays in Python, the default is linear.",
    )
    extractor: "str | Extractor" = _name_or_instance(
        "refined",
        EXTRACTORS,
        required_method="find",
        types="str or Extractor",
        help="How endmembers are found: {names}.",
    )
    transform: str | None = transform_parameter()
    calibrate: Any = calibration_parameter()
    smooth: bool = flag(
        help="Reduce noise by averaging each pixel with the neighbours that differ from it by no more than the noise. "
        "Edges are kept."
    )
    seed: int = seed_parameter()
    uncertainty: Any = parameter(
        None,
        "FILE",
        "path, Cube or array",
        help="The standard deviation of each value, in the cube's shape and units, such as EMIT's RFLUNCERT file. "
        "Giving it turns on error bars, and widens them. The regression and bundles models also use it as the noise.",
    )
