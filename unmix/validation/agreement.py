"""What a validation gives."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from unmix.utils.arrays import Floats
from unmix.utils.settings import PathLike
from unmix.utils.version import __version__
from unmix.write.folder import plain
from unmix.write.marked_files import VALIDATED, save_marked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEASURES = ("mae", "rmse", "bias", "covered", "deviation", "samples")


@dataclass(frozen=True)
class Agreement:
    """How well one class agrees with the reference. Errors are fractions, so 0.05 is 5 points of cover.

    Attributes
    ----------
    mae : float
        The mean absolute error.
    rmse : float
        The root of the mean squared error.
    bias : float
        The mean of the estimate minus the reference.
    covered : float or None
        The share of samples whose reference lies within two standard deviations. None without error bars.
    deviation : float or None
        The mean standard deviation. None without error bars.
    samples : int
        How many samples were compared.
    reference, materials : tuple of str
        The reference's classes and the results' materials that make up this class.
    mapped : float or None
        The class's mean fraction over the whole result.
    estimate, low, high : float or None
        That mean, corrected for the bias, and its 95% interval. They hold only for samples that were placed at random.
    area_m2, low_m2, high_m2 : float or None
        The same as areas, if the result has a position on the map.
    """

    mae: float
    rmse: float
    bias: float
    covered: float | None
    deviation: float | None
    samples: int
    reference: tuple[str, ...] = ()
    materials: tuple[str, ...] = ()
    mapped: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    area_m2: float | None = None
    low_m2: float | None = None
    high_m2: float | None = None


@dataclass(frozen=True, eq=False)
class Validation:
    """Results compared with a reference. `validate` makes one.

    Attributes
    ----------
    classes : dict of str to Agreement
        Each class that has a material.
    samples : int
        How many samples were compared.
    item : str
        What a sample is: a "spectrum", "row", "feature" or "pixel".
    skipped : dict of str to int
        How many were left out, for each reason.
    unpaired_classes, unpaired_materials : tuple of str
        The names in the reference, and in the results, that were not compared.
    notes : tuple of str
        What was assumed or converted.
    points : dict of str to ndarray
        For each class, (samples, 2) with the reference and then the estimate. Of more than 5,000 samples it holds a
        random 5,000; the numbers always rest on all.
    """

    classes: Mapping[str, Agreement]
    samples: int
    item: str
    skipped: Mapping[str, int]
    unpaired_classes: tuple[str, ...]
    unpaired_materials: tuple[str, ...]
    notes: tuple[str, ...]
    points: Mapping[str, Floats]

    @property
    def mean(self) -> Agreement:
        """Each number's mean over the classes, which all count alike."""

        def of(measure: str) -> Any:
            values = [value for own in self.classes.values() if (value := getattr(own, measure)) is not None]
            return fmean(values) if values else None

        return Agreement(of("mae"), of("rmse"), of("bias"), of("covered"), of("deviation"), self.samples)

    def as_dict(self) -> dict[str, Any]:
        """Give the numbers as plain values.

        Returns
        -------
        dict
            The content of the JSON file.
        """
        content = {
            "classes": {name: asdict(own) for name, own in self.classes.items()},
            "mean": {key: getattr(self.mean, key) for key in MEASURES},
            "item": self.item,
            "skipped": dict(self.skipped),
            "unpaired": {"classes": self.unpaired_classes, "materials": self.unpaired_materials},
            "notes": self.notes,
        }
        return {"program": VALIDATED, "version": __version__, **plain(content)}

    def figure(self) -> "Figure":
        """Draw the estimate against the reference for each class, with the 1:1 line.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        from unmix.write.report.scatter import draw_scatter

        captions = {name: _caption(own, len(self.points[name])) for name, own in self.classes.items()}
        return draw_scatter(self.points, captions)

    def save(self, path: PathLike) -> tuple[Path, ...]:
        """Write the numbers and the figure. Only the files of an earlier validation are ever replaced.

        Parameters
        ----------
        path : path
            A ``.json`` or ``.csv`` file for the numbers, which gets the figure beside it; or a ``.png`` file for the
            figure alone.

        Returns
        -------
        tuple of Path
            The files.

        Raises
        ------
        UnmixError
            If that would replace any other file.
        """
        return save_marked(path, VALIDATED, self.figure(), self.as_dict())

    def __repr__(self) -> str:
        compared = f"{', '.join(self.classes)} on {counted(self.samples, self.item)}"
        return f"<Validation: {compared}, with a mean absolute error of {self.mean.mae:.3f}>"


def counted(count: int, item: str) -> str:
    return f"{count:,} {item if count == 1 else 'spectra' if item == 'spectrum' else item + 's'}"


def _caption(own: Agreement, shown: int) -> str:
    covered = "" if own.covered is None else f", {own.covered:.0%} covered"
    count = f"n = {own.samples:,}" + (f" ({shown:,} shown)" if shown < own.samples else "")
    return f"MAE {own.mae:.3f}, bias {own.bias:+z.3f}\n{count}{covered}"
