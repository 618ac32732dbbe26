"""Every setting of a run. The command's options and the API's keywords are these fields.

This module imports nothing heavy, because ``unmix --help`` reads its defaults.
"""

import difflib
import math
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from unmix.core.errors import UsageError

PathLike = str | os.PathLike[str]
Ranges = str | Sequence[float | Sequence[float]]

CHOICES = {
    "model": ("linear", "scaled", "mesma", "bundles"),
    "extractor": ("refined", "vca", "nfindr", "atgp", "minvol"),
    "counter": ("elbow", "hysime"),
    "fractions": ("area", "signal", "peak"),
    "combine": ("mean", "best"),
}
KEEPABLE = ("declared", "constant", "junk", "fill")
LEAST = {"seed": 0, "threads": 1, "iterations": 0, "draws": 1, "draw_size": 1, "prune": 1, "block_pixels": 1}
MOST = {"threads": 1024, "draws": 1000, "iterations": 10**8}
MODELS_OF_SETTING = {
    "iterations": ("linear",),
    "fractions": ("scaled", "bundles"),
    **dict.fromkeys(["uncertainty", "error_bars"], ("linear", "scaled", "bundles")),
    **dict.fromkeys(["draws", "draw_size", "combine"], ("bundles",)),
    **dict.fromkeys(
        ["levels", "fraction_range", "shade_range", "max_rmse", "residual_run", "fusion", "shade", "normalise_shade"],
        ("mesma",),
    ),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `unmix.run`. docs/command-line.md explains each."""

    # Endmembers
    extractor: str = "refined"
    counter: str = "elbow"
    seed: int = 0
    match: Any = None
    select: str | Sequence[str] | None = None
    class_column: str | None = None
    prune: int | None = None
    library_scale: float | None = None
    # Model
    model: str = "linear"
    iterations: int | None = None
    fractions: str = "area"
    error_bars: bool = False
    uncertainty: Any = None
    draws: int = 20
    draw_size: int = 30
    combine: str = "mean"
    levels: Sequence[int] = (2, 3)
    fraction_range: Sequence[float] = (-0.05, 1.05)
    shade_range: Sequence[float] = (0.0, 0.8)
    max_rmse: float = 0.025
    residual_run: Sequence[float] | None = None
    fusion: float = 0.007
    shade: Any = None
    normalise_shade: bool = False
    # Pixels and bands
    window: Sequence[int] | None = None
    mask: Any = None
    invert_mask: bool = False
    exclude: Ranges | None = None
    exclude_bands: Ranges | None = None
    keep_bands: Ranges | None = None
    keep: str | Sequence[str] = ()
    nodata: float | None = None
    # Output
    north_up: bool = False
    report: bool = True
    overwrite: bool = False
    # Execution
    threads: int | None = None
    scheduler: Any = None
    block_pixels: int | None = None

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        """Take keywords as users type them."""
        keywords = dict(keywords)
        keywords.pop("quiet", None)  # the API prints nothing in any case
        if keywords.pop("no_report", False):
            keywords["report"] = False
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - known:
            near = difflib.get_close_matches(name, known, 1)
            raise UsageError(f"There is no setting '{name}'." + (f" Did you mean '{near[0]}'?" if near else ""))
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            self._require(name, getattr(self, name) in choices, "one of " + ", ".join(choices))
        for name, least in LEAST.items():
            value, most = getattr(self, name), MOST.get(name, 2**63)
            fits = value is None or (is_whole(value) and least <= value <= most)
            self._require(name, fits, f"a whole number from {least}" + (f" to {most:,}" if name in MOST else " up"))
            if value is not None:
                object.__setattr__(self, name, int(value))
        for name in ("library_scale", "max_rmse"):
            value = getattr(self, name)
            self._require(name, value is None or (isinstance(value, numbers.Real) and float(value) > 0), "above 0")
        self._require("library_scale", self.library_scale != math.inf, "finite")
        self._require("fusion", isinstance(self.fusion, numbers.Real) and self.fusion >= 0, "0 or more")
        self._require("nodata", self.nodata is None or isinstance(self.nodata, numbers.Real), "a number")
        self._check_lists()
        changed = self.changed()
        for name, models in MODELS_OF_SETTING.items():
            if name in changed and self.model not in models:
                raise UsageError(f"{option(name)} applies only to --model {' or '.join(models)}.")
        if self.invert_mask and self.mask is None:
            raise UsageError("--invert-mask needs a --mask.")

    def _check_lists(self) -> None:
        for name in ("fraction_range", "shade_range"):
            ends = self._as_tuple(name, float)
            self._require(name, len(ends) == 2 and ends[0] <= ends[1], "a least and a greatest value")
        levels = self._as_tuple("levels", float)
        self._require("levels", bool(levels) and set(levels) <= {2, 3, 4}, "some of 2, 3 and 4")
        object.__setattr__(self, "levels", tuple(sorted(set(map(int, levels)))))
        self._require("keep", set(self._as_tuple("keep", str)) <= set(KEEPABLE), "some of " + ", ".join(KEEPABLE))
        if self.window is not None:
            window = self._as_tuple("window", float)
            fits = len(window) == 4 and all(value.is_integer() and value >= 0 for value in window)
            self._require("window", fits and min(window[2:]) > 0, "a row, a column, a height and a width")
            object.__setattr__(self, "window", tuple(map(int, window)))
        if self.residual_run is not None:
            run = self._as_tuple("residual_run", float)
            fits = len(run) == 2 and run[0] > 0 and run[1] >= 1 and run[1].is_integer()
            self._require("residual_run", fits, "a residual and a number of bands")
        for name in ("exclude", "exclude_bands", "keep_bands"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _ranges_as_text(name, getattr(self, name)))

    def _as_tuple(self, name: str, kind: type) -> tuple[Any, ...]:
        given = getattr(self, name)
        if isinstance(given, str | numbers.Real):
            given = str(given).replace(",", " ").split()
        try:
            values = tuple(map(kind, given))
        except (TypeError, ValueError):
            raise UsageError(f"{option(name)} must be a list of numbers, not {getattr(self, name)!r}.") from None
        object.__setattr__(self, name, values)
        return values

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"{option(name)} must be {expected}, not {getattr(self, name)!r}.")

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {
            field.name: value
            for field, value in values
            if (value is not None if field.default is None else value != field.default)
        }

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """Raise if any of some settings was given, since ignoring it would mislead."""
        for name in filter(self.changed().__contains__, names):
            raise UsageError(f"{option(name)} {reason}.")

    @property
    def wants_error_bars(self) -> bool:
        return self.error_bars or self.uncertainty is not None or self.model == "bundles"


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def option(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


def parse_ranges(text: str) -> list[tuple[float, float]]:
    """Read inclusive ranges. A single number is a range with equal ends.

    >>> parse_ranges("1340-1450 nm, 760")
    [(1340.0, 1450.0), (760.0, 760.0)]
    """
    number = r"\s*(\d+\.?\d*|\.\d+)\s*(?:nm|[uµμ]m)?\s*"
    ranges = []
    for part in filter(str.strip, re.split("[,;]", text)):
        if not (found := re.fullmatch(f"{number}(?:[-–—:]{number})?", part)):
            raise ValueError(part)
        ends = float(found[1]), float(found[2] or found[1])
        ranges.append((min(ends), max(ends)))
    return ranges


def _ranges_as_text(name: str, given: Any) -> str:
    try:
        if not isinstance(given, str):
            parts = [given] if isinstance(given, numbers.Real) else given
            if name == "exclude" and len(parts) == 2 and all(isinstance(end, numbers.Real) for end in parts):
                parts = [parts]  # (1340, 1450) is one range
            given = ",".join(str(p) if isinstance(p, numbers.Real | str) else "-".join(map(str, p)) for p in parts)
        parse_ranges(given)
    except (TypeError, ValueError):
        raise UsageError(f"{option(name)} takes ranges such as 104-108,150-163, not {given!r}.") from None
    return str(given)
