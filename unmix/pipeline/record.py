"""``run.json``: what went in, what was decided and what came out. docs/outputs.md describes it."""

import json
import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.library import Library
from unmix.core.settings import Settings, option
from unmix.core.version import __version__
from unmix.pipeline.job import Job
from unmix.pipeline.tally import OPTIMAL_WITHIN, Tally
from unmix.screening.pixels import STATUS_REASONS, Status

FORMAT_VERSION = 1
SIGNATURE = {"program": "unmix", "format": FORMAT_VERSION, "version": __version__}
LISTED_SOURCE_PIXELS = 10
EXECUTION_SETTINGS = ("overwrite", "threads", "scheduler", "block_pixels")
"""These change no result."""
SPACED_SETTINGS = ("window", "fraction_range", "shade_range", "residual_run")

Record = dict[str, Any]


def plain(value: Any) -> Any:
    """A value as JSON holds it. Twelve digits hide the order in which blocks were added up."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else None
    return value


def as_typed(value: Any) -> Any:
    """A setting as it was given. What exists only in memory is named by its kind."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple) and all(isinstance(item, str | int | float) for item in value):
        return [as_typed(item) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else plain(value)
    return f"<{type(value).__name__}>"


def new_record(cubes: Sequence[Any], endmembers: Any, output: Path, settings: Settings) -> Record:
    """The beginning that runs and batches share."""
    words = ["unmix", *(str(as_typed(cube)) for cube in cubes), "--endmembers", str(as_typed(endmembers))]
    for name, value in settings.changed().items():
        typed = as_typed(value)
        if name in EXECUTION_SETTINGS:
            continue
        if isinstance(typed, bool):
            words.append("--no-report" if name == "report" else option(name))
        elif name in SPACED_SETTINGS:
            words += [option(name), *(str(number).removesuffix(".0") for number in typed)]
        else:
            words += [option(name), ",".join(map(str, typed)) if isinstance(typed, list) else str(typed)]
    every = {field.name: as_typed(getattr(settings, field.name)) for field in fields(settings)}
    return {
        **SIGNATURE,
        "command": shlex.join([*words, "-o", str(output)]),
        "settings": {"endmembers": as_typed(endmembers)} | every,
    }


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
                "source_pixels": pixels,
            }
        )
    return described


def describe_outcome(job: Job, tally: Tally, threshold: float, noise: float) -> Record:
    cube, library, names = job.cube, job.model.library, job.layers["abundances"]
    grid, status = cube.grid.on_map, tally.sums["status"]
    areas = tally.sums.get("areas", [None] * len(names))
    origins = dict(zip(library.names, describe_origins(library), strict=False))
    fit: Record = {
        "mean_rmse": tally.mean("rmse"),
        "noise": noise,
        "worst_pixel": dict(zip(("rmse", "row", "column"), (-tally.worst[0], *tally.worst[1:]), strict=True)),
        "poor": tally.poor_fit(cube.grid, threshold),
    }
    if "not optimal" in tally.sums:
        fit["from_optimum"] = {"largest": tally.excess, "pixels": tally.sums["not optimal"], "beyond": OPTIMAL_WITHIN}
    return {
        "cube": {
            "name": cube.files[0].name if cube.files else "array",
            "format": cube.format,
            "shape": cube.shape,
            "crs": grid.crs and grid.crs.to_string(),
            "transform": grid.transform and tuple(grid.transform)[:6],
        },
        "bands": {"used": job.screen.used.sum(), "dropped": job.screen.dropped},
        "pixels": {
            "total": status.sum(),
            "valid": status[Status.VALID],
            "masked": {reason: status[code] for code, reason in STATUS_REASONS.items() if status[code]},
            "unmodelled": status[Status.VALID] - tally.modelled,
        },
        "materials": [
            {"name": name, "mean_abundance": mean, "area_m2": area} | origins.get(name, {})
            for name, mean, area in zip(names, tally.mean("abundances"), areas, strict=True)
        ],
        "library": {"rows": library.rows, "factor": library.factor},
        "count": library.count and asdict(library.count),
        "fit": fit,
        "notes": job.notes,
    }


def write_record(path: Path, record: Record) -> None:
    path.write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")
