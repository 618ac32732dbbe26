"""The model that gives the modelled spectra of a stored run again, from its record and its endmembers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from unmix.core.errors import InputError
from unmix.core.parameters import describe_parameters
from unmix.models import MODELS
from unmix.models.base import FittedModel, Model
from unmix.models.linear import Scaled
from unmix.models.shaded import FittedShaded
from unmix.prepare.problem import Problem

NOT_IN_THE_FIT = ("calibrate", "error_bars")


@dataclass(frozen=True, kw_only=True)
class _WithShade(Model):
    def fit(self, problem: Problem) -> FittedModel:
        return FittedShaded(problem, None, error_bars=False, seed=0)


def model_of(described: Mapping[str, Any], outputs: Collection[str]) -> Model:
    """``described`` is the record's ``model``. Nothing is chosen anew, since the endmembers are the chosen ones."""
    name = described.get("chosen", described["name"]).split()[0]
    if described.get("transform"):
        return Scaled(transform=described["transform"])
    if name in ("linear", "sparse") and "shade" in outputs:
        return _WithShade()
    if (name := "linear" if name == "sparse" else name) not in MODELS:
        raise InputError(f"The model {name} is not one of unmix's own.")
    own = describe_parameters(MODELS[name]).keys() - NOT_IN_THE_FIT
    return MODELS[name](**{key: value for key, value in described["parameters"].items() if key in own})
