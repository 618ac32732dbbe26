"""Named spectra: read from a file, or found in a scene."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unmix.core.arrays import Bools, Floats, Ints, as_floats
from unmix.core.bands import Bands
from unmix.core.errors import InputError
from unmix.core.resampling import resample


@dataclass(frozen=True)
class Match:
    """A library spectrum, and its angle in degrees to an endmember."""

    name: str
    angle: float
    spectrum: Floats = field(compare=False, repr=False)
    """On the cube's bands, and scaled to the endmember's brightness."""


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an extracted endmember came from, and how sure it is."""

    pixels: Ints
    """Row and column of each source pixel, the closest to the endmember first."""
    positions: Floats | None = None
    """Their map coordinates (x, y)."""
    scenes: Ints | None = None
    """In a batch, the number of the cube that each lies in."""
    variation: float = 0.0
    """The typical angle in degrees between the endmember and its counterpart from another start."""
    hint: str | None = None
    matches: tuple[Match, ...] = ()


@dataclass(frozen=True)
class Step:
    """What so many endmembers achieve."""

    endmembers: int
    rmse: float
    scaled_rmse: float
    """With each pixel's brightness free."""
    variation: float
    """The typical angle in degrees by which the least stable endmember differs between starts."""


@dataclass(frozen=True)
class Count:
    """A number of materials, with the evidence for it."""

    endmembers: int
    reason: str
    curve: tuple[Step, ...]
    noise: float


@dataclass(frozen=True, eq=False)
class Library:
    """Spectra as the rows of an (n, bands) array, with NaN where a value is missing.

    >>> Library.of([[0.1, 0.5], [0.3, 0.2]], ["leaf", "soil"], wavelengths=[660, 860]).select("soil").spectra
    array([[0.3, 0.2]])
    """

    spectra: Floats
    names: tuple[str, ...]
    bands: Bands
    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Further columns of the library's table, such as classes."""
    rows: tuple[int, ...] = ()
    """Each spectrum's row in the library as it was read, counted from 0."""
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    factor: float = 1.0
    """What the spectra have been multiplied by since they were read."""
    origins: tuple[Origin, ...] = ()
    count: Count | None = None
    """Why there are so many, where they were counted."""
    deviations: Floats | None = None
    """For extracted endmembers, (n, draws, bands) ways in which each may differ from the truth."""

    def __post_init__(self) -> None:
        if self.spectra.shape != (len(self.names), self.bands.count):
            raise InputError(
                f"{len(self.names)} names and {self.bands.count} bands do not fit spectra "
                f"of shape {self.spectra.shape}."
            )
        if not self.names:
            raise InputError("The library holds no spectra.")
        object.__setattr__(self, "names", _printable(self.names))
        object.__setattr__(self, "attributes", {key: _printable(values) for key, values in self.attributes.items()})
        if not self.rows:
            object.__setattr__(self, "rows", tuple(range(len(self.names))))

    @classmethod
    def of(
        cls,
        spectra: ArrayLike,
        names: Sequence[str] | None = None,
        wavelengths: ArrayLike | None = None,
        classes: Sequence[str] | None = None,
    ) -> "Library":
        """Make a library from an (n, bands) array."""
        values = as_floats(spectra, "The spectra")
        if values.ndim != 2 or not values.size:
            raise InputError(f"The spectra must have shape (n, bands), not {values.shape}.")
        if np.isinf(values).any():
            raise InputError("The spectra hold infinite values.")
        if classes is not None and len(classes) != len(values):
            raise InputError(f"There are {len(classes)} classes for {len(values)} spectra.")
        return cls(
            values,
            numbered_names(len(values)) if names is None else tuple(map(str, names)),
            Bands.from_file(values.shape[1], wavelengths),
            {} if classes is None else {"class": tuple(map(str, classes))},
        )

    def __len__(self) -> int:
        return len(self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.spectra, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Library: {len(self)} spectra of {self.bands.count} bands: {some_of(self.names)}>"

    @property
    def covered(self) -> Bools:
        """The bands in which every spectrum has a value."""
        return np.asarray(np.isfinite(self.spectra).all(axis=0))

    def take(self, indices: Iterable[int]) -> "Library":
        """The spectra at some positions."""
        chosen = list(indices)

        def pick(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(values[index] for index in chosen) if values else ()

        return replace(
            self,
            spectra=self.spectra[chosen],
            names=pick(self.names),
            attributes={column: pick(values) for column, values in self.attributes.items()},
            rows=pick(self.rows),
            origins=pick(self.origins),
            deviations=None if self.deviations is None else self.deviations[chosen],
        )

    def join(self, *others: "Library") -> "Library":
        """One library on the wavelengths of all. Each spectrum keeps its own values, joined by straight lines."""
        parts, bands = [self, *others], self.bands
        if not all(part.bands.same_as(bands) for part in parts):
            known = [part.bands.wavelengths for part in parts if part.bands.wavelengths is not None]
            wavelengths = np.unique(np.concatenate(known).round(2))
            bands = Bands(len(wavelengths), wavelengths, np.zeros(len(wavelengths)))
        labels = dict.fromkeys(label for part in parts for label in part.attributes)
        return Library(
            np.concatenate([resample(part.spectra, part.bands, bands) for part in parts]),
            tuple(name for part in parts for name in part.names),
            bands if bands is self.bands else replace(bands, fwhm=None),
            {label: tuple(v for part in parts for v in part.attributes.get(label, part.names)) for label in labels},
            files=tuple(file for part in parts for file in part.files),
        )

    def noting(self, *notes: str) -> "Library":
        return replace(self, notes=(*self.notes, *notes))

    def scaled(self, factor: float) -> "Library":
        deviations = None if self.deviations is None else self.deviations * factor
        return replace(self, spectra=self.spectra * factor, factor=self.factor * factor, deviations=deviations)

    def resample(self, bands: Bands) -> "Library":
        """The spectra as other bands would record them, with NaN in those that they do not cover."""
        deviations = self.deviations
        if deviations is not None:
            flat = resample(deviations.reshape(-1, self.bands.count), self.bands, bands)
            deviations = flat.reshape(len(self), -1, bands.count)
        return replace(self, spectra=resample(self.spectra, self.bands, bands), bands=bands, deviations=deviations)

    def select(self, wanted: str | Iterable[str]) -> "Library":
        """Pick spectra by name, class, pattern (``Kaolinite*``) or a part that only one name has.

        Case and spacing do not matter. A string lists names with commas, which a name may also contain.
        """
        terms = self._split(wanted) if isinstance(wanted, str) else list(wanted)
        return self.take(dict.fromkeys(index for term in terms for index in self._find(term)))

    def _split(self, text: str) -> list[str]:
        known = {_plain(name) for name in self.names}
        parts, terms = text.split(","), []
        while parts:
            length = max((n for n in range(len(parts), 1, -1) if _plain(",".join(parts[:n])) in known), default=1)
            terms.append(",".join(parts[:length]))
            parts = parts[length:]
        return [term for term in terms if term.strip()]

    def _find(self, term: str) -> list[int]:
        if term in self.names:
            return [index for index, name in enumerate(self.names) if name == term]
        wanted, names = _plain(term), [_plain(name) for name in self.names]
        for column in (self.names, *self.attributes.values()):
            if found := [index for index, value in enumerate(column) if _plain(value) == wanted]:
                return found
        if found := [index for index, name in enumerate(names) if fnmatchcase(name, wanted)]:
            return found
        found = [index for index, name in enumerate(names) if wanted in name]
        if len({names[index] for index in found}) == 1:
            return found
        if found:
            raise InputError(
                f"'{term.strip()}' is part of {len(found)} names: {some_of([self.names[i] for i in found])}. "
                f"Give one in full, or '*{term.strip()}*' for all."
            )
        # Library names run on with sample numbers, so their beginnings are compared too.
        spelled = {name[:size]: self.names[i] for i, name in enumerate(names) for size in (len(wanted), None)}
        near = dict.fromkeys(spelled[name] for name in difflib.get_close_matches(wanted, spelled, 5))
        advice = f"Did you mean {some_of(list(near))}?" if near else f"It has {some_of(self.names)}."
        raise InputError(f"The library has no spectrum named '{term.strip()}'. {advice}")

    def column(self, name: str) -> tuple[str, ...]:
        """A column of the library's table. ``name`` is always one."""
        columns = {"name": self.names} | {_plain(column): values for column, values in self.attributes.items()}
        if _plain(name) not in columns:
            raise InputError(f"The library has no column '{name}'. It has {some_of(['name', *self.attributes])}.")
        return columns[_plain(name)]


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"endmember {number}" for number in range(1, count + 1))


def some_of(names: Sequence[str], most: int = 6) -> str:
    """Quote the first few names."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + rest


def _printable(names: Iterable[str]) -> tuple[str, ...]:
    """Control characters are not allowed in XML, and would steer a terminal."""
    return tuple(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+", " ", name).strip() for name in names)


def _plain(name: str) -> str:
    return re.sub(r"\s*,\s*", ",", " ".join(name.replace("_", " ").casefold().split()))


def spectral_angles(first: Floats, second: Floats) -> Floats:
    """Degrees between every row of one array and every row of another.

    >>> spectral_angles(np.array([[1.0, 0.0]]), np.array([[2.0, 2.0]])).round()
    array([[45.]])
    """
    lengths = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    cosines = first @ second.T / np.maximum(lengths, np.finfo(float).tiny)
    return np.asarray(np.degrees(np.arccos(np.clip(cosines, -1, 1))))
