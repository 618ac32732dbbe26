"""What unmixing gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array, Bools, Floats, Ints
from unmix.core.endmembers import Endmembers
from unmix.core.errors import InputError
from unmix.core.grid import Grid
from unmix.core.library import Library, classes_of
from unmix.core.names import renamed, require_name
from unmix.core.outputs import Output, fraction_names
from unmix.core.settings import PathLike


@dataclass(frozen=True, eq=False)
class Example:
    """One pixel's spectrum beside the model's, on all the cube's bands."""

    label: str
    row: int
    col: int
    rmse: float
    observed: Floats
    modelled: Floats


@dataclass(frozen=True, eq=False)
class Result:
    """Fractions, and whatever else the model gives, with the pixels' own leading axes.

    `solve` and `read_result` make one. A pixel that was left out is NaN. ``result["water"]`` is one material's
    fraction, by its name or a part that only one name has.

    Attributes
    ----------
    layers : dict of str to ndarray
        Every output of the model, by its name.
    outputs : tuple of Output
        How the model declared them.
    library : Library
        The spectra as they were used: on the cube's bands, in its units.
    grid : Grid or None
        The georeferencing.
    labels : tuple of str or None
        For a table of spectra, the name of each.
    examples : tuple
        The best, a typical and the worst fit, for `unmix.figures.fits`.
    step : int
        A preview holds one row and column in so many.
    notes : tuple of str
        What was left out or converted.
    record : dict
        How it was made, with the keys of ``run.json``.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], ["leaf", "soil"])
    >>> unmix.solve([[0.15, 0.45, 0.25]], library)["soil"].round(3)
    array([0.25])
    """

    layers: Mapping[str, Array]
    outputs: tuple[Output, ...]
    library: Library
    grid: Grid | None = None
    labels: tuple[str, ...] | None = None
    examples: tuple[Example, ...] = ()
    step: int = 1
    notes: tuple[str, ...] = ()
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def abundances(self) -> Floats:
        """The fractions, as (..., materials)."""
        return self.layers["abundances"]

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each fraction."""
        return fraction_names(self.outputs)

    @property
    def materials(self) -> tuple[str, ...]:
        """The names without any share that is no material, such as MESMA's shade."""
        classes = set(classes_of(self.library))
        return tuple(name for name in self.names if name in classes) or self.names

    @property
    def has_source_pixels(self) -> bool:
        """Whether the endmembers were extracted from this very scene, so that their origins lie on these maps."""
        return isinstance(self.library, Endmembers) and bool(self.record.get("library", {}).get("from_this_scene"))

    @property
    def rmse(self) -> Floats:
        """The reconstruction error, in the cube's physical units."""
        return self.layers["rmse"]

    @property
    def uncertainty(self) -> Floats | None:
        """A standard deviation for each fraction, if there are error bars."""
        return self.layers.get("uncertainty")

    @property
    def shade(self) -> Floats | None:
        """The part of each pixel that is in shade, where the model has shade."""
        return self.layers.get("shade")

    @property
    def scale(self) -> Floats | None:
        """Brightness relative to the spectra, where the model lets it vary."""
        return self.layers.get("scale")

    @property
    def models(self) -> Ints | None:
        """MESMA's library row for each class, as (..., classes): -1 for none, and -2 where there is no pixel."""
        return self.layers.get("models")

    @property
    def excess(self) -> Floats | None:
        """With ``iterations``, each pixel's largest abundance difference from the optimum."""
        return self.layers.get("excess")

    @property
    def valid(self) -> Bools:
        """Where a pixel held a spectrum, even if no model fitted it."""
        valid = np.isfinite(self.rmse)
        for output in self.outputs:
            if output.role == "index":
                values = self.layers[output.name]
                valid = valid | ((values[..., 0] if output.bands else values) != output.nodata)
        return np.asarray(valid)

    def __getitem__(self, name: str) -> Array:
        if name not in self.names and name in self.layers:
            return self.layers[name]
        return self.abundances[..., self.names.index(require_name(name, self.names))]

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.layers

    __iter__ = None  # Python would otherwise count through __getitem__

    def rename(self, names: Mapping[str, str]) -> "Result":
        """Give materials other names. Those that get the same name are added up.

        Parameters
        ----------
        names : dict of str to str
            The new name for each old one.

        Returns
        -------
        Result
            A new result. The error bar of a sum is an upper bound, since a result does not hold covariances.

        Raises
        ------
        UnmixError
            If a name is unknown, or an output that cannot be added up would have to be.
        """
        new_names = dict(zip(self.names, renamed(self.names, names), strict=True))
        layers, outputs = dict(self.layers), []
        for output in self.outputs:
            if set(output.bands) <= set(self.names):
                bands = [new_names[name] for name in output.bands]
                if len(set(bands)) < len(bands):
                    layers[output.name] = _merged(output, layers[output.name], bands)
                output = replace(output, bands=tuple(dict.fromkeys(bands)))
            outputs.append(output)
        library = self.library.rename({name: new_names[name] for name in self.materials})
        return replace(self, layers=layers, outputs=tuple(outputs), library=library)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder of results as `run` does, but with no report. `read_result` reads it back.

        Parameters
        ----------
        folder : path
            Where the files go. An image gives GeoTIFFs, and a list of spectra gives CSV tables.
        overwrite : bool, default False
            Replace earlier results there.

        Returns
        -------
        Path
            The folder.

        Raises
        ------
        UnmixError
            If that would replace something, or the pixels are neither an image nor a list.
        """
        from unmix.results.saving import save_result

        return save_result(self, Path(folder).expanduser(), overwrite)

    def on_map(self) -> "Result":
        """Place a result in sensor geometry, such as EMIT's, through its lookup table.

        Returns
        -------
        Result
            The result on the map's grid, or itself if it has no lookup table.
        """
        if self.grid is None or self.grid.lookup is None:
            return self
        lookup = self.grid.lookup
        placed = {output.name: lookup.place(self.layers[output.name], output.nodata) for output in self.outputs}
        return replace(self, grid=lookup.grid, layers=placed)

    def __repr__(self) -> str:
        return f"<Result: abundances of shape {self.abundances.shape} for {', '.join(self.names)}>"


def _merged(output: Output, values: Array, bands: list[str]) -> Array:
    if output.role not in ("fractions", "deviations"):
        raise InputError(f"These materials cannot be merged, because their bands of '{output.name}' cannot be added.")
    sums = np.stack([values[..., np.equal(bands, name)].sum(axis=-1) for name in dict.fromkeys(bands)], axis=-1)
    if output.role == "fractions":
        return sums
    # Fractions sum to one, so each errs by no more than all the others together.
    return np.asarray(np.minimum(sums, sums.sum(axis=-1, keepdims=True) - sums))
