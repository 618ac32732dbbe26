"""What ``calibrate`` stands for: known fractions to learn from, or the results of an earlier calibration."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmix.data.library import Library
from unmix.data.maps import Maps
from unmix.models.auto import Auto
from unmix.models.base import FittedModel, Model
from unmix.models.calibration.learning import FEWEST_SAMPLES, KnownSamples, learn
from unmix.models.calibration.mass_weights import Calibrated, stored_calibration
from unmix.models.hapke import FittedHapke, Hapke
from unmix.models.linear import Linear
from unmix.pipeline.joining import is_model
from unmix.prepare.problem import Problem
from unmix.prepare.scene import PreparedScene
from unmix.read.libraries.builtin import WATER, Cover
from unmix.utils.class_pairing import parse_changes
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import find_name, some_of
from unmix.utils.settings import LibraryUse
from unmix.write.folder import RUN_RECORD, Record, stored_record

if TYPE_CHECKING:
    from unmix.validation.known_samples import Reference

Visit = Callable[[Callable[[PreparedScene], Any]], Iterable[Any]]
"""Calls a function on each scene in which known samples may lie, and gives what it returns for those that have some."""
OTHER = "other"
ROUNDING = 1e-4


@dataclass(frozen=True)
class FromSamples:
    """Asks for the reference's classes as the materials. There must be ``count`` of them, if that is given."""

    count: int | None


def earlier_calibration(source: Any) -> Record | None:
    """What the model of some calibrated results has recorded. Anything else is a reference to learn from."""
    record: Any = source.record if isinstance(source, Maps) else None
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        path = path / RUN_RECORD if os.path.isdir(path) else path  # noqa: PTH112 (Path.is_dir raises on a long name)
        record = stored_record(path) if path.suffix.lower() == ".json" else None
    model = (record or {}).get("model")
    return model if isinstance(model, dict) and {"calibration", "learning"} & set(model) else None


def model_for(model: Model, source: Any, has_learnt_spectra: bool) -> tuple[Model, tuple[str, str] | None]:
    """The model that a calibration calls for; and its name and the reason, where it takes the place of `Auto`."""
    has_weights = earlier_calibration(source) is not None
    if isinstance(model, Auto) and model.iterations is None and model.transform is None:
        if has_weights:
            return Hapke(seed=model.seed), ("hapke", "a calibration was given")
        if has_learnt_spectra:
            return Linear(seed=model.seed), ("linear", "the spectra were fitted as linear mixtures")
    if has_weights and not isinstance(model, Hapke):
        raise UsageError("The weights of an earlier calibration need `model='hapke'` or `model='auto'`.")
    return model, None


def split_rename(use: LibraryUse, library: Library) -> tuple[LibraryUse, dict[str, str]]:
    """The new names that are for materials, and those for the reference's classes."""
    changes, materials = parse_changes(use.rename), [*library.column("class"), *[WATER] * isinstance(library, Cover)]
    own = {old: new for old, new in changes.items() if not old.isdecimal() and find_name(old, materials) is not None}
    return replace(use, rename=own or None), {old: new for old, new in changes.items() if old not in own}


def reference_of(source: Any, rename: dict[str, str], class_column: str | None = None) -> "Reference":
    from unmix.validation.known_samples import Reference  # which loads all that reads references

    return Reference(source, rename, class_column)


def calibrated(
    fitted: FittedModel,
    problem: Problem,
    source: Any,
    rename: dict[str, str],
    visit: Visit,
    samples: KnownSamples | None,
) -> FittedModel:
    """``samples`` are those of the source, if they are at hand already."""
    if isinstance(fitted, FittedHapke) and (earlier := earlier_calibration(source)):
        return Calibrated(fitted, stored_calibration(earlier, fitted.materials, fitted.angles))
    reference, is_powder = reference_of(source, rename), isinstance(fitted, FittedHapke)
    samples = samples or KnownSamples.joined(visit(lambda scene: reference.samples(scene, fitted.materials, is_powder)))
    learnt = learn(fitted, problem, samples)
    if is_model(source) and learnt.details["learning"]["errors"]["none"] < ROUNDING:
        raise InputError("These results hold no calibration, and their fractions are the model's own.")
    return learnt


def library_from_samples(
    request: FromSamples, reference: "Reference", scene: PreparedScene, visit: Visit
) -> tuple[Library, KnownSamples]:
    """Each class's spectrum is the one that best explains the samples as linear mixtures."""
    names = list(dict.fromkeys(name for own in visit(reference.classes) for name in own))
    samples = KnownSamples.joined(visit(lambda own: reference.samples(own, names)))
    totals = np.nansum(samples.known, axis=1)
    if np.median(totals) > 1.1:
        raise InputError(f"The known {some_of(names, 12)} add up to {np.median(totals):.2g}, so they are no fractions.")
    if np.median(totals) < 0.9 or len(names) == 1:  # the reference has only some of the cover
        names = [*names, OTHER if OTHER not in names else f"{OTHER} cover"]
        samples = replace(samples, known=np.column_stack([samples.known, np.maximum(1 - samples.known.sum(axis=1), 0)]))
    is_present = np.nansum(samples.known, axis=0) > 0
    names, samples = list(np.compress(is_present, names)), replace(samples, known=samples.known[:, is_present])
    if request.count not in (None, len(names)):
        raise InputError(f"The known samples have {len(names)} classes, {some_of(names, 12)}. Leave `endmembers` out.")
    whole = samples.take(np.isfinite(samples.known).all(axis=1))
    if len(whole.known) < FEWEST_SAMPLES or np.linalg.matrix_rank(whole.known) < len(names):
        raise InputError(
            f"{len(whole.known)} known samples are too few, or too alike, to tell {some_of(names, 12)} apart."
        )
    spectra = np.where(scene.survey.screen.used, np.linalg.lstsq(whole.known, np.nan_to_num(whole.spectra))[0], np.nan)
    note = "The materials are the classes of the known samples, and their spectra are fitted to those."
    return Library(spectra, tuple(map(str, names)), scene.cube.bands, notes=(note,)), samples
