"""Named spectra."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unmix.data.bands import Bands
from unmix.data.library_files import save_library
from unmix.data.origins import Count, Origin
from unmix.data.resampling import resample
from unmix.utils.arrays import Bools, Floats, as_floats
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names, plain_name, printable, renamed, some_of
from unmix.utils.settings import PathLike


@dataclass(frozen=True, eq=False)
class Library:
    """Named spectra. `read_library` and `Library.of` make one, and ``first + second`` joins two.

    Attributes
    ----------
    spectra : ndarray
        (n, bands) values, with NaN where one is missing.
    names : tuple of str
        The name of each spectrum.
    bands : Bands
        Their wavelengths and widths.
    attributes : dict of str to tuple of str
        Further columns of the library's table, such as classes.
    rows : tuple of int
        Each spectrum's row in the library as it was read, counted from 0.
    files : tuple of Path
        The files that it was read from.
    notes : tuple of str
        What was assumed or converted.
    factor : float
        What the spectra have been multiplied by since they were read.
    origins, count : tuple, None
        Empty, unless the library is `Endmembers`.

    Examples
    --------
    >>> Library.of([[0.1, 0.5], [0.3, 0.2]], ["leaf", "soil"], wavelengths=[660, 860]).select("soil").spectra
    array([[0.3, 0.2]])
    """

    spectra: Floats
    names: tuple[str, ...]
    bands: Bands
    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    rows: tuple[int, ...] = ()
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    factor: float = 1.0
    origins: tuple[Origin, ...] = field(default=(), init=False)
    count: Count | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.spectra.shape != (len(self.names), self.bands.count):
            raise InputError(
                f"{len(self.names)} names and {self.bands.count} bands do not fit spectra "
                f"of shape {self.spectra.shape}."
            )
        if not self.names:
            raise InputError("The library holds no spectra.")
        object.__setattr__(self, "names", printable(self.names))
        object.__setattr__(self, "attributes", {key: printable(values) for key, values in self.attributes.items()})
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
        """Make a library from arrays.

        Parameters
        ----------
        spectra : array_like
            (n, bands) values.
        names : sequence of str, optional
            By default, the spectra are numbered.
        wavelengths : array_like, optional
            The bands' centres, in nm or µm.
        classes : sequence of str, optional
            The material that each spectrum belongs to.

        Returns
        -------
        Library
            The spectra, with ``classes`` as the column ``class``.
        """
        values = as_floats(spectra, "The spectra")
        if values.ndim != 2 or not values.size:
            raise InputError(f"The spectra must have shape (n, bands), not {values.shape}.")
        if np.isinf(values).any():
            raise InputError("The spectra hold infinite values.")
        if classes is not None and len(classes) != len(values):
            raise InputError(f"There are {len(classes)} classes for {len(values)} spectra.")
        return Library(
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
        return f"<{type(self).__name__}: {len(self)} spectra of {self.bands.count} bands: {some_of(self.names)}>"

    @property
    def covered(self) -> Bools:
        """The bands in which every spectrum has a value."""
        return np.asarray(np.isfinite(self.spectra).all(axis=0))

    def take(self, indices: Iterable[int]) -> Self:
        """Pick spectra by their positions.

        Parameters
        ----------
        indices : iterable of int
            Counted from 0.

        Returns
        -------
        Library
            Those spectra, in that order.
        """
        chosen = list(indices)

        def pick(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(values[index] for index in chosen)

        return replace(
            self,
            spectra=self.spectra[chosen],
            names=pick(self.names),
            attributes={column: pick(values) for column, values in self.attributes.items()},
            rows=pick(self.rows),
        )

    def select(self, wanted: str | Iterable[str]) -> Self:
        """Pick spectra by name, class, pattern (``Kaolinite*``) or a part that only one name has.

        Parameters
        ----------
        wanted : str or iterable of str
            Case and spacing do not matter. A string lists names with commas, which a name may also contain.

        Returns
        -------
        Library
            Those spectra, in that order.

        Raises
        ------
        UnmixError
            If a term fits nothing, or is part of several names.
        """
        terms = self._split(wanted) if isinstance(wanted, str) else list(wanted)
        return self.take(dict.fromkeys(index for term in terms for index in self._find(term)))

    def column(self, name: str) -> tuple[str, ...]:
        """Get a column of the library's table.

        Parameters
        ----------
        name : str
            Its heading. ``name`` is always one.

        Returns
        -------
        tuple of str
            Its value for each spectrum.
        """
        columns = {"name": self.names} | {plain_name(column): values for column, values in self.attributes.items()}
        if plain_name(name) not in columns:
            raise InputError(f"The library has no column '{name}'. It has {some_of(['name', *self.attributes])}.")
        return columns[plain_name(name)]

    def rename(self, names: Mapping[str, str]) -> Self:
        """Give spectra or classes other names. Spectra of one name or class are unmixed as one material.

        Parameters
        ----------
        names : dict of str to str
            The new name for each old one, which may be shortened to words that only it has.

        Returns
        -------
        Library
            The same spectra.

        Examples
        --------
        >>> Library.of([[0.1, 0.5], [0.3, 0.2]]).rename({"endmember 2": "soil"}).names
        ('endmember 1', 'soil')
        """
        columns = [self.names, *self.attributes.values()]
        old = list(dict.fromkeys(value for column in columns for value in column))
        new = dict(zip(old, renamed(old, names), strict=True))
        own, *others = (tuple(new[value] for value in column) for column in columns)
        return replace(self, names=own, attributes=dict(zip(self.attributes, others, strict=True)))

    def join(self, *others: "Library") -> "Library":
        """Put the spectra of several libraries into one.

        Parameters
        ----------
        *others : Library
            In the same unit as this one; `scaled` converts them. Where one lacks a column, its names stand in.

        Returns
        -------
        Library
            On the wavelengths of all. Each spectrum keeps its own values, joined by straight lines.

        Raises
        ------
        UnmixError
            If their bands cannot be paired.
        """
        parts = [self, *others]
        spectra, bands = _on_common_bands(parts)
        headings = {plain_name(label): label for part in reversed(parts) for label in part.attributes}
        labels = dict.fromkeys(headings[plain_name(label)] for part in parts for label in part.attributes)
        whole = Library(
            spectra,
            tuple(name for part in parts for name in part.names),
            bands,
            {label: tuple(cell for part in parts for cell in column_or_names(part, label)) for label in labels},
            files=tuple(file for part in parts for file in part.files),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )
        for part, start in zip(parts, np.cumsum([0, *map(len, parts)]), strict=False):
            whole = part._as_part_of(whole, int(start))
        return whole

    def __add__(self, other: "Library") -> "Library":
        return self.join(other) if isinstance(other, Library) else NotImplemented

    def scaled(self, factor: float) -> Self:
        """Change the unit.

        Parameters
        ----------
        factor : float
            What every value is multiplied by.

        Returns
        -------
        Library
            The multiplied spectra.
        """
        return replace(self.moved(lambda spectra: spectra * factor, self.bands), factor=self.factor * factor)

    def resample(self, bands: Bands) -> Self:
        """Give the spectra as other bands would record them.

        Parameters
        ----------
        bands : Bands
            Such as a cube's.

        Returns
        -------
        Library
            On those bands, with NaN in any that a spectrum does not cover.
        """
        return self.moved(lambda spectra: resample(spectra, self.bands, bands), bands)

    def moved(self, move: Callable[[Floats], Floats], bands: Bands) -> Self:
        """On other bands, to which ``move`` takes any (n, bands) values."""
        return replace(self, spectra=move(self.spectra), bands=bands)

    def noting(self, *notes: str) -> Self:
        """Add to the notes, which a run's summary shows.

        Parameters
        ----------
        *notes : str
            Whole sentences.

        Returns
        -------
        Library
            The same spectra.
        """
        return replace(self, notes=(*self.notes, *notes))

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the library, so that `read_library` gives it back without loss.

        What the format cannot hold, such as the spread of extracted endmembers, goes into
        ``<name>.unmix.npz`` beside it.

        Parameters
        ----------
        path : path
            Ending in ``.csv`` for a table, or ``.sli`` for an ENVI library with its header.
        overwrite : bool, default False
            Replace files of these names.

        Returns
        -------
        Path
            The file.

        Raises
        ------
        UnmixError
            If a file exists or cannot be written.
        """
        return save_library(self, Path(path).expanduser(), overwrite)

    def _as_part_of(self, whole: "Library", start: int) -> "Library":
        """A joined library, with whatever more this one knows of its rows from ``start``."""
        return whole

    def _split(self, text: str) -> list[str]:
        known = {plain_name(name) for name in self.names}
        parts, terms = text.split(","), []
        while parts:
            length = max((n for n in range(len(parts), 1, -1) if plain_name(",".join(parts[:n])) in known), default=1)
            terms.append(",".join(parts[:length]))
            parts = parts[length:]
        return [term for term in terms if term.strip()]

    def _find(self, term: str) -> list[int]:
        if term in self.names:
            return [index for index, name in enumerate(self.names) if name == term]
        wanted, names = plain_name(term), [plain_name(name) for name in self.names]
        for column in (self.names, *self.attributes.values()):
            if found := [index for index, value in enumerate(column) if plain_name(value) == wanted]:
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


def classes_of(library: Library) -> tuple[str, ...]:
    """The material that each spectrum of a result's library adds to."""
    return library.attributes.get("class", library.names)


def column_or_names(library: Library, heading: str) -> tuple[str, ...]:
    matching = (values for label, values in library.attributes.items() if plain_name(label) == plain_name(heading))
    return next(matching, library.names)


def by_bands(parts: Sequence[Library]) -> list[list[int]]:
    """The positions of some libraries, in a group for each set of bands."""
    groups: dict[object, list[int]] = {}
    for index, bands in enumerate(part.bands for part in parts):
        key = (bands.count, bands.names) if bands.wavelengths is None else bands.wavelengths.tobytes()
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def _on_common_bands(parts: Sequence[Library]) -> tuple[Floats, Bands]:
    # The thousands of spectra in a folder share a few sets of bands, so each set is resampled once.
    groups = by_bands(parts)
    every = [parts[group[0]].bands for group in groups]
    bands = next((own for own in every if own.wavelengths is not None), every[0])
    if all(own.wavelengths is not None for own in every) and not all(own.same_as(bands) for own in every):
        wavelengths = np.unique(np.concatenate([np.asarray(own.wavelengths) for own in every]).round(2))
        bands = Bands(len(wavelengths), wavelengths)
    elif len(groups) == 1:
        good = np.any([part.bands.good for part in parts], axis=0)
        bands = replace(bands, declared_good=None if good.all() else good)
    exact = bands if bands.wavelengths is None else replace(bands, fwhm=np.zeros(bands.count))
    stacks = [np.concatenate([parts[index].spectra for index in group]) for group in groups]
    spectra = np.concatenate([resample(stack, own, exact) for stack, own in zip(stacks, every, strict=True)])
    owners = [index for group in groups for index in group for _ in parts[index].names]
    return spectra[np.argsort(owners, kind="stable")], bands


def spectral_angles(first: Floats, second: Floats) -> Floats:
    """Degrees between every row of one array and every row of another.

    >>> spectral_angles(np.array([[1.0, 0.0]]), np.array([[2.0, 2.0]])).round()
    array([[45.]])
    """
    lengths = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    cosines = first @ second.T / np.maximum(lengths, np.finfo(float).tiny)
    return np.asarray(np.degrees(np.arccos(np.clip(cosines, -1, 1))))
