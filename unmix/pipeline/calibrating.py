"""Carry out ``calibrate``, which names either known fractions to learn from or the results of a calibrated run."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from unmix.data.library import Library
from unmix.data.maps import Maps
from unmix.data.record import RUN_RECORD, ModelRecord
from unmix.models.auto import Auto
from unmix.models.base import FittedModel, Model
from unmix.models.calibration.learning import FEWEST_SAMPLES, KnownSamples, learn
from unmix.models.calibration.mass_weights import Calibrated, stored_calibration
from unmix.models.hapke import FittedHapke, Hapke
from unmix.models.linear import Linear
from unmix.pipeline.fitted import is_fitted_model
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.pixel_source import PixelSource
from unmix.prepare.problem import Problem
from unmix.read.libraries.builtin import WATER, Cover
from unmix.read.result_folder import stored_record
from unmix.utils.class_pairing import parse_changes
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import find_name, quote_names
from unmix.utils.settings import LibraryUse

OTHER_COVER = "other"
MAP_ROUNDING = 1e-4  # A model that misses a map by less than this has made that map itself.
# Known fractions that usually add up to less than the first lack a class. Above the second, they are no fractions.
LEAST_TOTAL = 0.9
MOST_TOTAL = 1.1
LISTED_CLASSES = 12


class ModelChoice(NamedTuple):
    """The model to fit. If a calibration has chosen it in the place of `Auto`, also its name and the reason."""

    model: Model
    name: str = ""
    reason: str | None = None


def earlier_calibration(source: Any) -> ModelRecord | None:
    """Return what calibrated results have recorded of their model. Anything else is a reference, and gives None."""
    record: Any = None
    if isinstance(source, Maps):
        record = source.record
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a long name)
            path = path / RUN_RECORD
        if path.suffix.lower() == ".json":
            record = stored_record(path)
    if record is None:
        return None
    model = record.get("model")
    if isinstance(model, dict) and ("calibration" in model or "learning" in model):
        return cast(ModelRecord, model)
    return None


def choose_model(settings: Settings, has_fitted_spectra: bool = False) -> ModelChoice:
    """Return the user's model, unless that is `Auto` and a calibration calls for a certain one."""
    model = settings.model
    has_weights = earlier_calibration(settings.calibration) is not None
    if isinstance(model, Auto) and model.iterations is None and model.transform is None:
        if has_weights:
            return ModelChoice(Hapke(seed=model.seed), "hapke", "a calibration was given")
        if has_fitted_spectra:
            return ModelChoice(Linear(seed=model.seed), "linear", "the spectra were fitted as linear mixtures")
    if has_weights and not isinstance(model, Hapke):
        raise UsageError("The weights of an earlier calibration need `model='hapke'` or `model='auto'`.")
    return ModelChoice(model)


def split_renames(options: LibraryUse, library: Library) -> tuple[LibraryUse, dict[str, str]]:
    """Divide ``rename``. Return the options with the new names for materials, and those for the reference's classes."""
    materials = list(library.column("class"))
    if isinstance(library, Cover):
        materials.append(WATER)

    material_renames = {}
    reference_renames = {}
    for old_name, new_name in parse_changes(options.rename).items():
        # A number is a label in a raster of classes.
        if not old_name.isdecimal() and find_name(old_name, materials) is not None:
            material_renames[old_name] = new_name
        else:
            reference_renames[old_name] = new_name
    return replace(options, rename=material_renames or None), reference_renames


def calibrated(
    model: FittedModel,
    problem: Problem,
    calibration: Any,
    renames: dict[str, str],
    source: PixelSource,
    samples: KnownSamples | None,
) -> FittedModel:
    """Add a calibration to a fitted model. ``samples`` are those of ``calibration``, if they have been read already."""
    from unmix.models.calibration.known_samples import Reference  # This loads all the readers of references.

    if isinstance(model, FittedHapke):
        earlier = earlier_calibration(calibration)
        if earlier is not None:
            return Calibrated(model, stored_calibration(earlier, model.materials, model.angles))

    if samples is None:
        reference = Reference(calibration, renames)
        are_prepared = isinstance(model, FittedHapke)
        by_scene = source.visit_scenes(lambda scene: reference.samples(scene, model.materials, are_prepared))
        samples = KnownSamples.joined(by_scene)
    corrected = learn(model, problem, samples)

    uncorrected_error = corrected.details["learning"]["errors"]["none"]
    if is_fitted_model(calibration) and uncorrected_error < MAP_ROUNDING:
        raise InputError(
            "These results hold no calibration, and their fractions are the model's own. "
            "Give `calibrate` known fractions, or the results of a calibrated run."
        )
    return corrected


def library_from_samples(settings: Settings, count: int | None, source: PixelSource) -> tuple[Library, KnownSamples]:
    """Give each class of the known samples the spectrum that best explains those samples as linear mixtures."""
    from unmix.models.calibration.known_samples import Reference  # This loads all the readers of references.

    options = settings.library
    reference = Reference(settings.calibration, parse_changes(options.rename), options.class_column)
    all_classes: list[str] = []
    for classes_of_scene in source.visit_scenes(reference.classes):
        all_classes += classes_of_scene
    all_classes = list(dict.fromkeys(all_classes))
    samples = KnownSamples.joined(source.visit_scenes(lambda scene: reference.samples(scene, all_classes)))
    classes, samples = _with_complete_cover(all_classes, samples)

    listed = quote_names(classes, LISTED_CLASSES)
    if count is not None and count != len(classes):
        raise InputError(f"The known samples have {len(classes)} classes, {listed}. Leave `endmembers` out.")
    complete = samples.take(np.isfinite(samples.known).all(axis=1))
    if len(complete.known) < FEWEST_SAMPLES or np.linalg.matrix_rank(complete.known) < len(classes):
        raise InputError(
            f"{len(complete.known)} known samples are too few, or too alike, to tell {listed} apart. "
            "Add samples, or give a library as `endmembers`."
        )

    spectra = np.linalg.lstsq(complete.known, np.nan_to_num(complete.spectra))[0]
    spectra = np.where(source.data.survey.screen.used, spectra, np.nan)
    note = "The materials are the classes of the known samples, and their spectra are fitted to those samples."
    return Library(spectra, tuple(classes), source.data.cube.bands, notes=(note,)), samples


def _with_complete_cover(classes: list[str], samples: KnownSamples) -> tuple[list[str], KnownSamples]:
    """Add a class for the rest if the reference has only some of the cover, and drop the classes that never occur."""
    usual_total = np.median(np.nansum(samples.known, axis=1))
    if usual_total > MOST_TOTAL:
        raise InputError(
            f"The known {quote_names(classes, LISTED_CLASSES)} add up to {usual_total:.2g}, so they are no fractions. "
            "Give fractions that add up to at most 1."
        )

    known = samples.known
    if usual_total < LEAST_TOTAL or len(classes) == 1:
        name_of_rest = OTHER_COVER
        if name_of_rest in classes:
            name_of_rest = f"{OTHER_COVER} cover"
        classes = [*classes, name_of_rest]
        rest = np.maximum(1 - known.sum(axis=1), 0)
        known = np.column_stack([known, rest])

    occurs = np.nansum(known, axis=0) > 0
    classes = [name for name, is_kept in zip(classes, occurs, strict=True) if is_kept]
    return classes, replace(samples, known=known[:, occurs])
