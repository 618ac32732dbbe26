"""What a model gives for each pixel. Files, totals, styles, the report and xarray all follow this declaration."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from unmix.utils.arrays import Array
from unmix.utils.errors import InputError

Role = Literal["fractions", "rmse", "deviations", "excess", "quantity", "index", "picture"]
TYPES = ("float32", "uint8", "int16", "uint16", "int32")
RESERVED_NAMES = ("dominant", "endmembers", "material")


@dataclass(frozen=True)
class Output:
    """One of a model's maps.

    Parameters
    ----------
    name : str
        Its key in `Result.layers`, its variable in xarray, and the name of its file.
    bands : tuple of str, optional
        The names of its bands. Without them it has one value for each pixel.
    dtype : str, default "float32"
        Its type in a file: float32, uint8, int16, uint16 or int32. In memory, floats are float64.
    nodata : float, default nan
        The value of a pixel that is left out. An integer type needs one.
    role : str, default "quantity"
        ``"quantity"`` for any measure, or ``"index"`` for whole numbers that must not be averaged. The other
        roles belong to the outputs that `fractions`, `rmse` and `deviations` make, to the ``"excess"`` of
        an iteration over the optimum, and to the ``"picture"`` of the scene, which is never written.
    description : str, optional
        A sentence for the report.
    dimension : str, optional
        The name of its bands' dimension in xarray. By default, its name and ``_band``.

    Examples
    --------
    >>> Output("texture", description="How much the fractions differ from the neighbours'.").band_names
    ('texture',)
    """

    name: str
    bands: tuple[str, ...] = ()
    dtype: str = "float32"
    nodata: float = math.nan
    role: Role = "quantity"
    description: str = ""
    dimension: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bands", tuple(self.bands))
        object.__setattr__(self, "dimension", self.dimension or f"{self.name}_band")
        if not re.fullmatch("[a-z][a-z0-9_]*", self.name) or self.name in RESERVED_NAMES:
            raise InputError(f"An output cannot be named '{self.name}'. Use small letters, and a name of its own.")
        if self.dtype not in TYPES or self.role not in get_args(Role):
            raise InputError(f"The output '{self.name}' has an unknown type or role: {self.dtype}, {self.role}.")
        if math.isnan(self.nodata) != (self.dtype == "float32"):
            raise InputError(f"The output '{self.name}' needs a no-data value: NaN for floats, or a whole number.")

    @classmethod
    def fractions(cls, materials: Sequence[str], description: str = "") -> "Output":
        """Declare ``abundances``, which every model gives.

        Parameters
        ----------
        materials : sequence of str
            The materials, and after them any further share, such as shade.
        description : str, optional
            What a reader must know about these fractions.

        Returns
        -------
        Output
            The declaration.
        """
        return cls("abundances", tuple(materials), role="fractions", description=description, dimension="material")

    @classmethod
    def rmse(cls) -> "Output":
        """Declare ``rmse``, which every model gives, and which is NaN where no model fits.

        Returns
        -------
        Output
            The declaration.
        """
        return cls("rmse", role="rmse")

    @classmethod
    def shade(cls) -> "Output":
        """Declare ``shade``: the part of each pixel, from 0 to 1, that is dark for lack of light.

        Returns
        -------
        Output
            The declaration.
        """
        return cls("shade", description="The part of each pixel that is in shade, which is not a material.")

    @classmethod
    def deviations(cls, materials: Sequence[str]) -> "Output":
        """Declare ``uncertainty``: a standard deviation for each fraction.

        Parameters
        ----------
        materials : sequence of str
            The bands of ``abundances``.

        Returns
        -------
        Output
            The declaration.
        """
        return cls("uncertainty", tuple(materials), role="deviations", dimension="material")

    @property
    def band_names(self) -> tuple[str, ...]:
        """The names of its bands in a file."""
        return self.bands or (self.name,)

    @property
    def is_stored(self) -> bool:
        """Whether a run writes it to a file."""
        return self.role != "picture"

    @property
    def memory_type(self) -> np.dtype[Any]:
        """Its type in the result of `solve`."""
        return np.dtype("float64" if self.dtype == "float32" else self.dtype)


def fraction_names(outputs: Sequence[Output]) -> tuple[str, ...]:
    return next(output.bands for output in outputs if output.role == "fractions")


def with_new_bands(output: Output, new_names: Mapping[str, str]) -> Output:
    """With each material's new name, if its bands are materials. Those that get the same name become one."""
    if not set(output.bands) <= set(new_names):
        return output
    bands = tuple(dict.fromkeys(new_names[name] for name in output.bands))
    if len(bands) < len(output.bands) and output.role not in ("fractions", "deviations"):
        raise InputError(f"These materials cannot be merged, because their bands of '{output.name}' cannot be added.")
    return replace(output, bands=bands)


def merged(output: Output, values: Array, new_names: Mapping[str, str]) -> Array:
    """(..., bands) values as `with_new_bands` declares them."""
    if len(bands := with_new_bands(output, new_names).bands) == len(output.bands):
        return values
    own = [new_names[name] for name in output.bands]
    sums = np.stack([values[..., np.equal(own, name)].sum(axis=-1) for name in bands], axis=-1)
    if output.role == "fractions":
        return sums
    # Fractions sum to one, so each errs by no more than all the others together.
    return np.asarray(np.minimum(sums, sums.sum(axis=-1, keepdims=True) - sums))
