"""``run.json``: what went in, what was decided and what came out. docs/outputs.md describes it."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library, classes_of
from unmix.data.outputs import Output, fraction_names
from unmix.models import MODELS
from unmix.models.base import Model
from unmix.pipeline.job import Job
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.verdict.judging import judge
from unmix.pipeline.verdict.tally import OPTIMAL_WITHIN, Tally
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import STATUS_REASONS, Status
from unmix.utils.dates import date_in
from unmix.write.folder import SIGNATURE, Record, plain

LISTED_SOURCE_PIXELS = 10
EXECUTION_SETTINGS = ("overwrite", "quiet", "threads", "scheduler", "block_pixels")
"""These change no result."""


def as_typed(value: Any) -> Any:
    """A setting as it was given. What exists only in memory is named by its kind."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict) and value and all(isinstance(item, str) for item in value.values()):
        return ",".join(f"{old}={new}" for old, new in value.items())
    if isinstance(value, list | tuple) and all(isinstance(item, str | int | float | os.PathLike) for item in value):
        return [as_typed(item) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else plain(value)
    return f"<{type(value).__name__}>"


def describe_settings(endmembers: Any, settings: Settings) -> Record:
    every = {name: as_typed(value) for name, value in settings.flat().items()}
    return {
        **SIGNATURE,
        "settings": {"endmembers": as_typed(endmembers)} | every,
        "model": describe_model(settings.model),
    }


def describe_model(model: Model) -> Record:
    return {"name": MODELS.name_of(model), "parameters": {name: as_typed(value) for name, value in vars(model).items()}}


def describe_window(scene: PreparedScene) -> Record | None:
    """Where the pixels lie in the whole cube, unless they are all of it."""
    if scene.cube.shape == scene.uncropped.shape:
        return None
    row, col = scene.origin
    return {"row": row, "column": col, "of": list(scene.uncropped.grid.shape)}


def file_stamps(paths: Iterable[Path]) -> list[Record]:
    stamps = ((path, path.stat()) for path in dict.fromkeys(paths) if path.exists())
    return [{"path": str(path.absolute()), "bytes": s.st_size, "modified_ns": s.st_mtime_ns} for path, s in stamps]


def describe_origins(library: Library) -> list[Record]:
    """For each extracted endmember, where it came from and what it may be."""
    described = []
    for origin in library.origins:
        pixels: list[Record] = [{"row": row, "column": col} for row, col in origin.pixels[:LISTED_SOURCE_PIXELS]]
        for index, pixel in enumerate(pixels):
            if origin.positions is not None:
                pixel["x"], pixel["y"] = origin.positions[index]
            if origin.scenes is not None:
                pixel["scene"] = origin.scenes[index]
        described.append(
            {
                "hint": origin.hint,
                "matches": [{"name": match.name, "angle_degrees": match.angle} for match in origin.matches],
                "variation_degrees": round(origin.variation, 3),
                "source_pixel_count": len(origin.pixels),
                "support": origin.support,
                "source_pixels": pixels,
            }
        )
    return described


def describe_job(job: Job, scene: PreparedScene, start: Record) -> Record:
    """Add to the settings all that is known before any pixel is unmixed."""
    cube, grid, model = job.cube, job.cube.grid.on_map, job.model
    declared = {"halo": model.halo, "may_leave_unmodelled": model.may_leave_unmodelled, "advice": model.advice}
    if model.choice:
        declared |= dict(zip(("chosen", "reason"), model.choice, strict=True))
    name = cube.product.name or (cube.files[0].name if cube.files else "array")
    day = cube.day or date_in(name) or date_in(start.get("scene", ""))
    return start | {
        "model": {**job.stored.description} | declared | model.details,
        "inputs": file_stamps(job.files),
        "cube": {
            "name": name,
            "date": day and day.isoformat(),
            "format": cube.format,
            "shape": list(cube.shape),
            "is_image": cube.has_neighbours,
            "crs": grid.crs and grid.crs.to_string(),
            "transform": grid.transform and plain(tuple(grid.transform)[:6]),
            "reflectance_unit": job.reflectance,
            "window": describe_window(scene),
        },
        "bands": {"used": int(job.screen.used.sum()), "dropped": job.screen.dropped},
        "notes": list(job.notes),
    }


def describe_content(
    outputs: Sequence[Output], library: Library, tally: Tally, is_image: bool, from_this_scene: bool
) -> Record:
    """What the folder's files hold."""
    names = fraction_names(outputs)
    areas = tally.sums.get("areas", [None] * len(names))
    origins: dict[str, Record] = {}
    for name, origin, described in zip(classes_of(library), library.origins, describe_origins(library), strict=False):
        if len(origin.pixels):  # of merged endmembers, the first stands for all
            origins.setdefault(name, described)
    count = library.count
    return {
        "outputs": [
            asdict(output) | {"file": output.name + (".tif" if is_image else ".csv"), "mean": tally.band_means(output)}
            for output in outputs
            if output.is_stored
        ],
        "materials": [
            {"name": name, "mean_abundance": mean, "area_m2": area} | origins.get(name, {})
            for name, mean, area in zip(names, tally.mean("abundances"), areas, strict=True)
        ],
        "library": {"rows": library.rows, "factor": library.factor, "from_this_scene": from_this_scene},
        "count": count and asdict(count),
        "extractor": library.extractor if isinstance(library, Endmembers) and from_this_scene else None,
    }


def with_verdict(record: Record, job: Job, tally: Tally, thresholds: FitThresholds, from_this_scene: bool) -> Record:
    """Complete the record of a job whose pixels are unmixed."""
    record = record | describe_content(job.outputs, job.library, tally, job.cube.has_neighbours, from_this_scene)
    described: Record = plain(record | _describe_fit(job, tally, thresholds))
    return described | {"verdict": plain(judge(described, job.model, job.cube.grid, tally, thresholds))}


def _describe_fit(job: Job, tally: Tally, thresholds: FitThresholds) -> Record:
    status, (rmse, row, col) = tally.sums["status"], tally.worst
    labels = job.cube.layout and job.cube.layout.labels
    fit: Record = {
        "mean_rmse": tally.mean("rmse"),
        "noise": thresholds.noise,
        "misfit": thresholds.misfit,
        "worst_pixel": {"rmse": -rmse, "row": row, "column": col} | ({"name": labels[col]} if labels else {}),
        "poor": tally.poor_fit(job.cube.grid, thresholds.poor_rmse),
    }
    if "not optimal" in tally.sums:
        fit["from_optimum"] = {"largest": tally.excess, "pixels": tally.sums["not optimal"], "beyond": OPTIMAL_WITHIN}
    pixels = {
        "total": status.sum(),
        "valid": status[Status.VALID],
        "masked": {reason: status[code] for code, reason in STATUS_REASONS.items() if status[code]},
        "unmodelled": status[Status.VALID] - tally.modelled,
    }
    return {"pixels": pixels, "fit": fit}
